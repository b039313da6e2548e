"""A real MCP server for the tests: `mcp_server.py stdio`, or a transport and a socket's number."""

import os
import sys

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import ToolAnnotations

server = MCPServer("counter", log_level="CRITICAL")
counted = []


@server.tool()
def count(step: int) -> str:
    """Add to the total."""
    counted.append(step)
    return f"total {sum(counted)}"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def whoami(context: Context) -> str:
    """The caller's name, from a header or else from the environment."""
    request = context.request_context.request
    return request.headers["x-name"] if request else os.environ["NAME"]


@server.tool()
def die() -> str:
    """End the server."""
    os._exit(1)


if sys.argv[1] == "stdio":
    server.run()
else:
    app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
    uvicorn.run(app, fd=int(sys.argv[2]), log_level="critical")
