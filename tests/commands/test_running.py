"""The command handler and detached processes, without Temporal."""

import asyncio
import base64
import json
import os
import shutil
import signal

import pytest
from harness import alive
from iterion_temporal.activities.commands import (
    detached,
    once_marker,
    process,
    run_detached,
    run_shell,
)
from iterion_temporal.activities.commands.handler import run_command
from iterion_temporal.activities.receipts import Records

from iterion_temporal.engine.steps import RunCommand
from iterion_temporal.errors import IterionError, NodeError
from iterion_temporal.lang.ir import Field, Secret
from iterion_temporal.secrets import Secrets, check_sinks, placeholder

WAITS = "echo ran >> trace; echo one; until [ -e go ]; do sleep 0.02; done; printf two"
TOKEN = "plum's-7431/$orchard"
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("""echo noise >&2; echo '{"a": [1]}'""", {"a": [1]}),
        ("printf ' two words \\n\\n'", {"result": "two words"}),
        ("echo '[1, 2]'", {"result": "[1, 2]"}),
        ("echo null", {}),
        ("""echo '{"a": NaN}'""", {"result": '{"a": NaN}'}),
        ("""printf '\\357\\273\\277{"a": 1}\\r\\n'""", {"a": 1}),
        ("printf 'a\\377\\0b'", {"result": "a\ufffd\0b"}),
        ("echo a; echo b > /dev/stdout; cat", {"result": "a\nb"}),
        ("echo '[iterion] preview_url=x'; echo {}", {}),
        ("yes | head -1", {"result": "y"}),
        ("trap 'trap \"\" TERM; kill 0' EXIT; echo tidy", {"result": "tidy"}),
        ("env | grep -c ITERION || true", {"result": "0"}),
        ("echo ${ITERION_TREE_NOISE%% *}", {"result": ":(exclude).iterion"}),
    ],
)
async def test_stdout_becomes_the_output(bench, command, output):
    assert await bench.run(command=command) == output


async def test_variables_that_dash_would_drop_reach_the_command(bench):
    bench.env["my.setting"] = "on"
    assert await bench.result(command="printenv my.setting") == "on"


async def test_failure_shows_both_streams(bench):
    context = bench.context(command="echo so far; echo broken >&2; exit 3")
    with pytest.raises(NodeError, match=r"status 3\nstdout: so far\nstderr: broken"):
        await run_command(context, context.step.work)
    assert [note.type for note in context.notes] == ["tool_started", "tool_error"]


async def test_declared_output_must_be_an_object(bench):
    bench.program = {"schemas": {"out": (Field(name="n", type="int"),)}}
    with pytest.raises(NodeError, match="must print one JSON object"):
        await bench.run(command="echo text", output="out")
    context = bench.context(command="echo {}", output="out")
    assert (await run_command(context, context.step.work)).output == {}
    assert "did not print n" in context.notes[-1].data["message"]


@pytest.mark.parametrize(("part", "code"), [("recipe", 2), ("postcondition", 1), ("repair", 5)])
async def test_verified_action_reports_its_exit(bench, part, code):
    work = RunCommand(kind="command", part=part, repair=": {{input.x}}; exit 5")
    context = bench.context(work=work, command="exit 2", postcondition="test -e none")
    assert (await run_command(context, work)).exit.code == code


@pytest.mark.parametrize(
    ("language", "module", "script"),
    [
        ("python", "near.py", "from __future__ import annotations\nimport near\nprint(near.n)"),
        pytest.param(
            "node",
            "near.js",
            "if (require.main === module) console.log(require('./near').n)",
            marks=needs_node,
        ),
        pytest.param(
            "node",
            "near.js",
            "import near from './near.js'\nconsole.log(await near.n)",
            marks=needs_node,
        ),
    ],
)
async def test_script_imports_from_the_working_directory_and_leaves_nothing(
    bench, language, module, script
):
    (bench.work / module).write_text("n = 7" if language == "python" else "exports.n = 7")
    assert await bench.result(script=script, language=language) == "7"
    assert sorted(os.listdir(bench.work)) == [".iterion", module]


