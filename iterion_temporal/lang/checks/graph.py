"""The shape of the whole graph: its entry, what can be reached, cycles and loops."""

from dataclasses import replace

from ..bot import Bot, router_mode
from ..diagnostics import Findings, error, newer, quoted, warning
from ..grammar import CLAUSES
from ..reach import flood
from ..syntax import Edge, Item
from ..values import outside


def endpoints(bot: Bot) -> Findings:
    for edge in bot.edges:
        for end in (edge.source, edge.target):
            yield from bot.unknown("C001", "node", end.data, end.span, bot.node_names)


def entry(bot: Bot) -> Findings:
    workflow = bot.workflow
    if name := workflow.get("entry"):
        yield from bot.unknown("C008", "entry node", name, workflow["entry"].span, bot.node_names)
    elif not workflow.broken:
        hint = "add 'entry:' with the name of the node that runs first"
        yield error("C008", workflow.key.span, f"{workflow.label} has no entry", hint)


def unreachable_nodes(bot: Bot) -> Findings:
    """Only the first node of each lost part is reported: one edge may bring them all back."""
    if bot.lost_edges or not (start := bot.workflow.get("entry")):
        return
    reach, seen = bot.reach, set[str]()
    flood(start, reach.successors, seen)
    for name in sorted(bot.nodes, key=lambda name: reach.component.get(name, -1)):
        if lost := sum(node in bot.nodes for node in flood(name, reach.successors, seen)):
            others = f", nor can the {lost - 1} after it" if lost > 1 else ""
            message = f"{bot.nodes[name].label} cannot be reached from {quoted(start)}{others}"
            yield error(
                "C016", bot.nodes[name].key.span, message, "add an edge to it, or remove it"
            )


def undeclared_cycles(bot: Bot) -> Findings:
    if bot.lost_edges:
        return
    for edge in bot.closing_edges(with_loops=True):
        if bot.loop_nodes.isdisjoint((edge.source.data, edge.target.data)):
            hint = "say how often it may be taken: add 'as again(3)'"
            yield error("C019", edge.span, f"{edge.label} closes a cycle with no limit", hint)


def _definition(edge: Edge) -> tuple[object, ...]:
    return edge.cap and edge.cap.data, edge.unbounded, edge.each and edge.each.data


def shared_loops(bot: Bot) -> Findings:
    for edge in bot.edges:
        if edge.loop and _definition(edge) != _definition(first := bot.loops[edge.loop.data]):
            message = f"loop {quoted(edge.loop.data)} is defined differently at {first.span}"
            hint = "edges that share a name share a counter; make them agree, or rename one"
            yield error(
                "C269" if edge.each or first.each else "C005", edge.loop.span, message, hint
            )


def loop_caps(bot: Bot) -> Findings:
    for name, edge in bot.loops.items():
        if not edge.unbounded and edge.cap and not edge.cap.data:
            message = f"loop {quoted(name)} can never be taken"
            yield error("C026", edge.cap.span, message, "give it a cap of at least 1")


def unbounded_loops(bot: Bot) -> Findings:
    loops = {name: edge for name, edge in bot.loops.items() if edge.unbounded}
    if not loops or bot.workflow.broken:
        return
    component = bot.reach.component
    steps = ((component[edge.source.data], component[edge.target.data]) for edge in bot.edges)
    with_exit = {source for source, target in steps if source != target}
    for name, edge in loops.items():
        if not (edge.cap and edge.cap.data) and not bot.workflow["budget"].get("max_iterations"):
            hint = "write 'unbounded 50', or set 'max_iterations' in the budget"
            yield error("C097", edge.span, f"nothing limits the loop {quoted(name)}", hint)
        if component[edge.source.data] not in with_exit:
            yield warning("C098", edge.span, f"no edge leaves the loop {quoted(name)}")


def loops_out_of_branches(bot: Bot) -> Findings:
    """Loops work inside a branch and around a whole fan-out, but not from one to the other."""
    for router in (node for node in bot.nodes.values() if node.name in bot.joins.fanning_out):
        for name in _before_any_join(bot, router.name):
            for edge in bot.edges_from.get(name, ()):
                target = edge.target.data
                if edge.loop and bot.joins.arrives(target, router.name):
                    message = (
                        f"this loop starts {router.label} again inside one of its own branches"
                    )
                    hint = "loop from the node where the branches meet, and give that an 'await:'"
                    yield newer("C244", edge.span, message, hint)


def _before_any_join(bot: Bot, router: str) -> list[str]:
    reach, found = bot.forward_reach, [router]
    for name in found:
        for after in dict.fromkeys(reach.successors.get(name, ())):
            node = bot.nodes.get(after)
            alone = all(before == name for before in reach.predecessors[after])
            if node and alone and after != router and not node.get("await"):
                found += [] if router_mode(node).startswith("fan_out") else [after]
    return found[1:]


def guard_switches(bot: Bot) -> Findings:
    for edge in bot.edges:
        for value, name, code in (
            (edge.guard, "guard", "C178"),
            (edge.sized_by, "sized_by", "C326"),
        ):
            if value and (not edge.loop or edge.each):
                yield error(code, value.span, f"'{name}' belongs after a loop's cap")
        if edge.guard and edge.guard.data not in CLAUSES["guard"].words:
            switch = Item(replace(edge.guard, data="guard"), CLAUSES["guard"])
            yield outside("C178", switch, edge.guard)


RULES = (
    endpoints, entry, unreachable_nodes, undeclared_cycles, shared_loops, loop_caps,
    unbounded_loops, loops_out_of_branches, guard_switches,
)  # fmt: skip
