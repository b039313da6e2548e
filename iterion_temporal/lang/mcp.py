"""The catalog of MCP servers, from `.mcp.json` and `mcp_server` blocks, and who uses which."""

import json
import os
from typing import Any

from pydantic import ValidationError

from .bot import Bot
from .diagnostics import Diagnostic, error, quoted
from .ir import McpServer
from .source import Source, Span, Unreadable, read_source
from .syntax import Item


def server_fault(transport: str, command: str, args: object, url: str) -> str:
    if not transport:
        return "has no 'transport' (stdio, http or sse)"
    needed = ("command", command) if transport == "stdio" else ("url", url)
    others = {"url": url} if transport == "stdio" else {"command": command, "args": args}
    if not needed[1].strip():
        return f"uses {transport}, which needs a '{needed[0]}'"
    return next((f"uses {transport}, which takes no '{k}'" for k, v in others.items() if v), "")


def project_servers(main: Source, diagnostics: list[Diagnostic]) -> dict[str, McpServer]:
    """The servers of the `.mcp.json` beside the bot."""
    path = main.path and main.path.with_name(".mcp.json")
    switched_off = os.environ.get("ITERION_MCP_AUTOLOAD", "").strip().lower() in ("0", "false")
    if not path or switched_off or not path.exists():
        return {}

    def report(span: Span, message: str) -> None:
        hint = "correct the file, or set ITERION_MCP_AUTOLOAD=0 to leave it out"
        diagnostics.append(error("M002", span, message, hint))

    source, servers = Source(str(path), ""), {}
    try:
        source = read_source(path)
        entries = (json.loads(source.text).get("mcpServers") or {}).items()
    except json.JSONDecodeError as fault:
        report(Span(source, fault.pos, fault.pos), f"the file is not JSON: {fault.msg}")
        return {}
    except (Unreadable, AttributeError, RecursionError, ValueError) as fault:
        reason = fault if isinstance(fault, Unreadable) else 'expected {"mcpServers": {…}}'
        report(Span(source, 0, 0), f"cannot use the file: {reason}")
        return {}
    for name, entry in entries:
        try:
            server = servers[name] = _from_json(entry)
            problem = server_fault(server.transport, server.command, server.args, server.url)
        except ValidationError as fault:
            first = fault.errors()[0]
            problem = f"has a bad '{first['loc'][0]}': {first['msg']}"
        except AttributeError:
            problem = "is not an object"
        if problem:
            report(source.find(f'"{name}"'), f"MCP server {quoted(name)} {problem}")
    return servers


def _from_json(entry: Any) -> McpServer:
    fields = {k: entry[k] for k in ("command", "args", "env", "url", "headers") if entry.get(k)}
    written = (
        entry.get("type") or entry.get("transport") or ("http" if "url" in fields else "stdio")
    )
    fields["transport"] = "http" if written == "streamable-http" else written
    return McpServer(**fields, oauth=bool(entry.get("auth")))


def active_servers(bot: Bot, node: Item) -> tuple[str, ...]:
    shared, own = bot.workflow["mcp"], node["mcp"]
    active = list(bot.project_servers) if shared.get("autoload_project", True) else []
    active = _adjusted(active, shared) if own.get("inherit", True) else []
    known = (n for n in _adjusted(active, own) if n in bot.mcp_servers or n in bot.project_servers)
    return tuple(dict.fromkeys(known))


def _adjusted(active: list[str], settings: Item) -> list[str]:
    disabled = set(settings.get("disable", ()))
    return [name for name in (*active, *settings.get("servers", ())) if name not in disabled]
