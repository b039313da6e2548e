"""One call to a model: what is sent, and what is made of each way in which it can end."""

import base64
import socket

import pytest

from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Attachment, Cursor, Preset

GRADE = {
    "type": "object",
    "properties": {"score": {"type": "integer"}, "verdict": {"type": "string", "enum": ["ok"]}},
    "required": ["score", "verdict"],
}
GOOD = {"score": 3, "verdict": "ok"}
CUT_OFF = {"messages": "max_tokens", "chat/completions": "length", "responses": "max_output_tokens"}
REFUSED = {
    "messages": "refusal",
    "chat/completions": "content_filter",
    "responses": "content_filter",
}


async def failure_of(conversation):
    with pytest.raises(NodeError) as raised:
        await conversation.run()
    return raised.value


async def test_a_text_reply_is_stamped_priced_and_noted(talk, models, api):
    models.load({"": [{"text": "héllo 🙂", "usage": {"input": 1000, "output": 50, "cached": 200}}]})
    prompts = {"rules": "Be {{vars.mood}}.", "task": "Greet."}
    brief = {"scope": {"vars": {"mood": "kind"}}}
    done = await talk(
        system="rules", user="task", program={"prompts": prompts}, brief=brief, **api
    ).run()
    stamps = {"_model": api["model"], "_backend": "claw", "_session_id": done.turn.conversation}
    assert done.output == {"text": "héllo 🙂", **stamps}
    usage = done.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens) == (1000, 50, 200)
    assert usage.calls == 1 and 0 < usage.cost_usd < 0.01
    [sent] = models.requests
    assert sent.stream and "Be kind." in sent.system and sent.user == "Greet."
    assert done.noted("llm_prompt")[0]["system_prompt"] == "Be kind."
    assert done.noted("llm_step_finished")[0]["response_text"] == "héllo 🙂"


async def test_a_bad_reply_is_corrected_in_a_step_of_its_own(talk, models, api):
    forged = {"score": 3.0, "verdict": "ok", "extra": 1, "_skipped": True}
    models.load({"": [{"object": {"score": "high", "verdict": "ok"}}, {"object": forged}]})
    done = await talk(brief={"reply_schema": GRADE}, **api).run()
    assert done.steps == ["model", "end"]
    assert repr(done.fields) == repr({**GOOD, "extra": 1}) and "_skipped" not in done.output
    assert "score: 'high' is not of type 'integer'" in models.requests[1].user


async def test_corrections_run_out_and_start_afresh_on_resume(talk, models):
    models.load({"": [{"text": "no", "times": 4}, {"object": GOOD}]})
    conversation = talk(brief={"reply_schema": GRADE})
    assert (await failure_of(conversation)).code == "SCHEMA_VALIDATION"
    assert conversation.usage.calls == 3
    assert (await conversation.run(resumed=True)).fields == GOOD


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-6", "openai/gpt-5.5"])
async def test_only_a_closed_schema_is_enforced_strictly(talk, models, model):
    free = {"type": "object", "properties": {"data": {}}, "required": ["data"]}
    models.load(
        {"": [{"object": GOOD}, {"object": {"data": None}}, {"object": {"data": [{"a": 1}]}}]}
    )
    await talk(model=model, brief={"reply_schema": GRADE}).run()
    done = await talk(model=model, brief={"reply_schema": free}).run()
    assert done.fields == {"data": [{"a": 1}]}
    strict, loose, _ = (sent.body for sent in models.requests)
    if "claude" in model:
        assert strict["output_config"]["format"]["schema"] == {
            **GRADE,
            "additionalProperties": False,
        }
        assert "output_config" not in loose
    else:
        assert strict["response_format"]["json_schema"]["strict"]
        assert loose["response_format"]["json_schema"] == {
            "name": "reply",
            "schema": free,
            "strict": False,
        }


async def test_a_reply_cut_at_the_token_limit_is_neither_kept_nor_run(
    talk, models, api, request, work_dir
):
    call = {"name": "write_file", "input": {"path": "half.txt", "content": "ha"}}
    stop = CUT_OFF[request.node.callspec.params["api"]]
    models.load({"": [{"text": "half of", "tool_calls": [call], "stop": stop}]})
    error = await failure_of(talk(**{**api, "tools": ("write_file",)}))
    assert "max_tokens" in str(error) and len(models.requests) == 3
    assert not (work_dir / "half.txt").exists()


async def test_a_refusal_fails_at_once_and_is_paid_for(talk, models, api, request):
    models.load({"": [{"text": "", "stop": REFUSED[request.node.callspec.params["api"]]}]})
    error = await failure_of(conversation := talk(**api))
    assert "refused" in str(error) and error.code == "EXECUTION_FAILED"
    assert conversation.usage.calls == 1


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ({"text": "half", "cut": True}, "NETWORK_TRANSIENT"),
        ({"text": "half", "stop": "something_new"}, "NETWORK_TRANSIENT"),
        ({"text": "half", "error": 529, "in_stream": True}, "NETWORK_TRANSIENT"),
        ({"error": 429, "in_stream": True}, "RATE_LIMITED"),
        ({"error": 429, "retry_after": 7}, "RATE_LIMITED"),
        ({"error": 429, "code": "insufficient_quota"}, "USAGE_WINDOW"),
        ({"error": 400, "message": "Your credit balance is too low"}, "USAGE_WINDOW"),
        ({"error": 500}, "NETWORK_TRANSIENT"),
        ({"error": 401}, "AUTH_FAILED"),
        ({"error": 404}, "MODEL_UNAVAILABLE"),
        ({"error": 400}, "EXECUTION_FAILED"),
        ({"error": 400, "message": "prompt is too long"}, "CONTEXT_LENGTH_EXCEEDED"),
    ],
)
async def test_failures_are_sorted_after_one_request(talk, models, api, reply, code):
    models.load({"": [reply]})
    error = await failure_of(talk(**api))
    assert (error.code, error.retry_after) == (code, reply.get("retry_after"))
    assert len(models.requests) == 1


