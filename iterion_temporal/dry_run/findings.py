"""What the walks of a dry run have seen, and what that says about the bot."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ..lang.ir import End, JsonObject, Program
from ..lang.reach import search

Place = tuple[str, str]  # a sub-bot's key, or "" for the launched bot; and a node
EdgeId = tuple[str, int]
# What a reference gave. In a mapping, one that has a value on some path is how one says "if any".
Reading = Literal["value", "nothing", "nothing in a mapping"]


@dataclass
class Findings:
    programs: dict[str, Program]
    unset_vars: list[str]
    walks: int = 0
    out_of_time: bool = False
    reached: set[Place] = field(default_factory=set)
    taken: set[EdgeId] = field(default_factory=set)
    ends: set[str] = field(default_factory=set)
    failures: dict[Place, dict[str, JsonObject]] = field(default_factory=dict)  # then by kind
    references: dict[tuple[Place, str], set[Reading]] = field(default_factory=dict)
    cycles: list[tuple[str, set[str]]] = field(default_factory=list)  # where walks were cut off

    def to_json(self) -> JsonObject:
        nodes = [
            (bot, name)
            for bot, program in self.programs.items()
            for name in program.nodes
            if name == program.entry or program.edges_into[name] or name not in ("done", "fail")
        ]
        edges = [(bot, n, e) for bot, p in self.programs.items() for n, e in enumerate(p.edges)]
        failures = defaultdict(list)
        for place, by_kind in self.failures.items():
            for kind, failure in by_kind.items():
                failures[kind].append(_at(place) | failure)
        return {
            "ok": bool(self.ends),
            "walks": self.walks,
            "out_of_time": self.out_of_time,
            "ends": sorted(self.ends),
            "node_count": len(nodes),
            "edge_count": len(edges),
            "edges_taken": len(self.taken),
            "unset_vars": self.unset_vars,
            "unreached_nodes": [_at(place) for place in nodes if place not in self.reached],
            "untaken_edges": [
                _at((bot, edge.source)) | {"to": edge.target}
                for bot, index, edge in edges
                if (bot, index) not in self.taken and (bot, edge.source) in self.reached
            ],
            "unresolved_references": [
                _at(place) | {"reference": text, "always": "value" not in seen}
                for (place, text), seen in self.references.items()
                if "nothing" in seen or "value" not in seen
            ],
            "loops_without_exit": failures["loop"] + list(self._traps()),
            "failures": failures["other"],
        }

    def _traps(self) -> Iterator[JsonObject]:
        """Cycles that cut a walk off, and from which no walk has found a way to an end."""
        told: set[Place] = set()
        for bot, names in self.cycles:
            program, onward = self.programs[bot], defaultdict(list)
            for index, edge in enumerate(program.edges):
                if (bot, index) in self.taken:
                    onward[edge.source].append(edge.target)
            escapes = any(
                isinstance(program.nodes[n], End) for n in search(names, onward.__getitem__)
            )
            if not escapes and told.isdisjoint(places := [(bot, n) for n in sorted(names)]):
                told.update(places)
                message = f"no walk got out of the cycle through {', '.join(sorted(names))}"
                yield _at(places[0]) | {"message": message}


def _at(place: Place) -> JsonObject:
    bot, node = place
    return {"bot": bot, "node": node} if bot else {"node": node}
