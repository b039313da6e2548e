"""`export`, and `replay` of what it wrote."""

import base64
import json
import shutil

import pytest
from operated import HOSTILE, RELEASE
from small_bots import logged


@pytest.fixture(scope="module")
def exported(failed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "run"
    failed.json("export", "--output", folder)
    return folder


@pytest.fixture
def offline(private_iterion):
    """No key, and a store whose service must never start."""
    yield private_iterion
    assert not private_iterion.store.root.exists()
    assert logged(private_iterion.project) == []


def test_an_export_has_the_run_directory_and_all_that_a_replay_needs(failed, exported):
    def read(name):
        return json.loads((exported / name).read_text())

    assert read("run.json")["status"] == "failed_resumable"
    assert read("run.json")["artifact_index"] == {"write": 1}
    events = [json.loads(line) for line in (exported / "events.jsonl").read_text().splitlines()]
    assert events == failed.json("inspect", "--events")["events"]
    assert read("artifacts/write/0.json")["data"]["text"] == "First draft"
    assert read("artifacts/write/1.json")["data"]["text"] == HOSTILE
    assert read(f"interactions/{failed.id}_approve.json")["answers"] == {"approved": True}
    assert (exported / "report.md").read_text().startswith("# Run Report")
    assert len(list(exported.glob("histories/*.json"))) > 1
    assert any(b"w" * 40_000 in blob.read_bytes() for blob in exported.glob("blobs/*"))
    again = failed("export", "--output", exported)
    assert again.code == 2 and "already holds" in again.stderr


def test_a_replay_tells_each_step_and_why_each_edge_was_taken(exported, offline):
    result = offline("replay", exported)
    assert result.code == 0, result
    assert "-> write: approved is false; repeat 1 of loop redo" in result.stdout
    assert "-> split: approved is true" in result.stdout
    assert "9  publish (tool): failed" in result.stdout


def test_until_shows_the_state_as_the_node_starts(failed):
    document = failed.json("replay", "--until", "check", "--iteration", "1")
    assert [step["node"] for step in document["steps"]] == ["write", "check", "write", "check"]
    state = document["state"]
    assert state["outputs"]["write"]["text"] == HOSTILE
    assert (state["loops"], state["vars"]) == ({"redo": 1}, {"audience": "users"})


@pytest.mark.parametrize(
    ("old", "new", "step", "changed"),
    [
        ("Are these good?", "Are these true?", 2, "user"),
        ('= "users"', '= "admins"', 1, "user"),
        ("echo mail", "echo post", 7, "command"),
        ("check -> split when", "check -> done when", 4, None),
        ("redo(3)", "redo(9)", None, None),
    ],
)
def test_an_edited_bot_differs_at_the_first_step_that_it_changes(
    exported, offline, old, new, step, changed
):
    source = RELEASE.replace(old, new)
    if "done when" in new:
        source += "      check -> split\n"
    offline.write("fixed.bot", source)
    result = offline("replay", exported, "--file", "fixed.bot", "--json")
    difference = result.json.get("difference", {})
    assert (result.code, difference.get("step")) == (1 if step else 0, step), result
    assert not changed or list(difference["changed"]) == [changed]


def test_a_history_that_does_not_replay_is_a_divergence(exported, offline):
    copy = shutil.copytree(exported, offline.project / "copy")
    for path in copy.glob("histories/*.json"):
        history = json.loads(path.read_text())
        for event in history["events"]:
            done = event.get("activityTaskCompletedEventAttributes", {})
            for payload in done.get("result", {}).get("payloads", []):
                data = base64.b64decode(payload["data"]).replace(b"First draft", b"Other draft")
                payload["data"] = base64.b64encode(data).decode()
        path.write_text(json.dumps(history))
    result = offline("replay", "copy")
    assert result.code == 1 and "Divergence" in result.stdout and "Other draft" in result.stdout
    path.write_text("{")
    result = offline("replay", "copy")
    assert result.code == 2 and f"cannot read copy/histories/{path.name}" in result.stderr