async def test_a_broken_stream_counts_what_it_used(talk, models):
    models.load({"": [{"text": "half", "cut": True}]})
    await failure_of(conversation := talk())
    assert conversation.usage.input_tokens == 10


async def test_a_server_that_is_down_is_worth_a_retry(talk):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert (await failure_of(talk(env={"ANTHROPIC_BASE_URL": url}))).code == "NETWORK_TRANSIENT"


async def test_an_empty_reply_is_asked_for_again(talk, models, api):
    models.load({"": [{"text": " "}, {"text": "here"}]})
    assert (await talk(**api).run()).fields == {"text": "here"}


async def test_a_paused_reply_goes_back_and_is_joined(talk, models):
    models.load({"": [{"text": "one,", "stop": "pause_turn"}, {"text": " two"}]})
    assert (await talk().run()).fields == {"text": "one, two"}
    assert models.requests[1].body["messages"][-1]["role"] == "assistant"


async def test_effort_drops_to_what_the_model_takes_and_is_remembered(talk, models):
    refusal = {"error": 400, "message": "This model does not support effort level"}
    models.load({"": [refusal, {"text": "ok"}]})
    for _ in range(2):
        await talk(reasoning_effort="low", brief={"effort": "max"}).run()
    assert [r.body["output_config"]["effort"] for r in models.requests] == ["max", "high", "high"]
    assert models.requests[0].body["thinking"] == {"type": "adaptive"}


async def test_a_server_without_schemas_is_asked_in_words(talk, models):
    refusal = {"error": 400, "message": "This response_format type is unavailable"}
    models.load({"": [refusal, {"text": 'Sure:\n```json\n{"score": 3, "verdict": "ok"}\n```'}]})
    env = {"OPENAI_API_KEY": ""}
    done = await talk(model="openai/local", env=env, brief={"reply_schema": GRADE}).run()
    assert done.fields == GOOD and done.usage.unpriced_calls == 1
    assert (
        "response_format" not in models.requests[1].body
        and '"verdict"' in models.requests[1].system
    )


async def test_nothing_of_the_workers_environment_is_sent(talk, models, api, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "workers-own")
        monkeypatch.setenv(f"ANTHROPIC_{name}", "workers-own")
    for sdk in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "X-Team: workers-own")
    monkeypatch.setenv("HTTP_PROXY", f"{models.url}/workers-own")
    models.load({"": [{"text": "ok"}]})
    await talk(env={"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": ""}, **api).run()
    await talk(**api).run()
    assert "workers-own" not in str([sent.headers for sent in models.requests])
    assert models.requests[1].headers["authorization"] == "Bearer fake-key"


async def test_a_missing_key_is_named(talk):
    error = await failure_of(talk(env={"ANTHROPIC_API_KEY": "", "ANTHROPIC_BASE_URL": ""}))
    assert error.code == "AUTH_FAILED" and "ANTHROPIC_API_KEY" in str(error)


async def test_a_misspelt_tool_name_goes_back_in_a_form_that_is_accepted(talk, models):
    models.load({"": [{"tool_calls": [{"name": "functions.tree"}]}, {"text": "done"}]})
    await talk(tools=("tree",)).run()
    assert models.requests[1].body["messages"][1]["content"][0]["name"] == "functions_tree"


async def test_an_image_follows_the_text_that_names_it(talk, models, api, work_dir):
    (picture := work_dir / "shot.png").write_bytes(b"\x89PNG\r\n\x1a\n pixels")
    attachments = {"shot": {"path": str(picture), "mime": "image/png"}}
    program = {
        "prompts": {"task": "Before {{attachments.shot}} after"},
        "attachments": {"shot": Attachment(type="image")},
    }
    models.load({"": [{"text": "seen"}]})
    given = {
        "setup": {"attachments": attachments},
        "brief": {"scope": {"attachments": attachments}},
    }
    await talk(user="task", program=program, **given, **api).run()
    body = str(models.requests[0].body)
    data = base64.b64encode(picture.read_bytes()).decode()
    assert body.index("Before") < body.index(data) < body.index(" after")


async def test_cursors_and_the_focus_follow_the_system_prompt(talk, models):
    program = {
        "prompts": {"rules": "House rules."},
        "presets": {"quick": Preset(focus="Only {{vars.area}}.", skills=("lint",))},
        "cursors": {
            "tone": Cursor(values=(("calm", "Even."), ("loud", "Shout."))),
            "depth": Cursor(bands=((0, 0.4, "Skim."), (0.5, 1, "Dig."))),
            "pace": Cursor(values=(("slow", "Slow."),)),
        },
    }
    models.load({"": [{"text": "ok"}]})
    await talk(
        system="rules",
        cursors=(("tone", "1"), ("depth", "${DEPTH:-0.2}"), ("pace", "unknown")),
        program=program,
        launch={"preset": "quick"},
        brief={"scope": {"vars": {"area": "docs"}}, "message": {}},
    ).run()
    assert models.requests[0].system == (
        "House rules.\n\n## Calibration\n**Depth:** Skim.\n**Tone:** Shout.\n\n"
        "## Focus\nOnly docs.\nUse these skills: lint."
    )
    assert models.requests[0].user
