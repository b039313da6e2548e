"""Settings that a launch refuses, or that fail their node at its first step."""

import posixpath

from ..bot import Bot
from ..checks.variables import foreseeable
from ..diagnostics import Findings, one_of, quoted, warning
from ..durations import parse_duration
from ..node_grammar import BACKENDS, PROVIDERS, provider_of
from ..support import FOREIGN_BACKENDS
from ..syntax import Item, Value
from ..tools import (
    BUILTIN_TOOLS,
    MEMORY_TOOLS,
    SHELL_SYNTAX,
    canonical_tool,
    is_cli_tool,
    split_mcp_name,
)


def _fixed(owner: Item, *names: str) -> list[Value]:
    """The settings that neither the environment nor a var has a say in."""
    return [v for v in owner.written(*names) if "$" not in v.data and "{{" not in v.data]


def _backend(bot: Bot, node: Item, route: Item | None = None) -> str:
    """As written; empty if the run chooses it."""
    own: str = (route and route.get("backend")) or node.get("backend")
    default: str = bot.workflow.get("default_backend")
    if own and own != "auto":
        return own
    provider = provider_of(model := (route and route.get("model")) or node.get("model"))
    if default and default != "auto":
        served = {"claude_code": "anthropic", "codex": "openai"}.get(default, provider)
        return default if provider in ("", served) else "claw"
    return "claw" if "/" in model else ""


def backends(bot: Bot) -> Findings:
    known = (*BACKENDS, *FOREIGN_BACKENDS, "auto")
    routes = [route for node in bot.agents for route in node["fallbacks"].items]
    for owner in (bot.workflow, *bot.model_callers, *bot.of_kind("tournament"), *routes):
        for name in _fixed(owner, "backend", "default_backend"):
            if name.data.strip() not in known:
                message, hint = f"unknown backend {quoted(name.data)}", f"write {one_of(BACKENDS)}"
                yield warning("L013", name.span, message, hint).suggesting(name.data, BACKENDS)


def models(bot: Bot) -> Findings:
    direct = [m for node in bot.of_kind("human") for m in _fixed(node, "model")]
    direct += [m for node in bot.nodes.values() for m in _fixed(node, "interaction_model")]
    for node in (*bot.model_callers, *bot.of_kind("tournament")):
        for route in (None, *node["fallbacks"].items):
            if "model" in (owner := route or node) and _backend(bot, node, route) == "claw":
                direct += _fixed(owner, "model")
    for model in direct:
        if model.data != "auto" and provider_of(model.data.strip()) not in PROVIDERS:
            message = f"the model {quoted(model.data)} names no provider that can be called"
            hint = f"write provider/model-id, with {one_of(PROVIDERS)} as the provider"
            yield warning("L014", model.span, message, hint)


def agent_tools(bot: Bot) -> Findings:
    for node in bot.agents:
        known = BUILTIN_TOOLS | MEMORY_TOOLS if node["memory"].get("enabled") else BUILTIN_TOOLS
        for tool in node.written("tools"):
            if canonical_tool(tool.data) in known:
                continue
            servers = bot.active_servers(node)
            if (served := split_mcp_name(tool.data)) and served[0] not in servers:
                message = f"the MCP server {quoted(served[0])} is not active on {node.label}"
                yield warning("L015", tool.span, message, "declare it, and list it under 'mcp:'")
            elif not (servers or (is_cli_tool(tool.data) and _backend(bot, node) != "claw")):
                unknown = warning("L015", tool.span, f"there is no tool {quoted(tool.data)}")
                yield unknown.suggesting(tool.data, BUILTIN_TOOLS)


def one_word_commands(bot: Bot) -> Findings:
    for node in bot.of_kind("tool"):
        name = node.get("command")
        if not name or SHELL_SYNTAX.search(name) or canonical_tool(name) in BUILTIN_TOOLS:
            continue
        servers, served = {*bot.mcp_servers, *bot.project_servers}, split_mcp_name(name)
        if not (served[0] in servers if served else servers):
            message = f"a command of one word names a tool, and there is no tool {quoted(name)}"
            hint = f'to run it in the shell, write "{name};"'
            yield warning("L016", node["command"].span, message, hint)


def memory_scopes(bot: Bot) -> Findings:
    for node in bot.agents:
        for scope in node["memory"].written("scope") if node["memory"].get("enabled") else ():
            if posixpath.normpath(scope.data).partition("/")[0] in ("", ".."):
                message = f"the scope {quoted(scope.data)} leaves the memory folder"
                yield warning("L017", scope.span, message, "write a plain name")


def run_duration(bot: Bot) -> Findings:
    for written in bot.workflow["budget"].written("max_duration"):
        try:
            if parse_duration(foreseeable(written.data) or "0") < 0:
                yield warning("L018", written.span, "a duration cannot be negative")
        except ValueError as fault:
            yield warning("L018", written.span, str(fault))


RULES = (backends, models, agent_tools, one_word_commands, memory_scopes, run_duration)
