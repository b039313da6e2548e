"""Where the branches of a router can meet, for every choice of edges that it can make.

`graph.Graph.convergence` is the rule. This finds the same nodes from the syntax tree, and looks no
further than the join, so that `validate` needs neither a program nor a search for each router.
"""

from collections.abc import Iterator

from .bot import Bot, router_mode
from .grammar import TERMINALS
from .syntax import Edge, Item


def fans_out(node: Item | None) -> bool:
    return node is not None and (router_mode(node).startswith("fan_out") or bool(node.get("multi")))


class Joins:
    """For a bot whose forward edges form no cycle."""

    def __init__(self, bot: Bot) -> None:
        self.bot, self.reach = bot, bot.forward_reach
        self._collectors: dict[str, str] = {}

    def of(self, router: Item) -> Iterator[tuple[str, list[Edge]]]:
        """Each possible join, with all the edges that can start branches that meet there."""
        edges = self.bot.edges_from[router.name]
        targets = [edge.target.data for edge in edges]
        if not (router.get("multi") or any(edge.loop for edge in edges)):
            yield from [(self.convergence(targets), edges)] if edges else ()
            return
        for index, first in enumerate(targets):
            later = edges[index:]
            yield self._collector(first), [edge for edge in later if edge.target.data == first]
            for join in self._candidates(targets[index:]) if {*targets[index:]} != {first} else ():
                meeting = [e for e in later if join == "done" or self._arrives(e.target.data, join)]
                if any(edge.target.data != first for edge in meeting):
                    yield join, meeting

    def convergence(self, targets: list[str]) -> str:
        if len(set(targets)) == 1:
            return self._collector(targets[0])
        return list(self._candidates(targets))[-1]

    def _candidates(self, targets: list[str]) -> Iterator[str]:
        """The gathering nodes after the first target, down to the first that all can reach."""
        found, seen = targets[:1], {targets[0]}
        for name in found:
            if self._gathers(name):
                yield name
                if all(self._arrives(target, name) for target in targets):
                    return
            found += (fresh := [n for n in self._after(name) if n not in seen])
            seen.update(fresh)
        yield "done"

    def _collector(self, target: str) -> str:
        if target in self._collectors:
            return self._collectors[target]
        found, seen, inner = [target], {target}, set[str]()
        for name in found:
            node, after = self.bot.nodes.get(name), self._after(name)
            if node and node.get("await") and name == found[-1] and name not in inner:
                break  # all that is left lies after this node, and cannot be chosen before it
            if fans_out(node) and after:
                inner.update(after := [self.convergence(after)])
            found += (fresh := [n for n in after if n not in seen])
            seen.update(fresh)
        reached = [name for name in found if self._gathers(name)]
        own = [name for name in reached if name not in inner]
        awaiting = [name for name in own if self.bot.nodes[name].get("await")]
        shared = [name for name in reached if name in inner][-1:]
        choices = [*awaiting, *shared, *(name for name in own if name != target), "done"]
        return self._collectors.setdefault(target, choices[0])

    def _after(self, name: str) -> list[str]:
        return list(dict.fromkeys(self.reach.successors.get(name, ())))

    def _arrives(self, start: str, join: str) -> bool:
        return start == join or self.reach.leads(start, join)

    def _gathers(self, name: str) -> bool:
        node = self.bot.nodes.get(name)
        if node is None or node.kind in TERMINALS:
            return False
        return bool(node.get("await")) or len(set(self.reach.predecessors.get(name, ()))) > 1
