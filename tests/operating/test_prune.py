import json
import os
from pathlib import Path

from harness import until
from operated import git, make_repository

# `make` leaves a large value, and a conversation, which is a chain of blobs.
MAKING = """
    vars:
      letter: string = "a"
      then: string = "test 1"

    attachments:
      brief: file

    prompt talk:
      @talk@ About {{vars.letter}}.

    agent talk:
      model: "anthropic/claude-sonnet-4-6"
      user: talk
      tools: [bash]

    tool make:
      command: `head -c 40000 /dev/zero | tr '\\0' {{vars.letter}}`

    tool finish:
      command: `sh -c {{vars.then}}`

    workflow making:
      entry: talk
      default_backend: "claw"
      worktree: auto
      talk -> make
      make -> finish
      finish -> done
"""


def test_prune_deletes_old_runs_and_what_only_they_used(private_iterion, models):
    iterion, store = private_iterion, private_iterion.store
    iterion.env["ITERION_STEPS_PER_EXECUTION"] = "2"
    look = {"tool_calls": [{"name": "bash", "input": {"command": "echo seen"}}]}
    models.load({"@talk@": [look, {"text": "said"}] * 4})
    iterion.write("making.bot", MAKING)
    iterion.write("brief.txt", "the brief")
    make_repository(iterion)

    def run(name, letter, then="test 1", *more):
        variables = (f"--var=letter={letter}", f"--var=then={then}")
        return iterion("run", "making.bot", "--run-id", name, *variables, *more, "--json").json

    def blobs():
        return {path: path.read_bytes() for path in store.root.glob("blobs/*")}

    def stored(text):
        return any(text.encode() in data for data in blobs().values())

    def environments():
        files = iterion.machine.home.rglob("launches/*.json")
        return {json.loads(path.read_bytes())["run_id"] for path in files}

    def listed():
        return {row["id"]: row["status"] for row in iterion.json("inspect")}

    run("old", "a", "test 1", "--attach", "brief=brief.txt")
    worktree = run("parent", "b", "echo work > left.txt")["merge"]["worktree_kept"]
    assert run("broken", "c", "exit 1")["status"] == "failed_resumable"
    fork = iterion.json("fork", "--run-id", "parent", "--node", "finish")["new_run_id"]
    iterion.json("schedule", "add", "nightly", "--bot", "making.bot", "--cron", "0 0 29 2 *")
    (stranger := store.root / "blobs" / ("0" * 64)).write_text("no run's")
    until(lambda: listed().get(fork) == "cancelled")

    before = blobs()
    assert iterion.json("prune", "--older-than", "1h")["runs"] == []
    planned = iterion.json("prune", "--older-than", "0s", "--dry-run")
    assert (store.receipts / "old").exists() and "old" in environments()
    done = iterion.json("prune", "--older-than", "0s")
    assert done == {**planned, "dry_run": False}
    assert (done["runs"], done["kept_worktrees"]) == (["old", "parent"], [worktree])
    assert done["recent_blobs"] > 0 and blobs() == before
    assert Path(worktree, "left.txt").read_text() == "work\n"
    assert environments() == {"broken", fork, "nightly"}
    assert not [*store.root.glob("*/old"), *iterion.machine.home.rglob("runs/old")]
    refs = git(iterion, "for-each-ref", "--format=%(refname)", "refs/iterion").split()
    assert {ref.split("/")[2] for ref in refs} == {"broken", fork}

    for path in before:
        os.utime(path, (0, 0))
    assert iterion.json("prune", "--older-than", "1h")["blobs"] == done["recent_blobs"]
    assert not any(map(stored, ("a" * 40_000, "About a", "the brief")))
    assert all(map(stored, ("b" * 40_000, "About b", "c" * 40_000))) and stranger.exists()
    resumed = iterion.json("resume", "--run-id", fork)
    assert resumed["status"] == "finished" and "b" * 40_000 in str(resumed["outputs"])

    until(lambda: listed().get(fork) == "finished")
    assert {"broken", fork} <= set(iterion.json("prune", "--older-than", "0s", "--stopped")["runs"])
    assert not stored("c" * 40_000) and environments() == {"nightly"}
    assert not (store.worktrees / "broken").exists()
    until(lambda: listed() == {}, timeout=20)
    assert "there is no run" in iterion("inspect", "--run-id", "old").stderr
