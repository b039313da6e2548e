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
    server, wanted = split_mcp_name(name) or ("", name)
    served: list[tuple[str, Tool]] = []
    for each in (each for each in servers if server in ("", each)):
        await asyncio.to_thread(import_module, "mcp")
        from .mcp_client import tools_of

        served += (await tools_of(bench, each)).items()
    found = [tool for own_name, tool in served if wanted in ("*", own_name)]
    if len(found) > 1 and wanted != "*":
        choices = " or ".join(tool.dotted_name for tool in found)
        raise NodeError(f"several MCP servers have a tool '{name}'; write {choices}")
    if not found:
        known = [tool.dotted_name for _, tool in served] + ([] if server else list(_BUILT_IN))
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
