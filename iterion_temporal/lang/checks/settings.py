"""Settings that the workflow and several kinds of node share."""

import re
from pathlib import PurePosixPath

from ..bot import Bot, sandbox_mode
from ..diagnostics import Findings, error, quoted, warning
from ..syntax import Item
from ..values import outside

_CAPABILITIES = (
    "board.read", "board.create", "board.move", "board.assign", "board.label", "board.close",
    "board.comment", "watch.subscribe", "watch.unsubscribe", "connectors",
)  # fmt: skip
_PUBLISHED_IMAGES = ("slim", "full", "sec", "browser", "rgaa")
_RULE_LISTS = ("allow", "ask", "deny")


def allowed_values(bot: Bot) -> Findings:
    """The words and the bounds that the grammar lists, where the parser does not enforce them."""
    for owner in (bot.workflow, *bot.nodes.values(), *bot.secrets.values()):
        for item in owner.walk():
            rule = item.rule
            if not rule.code or rule.code.startswith("E") or not item.value:
                continue
            if rule.bounds and not rule.bounds[0] <= item.data <= rule.bounds[1]:
                message = f"'{item.name}' must be from {rule.bounds[0]} to {rule.bounds[1]}"
                yield error(rule.code, item.span, message)
            for value in item.value.elements if rule.words else ():
                if value.data not in (*rule.words, ""):
                    yield outside(rule.code, item, value)


def compaction(bot: Bot) -> Findings:
    for owner in (bot.workflow, *bot.agents):
        threshold = owner["compaction"]["threshold"]
        if (threshold.data or 0) > 1:
            hint = "it is a share of the context window, such as 0.8"
            yield error("C043", threshold.span, "'threshold' is above 1", hint)


def _sandbox_fault(owner: Item) -> str:
    sandbox = owner["sandbox"]
    sources = bool(sandbox.get("image")) + ("build" in sandbox)
    if sources == 2:
        return "a sandbox cannot have both 'image' and 'build'"
    if not sources and sandbox_mode(owner) == "inline" and not sandbox.broken:
        return "an inline sandbox needs 'image' or 'build'"
    return ""


def _sandboxed(bot: Bot) -> bool:
    valid = bot.workflow["sandbox"].get("host_state") in ("", "auto", "none")
    active = sandbox_mode(bot.workflow) in ("auto", "inline")
    return active and valid and not _sandbox_fault(bot.workflow)


def sandboxes(bot: Bot) -> Findings:
    for owner in (bot.workflow, *bot.nodes.values()):
        if "sandbox" not in owner:
            continue
        if fault := _sandbox_fault(owner):
            yield error("C044", owner["sandbox"].key.span, fault, "'sandbox: auto' needs neither")
        if (image := owner["sandbox"]["image"]).data in _PUBLISHED_IMAGES:
            message = f"'{image.data}' stands for one of iterion's published container images"
            yield warning("C325", image.span, message, "use 'sandbox: auto' here")


def browser_image(bot: Bot) -> Findings:
    image = bot.workflow["sandbox"].get("image").lower()
    if not _sandboxed(bot) or re.search("sandbox-(full-)?browser|^browser$|^rgaa$", image):
        return
    for server in bot.mcp_servers.values():
        command, arguments = server.get("command").lower(), " ".join(server.get("args", ())).lower()
        by_npx = command == "npx" and "@playwright/mcp" in arguments
        if by_npx or re.search("playwright[-_]mcp", command):
            message = f"{server.label} drives a browser, and the sandbox's image has none"
            hint = "use an image whose name contains 'sandbox-browser'"
            yield error("C060", server.key.span, message, hint)


