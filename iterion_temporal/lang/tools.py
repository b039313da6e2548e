"""The built-in tools by name, and which nodes can change the workspace."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .ir import Agent, Program, Tool

READING_TOOLS = frozenset({
    "read_file", "read_image", "glob", "grep", "list_files", "tree", "search_codebase",
    "git_diff", "git_status", "git_log", "web_fetch", "skill", "ask_user", "todo_write",
    "privacy_filter", "privacy_unfilter",
})  # fmt: skip
FILE_WRITING_TOOLS = frozenset({"write_file", "file_edit", "patch"})
SHELL_TOOLS = frozenset({"bash", "run_command"})
BUILTIN_TOOLS = READING_TOOLS | FILE_WRITING_TOOLS | SHELL_TOOLS
MEMORY_TOOLS = frozenset({"memory_read", "memory_list", "memory_write"})
_CLI_ONLY_TOOLS = frozenset({"web_search", "agent", "notebook_edit"})

# Bots written for an agent CLI list its own spellings.
_CLI_SPELLINGS = {
    "Read": "read_file", "Write": "write_file", "Edit": "file_edit", "MultiEdit": "file_edit",
    "Bash": "bash", "Glob": "glob", "Grep": "grep", "WebFetch": "web_fetch", "Skill": "skill",
    "TodoWrite": "todo_write",
}  # fmt: skip
SHELL_SYNTAX = re.compile(r"""[ \t\n|&;><$`(){}"'/]""")


def canonical_tool(name: str) -> str:
    return _CLI_SPELLINGS.get(name, name)


def is_cli_tool(name: str) -> bool:
    """An agent CLI's own tools are capitalised, and change with its releases."""
    return name in _CLI_ONLY_TOOLS or name[:1].isupper()


def split_mcp_name(name: str) -> tuple[str, str] | None:
    """The server and the tool (or `*`) in `mcp.server.tool` or `mcp__server__tool`."""
    for separator in (".", "__"):
        match name.split(separator, 2):
            case ["mcp", server, tool]:
                return server, tool
    return None


def names_a_tool(node: "Tool") -> bool:
    """A `command:` of one bare word calls the built-in or MCP tool of that name."""
    return bool(node.command) and not SHELL_SYNTAX.search(node.command)


def agent_writes(node: "Agent", program: "Program", default_backend: str = "") -> bool:
    """A backend that is still `${…}` counts as an agent CLI, which has tools without a list."""
    if node.readonly:
        return False
    if node.tools is not None:
        return any(canonical_tool(name) not in READING_TOOLS for name in node.tools)
    backends = [node.backend or program.default_backend or default_backend]
    backends += [route.backend for route in node.fallbacks]
    return any(backend not in ("", "auto", "claw") for backend in backends)
