"""Which backend and model serve a node, and what is refused before anything is paid."""

import pytest
from iterion_temporal.activities.replies import BadReply, parse_reply

from iterion_temporal.backends import check_speaker, resolve_target
from iterion_temporal.engine.steps import Usage
from iterion_temporal.errors import IterionError
from iterion_temporal.lang.ir import Agent, Permissions, Program
from iterion_temporal.pricing import cost_of
from iterion_temporal.settings import load_settings


def bot(default="", **settings):
    node = Agent(kind="agent", name="work", **settings)
    return node, Program(name="main", entry="work", nodes={"work": node}, default_backend=default)


@pytest.mark.parametrize(
    ("settings", "env", "expected"),
    [
        ({"model": "gpt-5.5"}, {}, "claw openai/gpt-5.5"),
        ({"model": "openai/acme/small"}, {}, "claw openai/acme/small"),
        ({"model": "{{vars.model}}"}, {"M": "claude-x"}, "claw anthropic/claude-x"),
        ({}, {"OPENAI_API_KEY": "k"}, "claw openai/gpt-5.4-mini"),
        ({"backend": "${B:-claude_code}"}, {}, "claude_code anthropic/claude-opus-4-8"),
        ({"backend": "auto", "default": "codex"}, {}, "codex openai/"),
        ({"model": "openai/gpt-5.5", "default": "claude_code"}, {}, "claw openai/gpt-5.5"),
        (
            {"model": "opus"},
            {"ITERION_DEFAULT_BACKEND": "claude_code"},
            "claude_code anthropic/opus",
        ),
        ({"model": "gpt-5.5", "provider": " ,zai:claude-y,x"}, {}, "claw anthropic/claude-y"),
    ],
)
def test_resolution(settings, env, expected):
    target = resolve_target(*bot(**settings), env, {"model": "${M}"})
    assert f"{target.backend} {target.name}" == expected


def test_a_subscription_serves_a_node_that_names_no_provider(tmp_path):
    (tmp_path / "claude").touch(mode=0o755)
    env = {"HOME": str(tmp_path), "PATH": str(tmp_path), "CLAUDE_CODE_OAUTH_TOKEN": "made-up"}
    models = ("", "claude-opus-4-8", "anthropic/claude-opus-4-8", "gpt-5.5")
    backends = [resolve_target(*bot(model=model), env, {}).backend for model in models]
    assert backends == ["claude_code", "claude_code", "claw", "claw"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backend": "claude-code"}, "did you mean 'claude_code'"),
        ({"model": "llama3"}, "write 'openai/llama3' and set OPENAI_BASE_URL"),
        ({"tools": ("read_fiel",)}, "did you mean 'read_file'"),
        ({"tools": ("mcp.files.*",)}, "'files' is not active"),
        ({"permissions": Permissions(deny=("Bash(rm",))}, "cannot read the permission rule"),
        ({"model": "anthropic/claude-haiku-4-5"}, "iterion.toml does not allow"),
        ({"model": "openai/unheard-of"}, 'prices."openai/unheard-of"'),
    ],
)
def test_refusals(tmp_path, settings, message):
    (tmp_path / "iterion.toml").write_text('allowed_models = ["openai/*", "*/claude-opus-*"]')
    with pytest.raises(IterionError, match=message):
        check_speaker(*bot(**settings), {}, {}, True, tmp_path / "below")


def test_a_project_gives_its_own_prices(tmp_path):
    file = tmp_path / "iterion.toml"
    file.write_bytes(b'\xef\xbb\xbf[prices]\r\n"openai/local-*" = { input = 2, output = 10 }\r\n')
    check_speaker(*bot(model="openai/local-1"), {}, {}, True, tmp_path)
    usage = Usage(input_tokens=500_000, cache_read_tokens=500_000, output_tokens=100_000)
    assert cost_of(usage, "openai/local-1", load_settings(tmp_path)) == 3
    file.write_text("allowed_model = []")
    with pytest.raises(IterionError, match=r"iterion\.toml: allowed_model"):
        load_settings(tmp_path)


SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


@pytest.mark.parametrize(
    "text",
    [
        'Use {braces} and {"ok": false} as an example. So:\n```json\n{"ok": true}\n```',
        '<think>{"ok": false}</think>{"ok": true} (see {"other": 1})',
        '[{"ok": true}]',
    ],
)
def test_the_answer_is_found_amid_prose(text):
    assert parse_reply(text, SCHEMA) == {"ok": True}


@pytest.mark.parametrize(
    "text",
    [
        '{"part": {"ok": true}, "rest": ',
        '{"ok": true, "n": NaN}',
        '{"a":' * 100_000,
        "true",
        'The file says {"ok": true}. My verdict: {"ok": "no"}',
        '[{"ok": false}, {"ok": true}]',
    ],
    ids=["cut", "nan", "deep", "scalar", "quotation", "several"],
)
def test_what_is_no_answer(text):
    with pytest.raises(BadReply):
        parse_reply(text, SCHEMA)
