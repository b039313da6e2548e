"""Processes die, freeze or fall silent, and no finished work is done again."""

import os
import signal
import time

import psutil
import pytest
from chaos import Chaos
from harness import alive, kill, until

HOLD = "for i in $(seq 1200); do [ -e go ] && break; sleep 0.1; done"
BOT = f"""
    prompt ask:
      @plan@
    agent plan:
      model: "anthropic/claude-sonnet-4-6"
      user: ask
    tool push:
      command: `echo $$ > pid; echo pushed >> log; {HOLD}; echo {{{{outputs.plan.text}}}}`
    workflow pushing:
      entry: plan
      plan -> push
      push -> done
"""


def started_pushing(bot, models, source=BOT):
    models.load({"@plan@": [{"text": "the plan"}]})
    following = bot.start(source)
    until(bot.lines)
    return following


def cut_off(bot):
    """As a power cut would: the command dies with the worker, and leaves no exit status."""
    shell = psutil.Process(int(bot.lines("pid")[0]))
    session = [p.pid for p in psutil.process_iter() if in_session(p.pid, os.getsid(shell.pid))]
    pids = bot.iterion.machine.pids()
    wrappers = [p.pid for p in shell.parents() if pids["worker"] in (q.pid for q in p.parents())]
    kill(pids["worker"], *wrappers, shell.pid)
    until(lambda: not any(map(alive, session)))


def in_session(pid, session):
    try:
        return os.getsid(pid) == session
    except ProcessLookupError:
        return False


def test_a_running_command_is_joined_after_everything_else_is_killed(private_bot, models):
    bot = private_bot
    following = started_pushing(bot, models)
    kill(following.pid, *bot.iterion.machine.pids().values())
    following = bot.iterion.start("resume", "--run-id", bot.id, "--json")
    bot.iterion.write("go", "")

    assert following.result().json["outputs"]["push"] == {"result": "the plan"}
    assert bot.lines() == ["pushed"] and len(models.requests) == 1


def test_a_command_that_was_cut_off_runs_again_only_when_an_operator_says_so(private_bot, models):
    bot = private_bot
    following = started_pushing(bot, models)
    cut_off(bot)
    assert following.result().json["error"].startswith("[OUTCOME_UNKNOWN]")
    bot.iterion.write("go", "")
    bot.temporal.signal(bot.id, "resume")
    bot.until(lambda run: '"step"' in run.get("refusal", ""))
    assert bot.lines() == ["pushed"]

    assert bot.resume()["status"] == "finished"
    assert bot.lines() == ["pushed"] * 2 and len(models.requests) == 1


def test_an_idempotent_command_that_was_cut_off_runs_again_by_itself(private_bot, models):
    bot = private_bot
    following = started_pushing(bot, models, BOT.replace("push:", "push:\n      idempotent: true"))
    cut_off(bot)
    bot.iterion.write("go", "")
    assert following.result().json["status"] == "finished" and bot.lines() == ["pushed"] * 2


def test_a_sleep_of_the_whole_machine_repeats_nothing(private_bot, models):
    bot = private_bot
    following = started_pushing(bot, models)
    frozen = [following.pid, int(bot.lines("pid")[0]), *bot.iterion.machine.pids().values()]
    try:
        for pid in frozen:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(float(os.environ.get("FREEZE_SECONDS", 12)))  # past every timeout in play
    finally:
        for pid in frozen:
            os.kill(pid, signal.SIGCONT)
    bot.iterion.write("go", "")
    assert following.result().json["status"] == "finished"
    assert bot.lines() == ["pushed"] and len(models.requests) == 1


def test_steps_that_stay_silent_for_three_heartbeat_timeouts_run_once(bot, models):
    models.load({"@slow@": [{"text": "late", "delay": 15}]})
    result = bot.run("""
        prompt ask:
          @slow@
        router split:
          mode: fan_out_all
        agent slow:
          model: "anthropic/claude-sonnet-4-6"
          user: ask
        tool silent:
          command: `echo ran >> log; sleep 15`
        workflow quiet:
          entry: split
          split -> slow
          split -> silent
          slow -> done
          silent -> done
    """)
    assert result["status"] == "finished" and bot.lines() == ["ran"] and len(models.requests) == 1
    (history,) = bot.temporal.histories(bot.id)
    starts = [event.activity_task_started_event_attributes.attempt for event in history.events]
    assert [attempt for attempt in starts if attempt] == [1, 1]


def test_one_layer_owns_the_retries_of_a_model_call(bot, models):
    bot.iterion.write("go", "")
    models.load({"@plan@": [{"error": 500, "retry_after": 0}]})
    assert bot.run(BOT, env={"ITERION_MODEL_ATTEMPTS": 3})["status"] == "failed_resumable"
    assert len(models.requests) == 3

    models.load({"@plan@": [{"error": 401}]})
    assert bot.resume()["gates"][0]["questions"]["recovery_code"] == "AUTH_FAILED"
    assert len(models.requests) == 4

    models.load({"@plan@": [{"text": "ok"}]})
    assert bot.resume()["status"] == "finished"


@pytest.mark.slow
def test_a_few_random_kills_lose_no_run_and_repeat_no_effect(tmp_path):
    report = Chaos(tmp_path, seed=1).play(kills=5)
    assert report.faults == [] and report.runs >= 3
