"""`iterion mcp`."""

from .output import StoreDir


def mcp(store_dir: StoreDir = None) -> None:
    """Serve MCP on stdin and stdout, so that a host such as Claude Code can drive runs."""
    from ..mcp_server import build_server

    build_server(store_dir).run()
