"""Bots with MCP servers, through the command."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from operated import git, make_repository
from small_bots import chain

SCRIPT = Path(__file__).with_name("mcp_server.py")
BOT = """
    prompt go:
      @{name}@

    agent plan:
      model: "anthropic/claude-sonnet-4-6"
      user: go

    agent work:
      model: "anthropic/claude-sonnet-4-6"
      user: go
      tools: [{tools}]

    tool build:
      command: `{build}`

    workflow {name}:
      entry: plan
      plan -> build
      build -> work
      work -> done
"""
PARENT = """
    agent first:
      model: "anthropic/claude-sonnet-4-6"

    subbot child:
      source: "child.bot"

    workflow parent:
      entry: first
      first -> child
      child -> done
"""
COUNTS = [
    {"text": "planned"},
    {"tool_calls": [{"name": "mcp_counter_count", "input": {"step": 2}}]},
    {"text": "counted"},
]


def write(iterion, tools, build="true;", name="main"):
    server = {"command": sys.executable, "args": ["server.py", "stdio"]}
    iterion.write(".mcp.json", json.dumps({"mcpServers": {"counter": server}}))
    shutil.copy(SCRIPT, iterion.project / "server.py")
    iterion.write(f"{name}.bot", BOT.format(name=name, tools=tools, build=build))


def test_unknown_tools_are_named_before_anything_is_paid(iterion, models):
    write(iterion, "raed_file, mcp.counter.cuont, whoami")
    result = iterion("run", "main.bot", "--json")
    assert (result.code, result.json["status"]) == (1, "failed") and not models.requests
    assert "'work': there is no tool 'raed_file'; did you mean 'read_file'?" in result.json["error"]
    assert "did you mean 'mcp.counter.count'?" in result.json["error"]
    assert "whoami" not in result.json["error"]
    left = [each.info for each in psutil.process_iter(["cwd", "cmdline"])]
    assert not [e for e in left if e["cwd"] == str(iterion.project) and "stdio" in e["cmdline"]]


def test_also_those_of_a_sub_bot(iterion, models):
    write(iterion, "cuont", name="child")
    iterion.write("main.bot", PARENT)
    result = iterion("run", "main.bot", "--json")
    assert "did you mean 'count'?" in result.json["error"] and not models.requests


@pytest.mark.parametrize("built", [False, True], ids=["changed", "built"])
def test_an_earlier_node_may_build_or_change_the_server(iterion, models, built):
    write(iterion, "count", build="sed s/total/sum/ source.py > server.py")
    shutil.copy(SCRIPT, iterion.project / "source.py")
    if built:
        (iterion.project / "server.py").unlink()
    models.load({"@main@": COUNTS})
    assert iterion.json("run", "main.bot")["status"] == "finished"
    assert models.requests[-1].tool_results == ["sum 2"]


def test_a_tool_node_s_tool_is_checked_and_the_refusal_leaves_no_worktree(iterion, models):
    write(iterion, "count", build="mcp.counter.cuont")
    make_repository(iterion)
    assert "'build': there is no tool" in iterion("run", "main.bot", "--json").json["error"]
    assert not models.requests and len(git(iterion, "worktree", "list").splitlines()) == 1


def test_a_server_ends_with_its_run_and_never_touches_the_parent_of_an_isolated_bot(
    iterion, models
):
    write(iterion, "count", name="child")
    locking = "import fcntl; fcntl.flock(held := open({!r}, 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    lock = iterion.project.parent / "lock"
    start = f"{locking.format(str(lock))}; open('server.log', 'w')\n"
    iterion.write("server.py", start + SCRIPT.read_text())
    helpers = [f'subbot {name}:\n  source: "child.bot"\n  isolated: true\n' for name in "ab"]
    iterion.write("main.bot", chain(*helpers))
    make_repository(iterion)
    models.load({"@child@": COUNTS * 2})
    assert iterion.json("run", "main.bot")["status"] == "finished"
    assert git(iterion, "status", "--short") == ""
    assert subprocess.run(["flock", "--timeout", "60", lock, "true"]).returncode == 0
