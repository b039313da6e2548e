"""Nodes that call a model: agents, judges and `llm` routers."""

from ..bot import Bot
from ..cursors import positions, select
from ..diagnostics import Findings, error, one_of, quoted, warning
from ..node_grammar import BACKENDS, EFFORTS, FAILURE_CLASSES, VISIBILITIES
from ..syntax import Item
from ..values import outside

_HINTS = ("anthropic", "zai", "openai", "auto")
_INHERITING = ("inherit", "inherit_if_available", "fork")


def prompts(bot: Bot) -> Findings:
    for node in bot.nodes.values():
        for setting in bot.prompt_properties(node):
            if setting.name != "interaction_prompt" and not bot.prompt(setting):
                yield from bot.unknown("C003", "prompt", setting.data, setting.span, bot.prompts)


def models(bot: Bot) -> Findings:
    for node in bot.model_callers:
        by_default = node.kind != "router" and bot.workflow.get("default_backend")
        if not (node.get("model") or node.get("backend") or by_default or node.broken):
            message = f"{node.label} has no 'model' or 'backend', so the run will choose them"
            yield warning("C018", node.key.span, message, 'add model: "provider/model-id"')
        if node.get("backend") == "codex" and node.span.source.profile == 1:
            message = "the codex backend cannot be held to a list of tools"
            yield warning("C030", node["backend"].span, message, "prefer claude_code or claw")


def efforts(bot: Bot) -> Findings:
    for node in bot.model_callers:
        effort, model = node["reasoning_effort"], node.get("model").lower()
        if effort.value and effort.data not in (*EFFORTS, "") and "$" not in effort.data:
            yield outside("C027", effort, effort.value)
        name = model.rpartition("/")[2]
        able = not model or "$" in model or "{{" in model or name == "opus" or "opus-4-8" in name
        if effort.data == "ultracode" and not able:
            yield warning("C089", effort.span, "'ultracode' is meant for Opus 4.8", "use xhigh")


def providers(bot: Bot) -> Findings:
    for node in bot.model_callers:
        chain, where = node.get("provider"), node["provider"].span
        if "${" in chain or "{{" in chain:
            continue
        elements = [element.strip() for element in chain.split(",") if element.strip()]
        for element in elements:
            hint, colon, model = map(str.strip, element.partition(":"))
            if hint and hint not in _HINTS:
                message = f"unknown provider {quoted(hint)}"
                yield warning("C087", where, message, f"write {one_of(_HINTS)}")
            if colon and not (hint and model):
                yield warning("C172", where, f"{quoted(element)} is not provider:model")
        if len(elements) > 1 and (backend := node.get("backend")) in ("claw", "codex"):
            message = f"the {backend} backend uses only the first provider of a chain"
            yield warning("C088", where, message, "use 'fallbacks:'")


def sessions(bot: Bot) -> Findings:
    for node in bot.agents:
        session, slot = node["session"], node["session_slot"]
        if node.get("await") and session.data in _INHERITING:
            message = f"{node.label} joins branches, so it has no one session to {session.data}"
            yield error("C009", session.span, message, "use fresh, artifacts_only or persist")
        if slot.data and session.data != "persist" and not node.broken:
            yield error("C268", slot.span, "'session_slot' needs 'session: persist'")
        if slot.data in bot.nodes and slot.data != node.name:
            message = f"the slot {quoted(slot.data)} has the name of another node"
            yield error("C314", slot.span, message, "give the slot a name of its own")


def token_caps(bot: Bot) -> Findings:
    budget = bot.workflow["budget"].get("max_tokens", 0)
    for node in bot.agents:
        if 0 < budget < node.get("max_tokens", 0):
            message = f"'max_tokens' is above the {budget} of the whole run's budget"
            yield warning("C037", node["max_tokens"].span, message)


def memories(bot: Bot) -> Findings:
    for node in bot.agents:
        memory = node["memory"]
        if not memory.get("enabled"):
            continue
        if node.get("backend") not in ("", "claw"):
            yield warning("C047", memory.key.span, "memory works only on the claw backend")
        if not (memory.get("scope") or memory.broken):
            yield error("C048", memory.key.span, "this memory has no 'scope'", 'add scope: "name"')
        for value in memory.written("visibility"):
            if value.data.strip() not in (*VISIBILITIES, ""):
                yield outside("C170", memory["visibility"], value)
            if value.data.strip() and memory.get("project_root"):
                message = "'visibility' and 'project_root' exclude each other"
                yield error("C171", value.span, message, "remove 'project_root'")


def cursor_settings(bot: Bot) -> Findings:
    cursors = {name: positions(cursor) for name, cursor in bot.cursors.items()}
    for node in bot.agents:
        for setting in node["cursors"].items:
            name, text = setting.name, setting.data
            if not isinstance(text, str):
                continue
            if name not in cursors and name not in bot.skipped:
                unknown = warning("C083", setting.key.span, f"unknown cursor {quoted(name)}")
                yield unknown.suggesting(name, cursors)
            later = "${" in text and "}" in text
            if name in cursors and not later and select(*cursors[name], text) is None:
                values = bot.cursors[name]["values"].latest
                hint = "write the name of a value, or a number from 0 to 1 that lies in a band"
                message = f"{quoted(text)} selects nothing on cursor {quoted(name)}"
                yield error("C084", setting.span, message, hint).suggesting(text, values)


def fallback_routes(bot: Bot) -> Findings:
    for node in bot.agents:
        routes = node["fallbacks"]
        if "fallbacks" in node and not (routes.items or routes.broken):
            yield error(
                "C173", routes.key.span, "'fallbacks' has no routes", "add one or remove it"
            )
        for route in routes.items:
            if not route.broken and (fault := _route_fault(bot, node, route)):
                yield error(fault[0], route.key.span, f"route {quoted(route.name)} {fault[1]}")
            for name in route.written("on"):
                if name.data not in FAILURE_CLASSES:
                    message = f"unknown failure class {quoted(name.data)}"
                    yield warning("C175", name.span, message, f"write {one_of(FAILURE_CLASSES)}")
            if node["memory"].get("enabled") and route.get("backend") not in ("", "claw"):
                yield warning("C177", route["backend"].span, "this route has no memory")


def _route_fault(bot: Bot, node: Item, route: Item) -> tuple[str, str] | None:
    targeted = route.written("backend", "model", "provider")
    own, backend = node.get("backend") or bot.workflow.get("default_backend"), route.get("backend")
    if node["fallbacks"][route.name] is not route:
        return "C173", "is declared twice"
    if route.get("action"):
        misplaced = targeted or route is not node["fallbacks"].items[-1]
        return ("C173", "skips, so it must come last and name no model") if misplaced else None
    if not targeted:
        return "C173", "needs a 'model', a 'backend', a 'provider' or 'action: skip'"
    if own not in BACKENDS or backend not in BACKENDS or backend == own:
        return None
    if not route.get("model"):
        return "C173", "changes the backend, so it needs a 'model'"
    if node.get("session") in (*_INHERITING, "persist"):
        return "C176", "changes the backend of a node that continues a conversation"
    permission = node.get("permission") or bot.workflow.get("permission")
    if backend == "codex" and permission in ("ask", "deny"):
        return "C176", "leads to codex, which cannot enforce the node's 'permission'"
    if "claw" in (own, backend) and "tools" not in node:
        return "C176", "crosses between claw and an agent CLI, so the node must list its 'tools'"
    return None


RULES = (
    prompts, models, efforts, providers, sessions, token_caps, memories, cursor_settings,
    fallback_routes,
)  # fmt: skip
