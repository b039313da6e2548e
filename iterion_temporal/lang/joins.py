"""Where parallel branches meet again: one rule, for the engine and for `validate`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from .reach import Reach, search


def fans_out(mode: str, multi: bool) -> bool:
    return multi or mode.startswith("fan_out")


@dataclass
class Joins:
    forward: Reach  # along the edges that belong to no loop
    awaiting: Collection[str]
    fanning_out: Collection[str]
    ends: Collection[str]
    _known: dict[tuple[str, ...], str] = field(default_factory=dict)

    def of(self, targets: Sequence[str]) -> str:
        """Where branches starting at `targets` meet: `done` if nowhere else."""
        key = tuple(dict.fromkeys(targets))
        if key not in self._known:
            self._known[key] = "done"  # in force while a cycle of routers is being followed
            self._known[key] = [*self.candidates(key)][-1] if key[1:] else self._collector(key[0])
        return self._known[key]

    def candidates(self, targets: Sequence[str]) -> Iterator[str]:
        """The gathering nodes after the first target, down to the first that all can reach."""
        for name in filter(self._gathers, search(targets[:1], self._after)):
            yield name
            if all(self.arrives(target, name) for target in targets):
                return
        yield "done"

    def arrives(self, start: str, name: str) -> bool:
        return start == name or self.forward.leads(start, name)

    def _collector(self, target: str) -> str:
        """With one target every later node is common to all, so surer signs come first."""
        found, seen, inner = [target], {target}, set[str]()
        for name in found:
            if name in self.awaiting and name == found[-1] and name not in inner:
                break  # all that is left lies after this node, and cannot be chosen before it
            if (after := self._after(name)) and name in self.fanning_out:
                inner.update(after := [self.of(after)])
            found += (fresh := [other for other in after if other not in seen])
            seen.update(fresh)
        reached = list(filter(self._gathers, found))
        marked = [name for name in reached if name in self.awaiting and name not in inner]
        marked += [name for name in reached if name in inner][-1:]
        unmarked = [name for name in reached if name not in inner and name != target]
        for name in unmarked:
            if self._meets_a_sibling(target, name) and all(
                self.arrives(name, m) for m in marked[:1]
            ):
                return name
        return next(iter(marked + unmarked), "done")

    def _meets_a_sibling(self, target: str, name: str) -> bool:
        """Whether a route that the router did not choose would also have come to this node."""
        return any(
            not self.arrives(target, source) and self.arrives(router, source)
            for router in self._before(target)
            if router in self.fanning_out
            for source in self._before(name)
        )

    def _gathers(self, name: str) -> bool:
        return name not in self.ends and (name in self.awaiting or len(self._before(name)) > 1)

    def _after(self, name: str) -> list[str]:
        return list(dict.fromkeys(self.forward.successors.get(name, ())))

    def _before(self, name: str) -> set[str]:
        return set(self.forward.predecessors.get(name, ()))
