"""The MCP servers of the `.mcp.json` beside a bot."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .checks.declarations import server_fault
from .diagnostics import Diagnostic, error, quoted
from .ir import McpServer
from .source import Source, Span, Unreadable, read_source


def project_servers(path: Path, diagnostics: list[Diagnostic]) -> dict[str, McpServer]:
    if os.environ.get("ITERION_MCP_AUTOLOAD", "").strip().lower() in ("0", "false"):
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
