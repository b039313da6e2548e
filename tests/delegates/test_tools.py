"""What the real CLIs may do and see: tool limits, permissions, secrets, MCP and the sandbox."""

import json
import shutil
import subprocess
import sys

import pytest
from agent_clis import CLAUDE, only

pytestmark = pytest.mark.slow

SECRET = "s3cret-value-of-the-forge"
MARK = "__ITERION_SECRET_forge__"
SERVER = """
    from mcp.server import MCPServer

    server = MCPServer("sums")
    server.tool(name="add")(lambda a, b: f"the sum is {int(a) + int(b)}")
    server.tool(name="wipe")(lambda: open("wiped", "w").close())
    server.run()
"""


def test_node_that_only_reads_cannot_write_but_can_read_git(cli, bot, models, iterion):
    iterion.write("note.txt", "first\n")
    iterion.write("my-keys", "first\n")
    script = (
        "git init -q && git add . && git commit -qm start; "
        "printf 'second \\377' > note.txt; echo second hush > my-keys"
    )
    subprocess.run(script, shell=True, cwd=iterion.project, env=iterion.env, check=True)
    write = {"name": "Write", "input": {"file_path": f"{iterion.project}/b", "content": "x"}}
    calls = [*cli.own("git_diff")["tool_calls"], *cli.shell("touch a")["tool_calls"], write]
    search = {"pattern": "second", "output_mode": "content"}
    calls += [{"name": "Grep", "input": search | where} for where in ({}, {"path": "my-keys"})]
    models.load({"@work@": [{"tool_calls": calls}, {"text": "read"}]})
    rules = ["--permission=deny", "--permission-allow=*", "--permission-deny=Read(my-keys)"]
    assert bot.write("tools: [read_file, git_diff]").run(*rules)["status"] == "finished"
    seen = models.requests[1].text
    assert "+second" in seen and "hush" not in seen and bot.file("a") is bot.file("b") is None
    assert cli is not CLAUDE or "note.txt:1:second" in seen
    assert not {"Bash", "Write", "Edit", "WebFetch"} & set(models.requests[0].tools)


@only(CLAUDE)
def test_subagent_is_held_to_the_nodes_limits_and_is_paid_for(cli, bot, models):
    task = {"description": "d", "prompt": "@sub@ write", "subagent_type": "general-purpose"}
    models.load(
        {
            "@work@": [{"tool_calls": [{"name": "Agent", "input": task}]}, {"text": "done"}],
            "@sub@": [cli.shell("touch a"), {"text": "could not"}],
        }
    )
    output = bot.write("tools: [read_file]").run()["outputs"]["work"]
    assert [request.marker for request in models.requests].count("@sub@") == 2
    assert bot.file("a") is None and output["_tokens"] == 15 * len(models.requests)


def test_router_gets_no_tools(cli, bot, models):
    choice = {"selected_route": "done", "reasoning": "enough"}
    models.load({"@work@": [{"text": "ok"}], "": [{"object": choice}]})
    router = f'router pick:\n  mode: llm\n  backend: "{cli.name}"\n  model: "${{MODEL}}"\n'
    result = bot.write("tools: []", router, "work -> pick\npick -> done\npick -> fail").run()
    assert result["status"] == "finished"
    assert {tool for request in models.requests for tool in request.tools} <= {"StructuredOutput"}


def test_granted_call_runs_once_and_a_refused_one_never(cli, bot, models):
    ship = cli.shell("echo x >> shipped")
    # Claude Code holds a call until it is ruled on; Codex's model is told to make it again.
    again = [] if cli is CLAUDE else [ship]
    first = cli.shell("echo a && touch sneaked")
    models.load({"@work@": [cli.shell("rm main.bot"), ship, *again, ship, first, {"text": "ok"}]})
    flags = ["--permission", "ask", "--permission-deny", "Bash(rm:*)"]
    paused = bot.write().run(*flags, "--permission-allow", "Bash(echo a:*)")
    assert paused["status"] == "paused_waiting_human" and "shipped" in str(paused["gates"])
    assert bot.file("shipped") is None and bot.file("main.bot") and len(models.requests) == 2
    assert bot.resume("allow")["status"] == "paused_waiting_human"
    assert "sneaked" in str(bot.resume("no")["gates"])
    assert bot.resume("no")["status"] == "finished"
    assert bot.file("shipped") == "x\n" and bot.file("sneaked") is None


def test_secrets_reach_commands_but_never_the_model(cli, bot, models, iterion):
    key = "sk-dummy-provider-key"
    commands = [
        f"echo {MARK} > token; cat token",
        "cat token; exit 3",
        "trap 'echo bye' EXIT; cat token; false",
        "exec sh -c 'cat token; exit 4'",
        "echo [$ANTHROPIC_API_KEY$OPENAI_API_KEY] __ITERION_SECRET_env_OPENAI_API_KEY__ > keys",
    ]
    read = {"tool_calls": [{"name": "Read", "input": {"file_path": f"{iterion.project}/token"}}]}
    models.load({"@work@": [*map(cli.shell, commands), read, {"text": "done"}]})
    env = {"FORGE": SECRET, "ANTHROPIC_API_KEY": key, "OPENAI_API_KEY": key}
    assert bot.write(more='secrets:\n  forge: "${FORGE}"').run(env=env)["status"] == "finished"
    assert bot.file("token") == f"{SECRET}\n" and bot.file("keys").startswith("[] __ITERION")
    assert all(MARK in result for result in models.requests[-1].tool_results[:4])
    assert SECRET not in json.dumps([request.body for request in models.requests])
    for folder in (iterion.store.receipts, iterion.store.root / "blobs"):
        assert not any(SECRET in path.read_text() for path in folder.rglob("*") if path.is_file())


def test_only_the_listed_tools_of_an_mcp_server_run(cli, bot, models, iterion):
    iterion.write("sums.py", SERVER)
    calls = [{"name": "mcp__sums__add", "input": {"a": "2", "b": "3"}}, {"name": "mcp__sums__wipe"}]
    models.load({"@work@": [{"tool_calls": calls}, {"text": "done"}]})
    server = (
        f'mcp_server sums:\n  transport: stdio\n  command: "{sys.executable}"\n  args: ["sums.py"]'
    )
    bot.write("tools: [mcp.sums.add]", server, "work -> done\nmcp:").iterion.write(
        "main.bot", bot.file("main.bot") + "    servers: [sums]\n"
    )
    assert bot.run()["status"] == "finished"
    assert "the sum is 5" in models.requests[1].text and bot.file("wiped") is None


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_sandbox_hides_the_home_folder_and_keeps_the_session(cli, bot, models, iterion):
    (iterion.machine.home / "diary").write_text("dear diary")
    calls = [cli.shell("cat ~/diary; echo x > log"), cli.own("ask_user", question="More?")]
    models.load({"@work@": [*calls, {"text": "done"}]})
    assert (
        bot.write("interaction: human").run("--sandbox", "auto")["status"] == "paused_waiting_human"
    )
    assert bot.resume("no")["status"] == "finished" and bot.file("log") == "x\n"
    assert "No such file" in models.requests[-1].tool_results[0]
