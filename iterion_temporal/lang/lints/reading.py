"""References that find nothing when the run reads them, and that the compiler lets through."""

from collections.abc import Collection
from dataclasses import replace

from ..bot import Bot
from ..checks.references import LOOP_MEMBERS, UNCHECKED
from ..diagnostics import Diagnostic, Findings, quoted, warning
from ..inference import declaration_of
from ..sites import Mention, Site
from ..syntax import Item


def unknown_names(bot: Bot) -> Findings:
    declared: dict[str, Collection[str]] = {
        "vars": bot.vars,
        "artifacts": {node.get("publish") for node in bot.nodes.values()} - {""},
        "attachments": bot.attachments,
        "secrets": bot.secrets,
    }
    for site, mention in bot.texts.mentions("outputs", "input", *declared):
        root, name = (*mention.path, "")[:2]
        if site.role not in UNCHECKED or not name or _is_reported(site, root):
            continue
        if root in declared:
            found = bot.unknown("L007", root[:-1], name, mention.span, declared[root])
        elif root == "outputs":
            found = _unknown_output(bot, site, mention)
        else:
            found = _unknown_input(bot, site, mention)
        yield from map(_as_lint, found)
    for site, mention in bot.texts.mentions("loop"):
        name, member = (*mention.path, "", "")[1:3]
        if site.readers and name in bot.loops and member not in (*LOOP_MEMBERS, ""):
            unknown = warning("L007", mention.span, f"a loop has no {quoted(member)}")
            yield unknown.suggesting(member, LOOP_MEMBERS)


def _is_reported(site: Site, root: str) -> bool:
    """By C033, C101, C150, C151 or C173."""
    if site.role == "fallback" or (site.role, root) in (("cap", "vars"), ("review_url", "outputs")):
        return True
    return bool(site.expression) and root in ("secrets", "attachments")


def _as_lint(found: Diagnostic) -> Diagnostic:
    return replace(found, severity="warning", message=f"{found.message}, so this reads nothing")


def _unknown_output(bot: Bot, site: Site, mention: Mention) -> Findings:
    name, fields = bot.split_output(mention.path)
    yield from bot.unknown("L007", "node", name, mention.span, bot.node_names)
    if fields and fields[0] != "history" and name in bot.nodes:
        yield from _unknown_field(bot, bot.nodes[name], fields[0], mention)
    reader = site.readers[0]
    if name in bot.nodes and name != reader and not bot.reach.leads(name, reader):
        message = f"'{name}' cannot have run before '{reader}'"
        yield warning("L007", mention.span, message, "no path of edges leads from one to the other")


def _unknown_input(bot: Bot, site: Site, mention: Mention) -> Findings:
    source = bot.nodes.get(site.readers[0])
    if source and site.role == "when" and (mention.path[1:], mention.bare) != (("null",), True):
        yield from _unknown_field(bot, source, mention.path[1], mention)


def _unknown_field(bot: Bot, node: Item, field: str, mention: Mention) -> Findings:
    schema = bot.schema(node, "output")
    known: Collection[str]
    if node.kind == "compute":
        known = node["expr"].latest
    elif schema:
        known = schema.latest
    elif node.kind in ("agent", "judge"):
        known = ("text",)
    else:
        return
    if field not in known and not field.startswith("_"):
        message = f"the output of {node.label} has no field {quoted(field)}"
        yield warning("L007", mention.span, message).suggesting(field, known)


def fields_of_scalars(bot: Bot) -> Findings:
    for site, mention in bot.texts.mentions("vars", "outputs", "input"):
        root, *rest = mention.path
        if len(rest) < 2 or not site.readers or (root == "input" and site.role == "prompt"):
            continue
        name, *below = (rest if root != "outputs" else bot.split_output(mention.path)[1]) or [""]
        path = mention.path[:2] if root == "vars" else mention.path
        declared = declaration_of(bot, site, path) if below else None
        if declared and declared.data not in ("json", "file"):
            message = f"{quoted(name)} has type {declared.data}, so it has no {quoted(below[0])}"
            yield warning("L008", mention.span, message, "only a json value has fields")


def sibling_entries(bot: Bot) -> Findings:
    for site, mention in bot.texts.mentions("input"):
        if site.role != "expr" or not mention.bare or (name := mention.path[1]) == site.key:
            continue
        node = bot.nodes[site.readers[0]]
        given = bot.input_keys(node.name) if name in node["expr"] else None
        if given is not None and name not in given:
            message = f"entries do not see each other, so {quoted(name)} is null here"
            hint = "repeat its expression, or compute it in a node before this one"
            yield warning("L009", mention.span, message, hint)


RULES = (unknown_names, fields_of_scalars, sibling_entries)
