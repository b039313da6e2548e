"""The choices of one walk. It repeats the start of an earlier walk, and then goes its own way."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from ..lang.ir import Json, JsonObject
from .findings import EdgeId, Place
from .wishes import Wish, fitting

Key = tuple[Place, str]  # a field of a node's result


class Choice(NamedTuple):
    key: Key
    pick: int
    options: Sequence[Json]


@dataclass
class Steering:
    random: Random
    tried: Counter[tuple[Key, int]]  # by all walks
    advise: Callable[[Place], list[Wish]]  # for a result that nothing below has settled
    repeated: Sequence[Choice] = ()
    held: Mapping[Key, int] = field(default_factory=dict)  # from their last repeated choice on
    choices: list[Choice] = field(default_factory=list)
    # How many choices had been made when each was first behind the walk.
    nodes: dict[Place, int] = field(default_factory=dict)
    edges: dict[EdgeId, int] = field(default_factory=dict)
    spent: set[EdgeId] = field(default_factory=set)  # loop edges, taken as often as they allow

    def __post_init__(self) -> None:
        self._advice: dict[Place, list[Wish]] = {}  # lasts for one visit
        self._planned: dict[Key, list[int]] = {}
        for choice in reversed(self.repeated):
            self._planned.setdefault(choice.key, []).append(choice.pick)

    def choose(self, place: Place, name: str, options: Sequence[Json]) -> Json:
        if len(options) == 1:
            return options[0]
        key = (place, name)
        planned = self._planned.get(key, [])
        pick = planned.pop() if planned else None
        if not planned and key in self.held:
            pick = self.held[key]
        if pick is None or pick >= len(options):
            if place not in self._advice:
                self._advice[place] = self.advise(place)
            picks = fitting(name, options, self._advice[place])
            weights = [1 / (1 + self.tried[key, n]) for n in picks]
            is_new = not self.tried[key, picks[0]]
            pick = picks[0] if is_new else self.random.choices(picks, weights)[0]
        self.tried[key, pick] += 1
        self.choices.append(Choice(key, pick, options))
        return options[pick]

    def passed(self, place: Place) -> None:
        self._advice.pop(place, None)
        self.nodes.setdefault(place, len(self.choices))

    def crossed(self, edge: EdgeId) -> None:
        self.edges.setdefault(edge, len(self.choices))

    def latest(self, names: Collection[str], most: int = 5) -> JsonObject:
        """The last values of these names, to say what a failure came from."""
        found: JsonObject = {}
        left = set(names)
        for ((_, node), name), pick, options in reversed(self.choices):
            if name in left and len(found) < most:
                left.remove(name)
                found[f"{node or 'vars'}.{name}"] = options[pick]
        return found
