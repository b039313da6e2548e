"""What the shape of a program implies: loop bodies, and where parallel branches meet again."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property

from .ir import End, Node, Program, Router


def fans_out(node: Node) -> bool:
    return isinstance(node, Router) and (node.mode.startswith("fan_out") or node.multi)


def search(starts: Iterable[str], following: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """Breadth first, the starts included."""
    seen = dict.fromkeys(starts)
    pending = deque(seen)
    while pending:
        yield (name := pending.popleft())
        for other in following(name):
            if other not in seen:
                seen[other] = None
                pending.append(other)


class Graph:
    """Paths here follow forward edges only: those that belong to no loop."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._joins: dict[tuple[str, ...], str] = {}

    def after(self, name: str) -> list[str]:
        edges = (self.program.edges[index] for index in self.program.edges_from[name])
        return [edge.target for edge in edges if not edge.loop]

    def before(self, name: str) -> list[str]:
        edges = (self.program.edges[index] for index in self.program.edges_into[name])
        return [edge.source for edge in edges if not edge.loop]

    @cached_property
    def loop_entries(self) -> dict[str, set[str]]:
        entries: dict[str, set[str]] = {}
        for edge in self.program.edges:
            if edge.loop:
                entries.setdefault(edge.loop, set()).add(edge.target)
        return entries

    @cached_property
    def loops_around(self) -> dict[str, list[str]]:
        """For each node, the sorted names of the loops whose body holds it."""
        around: dict[str, list[str]] = {name: [] for name in self.program.nodes}
        for loop, entries in sorted(self.loop_entries.items()):
            sources = {edge.source for edge in self.program.edges if edge.loop == loop}
            between = set(search(entries, self.after)) & set(search(sources, self.before))
            for name in between | entries | sources:
                around[name].append(loop)
        return around

    def region(self, target: str, join: str) -> list[str]:
        """The nodes that a branch starting at `target` can run before it reaches `join`."""
        found = search([target], lambda name: () if name == join else self.after(name))
        return [name for name in found if name != join]

    def runs_any(self, target: str, stops: Collection[str], test: Callable[[Node], bool]) -> bool:
        """Like `region`, but along loop edges too."""

        def following(name: str) -> list[str]:
            indexes = () if name in stops else self.program.edges_from[name]
            return [self.program.edges[index].target for index in indexes]

        reached = search([target], following)
        return any(test(self.program.nodes[name]) for name in reached if name not in stops)

    def convergence(self, targets: Sequence[str]) -> str:
        """Where branches starting at `targets` meet: `done` if nowhere else."""
        key = tuple(dict.fromkeys(targets))
        if key not in self._joins:
            self._joins[key] = "done"  # in force while a cycle of routers is being followed
            self._joins[key] = self._collector(key[0]) if len(key) == 1 else self._meeting(key)
        return self._joins[key]

    def _meeting(self, targets: Sequence[str]) -> str:
        common = set.intersection(*(set(search([target], self.after)) for target in targets))
        found = (n for n in search(targets[:1], self.after) if n in common and self._gathers(n))
        return next(found, "done")

    def _collector(self, target: str) -> str:
        """With one target every later node is common, so `await` is the surer sign."""
        inner_joins: list[str] = []

        def following(name: str) -> list[str]:
            if fans_out(self.program.nodes[name]) and (targets := self.after(name)):
                inner_joins.append(self.convergence(targets))
                return inner_joins[-1:]
            return self.after(name)

        reached = [name for name in search([target], following) if self._gathers(name)]
        own = [name for name in reached if name not in inner_joins]
        awaiting = [name for name in own if self.program.nodes[name].awaits]
        shared = [name for name in reached if name in inner_joins][-1:]
        return next(iter(awaiting + shared + [name for name in own if name != target]), "done")

    def _gathers(self, name: str) -> bool:
        node = self.program.nodes[name]
        return not isinstance(node, End) and bool(node.awaits or len(set(self.before(name))) > 1)
