import json
from pathlib import Path

import pytest
from harness import until
from operated import HOSTILE, RELEASE, git, make_repository, new_id
from small_bots import logged, tool
from temporal_side import temporal

CODING = """
    tool one:
      command: `echo one >> work.txt`

    tool two:
      command: `echo two >> work.txt`

    workflow coding:
      entry: one
      worktree: auto
      one -> two
      two -> done
"""
GATED = """
    schema verdict:
      ok: bool

    human approve:
      output: verdict

    tool first:
      command: `echo first >> log`

    tool second:
      command: `echo second >> log`

    workflow gated:
      entry: approve
      approve -> first
      first -> second
      second -> done
"""


@pytest.fixture
def forked(failed):
    """Forks the failed run. Returns the new one's arguments, and a view of what it then does."""
    requests, lines = len(failed.models.requests), len(logged(failed.iterion.project))

    def since():
        return failed.models.requests[requests:], logged(failed.iterion.project)[lines:]

    return lambda *more: (("--run-id", failed.json("fork", *more)["new_run_id"]), since)


def test_a_fork_goes_on_with_a_fixed_bot_and_new_inputs_and_pays_nothing_again(failed, forked):
    iterion = failed.iterion
    iterion.write("fixed.bot", RELEASE.replace("test -e online", "test -e log"))
    iterion.write("inputs.json", '{"audience": "admins"}')
    edits = ("--file", "fixed.bot", "--new-inputs", "inputs.json", "--name", "second try")
    run, since = forked("--node", "publish", *edits)
    shown = iterion.json("inspect", *run)["run"]
    assert (shown["status"], shown["name"]) == ("cancelled", "second try")
    assert shown["forked_from"] == failed.id and shown["outputs"]["write"]["text"] == HOSTILE
    assert iterion.json("resume", *run)["status"] == "finished"
    assert since() == ([], ["publish", "admins"])
    assert iterion.status(failed.id) == "failed_resumable"
    assert iterion.json("replay", *run, "--file", "fixed.bot")["status"] == "finished"


def test_a_fork_inside_a_branch_repeats_no_other_branch_and_asks_anew(failed, forked):
    run, since = forked("--node", "web", "--branch", "branch_split_web")
    (gate,) = failed.iterion.json("resume", *run)["gates"]
    assert since() == ([], ["web"])
    assert gate["id"] != failed.json("inspect", "--full")["interactions"][0]["gate"]


def test_a_fork_from_an_earlier_pass_of_a_loop(failed, forked):
    run, since = forked("--node", "check", "--iteration", "0")
    assert failed.iterion.json("resume", *run)["status"] == "paused_waiting_human"
    assert [request.user.split()[0] for request in since()[0]] == ["@check@", "@write@", "@check@"]
    assert "First draft" in since()[0][0].user


def test_a_fork_at_a_turn_keeps_the_earlier_calls_and_their_tool_results(failed, forked):
    run, since = forked("--node", "write", "--turn", "1")
    failed.iterion.json("resume", *run)
    requests, lines = since()
    assert "looked" in requests[0].tool_results[0] and "looked" not in lines
    assert "at most 1" in failed("fork", "--node", "write", "--turn", "2").stderr
    again = failed.iterion.json("fork", *run, "--node", "write", "--turn", "-1")
    assert again["fork_anchor"]["turn_index"] == 1


def test_a_fork_of_a_finished_run_has_its_code_or_that_of_the_node(iterion):
    iterion.write("coding.bot", CODING)
    make_repository(iterion)
    parent = iterion.json("run", "coding.bot")["run_id"]

    def work_after(*more):
        run_id = iterion.json("fork", "--run-id", parent, "--node", "two", *more)["new_run_id"]
        worktree = iterion.json("resume", "--run-id", run_id)["merge"]["worktree_kept"]
        assert run_id in worktree
        return Path(worktree, "work.txt").read_text().split()

    assert work_after() == ["one", "two", "two"]
    assert work_after("--rewind-code") == ["one", "two"]
    assert git(iterion, "status", "--porcelain") == ""


def test_temporals_reset_goes_back_to_a_step_after_an_answered_gate(iterion):
    iterion.write("gated.bot", GATED)
    run_id = new_id("reset")
    iterion.json("run", "gated.bot", "--run-id", run_id)
    iterion.json("resume", "--run-id", run_id, "--answer", "ok=true")
    events = json.loads(temporal(iterion, "workflow", "show", "-w", run_id, "-o", "json"))["events"]
    last = [e for e in events if "activityTaskScheduledEventAttributes" in e][-1]
    task = last["activityTaskScheduledEventAttributes"]["workflowTaskCompletedEventId"]
    temporal(iterion, "workflow", "reset", "-w", run_id, "--event-id", task, "--reason", "again")

    def settled():
        run = iterion.json("inspect", "--run-id", run_id)["run"]
        assert "problem" not in run
        return run["status"] == "finished"

    until(settled)
    assert logged(iterion.project) == ["first", "second", "second"]
    assert iterion.json("replay", "--run-id", run_id)["status"] == "finished"


HEARD = """
    router split:
      mode: fan_out_all
    human ask:
      min_answers: 1
    emit say:
      event: "said"
      with { word: "{{outputs.ask.word}}" }
    tool pay:
      command: `echo paid >> log`
    wait hear:
      event: "said"
      timeout: "5m"
    compute join:
      await: wait_all
      expr:
        word: "outputs.hear.word"
    workflow main:
      entry: split
      split -> ask
      split -> pay
      pay -> hear
      ask -> say
      say -> join
      hear -> join
      join -> done
"""


def test_a_branch_that_had_heard_the_forked_one_waits_for_it_again(iterion):
    iterion.write("heard.bot", HEARD)
    run = ("--run-id", iterion.json("run", "heard.bot")["run_id"])
    iterion.json("resume", *run, "--answer", "word=old")
    fork = ("--run-id", iterion.json("fork", *run, "--node", "ask")["new_run_id"])
    iterion.json("resume", *fork)
    assert iterion.json("resume", *fork, "--answer", "word=new")["outputs"]["join"] == {
        "word": "new"
    }
    assert logged(iterion.project) == ["paid"]


def test_a_fork_s_writers_still_take_turns(iterion):
    def writer(name, end):
        return tool(name, f"echo {name}+ >> log; sleep 0.3; echo {name}- >> log; {end}")

    join = 'compute join:\n  await: wait_all\n  expr:\n    n: "1"\n'
    edges = "".join(f"  split -> {name}\n  {name} -> join\n" for name in "ab")
    flow = f"router split:\n  mode: fan_out_all\nworkflow w:\n  entry: split\n{edges}  join -> done"
    iterion.write("turns.bot", writer("a", "true") + writer("b", "test -e go") + join + flow)
    failed = iterion("run", "turns.bot", "--json").json["run_id"]
    iterion.write("go", "")
    fork = iterion.json("fork", "--run-id", failed, "--node", "a")["new_run_id"]
    iterion.json("resume", "--run-id", fork)
    assert logged(iterion.project) == ["a+", "a-", "b+", "b-"] * 2
