"""Which nodes lead to which, found without recursion so that no chain is too long."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from .syntax import Edge


def flood(start: str, neighbours: Mapping[str, list[str]], seen: set[str]) -> list[str]:
    """The nodes that `start` leads to, itself included, that are not yet in `seen`. Adds them."""
    found = [] if start in seen else [start]
    seen.add(start)
    for node in found:
        for neighbour in neighbours.get(node, ()):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found


def depth_first(edges: list[Edge], first: Iterable[str] = ()) -> tuple[list[str], list[Edge]]:
    """The nodes in the order in which the search leaves them, and the edges that close a cycle."""
    leaving: dict[str, list[Edge]] = defaultdict(list)
    for edge in edges:
        leaving[edge.source.data].append(edge)
    finished: dict[str, None] = {}
    closing = []
    for root in [*first, *leaving]:
        path: dict[str, Iterator[Edge]] = {} if root in finished else {root: iter(leaving[root])}
        while path:
            step = next(path[next(reversed(path))], None)
            if step is None:
                finished[path.popitem()[0]] = None
            elif (target := step.target.data) in path:
                closing.append(step)
            elif target not in finished:
                path[target] = iter(leaving[target])
    return list(finished), closing


class Reach:
    """Nodes that lead to one another form a component; each keeps a bit for those before it."""

    def __init__(self, edges: list[Edge]) -> None:
        self.successors: dict[str, list[str]] = defaultdict(list)
        self.predecessors: dict[str, list[str]] = defaultdict(list)
        for edge in edges:
            self.successors[edge.source.data].append(edge.target.data)
            self.predecessors[edge.target.data].append(edge.source.data)
        self.component: dict[str, int] = {}  # earlier components have lower numbers
        self._before: list[int] = []
        seen: set[str] = set()
        for node in reversed(depth_first(edges)[0]):
            if members := flood(node, self.predecessors, seen):
                self.component.update(dict.fromkeys(members, len(self._before)))
                self._before.append(0)
                for other in {self.component[p] for m in members for p in self.predecessors[m]}:
                    self._before[-1] |= self._before[other] | 1 << other

    def leads(self, source: str, target: str) -> bool:
        """Whether a path of at least one edge goes from `source` to `target`."""
        if source not in self.component or target not in self.component:
            return False
        return bool(self._before[self.component[target]] >> self.component[source] & 1)
