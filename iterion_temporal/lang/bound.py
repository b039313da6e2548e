"""The most node executions that a bot's graph allows, whatever its models and commands say.

A branch is a walk in a graph in which each fan-out is one arc, from its router to its join, that
costs what all of its branches cost. The longest walk is found component by component: in a cycle,
the loops that nothing inside it restarts each add their cap times the cost of a pass, and what is
left without their arcs is measured in the same way.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .bot import Bot, router_mode
from .compiler import Compilation
from .grammar import TERMINALS
from .reach import Links
from .syntax import Edge, Item

MAX_SUBBOT_DEPTH = 8
_MOST = 10**15
_VISITS_AN_EDGE = 200  # of the work that we will do


@dataclass(frozen=True)
class Bound:
    count: int | None  # None if there is no such number; `note` then says why
    note: str = ""

    def __str__(self) -> str:
        if self.count is None:
            return self.note
        return f"at most {self.count:,}{f' ({self.note})' if self.note else ''}"


class _NoBound(Exception):
    pass


class _Arc(NamedTuple):
    source: str
    target: str
    cost: int  # of the branches on the way, and of the target
    loop: str
    restarts: frozenset[str]


def most_executions(compilation: Compilation) -> Bound:
    """For a valid bot. `done` and `fail` nodes do not count, nor do retries and resumes."""
    family = _Family(compilation)
    try:
        count = family.count(compilation, 0)
    except _NoBound as reason:
        return Bound(None, str(reason))
    except RecursionError:
        return Bound(None, "not worked out: the graph is nested too deeply")
    names = ", ".join(dict.fromkeys(family.defaults))
    return Bound(count, names and f"with the default of {names}")


def possible_joins(bot: Bot, router: Item) -> Iterator[tuple[str, list[Edge]]]:
    """For every choice of edges: each join, with all the edges whose branches can meet there."""
    joins, edges = bot.joins, bot.edges_from[router.name]
    targets = [edge.target.data for edge in edges]
    if not (router.get("multi") or any(edge.loop for edge in edges)):
        yield from [(joins.of(targets), edges)] if edges else ()
        return
    for index, first in enumerate(targets):
        later = edges[index:]
        yield joins.of([first]), [edge for edge in later if edge.target.data == first]
        for join in joins.candidates(targets[index:]) if {*targets[index:]} != {first} else ():
            meeting = [e for e in later if join == "done" or joins.arrives(e.target.data, join)]
            if any(edge.target.data != first for edge in meeting):
                yield join, meeting


@dataclass
class _Family:
    root: Compilation
    defaults: list[str] = field(default_factory=list)  # the vars that caps were read from
    counts: dict[tuple[Compilation, int], int] = field(default_factory=dict)

    def count(self, member: Compilation, depth: int) -> int:
        if (member, depth) not in self.counts:
            assert member.bot
            children = {
                node: self.count(self.root.subbots[key], depth + 1)
                for node, key in member.subbot_keys.items()
                if key in self.root.subbots and depth < MAX_SUBBOT_DEPTH
            }
            # A parent sets the vars of its child, so the child's defaults say nothing.
            walks = _Walks(member.bot, children, None if depth else self.defaults)
            self.counts[member, depth] = walks.branch(member.bot.workflow.get("entry"))[0]
        return self.counts[member, depth]


class _Walks:
    def __init__(self, bot: Bot, children: dict[str, int], defaults: list[str] | None) -> None:
        if cycle := bot.closing_edges(with_loops=False):
            raise _NoBound(f"unbounded: no loop counts the cycle that {cycle[0].label} closes")
        self.bot, self.children, self.defaults = bot, children, defaults
        self.work_left = _VISITS_AN_EDGE * (len(bot.edges) + 100)
        self.open_routers: set[str] = set()
        self.branches: dict[tuple[str, frozenset[str]], tuple[int, frozenset[str]]] = {}
        self.loops_entered: dict[str, set[str]] = defaultdict(set)
        self.loop_edges: dict[str, list[Edge]] = defaultdict(list)
        for edge in bot.edges:
            if edge.loop:
                self.loops_entered[edge.target.data].add(edge.loop.data)
                self.loop_edges[edge.loop.data].append(edge)

    def branch(self, start: str, ends: frozenset[str] = frozenset()) -> tuple[int, frozenset[str]]:
        """The most executions from `start` until one of `ends`, and the loops restarted."""
        if (start, ends) not in self.branches:
            arcs: list[_Arc] = []
            found, seen = [start], {start}
            for name in found:
                for arc in self.arcs_from(name, ends) if self.cost(name, ends) else ():
                    arcs.append(arc)
                    found += [] if arc.target in seen else [arc.target]
                    seen.add(arc.target)
            first, last = self.levels(found, arcs)
            count = self.cost(start, ends) + max(last.values()) - first[start]
            if count > _MOST:
                raise _NoBound("practically unbounded: more than 10^15")
            self.branches[start, ends] = count, frozenset().union(*(a.restarts for a in arcs))
        return self.branches[start, ends]

    def cost(self, name: str, ends: frozenset[str]) -> int:
        node = self.bot.nodes.get(name)
        runs = node and node.kind not in TERMINALS and name not in ends
        return 1 + self.children.get(name, 0) if runs else 0

    def arcs_from(self, name: str, ends: frozenset[str]) -> list[_Arc]:
        if name in self.bot.joins.fanning_out:
            return self.fan_out(self.bot.nodes[name], ends)
        return [
            _Arc(name, to, self.cost(to, ends), e.loop.data if e.loop else "", self.restarts(e))
            for e in self.bot.edges_from[name]
            for to in [e.target.data]
        ]

    def fan_out(self, router: Item, ends: frozenset[str]) -> list[_Arc]:
        if router_mode(router) == "fan_out_each":
            raise _NoBound(f"depends on the length of {router.get('over').strip()}")
        if router.name in self.open_routers:
            raise _NoBound(f"depends on how often {router.label} starts inside its own branches")
        self.open_routers.add(router.name)
        arcs = []
        for join, edges in possible_joins(self.bot, router):
            self.spend(len(edges))
            branches = [self.branch(edge.target.data, ends | {join}) for edge in edges]
            cost = sum(count for count, _ in branches) + self.cost(join, ends)
            restarts = frozenset().union(*map(self.restarts, edges), *(r for _, r in branches))
            arcs.append(_Arc(router.name, join, cost, "", restarts))
        self.open_routers.remove(router.name)
        return arcs

    def restarts(self, edge: Edge) -> frozenset[str]:
        """The loops that this edge enters from outside their body."""
        entered = () if edge.loop else self.loops_entered.get(edge.target.data, ())
        return frozenset(loop for loop in entered if not self.holds(loop, edge.source.data))

    def holds(self, loop: str, name: str) -> bool:
        edges, leads = self.loop_edges[loop], self.bot.forward_reach.leads
        self.spend(len(edges))
        if any(name in (edge.source.data, edge.target.data) for edge in edges):
            return True
        after_an_entry = any(leads(edge.target.data, name) for edge in edges)
        return after_an_entry and any(leads(name, edge.source.data) for edge in edges)

    def levels(self, nodes: list[str], arcs: list[_Arc]) -> tuple[dict[str, int], dict[str, int]]:
        """`first` and `last`, such that no walk from u to v costs more than last[v] - first[u]."""
        self.spend(len(arcs))
        parts = Links((arc[:2] for arc in arcs), nodes).components()
        part_of = {name: index for index, part in enumerate(parts) for name in part}
        inside, into, out_of = (defaultdict[int, list[_Arc]](list) for _ in range(3))
        for arc in arcs:
            source, target = part_of[arc.source], part_of[arc.target]
            if source == target:
                inside[source].append(arc)
            else:
                out_of[source].append(arc)
                into[target].append(arc)
        first, last = dict.fromkeys(nodes, 0), dict.fromkeys(nodes, 0)

        def slack(arc: _Arc) -> int:
            return first[arc.target] - last[arc.source] - arc.cost

        def lift(index: int, height: int) -> None:
            for name in parts[index]:
                first[name], last[name] = first[name] + height, last[name] + height

        for index, part in enumerate(parts):
            if index in inside:
                for levels, found in zip(
                    (first, last), self.cycle(part, inside[index]), strict=True
                ):
                    levels.update(found)
            lift(index, -min(map(slack, into[index]), default=0))
        for index in reversed(range(len(parts))):  # or a short way round would count as a long one
            lift(index, min(map(slack, out_of[index]), default=0))
        return first, last

    def cycle(self, nodes: list[str], arcs: list[_Arc]) -> tuple[dict[str, int], dict[str, int]]:
        outermost = {arc.loop for arc in arcs}.difference([""], *(arc.restarts for arc in arcs))
        if not outermost:
            raise _NoBound(f"unbounded: no loop keeps its count in the cycle through '{nodes[0]}'")
        first, last = self.levels(nodes, [arc for arc in arcs if arc.loop not in outermost])
        passes: dict[str, int] = {}
        for arc in arcs:
            if arc.loop in outermost:
                cost = arc.cost + last[arc.source] - first[arc.target]
                passes[arc.loop] = max(passes.get(arc.loop, 0), cost)
        extra = sum(self.cap(loop) * cost for loop, cost in passes.items())
        return first, {name: level + extra for name, level in last.items()}

    def cap(self, loop: str) -> int:
        edge = self.bot.loops[loop]
        if edge.each:
            raise _NoBound(f"depends on the length of {edge.each.data.strip()}")
        if not (edge.cap and edge.cap.data):
            return int(self.bot.workflow["budget"].get("max_iterations"))
        written = str(edge.cap.data).strip("{} ")
        if written.isdecimal() and len(written) < 20:
            return int(written)
        var = self.bot.vars.get(written.removeprefix("vars.")) if "." in written else None
        if var and type(default := var.get("default")) is int and self.defaults is not None:
            self.defaults.append(written)
            return default
        raise _NoBound(f"depends on the cap of the loop '{loop}': {edge.cap.data}")

    def spend(self, work: int) -> None:
        self.work_left -= work
        if self.work_left < 0:
            raise _NoBound("not worked out: the graph is too tangled")
