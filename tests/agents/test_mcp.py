"""MCP tools, served by real servers."""

import asyncio
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from iterion_temporal.activities.tools import mcp_client

from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import McpServer, Permissions

SCRIPT = str(Path(__file__).with_name("mcp_server.py"))
STDIO = McpServer(transport="stdio", command=sys.executable, args=(SCRIPT, "stdio"))
COUNT = ("mcp_counter_count", {"step": 2})


def using(server, *tools):
    return {
        "tools": tools or ("mcp.counter.*",),
        "mcp_servers": ("counter",),
        "program": {"mcp_servers": {"counter": server}},
        "env": {"NAME": "Ada"},
    }


@pytest.fixture(params=["stdio", "http", "sse"])
def server(request):
    if request.param == "stdio":
        yield STDIO
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number, port = listener.fileno(), listener.getsockname()[1]
        command = [sys.executable, SCRIPT, request.param, str(number)]
        with subprocess.Popen(command, pass_fds=[number]) as process:
            url = f"http://127.0.0.1:{port}/{'sse' if request.param == 'sse' else 'mcp'}"
            yield McpServer(transport=request.param, url=url, headers={"X-Name": "${NAME}"})
            process.kill()


async def test_a_server_keeps_its_state_across_steps_and_closes_when_idle(use, server, monkeypatch):
    first, name, wrong, second, barred = await use(
        COUNT,
        ("mcp_counter_whoami", {}),
        ("mcp_counter_count", {"step": "many"}),
        COUNT,
        ("mcp_counter_die", {}),
        **using(server),
        tool_policy=("mcp.counter.*",),
        permissions=Permissions(mode="deny", allow=("mcp__counter__*",), deny=("mcp.counter.die",)),
    )
    assert (first, name, second) == ("total 2", "Ada", "total 4")
    assert wrong.startswith("Error") and "Permission denied" in barred
    [connection] = mcp_client.connections.values()
    monkeypatch.setattr(mcp_client, "IDLE_SECONDS", 0.01)
    connection.used.set()
    await asyncio.wait_for(connection.task, 20)
    assert not mcp_client.connections


async def test_a_call_cut_off_by_a_crash_is_not_repeated(talk, models):
    models.load({"": [{"tool_calls": [{"name": "mcp_counter_count", "input": {"step": 1}}]}]})
    running = talk(**using(STDIO, "count"))
    assert (await running.step()).next == "tool" and models.requests[0].tools == [COUNT[0]]
    await running.attempt(step := running.prepare())
    with pytest.raises(NodeError) as raised:
        await running.attempt(step)
    assert raised.value.code == "OUTCOME_UNKNOWN"
    with pytest.raises(NodeError, match=r"did you mean 'mcp\.counter\.count'"):
        await talk(**using(STDIO, "mcp.counter.cuont")).run()


async def test_a_server_that_dies_is_started_again(use):
    died, counted = await use(("mcp_counter_die", {}), COUNT, **using(STDIO))
    assert "may or may not" in died and counted == "total 2"


@pytest.mark.parametrize(
    ("command", "said"),
    [(("sh", "-c", "echo no licence >&2"), "no licence"), (("absent",), "absent")],
)
async def test_a_server_that_cannot_start_is_reported_before_any_call(talk, models, command, said):
    broken = McpServer(transport="stdio", command=command[0], args=command[1:])
    with pytest.raises(NodeError, match=rf"(?s)MCP server 'counter'.*{said}"):
        await talk(**using(broken)).run()
    assert not models.requests


def test_a_server_from_the_project_s_file_serves_a_run(iterion, models, server):
    entry = {"type": server.transport, **server.model_dump(exclude_defaults=True)}
    iterion.write(".mcp.json", json.dumps({"mcpServers": {"counter": entry}}))
    agent = 'agent a:\n  model: "anthropic/claude-sonnet-4-6"\n  tools: [whoami]\n'
    iterion.write("main.bot", f"{agent}workflow main:\n  entry: a\n  a -> done\n")
    models.load({"": [{"tool_calls": [{"name": "mcp_counter_whoami"}]}, {"text": "done"}]})
    iterion.json("run", "main.bot", env={"NAME": "Ada"})
    assert models.requests[-1].tool_results == ["Ada"]
