"""Which nodes lead to which, found without recursion so that no chain is too long."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping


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


def depth_first(
    roots: Iterable[str], successors: Mapping[str, list[str]]
) -> tuple[list[str], list[tuple[str, str]]]:
    """The nodes in the order in which the search leaves them, and the steps that close a cycle."""
    finished: dict[str, None] = {}
    closing = []
    for root in roots:
        if root in finished:
            continue
        path, on_path = [(root, iter(successors.get(root, ())))], {root}
        while path:
            node, steps = path[-1]
            for target in steps:
                if target in on_path:
                    closing.append((node, target))
                elif target not in finished:
                    path.append((target, iter(successors.get(target, ()))))
                    on_path.add(target)
                    break
            else:
                finished[path.pop()[0]] = None
                on_path.remove(node)
    return list(finished), closing


class Links:
    """The steps of a graph, from either end."""

    def __init__(self, steps: Iterable[tuple[str, str]], nodes: Iterable[str] = ()) -> None:
        self.successors: dict[str, list[str]] = defaultdict(list)
        self.predecessors: dict[str, list[str]] = defaultdict(list)
        for source, target in steps:
            self.successors[source].append(target)
            self.predecessors[target].append(source)
        self.finished, self.closing = depth_first([*nodes, *self.successors], self.successors)

    def components(self) -> list[list[str]]:
        """Groups of nodes that lead to one another. No group leads to an earlier one."""
        if not self.closing:
            return [[node] for node in reversed(self.finished)]
        seen: set[str] = set()
        return [flood(n, self.predecessors, seen) for n in reversed(self.finished) if n not in seen]


class Reach(Links):
    """Each component keeps a bit for those before it. The search for cycles starts at `entry`."""

    def __init__(self, steps: Iterable[tuple[str, str]], entry: str) -> None:
        super().__init__(steps, [entry])
        self.component: dict[str, int] = {}  # earlier components have lower numbers
        self._before: list[int] = []
        for members in self.components():
            self.component.update(dict.fromkeys(members, len(self._before)))
            self._before.append(0)
            for other in {self.component[p] for m in members for p in self.predecessors[m]}:
                self._before[-1] |= self._before[other] | 1 << other

    def leads(self, source: str, target: str) -> bool:
        """Whether a path of at least one edge goes from `source` to `target`."""
        if source not in self.component or target not in self.component:
            return False
        return bool(self._before[self.component[target]] >> self.component[source] & 1)
