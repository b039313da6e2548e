"""Cancelling, closing from outside, and going on afterwards."""

import signal

import pytest
from harness import alive, until
from small_bots import chain, tool

HOLD = "for i in $(seq 1200); do [ -e go ] && break; sleep 0.1; done"
BOT = f"""
    tool before:
      command: `echo before >> log`
    router split:
      mode: fan_out_all
    tool long:
      command: `({HOLD}) & echo $! > child; echo long >> log; wait`
    human approve:
      min_answers: 1
    tool after:
      await: best_effort
      command: `echo after >> log`
    workflow busy:
      entry: before
      before -> split
      split -> long
      split -> approve
      long -> after
      approve -> after
      after -> done
"""


def busy(bot):
    following = bot.start(BOT)
    until(lambda: "long" in bot.lines())
    return following, int(bot.lines("child")[0])


def finish(bot):
    bot.iterion.write("go", "")
    assert bot.resume()["status"] == "paused_waiting_human"
    assert bot.resume("--answer", "ok=yes")["status"] == "finished"


@pytest.mark.parametrize("how", ["command", "SIGTERM", "signal", "cancel", "terminate"])
def test_a_cancelled_run_ends_its_processes_and_resumes_from_there(bot, how):
    following, child = busy(bot)
    if how == "command":
        assert bot.iterion.json("cancel", "--run-id", bot.id)["status"] == "cancelled"
    elif how == "SIGTERM":
        following.send_signal(signal.SIGTERM)
    elif how == "signal":
        bot.temporal.signal(bot.id, "cancel")
    else:
        bot.temporal(how, bot.id)
    result = following.result()
    assert (result.code, result.json["status"]) == (1, "cancelled")
    until(lambda: not alive(child), timeout=60 if how == "terminate" else 0)
    assert bot.lines() == ["before", "long"] and bot.info()["gates"] == []

    finish(bot)
    assert bot.lines() == ["before", "long", "long", "after"]
    events = bot.events()
    assert [event["seq"] for event in events] == list(range(len(events)))


def test_a_cancellation_just_as_the_command_exits_starts_nothing_more(bot):
    following, _ = busy(bot)
    temporal = bot.temporal
    bot.iterion.write("go", "")
    temporal.signal(bot.id, "cancel")
    following.result()
    bot.reaches("cancelled")
    assert "after" not in bot.lines()
    finish(bot)
    assert bot.lines().count("after") == 1


def test_a_run_that_was_terminated_at_a_gate_takes_its_answer(bot):
    bot.iterion.write("go", "")
    bot.run(BOT)
    bot.temporal("terminate", bot.id)
    assert bot.info()["status"] == "cancelled"
    assert bot.resume("--answer", "ok=yes")["status"] == "finished"
    assert bot.lines() == ["before", "long", "after"]


def test_the_timeout_flag_stops_the_run_once(bot):
    assert "--timeout" in bot.run(BOT, "--timeout", "2s")["error"]
    finish(bot)


def test_a_timeout_is_named_with_its_length(bot):
    result = bot.run(chain(tool("slow", "sleep 60")), "--timeout", "1s")
    assert "--timeout of 1s passed" in result["error"]


def test_a_verified_action_that_was_cancelled_is_checked_before_it_runs_again(bot):
    paying = tool("pay", "echo paid >> log; sleep 60") + '  postcondition: "test -s log"\n'
    bot.run(chain(paying), "--detach")
    until(bot.lines)
    bot.iterion.json("cancel", "--run-id", bot.id)
    bot.reaches("cancelled")
    assert bot.resume()["status"] == "finished" and bot.lines() == ["paid"]
