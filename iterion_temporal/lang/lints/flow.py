"""Edges that leave a run with nowhere to go, or that do not do what they say."""

from ..bot import Bot, router_mode
from ..checks.edges import choices, exhaustive, guard_of
from ..diagnostics import Findings, one_of, quoted, warning
from ..syntax import Edge, Item
from ..templates import sole_reference
from .values import KINDS, kind_of


def dead_ends(bot: Bot) -> Findings:
    for name, node in bot.nodes.items():
        if node.kind not in ("done", "fail") and not bot.edges_from[name]:
            message = f"no edge leaves {node.label}, so the run fails there"
            yield warning("L001", node.key.span, message, f"add '{name} -> done'")


def spent_loops(bot: Bot) -> Findings:
    """C145 takes any expression for an exit. One alone is not, unless it watches the loop."""
    counting = {site.edge for site, _ in bot.texts.mentions("loop", "each") if site.role == "when"}
    for name, edges in choices(bot):
        match [edge for edge in edges if not edge.loop]:
            case [exit] if exit.expression and exit not in counting:
                for edge in [e for e in edges if e.loop and guard_of(e) != guard_of(exit)][-1:]:
                    message = f"the run fails at '{name}' if this loop is spent and no exit holds"
                    hint = f"say where it should go: add an edge such as '{name} -> fail'"
                    yield warning("L002", (edge.loop or edge.source).span, message, hint)


def untyped_conditions(bot: Bot) -> Findings:
    for name, edges in choices(bot):
        node = bot.nodes.get(name)
        if node is None or bot.schema(node, "output"):
            continue
        tested = {e.when.data: e.when for e in reversed(edges) if e.when and not e.expression}
        for field, word in tested.items():
            if not field.startswith("_") and (fault := _no_bool(bot, node, field, edges)):
                hint = f"give the node that makes it an 'output:' schema with '{field}: bool'"
                yield warning("L003", word.span, f"{quoted(field)} {fault}", hint)


def _no_bool(bot: Bot, node: Item, field: str, edges: list[Edge]) -> str:
    match node.kind:
        case "agent" | "judge":
            return f"is never a bool: without a schema {node.label} gives only a 'text'"
        case "human":
            return f"is not a bool when typed in: without a schema {node.label} keeps it as text"
        case "compute" if field not in node["expr"]:
            return f"is not computed by {node.label}"
        case "compute":
            site = bot.texts.site_of(node["expr"][field])
            kind = kind_of(bot, site, site.expression)
            return f"is computed as a {kind}, and not a bool" if kind not in ("", "bool") else ""
        case "router":
            given = (e for edge in bot.edges_into[node.name] for e in edge.mapping)
            if any(entry.name == field and not sole_reference(entry.data) for entry in given):
                return f"is mapped to {node.label} as text, which is never a bool"
        case "tool" if all(edge.when for edge in edges) and exhaustive(edges):
            return "may be something other than a bool, and then no edge matches"
    return ""


def ignored_conditions(bot: Bot) -> Findings:
    effects = {"fan_out_all": "this branch always runs", "round_robin": "this edge is never taken"}
    for router in bot.routers(*effects):
        mode = router_mode(router)
        for edge in bot.edges_from[router.name]:
            if edge.when:
                message = f"a {mode} router reads no 'when', so {effects[mode]}"
                hint = "remove it, or test it after the router, with 'mode: condition'"
                yield warning("L004", edge.when.span, message, hint)


def endless_cycles(bot: Bot) -> Findings:
    for edge in bot.closing_edges(with_loops=False):
        message = f"{edge.label} closes a cycle that no loop counts, so it may never end"
        yield warning("L005", edge.span, message, "say how often it may be taken: 'as again(3)'")


def alternating_targets(bot: Bot) -> Findings:
    """A mapping that suits one target is easily copied to the next, whose schema differs."""
    for router in bot.routers("round_robin"):
        for edge in bot.edges_from[router.name]:
            schema = bot.schema(bot.nodes.get(edge.target.data), "input")
            if not schema or edge.when:
                continue
            given = bot.input_keys(edge.target.data, edge)
            if given is not None and (missing := [f for f in schema.latest if f not in given]):
                message = f"{edge.label} gives no {one_of(map(quoted, missing))}"
                hint = f"map each field of {schema.label} in 'with', or change the schema"
                yield warning("L006", edge.span, message, hint)
            for entry in edge.mapping:
                yield from _misfit(bot, entry, schema)


def _misfit(bot: Bot, entry: Item, schema: Item) -> Findings:
    field = bot.field(schema, entry.name)
    if not field and not entry.name.startswith("_"):
        message = f"the target's {schema.label} has no field {quoted(entry.name)}"
        unknown = warning("L006", entry.key.span, message, "add it there, or remove it here")
        yield unknown.suggesting(entry.name, schema.latest)
    elif field and sole_reference(entry.data):
        site = bot.texts.site_of(entry)
        kind, wanted = kind_of(bot, site, site.mentions[0].path), KINDS.get(field.data)
        if kind and wanted and kind != wanted:
            message = f"this gives a {kind}, and {quoted(field.name)} has type {field.data}"
            yield warning("L006", entry.span, message, "map another value, or change the schema")


RULES = (
    dead_ends, spent_loops, untyped_conditions, ignored_conditions, endless_cycles,
    alternating_targets,
)  # fmt: skip