async def test_second_caller_joins_the_command_and_sees_its_lines_again(bench):
    context, first, second = bench.context(command="x y"), asyncio.Queue(), []
    running = asyncio.create_task(run_shell(context, WAITS, on_line=first.put))
    assert await first.get() == "one"
    running.cancel()
    joining = asyncio.create_task(run_shell(context, WAITS, on_line=second.append))
    (bench.work / "go").touch()
    assert (await joining).stdout == "one\ntwo"
    assert second == ["one", "two"]
    assert (await run_shell(context, WAITS)).stdout == "one\ntwo"
    assert (bench.work / "trace").read_text() == "ran\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
async def test_command_that_was_cut_off_is_not_run_again(bench, number):
    context = bench.context(command="x y")

    def cut(_):
        os.killpg(int((Records.of(context).scratch / "main.pid").read_text()), number)

    unread = []
    for on_line in (cut, unread.append):
        with pytest.raises(NodeError) as raised:
            await run_shell(context, WAITS, on_line=on_line)
        assert raised.value.code == "OUTCOME_UNKNOWN"
    assert unread == ["one"]
    assert (bench.work / "trace").read_text() == "ran\n"


async def test_unsynced_result_is_not_believed_after_a_reboot(bench, monkeypatch):
    context = bench.context(command="x y")
    await run_detached(context, ["true"])
    monkeypatch.setattr(process, "machine", lambda: "another boot")
    with pytest.raises(NodeError, match="may or may not"):
        await run_detached(context, ["true"])


async def test_output_that_was_not_copied_to_its_end_is_not_believed(bench):
    context = bench.context(command="x y")
    await run_detached(context, ["true"])
    (Records.of(context).scratch / "main.done").unlink()
    with pytest.raises(NodeError, match="may or may not"):
        await run_detached(context, ["true"])


async def test_intent_of_a_command_that_never_started_does_not_block_it(bench):
    context = bench.context(command="x y")
    records = Records.of(context)
    records.scratch.mkdir(parents=True)
    with process.Process(records.scratch / "main").held("run"):
        records.declare_intent("main")
    assert (await run_detached(context, ["echo", "now"])).stdout == "now\n"


async def test_options(bench):
    context = bench.context(command="x y")
    merged = await run_shell(context, "cat; echo b >&2", stdin="a\n", merge_stderr=True)
    assert (merged.stdout, merged.stderr) == ("a\nb\n", "")
    late = await run_shell(context, "echo started; sleep 60", name="slow", timeout=0.1)
    assert late.timed_out
    absent = await run_detached(context, ["no-such-program"], name="absent")
    assert absent.code == 127 and "no-such-program" in absent.stderr


async def test_background_child_is_ended_only_if_it_holds_the_output(bench, monkeypatch):
    monkeypatch.setattr(detached, "GRACE_SECONDS", 0.1)
    assert not alive(int(await bench.result(command="sleep 60 & echo $!")))
    server = int(await bench.result(command="sleep 60 >/dev/null 2>&1 & echo $!"))
    assert alive(server)
    os.kill(server, signal.SIGKILL)


@pytest.mark.parametrize("command", ["yes a", "trap '' PIPE; while :; do seq 99999 >&2; done"])
async def test_endless_output_is_ended(bench, monkeypatch, command):
    for module in (process, detached):
        monkeypatch.setattr(module, "MAX_OUTPUT", 2**20)
    with pytest.raises(NodeError, match="ended after it printed 1 MiB"):
        await bench.run(command=command)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
async def test_full_disk_is_a_failure_and_not_a_short_output(bench):
    context = bench.context(command="echo something")
    Records.of(context).scratch.mkdir(parents=True)
    (Records.of(context).scratch / "main.out").symlink_to("/dev/full")
    with pytest.raises(NodeError, match="disk full"):
        await run_command(context, context.step.work)


async def test_marked_effect_does_not_repeat(bench):
    context = bench.context(command="x y")
    async with once_marker(context):
        pass
    with pytest.raises(NodeError, match="may or may not"):
        async with once_marker(context):
            pytest.fail("repeated")