def capabilities(bot: Bot) -> Findings:
    for owner in (bot.workflow, *bot.agents):
        for value in owner.written("capabilities"):
            name = quoted(value.data)
            if value.data == "board.*" and value.span.source.profile == 2:
                continue
            if not re.fullmatch(r"[a-z][a-z0-9_]*(\.[a-z][a-z0-9_]*)?", value.data):
                hint = "write domain.action in lower case, such as board.read"
                malformed = error("C081", value.span, f"malformed capability {name}", hint)
                yield malformed.lenient(value.kind == "string" or value.data == "*")
            elif value.data not in _CAPABILITIES:
                unknown = warning("C080", value.span, f"unknown capability {name}")
                yield unknown.suggesting(value.data, _CAPABILITIES)
            on_board = value.data.partition(".")[0] == "board"
            if on_board and owner is not bot.workflow and _sandboxed(bot):
                yield warning("C082", value.span, "the board cannot be reached from a sandbox")


def permissions(bot: Bot) -> Findings:
    workflow = bot.workflow
    for rule in workflow.elements(*_RULE_LISTS)[:1]:
        if workflow.get("permission", "off") == "off":
            message = "these rules do nothing while the workflow's 'permission' is off"
            yield warning("C111", rule.span, message, "add 'permission: ask' or 'permission: deny'")
    for owner in (workflow, *bot.agents):
        for rule in owner.elements(*_RULE_LISTS):
            if not re.fullmatch(r"(?s)(class:shell|[\w.*-]+)(\(.*\))?", rule.data.strip()):
                hint = 'write "Tool" or "Tool(argument)", such as "Bash(git diff:*)"'
                unreadable = error("C154", rule.span, f"unreadable rule {quoted(rule.data)}", hint)
                yield unreadable.lenient(owner is workflow)
    for tool in bot.of_kind("tool"):
        if tool.get("permission") in ("ask", "deny"):
            message, hint = "'permission' does nothing on a tool node", "put a human node before it"
            yield warning("C112", tool["permission"].span, message, hint)


def mcp_names(bot: Bot) -> Findings:
    known = {*bot.mcp_servers, *bot.project_servers}
    for owner in (bot.workflow, *bot.agents):
        for name in owner["mcp"].written("servers", "disable"):
            for unknown in bot.unknown("M001", "MCP server", name.data, name.span, known):
                yield unknown.lenient(name.kind == "string" or name.data == "*")


def skills(bot: Bot) -> Findings:
    for owner in (bot.workflow, *bot.agents):
        for name in owner.elements("skills"):
            if not re.fullmatch(r"\w[\w.-]*", name.data):
                yield warning("C199", name.span, f"{quoted(name.data)} cannot name a skill")


def resources(bot: Bot) -> Findings:
    declared = bot.workflow["resources"].latest
    for resource in declared.values():
        if resource.value and not resource.data:
            yield error("C194", resource.span, f"resource {quoted(resource.name)} has no capacity")
    for node in bot.nodes.values():
        for name in node.written("needs"):
            yield from bot.unknown("C195", "resource", name.data, name.span, declared)


def artifact_labels(bot: Bot) -> Findings:
    for node in bot.nodes.values():
        if node.get("artifact_labels") and not (node.get("publish") or node.broken):
            message = f"{node.label} publishes no artifact to label"
            yield warning("C049", node["artifact_labels"].span, message, "add 'publish: name'")


def deliverables(bot: Bot) -> Findings:
    for node in bot.nodes.values():
        names: set[str] = set()
        for value in node.elements("deliverables"):
            path = PurePosixPath(value.data)
            if (
                path.is_absolute()
                or ".." in path.parts
                or value.data.endswith("/")
                or not path.name
            ):
                message = f"{quoted(value.data)} is not the path of a file inside the workspace"
                yield error("C317", value.span, message, 'write it like "out/report.pdf"')
            elif path.name in names:
                yield error("C318", value.span, f"two deliverables are named {quoted(path.name)}")
            names.add(path.name)


RULES = (
    allowed_values, compaction, sandboxes, browser_image, capabilities, permissions, mcp_names,
    skills, resources, artifact_labels, deliverables,
)  # fmt: skip
