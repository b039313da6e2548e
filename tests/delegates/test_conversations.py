"""Replies, sessions, questions, limits and errors, on the real CLIs."""

import json
import sys

import pytest
from agent_clis import CLAUDE, CODEX, only

pytestmark = pytest.mark.slow

PROMPTS = "prompt rules:\n  Rules of the follower.\n\nprompt follow:\n  Now follow up.\n"
FOLLOWER = """
agent {name}:
  model: "${{MODEL}}"
  system: rules
  user: follow
  session: {session}
"""


def test_reply_that_breaks_its_schema_is_corrected_without_redoing_the_work(cli, bot, models):
    replies = [cli.shell("echo x >> log"), {"object": {"ok": "perhaps"}}]
    models.load({"'perhaps' is not of type": [{"object": {"ok": True}}], "@work@": replies})
    result = bot.write("output: verdict\nreasoning_effort: low").run()
    output = result["outputs"]["work"]
    assert (output["ok"], output["_backend"], output["_model"]) == (True, cli.name, cli.model)
    assert output["_tokens"] == 15 * len(models.requests) and bot.file("log") == "x\n"
    body = models.requests[0].body
    assert (body.get("output_config") or body["reasoning"])["effort"] == "low"
    assert "echo x" in bot.events("tool_started")[0]["input"]


def test_sessions_fork_and_continue_and_each_node_pays_only_for_itself(cli, bot, models):
    models.load({"": [{"text": "first answer"}, {"text": "forked answer"}, {"text": "more"}]})
    sessions = {"forked": "inherit", "heir": "fork", "orphan": "inherit"}
    ours = 'with { _session_id: "{{outputs.work._session_id}}" }'
    outputs = bot.write(
        more=PROMPTS + "".join(FOLLOWER.format(name=n, session=s) for n, s in sessions.items()),
        workflow=f"""work -> forked {ours}
            forked -> heir {ours}
            heir -> orphan with {{ _session_id: "019a0000-0000-7000-8000-000000000000" }}
            orphan -> done""",
    ).run()["outputs"]
    ids = [outputs[node]["_session_id"] for node in ("work", *sessions)]
    assert len(set(ids)) == 4 and outputs["orphan"]["_session_degraded"]
    _, forked, heir, orphan = (json.dumps(request.body) for request in models.requests)
    assert "first answer" in forked and "Rules of the follower" in forked
    assert "first answer" in heir and "forked answer" not in heir and "first answer" not in orphan
    costs = [outputs[node]["_cost_usd"] for node in ("work", *sessions)]
    assert costs == pytest.approx([costs[0]] * 4) and costs[0] > 0


@only(CLAUDE)
def test_session_of_another_backend_is_not_continued(cli, bot, models):
    models.load({"@work@": [{"text": "done"}]})
    result = bot.write("session: inherit").run("--var", f"_session_id={'ab' * 32}")
    assert result["outputs"]["work"]["_session_degraded"]


@only(CLAUDE)
def test_question_pauses_the_run_and_its_answer_reaches_the_session(cli, bot, models):
    calls = cli.shell("echo x >> log")["tool_calls"]
    calls += cli.own("ask_user", question="Which colour?")["tool_calls"]
    models.load({"@work@": [{"tool_calls": calls}, {"text": "painted"}]})
    paused = bot.write("interaction: human").run()
    assert paused["status"] == "paused_waiting_human" and "Which colour?" in str(paused["gates"])
    assert len(models.requests) == 1
    assert bot.resume("teal")["outputs"]["work"]["text"] == "painted"
    assert "teal" in models.requests[1].text and bot.file("log") == "x\n"


@only(CODEX)
def test_agent_works_on_while_its_async_question_is_open(cli, bot, models):
    asking = cli.own("ask_user_async", question="Which colour?")
    models.load(
        {"@work@": [asking, cli.shell("echo x > log"), cli.own("await_answers"), {"text": "ok"}]}
    )
    assert bot.write("interaction: async").run()["status"] == "paused_waiting_human"
    assert bot.file("log") == "x\n"
    assert bot.resume("teal")["status"] == "finished" and "teal" in models.requests[3].text


