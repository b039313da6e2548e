"""Operators reset, terminate and race each other, and nothing is left running or stuck."""

import os
import signal

import pytest
from harness import alive, until
from small_bots import chain, tool

HOLD = "for i in $(seq 1200); do [ -e go ] && break; sleep 0.1; done"
WORK = f"""
    tool work:
      command: `echo $$ >> pids; {HOLD}; echo old >> log`
    workflow working:
      entry: work
      work -> done
"""
PARENT = """
    subbot helper:
      source: "child.bot"
    workflow parent:
      entry: helper
      helper -> done
"""


def at_work(bot, source):
    """The command that follows the run, and the process of its `work` node."""
    bot.iterion.write("child.bot", WORK)
    following = bot.start(source)
    return following, int(until(lambda: bot.lines("pids"))[0])


def reset_ends_what_it_has_undone(bot, source):
    following, old = at_work(bot, source)
    bot.temporal("reset", bot.id, "--type", "FirstWorkflowTask", "--reason", "again")
    until(lambda: not alive(old) and len(bot.lines("pids")) == 2)
    bot.iterion.write("go", "")
    assert following.result().json["status"] == "finished" and bot.lines() == ["old"]


def test_a_reset_ends_a_command_that_it_has_undone(bot):
    reset_ends_what_it_has_undone(bot, WORK)


def test_a_reset_ends_a_sub_bot_that_it_has_undone(bot):
    reset_ends_what_it_has_undone(bot, PARENT)


def test_a_terminated_parent_stops_its_busy_child_and_resumes_it(bot):
    _, process = at_work(bot, PARENT)
    bot.temporal("terminate", bot.id)
    until(lambda: not alive(process))
    bot.iterion.write("go", "")
    assert bot.resume()["status"] == "finished" and len(bot.events("subbot_started")) == 1


def test_a_run_terminated_amid_a_command_goes_on_with_an_edited_source(bot):
    _, process = at_work(bot, WORK)
    bot.temporal("terminate", bot.id)
    bot.iterion.write("main.bot", WORK.replace(HOLD, "true").replace("old", "new"))
    assert bot.resume("--force").get("status") == "finished"
    assert bot.lines() == ["new"] and not alive(process)


def test_two_cancellations_at_once_both_succeed(bot):
    at_work(bot, WORK.replace("echo $$", "trap '' TERM; echo $$"))  # slow to cancel
    both = [bot.iterion.start("cancel", "--run-id", bot.id, "--json") for _ in range(2)]
    assert [each.result().json.get("status") for each in both] == ["cancelled"] * 2


def test_a_resume_that_is_overtaken_follows_the_run(private_bot):
    bot, machine = private_bot, private_bot.iterion.machine
    following, _ = at_work(bot, WORK)
    bot.iterion.json("cancel", "--run-id", bot.id)
    following.result()
    worker = machine.pids()["worker"]
    os.kill(worker, signal.SIGSTOP)  # so that the command finds the run still cancelled
    try:
        bot.temporal.signal(bot.id, "resume")
        resuming = bot.iterion.start("resume", "--run-id", bot.id, "--json")
        until(lambda: len(list(machine.home.rglob("launches/*.json"))) == 2)
    finally:
        os.kill(worker, signal.SIGCONT)
    until(lambda: bot.events("signal_refused"))
    bot.iterion.write("go", "")
    assert resuming.result().json.get("status") == "finished" and bot.lines() == ["old"]


def test_a_damaged_environment_file_is_replaced_by_a_resume(bot):
    bot.run(WORK.replace(HOLD, "test -e go || exit"))
    launch_id = bot.events("run_prepared")[0]["data"]["launch_id"]
    next(bot.iterion.machine.home.rglob(f"{launch_id}.json")).write_text("{")
    bot.iterion.write("go", "")
    assert bot.resume()["status"] == "finished"


PAUSE = "human pause:\n  min_answers: 1\n"


def test_a_run_that_was_reset_still_replays_and_reopens(bot):
    bot.run(chain(PAUSE, tool("after", "echo after >> log")))
    bot.resume("--answer", "ok=yes")
    bot.temporal("reset", bot.id, "--type", "FirstWorkflowTask", "--reason", "again")
    until(lambda: bot.events("signal_refused") and bot.info()["gates"], interval=0.2)
    assert bot.iterion("replay", "--run-id", bot.id).code == 0
    bot.temporal("terminate", bot.id)
    assert bot.resume("--answer", "ok=yes")["status"] == "finished"


@pytest.mark.parametrize("closed", [False, True])
def test_an_answer_never_lands_on_a_gate_that_opens_later(bot, closed):
    bot.run(chain(tool("build", "test -e go"), PAUSE, tool("deploy", "echo deployed >> log")))
    if closed:
        bot.temporal("terminate", bot.id)
    bot.iterion.write("go", "")
    result = bot.iterion("resume", "--run-id", bot.id, "--answer", "ok=yes", "--json")
    assert result.json["status"] == "paused_waiting_human" and bot.lines() == []
    assert "answers were not used" in result.stderr


def test_an_edit_is_refused_while_the_run_goes_and_is_its_source_once_taken(bot):
    hold = tool("hold", "echo held >> log; until test -e go; do sleep 0.1; done")
    bot.run(chain(hold), "--detach")
    until(bot.lines)
    bot.iterion.write("main.bot", chain(hold, PAUSE))
    assert "cancel it first" in bot.resume("--force")["error"]
    bot.iterion.json("cancel", "--run-id", bot.id)
    bot.iterion.write("go", "")
    assert bot.resume("--force")["status"] == "paused_waiting_human"
    assert bot.resume("--answer", "ok=yes")["status"] == "finished"
