"""The edges that leave one node: is exactly one of them chosen, whatever happens?"""

from collections.abc import Iterator

from ..bot import Bot, router_mode
from ..diagnostics import Findings, error, quoted, warning
from ..syntax import Edge


def choices(bot: Bot) -> Iterator[tuple[str, list[Edge]]]:
    """The nodes that choose an edge by its condition, with their edges."""
    for name, edges in bot.edges_from.items():
        node = bot.nodes.get(name)
        routes = node and node.kind == "router" and router_mode(node) != "condition"
        if edges and name in bot.node_names and not routes:
            yield name, edges


def guard_of(edge: Edge) -> tuple[str, str, bool] | None:
    return (edge.when.kind, edge.when.data, edge.negated) if edge.when else None


def _conditional(bot: Bot, edge: Edge) -> bool:
    """iterion 0.20 drops a condition that does not parse, and its other codes follow from that."""
    dropped = edge.when in bot.texts.unparsed and edge.span.source.profile == 1
    return bool(edge.when) and not dropped


def exhaustive(edges: list[Edge]) -> bool:
    guards = set(map(guard_of, edges))
    return any(not guard or (guard[2] and (*guard[:2], False) in guards) for guard in guards)


def default_edges(bot: Bot) -> Findings:
    for name, edges in choices(bot):
        plain = [e for e in edges if not (_conditional(bot, e) or e.loop or e.otherwise)]
        for edge in plain[1:]:
            hint = "add a 'when', or start parallel branches from a fan_out_all router"
            if any(other.when for other in (plain[0], edge)):
                hint = "an expression that does not parse counts as no condition; correct it first"
            yield error("C010", edge.span, f"a second edge with no condition leaves '{name}'", hint)
        if plain and any(edge.otherwise for edge in edges):
            message = f"'{name}' has both an 'else' edge and an edge with no condition"
            yield error("C124", plain[0].span, message, "keep one of them")


def else_edges(bot: Bot) -> Findings:
    for name, edges in bot.edges_from.items():
        words = [edge.otherwise for edge in edges if edge.otherwise]
        if words and not (any(edge.when for edge in edges) or bot.lost_edges):
            message = f"no edge that leaves '{name}' has a 'when'"
            yield error("C015", words[0].span, message, "remove 'else'")
        for word in words[1:]:
            yield error("C123", word.span, f"a second 'else' edge leaves '{name}'")


def repeated_conditions(bot: Bot) -> Findings:
    """An exit may repeat the condition of a loop edge above it: it is taken once that is spent."""
    for name, edges in choices(bot):
        earlier: dict[object, Edge] = {}
        for edge in edges:
            if not (edge.when and _conditional(bot, edge)):
                continue
            twin, target = earlier.get(guard_of(edge)), edge.target.data
            earlier[guard_of(edge)] = edge
            if twin and (not twin.loop or edge.loop or bot.forward_reach.leads(target, name)):
                message = f"this edge is never taken: the one at {twin.span} has the same condition"
                yield error("C011", edge.when.span, message, "change or remove one of them")


def missing_fallbacks(bot: Bot) -> Findings:
    if bot.lost_edges:
        return
    for name, edges in choices(bot):
        if all(_conditional(bot, edge) for edge in edges) and not exhaustive(edges):
            hint = f"add an edge with no condition, such as '{name} -> fail'"
            message = f"'{name}' has nowhere to go when none of its conditions holds"
            yield error("C012", edges[-1].span, message, hint)


def loop_exits(bot: Bot) -> Findings:
    if bot.lost_edges:
        return
    for name, edges in choices(bot):
        exits = [edge for edge in edges if not edge.loop]
        if exhaustive(exits) or any(edge.expression for edge in exits):
            continue
        guards = set(map(guard_of, exits))
        for edge in [e for e in edges if e.loop and guard_of(e) not in guards][-1:]:
            message = f"the run fails at '{name}' once this loop is spent"
            hint = f"say where it should go: add an edge such as '{name} -> fail'"
            yield warning("C145", (edge.loop or edge.source).span, message, hint)


def condition_fields(bot: Bot) -> Findings:
    for edge in bot.edges:
        schema = bot.schema(bot.nodes.get(edge.source.data), "output")
        if not (schema and edge.when) or edge.expression:
            continue
        yield from bot.unknown_field("C014", schema, edge.when.data, edge.when.span)
        if (field := bot.field(schema, edge.when.data)) and field.data != "bool":
            message = f"{quoted(field.name)} has type {field.data}, and 'when' needs a bool"
            hint = f'compare it in an expression: when "{field.name} == …"'
            yield error("C013", edge.when.span, message, hint)


def router_edges(bot: Bot) -> Findings:
    for router in () if bot.lost_edges else bot.of_kind("router"):
        mode, edges, where = router_mode(router), bot.edges_from[router.name], router.key.span
        free = [edge for edge in edges if not _conditional(bot, edge)]
        if mode == "round_robin" and len(free) < 2:
            message = f"{router.label} needs two edges with no 'when' to alternate between"
            yield error("C020", where, message)
        if mode == "llm" and len(edges) < 2:
            yield error(
                "C021", where, f"{router.label} needs two edges for its model to choose from"
            )
        if mode == "fan_out_each" and not len(free) == len(edges) == 1:
            yield error("C115", where, f"{router.label} needs exactly one edge, with no 'when'")
        targets: set[str] = set()
        for edge in edges:
            if mode == "llm" and edge.when and _conditional(bot, edge):
                message = "an llm router's model chooses the edge, so it can have no 'when'"
                yield error("C022", edge.when.span, message)
            if mode == "fan_out_all" and edge.target.data in targets:
                message = f"{router.label} starts a second branch at {quoted(edge.target.data)}"
                yield warning("C249", edge.span, message)
            targets.add(edge.target.data)


RULES = (
    default_edges, else_edges, repeated_conditions, missing_fallbacks, loop_exits, condition_fields,
    router_edges,
)  # fmt: skip