async def test_secret_reaches_the_command_but_no_argument_list(bench):
    bench.program = {"secrets": {"token": Secret(value="${DEPLOY}")}}
    bench.env["DEPLOY"] = TOKEN
    command = (
        ': "${DEPLOY}"; printf %s {{secrets.token}} > got; cat /proc/$$/cmdline /proc/$PPID/cmdline'
    )
    assert "7431" not in await bench.result(command=command + " || true")
    assert (bench.work / "got").read_text() == TOKEN
    from_model = await run_shell(bench.context(command="x y"), f'echo "{placeholder("token")}"')
    assert from_model.stdout == TOKEN + "\n"


@pytest.mark.parametrize(
    "node",
    [
        {"script": "raise ValueError({{secrets.token}})", "language": "python"},
        {"command": 'python3 -c "({{secrets.token}} +"'},
        {"command": "printf 'x%.0s' {1..990}; echo {{secrets.token}}; seq 2000; false"},
        pytest.param({"script": "nope({{secrets.token}})", "language": "node"}, marks=needs_node),
    ],
)
async def test_failure_does_not_quote_a_secret(bench, node):
    bench.program = {"secrets": {"token": Secret(value="${DEPLOY}")}}
    bench.env["DEPLOY"] = TOKEN
    with pytest.raises(NodeError) as raised:
        await bench.run(**node)
    assert "plum" not in str(raised.value)


def test_hiding_covers_encodings_and_can_be_undone():
    secrets = Secrets({"token": TOKEN, "pin": "4815162342", "pem": "first line\nsecond\n"})
    encoded = [base64.b64encode((start + TOKEN).encode()).decode() for start in ("", "u", "u:")]
    texts = [TOKEN, TOKEN.encode().hex(), json.dumps("first line\nsecond\n"), *encoded]
    hidden = secrets.hide(texts)
    assert all("ITERION_SECRET" in text for text in hidden)
    assert secrets.hide(hidden) == hidden
    assert secrets.reveal(hidden) == texts
    assert secrets.hide({"pin": 4815162342, "ok": True}) == {"pin": placeholder("pin"), "ok": True}


def test_a_key_stays_hidden_when_it_is_broken_into_lines():
    key = base64.encodebytes(bytes(range(114))).decode()
    token = "t0k-" * 25
    secrets = Secrets({"pem": f"-----BEGIN KEY-----\n{key}-----END KEY-----\n", "token": token})
    diff = "".join(f"+{line}\n" for line in key.splitlines())
    wrapped = [base64.encodebytes(text.encode()).decode() for text in (token, f"{token}\n")]
    for text in (diff, *wrapped):
        hidden = secrets.hide(text)
        assert not secrets.placeholders.sub("", hidden).strip("+\n")
        assert secrets.reveal(hidden) == text


async def test_script_of_a_yaml_bot_gives_its_text_even_if_that_is_json(bench):
    for text in ('{"result": 1,  "b": 2}', '{"result": 1}', "null"):
        assert await bench.run(script=f"echo '{text}'", prints_text=True) == {"result": text}


async def test_file_secret_without_a_sandbox(bench):
    bench.program = {
        "secrets": {
            "key": Secret(value="the contents", as_file=True, env="KEY_FILE"),
            "extra": Secret(as_file=True, optional=True),
        }
    }
    command = "cat {{secrets.key.path}} $KEY_FILE; test ! -e {{secrets.extra}}"
    assert await bench.result(command=command) == "the contents" * 2
    bench.program = {"secrets": {"key": Secret(as_file=True)}}
    with pytest.raises(NodeError, match="'key' has no value"):
        await bench.run(command="echo a")


async def test_sinks_keep_a_secret_from_commands(bench):
    bench.program = {"secrets": {"token": Secret(value="${API_KEY}", sinks=("agent",))}}
    bench.env["API_KEY"] = TOKEN
    assert await bench.result(command="echo [$API_KEY]") == "[]"
    for name in ("token", "env_API_KEY"):
        with pytest.raises(NodeError, match="add `command` to its sinks"):
            await bench.run(placeholder(name), command="echo {{input.x}}")


@pytest.mark.parametrize("secret", [Secret(sinks=("egress",)), Secret(as_file=True, sinks=())])
def test_sinks_that_cannot_be_met_are_refused(bench, secret):
    bench.program = {"secrets": {"token": secret}}
    with pytest.raises(IterionError, match="sinks"):
        check_sinks(bench.context().plan.program)
