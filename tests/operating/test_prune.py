import json
import os
from pathlib import Path

from harness import alive, until
from operated import git, make_repository
from small_bots import chain, logged, tool
from temporal_side import temporal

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


def prune_all(iterion, *expected):
    """Once the listing, which lags, shows these runs as due."""
    options = ("prune", "--older-than", "0s", "--stopped")
    until(lambda: sorted(iterion.json(*options, "--dry-run")["runs"]) == sorted(expected))
    return iterion.json(*options)


def test_a_terminated_run_takes_its_command_and_its_waiting_sub_bot_along(private_iterion):
    iterion = private_iterion
    iterion.write("child.bot", chain("human gate:\n  min_answers: 1\n"))
    iterion.write("parent.bot", chain('subbot helper:\n  source: "child.bot"\n'))
    iterion.write("held.bot", chain(tool("hold", "echo $$ >> log; sleep 100")))
    (gate,) = iterion.json("run", "parent.bot", "--run-id", "parent")["gates"]
    iterion.json("run", "held.bot", "--run-id", "held", "--detach")
    (pid,) = until(lambda: logged(iterion.project))
    for run_id in ("parent", "held"):
        temporal(iterion, "workflow", "terminate", "-w", run_id)
    prune_all(iterion, "parent", "held", gate["child_run_id"])
    assert not alive(int(pid)) and not any(iterion.store.receipts.iterdir())


def test_no_snapshot_of_an_isolated_sub_bot_stays(private_iterion):
    iterion = private_iterion
    iterion.write("child.bot", chain(tool("look", "ls -a")))
    helper = 'subbot helper:\n  source: "child.bot"\n  isolated: true\n'
    iterion.write("parent.bot", chain(helper, settings="  worktree: auto\n"))
    make_repository(iterion)
    iterion.json("run", "parent.bot", "--run-id", "parent")
    assert "helper" in git(iterion, "for-each-ref", "refs/iterion")
    runs = until(lambda: len(found := iterion.json("inspect")) == 2 and found)
    prune_all(iterion, *(run["id"] for run in runs))
    assert git(iterion, "for-each-ref", "refs/iterion") == ""


def test_a_run_stays_while_an_unfinished_fork_may_need_its_attachments(private_iterion):
    iterion = private_iterion
    nodes = tool("find", "echo {{attachments.brief}}"), tool("read", "cat {{outputs.find.result}}")
    iterion.write("main.bot", chain(*nodes, head="attachments:\n  brief: file\n"))
    iterion.write("brief.txt", "the brief")
    iterion.json("run", "main.bot", "--run-id", "origin", "--attach", "brief=brief.txt")
    fork = iterion.json("fork", "--run-id", "origin", "--node", "read")["new_run_id"]
    until(lambda: len(iterion.json("inspect")) == 2)
    assert iterion.json("prune", "--older-than", "0s")["runs"] == []
    assert iterion.json("resume", "--run-id", fork)["outputs"]["read"] == {"result": "the brief"}
    assert prune_all(iterion, "origin", fork)["runs"] == sorted(["origin", fork])