def test_step_cap_earns_one_last_call_without_tools(cli, bot, models):
    models.load({"@work@": [cli.shell("echo x >> log") | {"times": 2}, {"text": "two so far"}]})
    assert bot.write("tool_max_steps: 2").run()["outputs"]["work"]["text"] == "two so far"
    assert bot.file("log") == "x\nx\n"
    assert [bool(request.tools) for request in models.requests] == [True, True, False]


@only(CLAUDE)
def test_budget_stops_the_agent_before_its_next_call(cli, bot, models):
    models.load({"@work@": [cli.shell("echo x >> log") | {"times": 3}, {"text": "done"}]})
    stopped = bot.write().run("--max-tokens", "30")
    assert stopped["status"] == "failed_resumable" and "BUDGET" in json.dumps(stopped)
    assert len(models.requests) == 2
    assert bot.resume(None, "--max-tokens", "1000")["outputs"]["work"]["_tokens"] == 60


def test_errors_are_retried_in_the_same_session(cli, bot, models):
    models.load(
        {"@work@": [cli.shell("echo marked >> log; cat log"), {"error": 500}, {"error": 401}]}
    )
    paused = bot.write().run()
    assert paused["status"] == "paused_waiting_human" and "AUTH_FAILED" in str(paused["gates"])
    models.load({"@work@": [{"text": "done"}]})
    assert bot.resume(None, "--answer", "acknowledge_recovery=yes")["status"] == "finished"
    assert "marked" in models.requests[-1].tool_results[0] and bot.file("log") == "marked\n"


def test_stream_that_breaks_off_is_a_failed_attempt(cli, bot, models):
    models.load({"@work@": [{"text": "half", "error": 529, "in_stream": True}]})
    assert bot.write().run(env={"ITERION_MODEL_ATTEMPTS": 1})["status"] == "failed_resumable"
    assert [event["code"] for event in bot.events("node_recovery")] == ["NETWORK_TRANSIENT"]
    assert len(models.requests) == 1


@only(CLAUDE)
def test_answer_is_whole_and_the_last_thing_that_is_paid_for(cli, bot, models):
    background = {"name": "Bash", "input": {"command": "sleep 3", "run_in_background": True}}
    replies = [{"text": "first half, ", "stop": "max_tokens"}, {"text": "second half"}]
    models.load({"@work@": [{"tool_calls": [background]}, *replies]})
    assert bot.write().run()["outputs"]["work"]["text"] == "first half, second half"
    assert len(models.requests) == 3


@only(CODEX)
def test_empty_answer_is_asked_for_again(cli, bot, models):
    models.load({"@work@": [{"text": ""}, {"text": "done"}]})
    assert bot.write().run()["outputs"]["work"]["text"] == "done"


@only(CLAUDE)
def test_silent_cli_is_ended(cli, bot, models):
    models.load({"@work@": [{"text": "late", "delay": 100}]})
    env = {f"ITERION_{cli.name.upper()}_STREAM_IDLE_TIMEOUT": "1s", "ITERION_MODEL_ATTEMPTS": 1}
    result = bot.write().run(env=env)
    assert result["status"] == "failed_resumable" and "stalled" in json.dumps(result)


@only(CLAUDE)
def test_provider_chain_moves_on_after_an_error(cli, bot, models):
    models.load({"@work@": [{"error": 529}, {"error": 404}, {"text": "not streamed"}]})
    result = bot.write('provider: "auto:claude-opus-4-8,auto:claude-haiku-4-5"').run()
    output = result["outputs"]["work"]
    assert (output["_model"], output["_tokens"]) == ("claude-haiku-4-5", 15)
    assert models.requests[0].model == "claude-opus-4-8"


@only(CLAUDE)
@pytest.mark.parametrize(("version", "used"), [("99.0.0", True), ("1.0.0", False)])
def test_users_own_program_is_used_unless_it_is_too_old(cli, bot, models, iterion, version, used):
    bundled = "import claude_agent_sdk as s; print(s.__path__[0] + '/_bundled/claude')"
    iterion.write(
        "bin/claude",
        f"""
        #!/bin/sh
        case $1 in -v | --version) exec echo {version};; esac
        echo yes > used
        exec "$({sys.executable} -c "{bundled}")" "$@"
        """,
    ).chmod(0o755)
    models.load({"@work@": [{"text": "done"}]})
    result = bot.write().run(env={"PATH": f"{iterion.project}/bin:{iterion.env['PATH']}"})
    assert result["status"] == "finished" and bool(bot.file("used")) == used
