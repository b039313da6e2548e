"""Human nodes: a gate, a model in its place, or a review that ends in a merge."""

from itertools import count

from ...lang.ir import Field, Human, Json, JsonObject
from ..answers import MERGE_STRATEGY
from ..here import Here
from ..schemas import object_schema
from ..state import Gate
from ..steps import Brief, Merge, ReadDiff
from .talks import NEEDS_HUMAN, ModelFailed, brief_for, talk

_ACTION, _REPLY = "__review_action", "__review_reply"
_MESSAGE = "__review_message"
_REVIEW_FIELDS = (
    Field(name=_ACTION, type="string", enum=("approve_merge", "request_changes", "reply")),
    Field(name=_REPLY, type="string"),
)
_COMPANION = (
    "You help a person review a change before it is merged. You are given its diff and your "
    "dialogue so far. At first, say in `message` how the person can test the change. Once they "
    "have reported back, give your verdict. Set `needs_human_input` while you need their word."
)


def run_human(here: Here, node: Human) -> JsonObject:
    fields = here.run.program.schemas.get(node.output, ())
    if node.interaction == "review":
        return _review(here, node, fields)
    if node.interaction != "human":
        schema = object_schema([*fields, *[NEEDS_HUMAN] * (node.interaction == "llm_or_human")])
        reply = talk(
            here, "agent", lambda: brief_for(here, message=here.input, reply_schema=schema)
        )
        if node.interaction == "llm":
            return reply
        if not reply.get(NEEDS_HUMAN.name):
            return {key: value for key, value in reply.items() if key != NEEDS_HUMAN.name}

    def gate() -> Gate:
        schema = object_schema(fields, required=False)
        schema |= {"minProperties": node.min_answers} if node.min_answers else {}
        return here.new_gate("human", here.input, schema, _instructions(here, node))

    return here.ask("gate", gate)


def _instructions(here: Here, node: Human) -> Json:
    return here.query("instructions", here.run.program.prompts.get(node.instructions, ""))


def _review(here: Here, node: Human, fields: tuple[Field, ...]) -> JsonObject:
    turns: list[JsonObject] = []
    verdict: JsonObject = {}
    for number in count(1):
        reply = _companion(here, node, fields, turns, number)
        verdict = {k: v for k, v in reply.items() if k != "message" and k[0] != "_"} or verdict
        turns.append({"role": "companion", "content": reply["message"]})
        if here.first_time(f"turn {number}"):
            here.emit("review_turn", role="companion", turn=len(turns))
        sure = (reply.get("decision"), reply.get("confidence"), reply.get(NEEDS_HUMAN.name))
        if node.posture == "agent_verdict_ok" and sure == ("approved", "high", False):
            return _conclude(here, node, verdict, {_ACTION: "approve_merge"})
        answers = _ask_reviewer(here, node, turns, verdict)
        if answers.get(_ACTION) in ("approve_merge", "force_merge", "request_changes"):
            return _conclude(here, node, verdict, answers)
        turns.append({"role": "human", "content": answers.get(_REPLY, "")})
        if here.first_time(f"reply {number}"):
            here.emit("review_turn", role="human", turn=len(turns))
    raise AssertionError


def _companion(
    here: Here, node: Human, fields: tuple[Field, ...], turns: list[JsonObject], number: int
) -> JsonObject:
    if number > node.max_turns:
        return {"message": "The companion has had all its turns. Approve, or request changes."}
    tag = f"review {number}"
    if (failed := here.visit.progress.get(tag)) is not None:
        return {"message": failed}

    def brief() -> Brief:
        diff = here.perform("diff", lambda: ReadDiff(kind="diff"), "diff").output or {}
        return brief_for(
            here,
            instruction=_COMPANION,
            message={"input": here.input, **diff, "dialogue": list(turns)},
            reply_schema=object_schema(
                [*fields, NEEDS_HUMAN, Field(name="message", type="string")]
            ),
        )

    try:
        return {"message": "", **talk(here, tag, brief, pauses=False)}
    except ModelFailed as error:
        here.visit.progress[tag] = (
            f"The companion could not be asked ({error}). Review it yourself."
        )
        return {"message": here.visit.progress[tag]}


def _ask_reviewer(
    here: Here, node: Human, turns: list[JsonObject], verdict: JsonObject
) -> JsonObject:
    schema = object_schema(_REVIEW_FIELDS, required=False)
    actions = schema["properties"][_ACTION]
    actions["examples"] = actions.pop("enum")  # any other action is a reply
    details = {key: getattr(node, key) for key in ("posture", "merge_strategy", "merge_into")}
    details |= {"verdict": verdict} if verdict else {}
    details |= {"review_url": here.query("text", node.review_url)} if node.review_url else {}
    return here.ask(
        f"gate {len(turns)}",
        lambda: here.new_gate("review", here.input, schema, turns[-1]["content"]),
        review=True,
        max_turns=node.max_turns,
        turns=list(turns),
        **details,
    )


def _conclude(here: Here, node: Human, verdict: JsonObject, answers: JsonObject) -> JsonObject:
    approved = here.run.state.approved = answers[_ACTION] != "request_changes"
    output: JsonObject = {key: verdict[key] for key in ("confidence", "blockers") if key in verdict}
    output["decision"] = "approved" if approved else "changes_requested"
    if here.first_time("verdict"):
        here.emit("review_verdict", **output)
    if approved and here.run.setup.worktree:
        work = Merge(
            kind="merge",
            merged=here.run.state.merge,
            message=answers.get(_MESSAGE, ""),
            strategy=answers.get(MERGE_STRATEGY) or node.merge_strategy,
            into=node.merge_into,
        )
        here.run.state.merge = merge = here.perform("merge", lambda: work, "merge").output or {}
        here.emit("review_merged", **merge)
    return output
