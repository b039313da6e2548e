"""An agent that is killed or cancelled goes on in its session. A killed worker: see test_example."""

import sys

from agent_clis import CLAUDE, CODEX, agent_processes, only
from harness import alive, kill, until

SLOW = "echo x >> log; sh -c 'echo $$ > pid; exec sleep 100'"


def started(cli, bot, models):
    models.load({"@work@": [cli.shell("echo earlier"), cli.shell(SLOW), {"text": "done"}]})
    running = bot.write().start("--sandbox", "none")
    return running, int(until(lambda: bot.file("pid")))


def check_went_on(result, bot, models):
    assert result["status"] == "finished", result.get("error")
    output = result["outputs"]["work"]
    assert output["text"] == "done" and output["_tokens"] >= 30
    assert len(models.requests) == 3 and bot.file("log") == "x\n"
    assert "interrupted" in models.requests[2].user and "sleep 100" in models.requests[2].user


@only(CODEX)
def test_agent_whose_driver_is_killed_is_ended_and_resumes_its_session(cli, bot, models, iterion):
    running, sleeper = started(cli, bot, models)
    kill(*(p.pid for p in agent_processes(iterion.project) if p.cmdline()[:1] == [sys.executable]))
    check_went_on(running.result().json, bot, models)
    assert not alive(sleeper)


@only(CLAUDE)
def test_agent_killed_with_its_worker_resumes_its_session(cli, bot, models, iterion):
    running, _ = started(cli, bot, models)
    kill(iterion.machine.pids()["worker"], *(p.pid for p in agent_processes(iterion.project)))
    check_went_on(running.result().json, bot, models)


def test_cancel_ends_the_agents_command_and_resume_goes_on(cli, bot, models, iterion):
    running, sleeper = started(cli, bot, models)
    iterion.json("cancel", "--run-id", bot.id)
    assert running.result().json["status"] == "cancelled"
    until(lambda: not alive(sleeper) and not agent_processes(iterion.project), timeout=10)
    check_went_on(bot.resume(), bot, models)
    assert "earlier" in models.requests[2].tool_results[0]
