"""Which tools a node has, and how a call of one is made."""

import asyncio
from importlib import import_module

from iterion_temporal.backends import did_you_mean
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Agent, JsonObject
from iterion_temporal.lang.tools import (
    FILE_WRITING_TOOLS,
    MEMORY_TOOLS,
    canonical_tool,
    split_mcp_name,
)

from ..messages import Parts
from . import asking, privacy, reading, remembering, searching, shell, web, writing
from .bench import Bench, ToolError
from .definitions import Tool
from .journal import in_thread

_BUILT_IN = {
    each.name: each
    for module in (reading, searching, writing, shell, web, privacy)
    for each in vars(module).values()
    if isinstance(each, Tool)
}


async def tools_for(bench: Bench, speaker: Agent) -> dict[str, Tool]:
    found = []
    for name in map(canonical_tool, speaker.tools or ()):
        if name == "ask_user":
            found.append(asking.ask_user)
        elif name not in MEMORY_TOOLS and not (speaker.readonly and name in FILE_WRITING_TOOLS):
            found += await look_up(bench, name, speaker.mcp_servers)
    if speaker.interaction != "none":
        found.append(asking.ask_user)
    if speaker.interaction == "async":
        found += [asking.ask_user_async, asking.await_answers]
    if speaker.memory:
        found += [remembering.memory_read, remembering.memory_list] * speaker.memory.read
        found += [remembering.memory_write] * speaker.memory.write
    return {tool.name: tool for tool in found}


async def look_up(bench: Bench, name: str, servers: tuple[str, ...]) -> list[Tool]:
    """Several tools only for `mcp.server.*`."""
    if name in _BUILT_IN:
        return [_BUILT_IN[name]]
    served: list[tuple[str, Tool]] = []
    for server in servers_to_ask(name, servers):
        await asyncio.to_thread(import_module, "mcp")
        from .mcp_client import tools_of

        served += (await tools_of(bench.plan, bench.sandbox, server)).items()
    return pick(name, served)


def servers_to_ask(name: str, servers: tuple[str, ...]) -> list[str]:
    named = split_mcp_name(name)
    return [server for server in servers if not named or named[0] == server]


def pick(name: str, served: list[tuple[str, Tool]]) -> list[Tool]:
    """`served` holds each tool with its server's own name for it."""
    server, wanted = split_mcp_name(name) or ("", name)
    found = [tool for own_name, tool in served if wanted in ("*", own_name)]
    # An agent CLI shows `a.b` as `a_b`, and so people list it that way.
    found = found or [tool for _, tool in served if tool.name == f"mcp_{server}_{wanted}"]
    if len(found) > 1 and wanted != "*":
        choices = " or ".join(tool.dotted_name for tool in found)
        raise NodeError(f"several MCP servers have a tool '{name}'; write {choices}")
    if not found:
        known = [tool.dotted_name for _, tool in served]
        known += [] if server else [*_BUILT_IN, *(own_name for own_name, _ in served)]
        raise NodeError(f"there is no tool '{name}'; {did_you_mean(name, known)}")
    return found


def check_policy(tool: Tool, patterns: tuple[str, ...]) -> None:
    def admits(pattern: str) -> bool:
        if served := split_mcp_name(pattern):
            pattern = ".".join(["mcp", *served])
        if pattern == "*" or pattern.endswith(".*"):
            return tool.dotted_name.startswith(pattern[:-1])
        return canonical_tool(pattern) in (tool.name, tool.dotted_name)

    if patterns and not any(map(admits, patterns)):
        raise ToolError(f"the tool_policy does not allow {tool.dotted_name or tool.name}")


async def call_tool(bench: Bench, tool: Tool, arguments: JsonObject) -> Parts:
    """Raises ToolError, or NodeError when the run itself must act. No secret is in the result."""
    try:
        result = await tool.run(bench, arguments)
    except (OSError, ValueError, ToolError, NodeError) as error:
        if isinstance(error, NodeError) and error.code != "EXECUTION_FAILED":
            raise
        raise ToolError(bench.clipped(str(error))) from None
    parts = (result,) if isinstance(result, str) else result
    return await in_thread(
        lambda: tuple(bench.clipped(part) if isinstance(part, str) else part for part in parts),
        unstoppable=tool.writes,
    )
