"""What the shape of a program implies: loop bodies, and where parallel branches meet again."""

from collections.abc import Collection
from functools import cached_property

from .ir import End, Program, Router
from .joins import Joins, fans_out
from .reach import Reach, search


class Graph:
    """`after` and `before` follow forward edges only: those that belong to no loop."""

    def __init__(self, program: Program) -> None:
        self.program = program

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

    @cached_property
    def joins(self) -> Joins:
        program, nodes = self.program, self.program.nodes.values()
        routers = (node for node in nodes if isinstance(node, Router))
        return Joins(
            Reach(((e.source, e.target) for e in program.edges if not e.loop), program.entry),
            awaiting={node.name for node in nodes if node.awaits},
            fanning_out={router.name for router in routers if fans_out(router.mode, router.multi)},
            ends={node.name for node in nodes if isinstance(node, End)},
        )

    def reached(self, target: str, stops: Collection[str]) -> list[str]:
        """The nodes that a branch from `target` can run, along any edges, before one of `stops`."""

        def following(name: str) -> list[str]:
            indexes = () if name in stops else self.program.edges_from[name]
            return [self.program.edges[index].target for index in indexes]

        return [name for name in search([target], following) if name not in stops]

    def region(self, router: str, target: str, join: str) -> list[str]:
        """The nodes of one branch. A loop that leaves it for the router's past adds none."""
        return self.reached(target, {join, *search([router], self.before)})
