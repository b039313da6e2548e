"""The MCP servers that are active on a node, ready to be started or reached by any backend."""

from collections.abc import Iterable

from iterion_temporal.lang.ir import McpServer
from iterion_temporal.lang.variables import expand

from ..context import Plan


def expanded_servers(plan: Plan, names: Iterable[str]) -> dict[str, McpServer]:
    """Variables are expanded, so the result may hold secrets."""
    known = {**plan.env, **plan.folders}

    def expanded(server: McpServer) -> McpServer:
        return server.model_copy(
            update={
                "command": expand(server.command, known),
                "args": tuple(expand(argument, known) for argument in server.args),
                "url": expand(server.url, known),
                "env": {name: expand(value, known) for name, value in server.env.items()},
                "headers": {name: expand(value, known) for name, value in server.headers.items()},
            }
        )

    return {name: expanded(plan.program.mcp_servers[name]) for name in names}
