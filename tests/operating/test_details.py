"""The ready-made answer, for each kind of gate."""

import json
import re

import pytest
from iterion_temporal.workflows.details import describe

from iterion_temporal.engine.answers import checked_answers
from iterion_temporal.engine.schemas import object_schema
from iterion_temporal.engine.state import Gate
from iterion_temporal.lang.ir import Field
from iterion_temporal.summary import Summary


def gate(kind, *fields, **more):
    schema = object_schema(fields, required=False)
    return {
        "id": "g-1",
        "node": "g",
        "kind": kind,
        "instructions": "",
        "questions": {},
        "schema": schema,
    } | more


def ready_made(gate):
    details = describe("run", Summary(gates=[gate]))
    answers = json.loads(re.search(r"```\n(\{.*?\})\n```", details, re.S)[1])["answers"]
    asked = Gate(
        id="g", kind=gate["kind"], node="", branch="", label="", answer_schema=gate["schema"]
    )
    assert checked_answers(asked, answers) == answers
    return answers


@pytest.mark.parametrize(
    ("name", "type", "enum", "safe"),
    [
        ("approved", "bool", (), False),
        ("rejected", "bool", (), True),
        ("needs_changes", "bool", (), True),
        ("no_objection", "bool", (), False),
        ("approved_despite_blockers", "bool", (), False),
        ("decision", "string", ("approve", "reject", "approve_with_notes"), "reject"),
        ("decision", "string", ("changesRequested", "shipIt"), "changesRequested"),
        ("decision", "string", ("think", "go"), "think"),
        ("tags", "string[]", ("a", "b"), []),
        ("amount", "float", (), 0),
    ],
)
def test_it_is_valid_and_approves_nothing(name, type, enum, safe):
    assert ready_made(gate("human", Field(name=name, type=type, enum=enum))) == {name: safe}


def test_gates_of_agents_and_reviews():
    assert ready_made(gate("human")) == {"note": ""}
    asked = Field(name="ask_user_response", type="json")
    assert ready_made(gate("permission", asked)) == {"ask_user_response": "deny"}
    review = gate("review", review_url="http://127.0.0.1:9/pr", instructions="Run the tests.")
    assert ready_made(review)["__review_action"] == "reply"
    details = describe("run", Summary(gates=[review]))
    assert all(text in details for text in ("approve_merge", "127.0.0.1:9/pr", "Run the tests."))


def test_many_large_gates_still_fit_the_ui_and_say_what_is_left_out():
    gates = [gate("human", questions={"text": "語" * 30_000}) for _ in range(50)]
    details = describe("run", Summary(gates=gates))
    assert len(details) < 80_000 and "10 of 50" in details and "Not everything fits" in details
