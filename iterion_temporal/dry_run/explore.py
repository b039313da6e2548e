"""Walk a bot again and again, each time aiming at an edge not yet taken or a loop not yet spent.

To aim, a walk repeats the choices that first led to the edge's source, but for those that the
edge's condition depends on. The search is seeded, so a bot always gets the same report.
"""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from random import Random

from ..engine.setup import Launch
from ..engine.state import RunState
from ..lang.ir import End, JsonObject
from ..lang.variables import check_constraints, resolve_variables
from .findings import EdgeId, Findings, Place
from .steering import Choice, Key, Steering
from .uses import Uses
from .walker import CutOff, Walk, Walker, undeclared_inputs
from .wishes import Wish, Wisher, fitting

SECONDS = 10
_TRIES = 30  # at an edge that has not been taken
_LOOK_AHEAD = 6  # nodes, from a result to the condition that reads it
_SCOUTS = 3  # the first walks go as far as they can
_FREE_WALKS = 5  # with no aim, for values that break an expression
_SPARE_NODES = 600  # a walk may run these, and three for each node of the bot


def dry_run(launch: Launch, folders: dict[str, str], seconds: float = SECONDS) -> JsonObject:
    """Raises IterionError for vars that the bot would refuse."""
    deadline = time.process_time() + seconds
    search = _Search(launch, folders)
    search.walk(search.steering(), deadline - seconds / 2, patient=True)
    for steering in search.attempts():
        if time.process_time() > deadline:
            search.findings.out_of_time = True
            break
        search.walk(steering, deadline + 1)
    return search.findings.to_json()


class _Search:
    def __init__(self, launch: Launch, folders: dict[str, str]) -> None:
        program, self._launch, self._folders = launch.program, launch, folders
        vars, inputs = resolve_variables(program, launch.inputs, launch.preset, os.environ, folders)
        check_constraints(program, vars)
        self._programs = {"": program, **program.subbots}
        unset = [name for name in program.vars if name not in vars]
        unset += [field.name for field in undeclared_inputs(program, inputs)]
        self.findings = Findings(self._programs, unset)
        self._uses, self._random = Uses(self._programs.values(), vars), Random(0)
        self._wisher = Wisher(self._uses, self._random)
        self._tried: Counter[tuple[Key, int]] = Counter()
        self.steering = partial(Steering, self._random, self._tried, self._advise)
        self._ways_to: dict[Place, list[list[Choice]]] = {}
        self._ways_over: dict[EdgeId, list[Choice]] = {}

    def walk(self, steering: Steering, deadline: float, patient: bool = False) -> None:
        most = _SPARE_NODES + 3 * sum(len(program.nodes) for program in self._programs.values())
        walk = Walk(self._uses, self.findings, steering, self._folders, most, deadline, patient)
        with suppress(CutOff):
            Walker(walk, "", "dry-run", self._launch, RunState()).run()
        self.findings.walks += 1
        choices, is_new = steering.choices, not steering.edges.keys() <= self._ways_over.keys()
        for edge, made in steering.edges.items():
            self._ways_over.setdefault(edge, choices[:made])
        for place, made in steering.nodes.items():
            if is_new or place not in self._ways_to:
                self._ways_to.setdefault(place, []).append(choices[:made])

    def attempts(self) -> Iterator[Steering]:
        """Edges not yet taken come first, in case the time runs out."""
        tries: Counter[EdgeId] = Counter()
        checked: set[Place | EdgeId] = set()
        edges = {(bot, n): e for bot, p in self._programs.items() for n, e in enumerate(p.edges)}
        yield from (self.steering() for _ in range(_SCOUTS - 1) if self._tried)
        for limit in range(1, _TRIES + 1):
            while wanted := [
                id
                for id, edge in edges.items()
                if id not in self._ways_over and tries[id] < limit
                if (id[0], edge.source) in self._ways_to
            ]:
                for id in reversed(wanted):  # a walk to a late edge may take early ones too
                    tries[id] += 1
                    if id not in self._ways_over:
                        yield from self._aimed((id[0], edges[id].source), id[1], tries[id])
            if self._tried and (limit <= _FREE_WALKS or len(self._ways_over) < len(edges)):
                yield self.steering()
            if limit == 3 and (loops := [id for id in self._ways_over if edges[id].loop]):
                # One walk that tries to spend every loop spares most of those below.
                lasts = [choice for id in loops for choice in self._ways_over[id][-1:]]
                yield (spending := self.steering((), {c.key: c.pick for c in lasts}))
                checked |= spending.spent
            for id, edge in edges.items() if limit in (3, _TRIES) else ():
                if (way := self._ways_over.get(id)) is not None and id not in checked:
                    checked.add(id)
                    if edge.loop:  # go round until it is spent
                        yield self.steering(way, {c.key: c.pick for c in way})
                    elif id[0] and edge.target == "done":  # let each call of the sub-bot end so
                        yield self.steering((), {c.key: c.pick for c in reversed(way)})
                if (source := (id[0], edge.source)) in self._ways_to and source not in checked:
                    checked.add(source)
                    program = self._programs[id[0]]
                    if all(program.edges[n].conditional for n in program.edges_from[edge.source]):
                        yield from self._aimed(source, None, 1)

    def _aimed(self, source: Place, index: int | None, attempt: int) -> Iterator[Steering]:
        """With no edge's `index`, at a result for which no condition holds."""
        random, (bot, node) = self._random, source
        if not (way := random.choice(self._ways_to[source])):
            return
        program = self._programs[bot]
        if attempt % 2 or index is None:
            wishes = self._wisher.for_way_out(program, node, index)
        else:  # a rival's loop may have to be spent first
            wishes = list(self._wisher.for_edge(program.edges[index], True))
        names = self._uses.deciding(program, node)
        latest = {choice.key: choice for choice in way}
        held: dict[Key, int] = {}
        for key in dict.fromkeys(choice.key for choice in reversed(way)):
            if (name := key[1]) in names or key[0] == source:
                # Of the nodes that share a field's name, the last before the edge is the likeliest.
                is_shadowed = any(name == other[1] for other in held)
                if not is_shadowed or (attempt > 2 and random.random() < 0.5 ** len(held)):
                    heeded = wishes if attempt < 3 or random.random() < 0.7 else []
                    held[key] = self._pick(latest[key], heeded, attempt)
        if attempt > 2 and (not held or random.random() < 0.2):
            way = way[: random.randrange(len(way))]  # what matters may lie on another way here
        elif attempt > 2 and random.random() < 0.3:
            way = [choice for choice in way if choice.key not in held]  # the same at every visit
        yield self.steering(way, held)

    def _pick(self, choice: Choice, wishes: list[Wish], attempt: int) -> int:
        (_, name), pick, options = choice
        keeps = attempt < 3 and wishes and all(wished != name for wished, _ in wishes)
        return pick if keeps else self._random.choice(fitting(name, options, wishes))

    def _advise(self, place: Place) -> list[Wish]:
        """At the next condition, take a new edge if there is one, and do not end the walk."""
        (bot, node), program = place, self._programs[place[0]]
        for _ in range(_LOOK_AHEAD):
            edges = {n: program.edges[n] for n in program.edges_from.get(node, ())}
            if any(edge.conditional for edge in edges.values()):
                break
            node = next((edge.target for edge in edges.values()), "")
        else:
            return []
        new = [n for n in edges if (bot, n) not in self.findings.taken]
        onward = [n for n in edges if not isinstance(program.nodes[edges[n].target], End)]
        is_scouting = self.findings.walks < _SCOUTS
        wanted = [n for n in new if n in onward] or ([] if is_scouting else new)
        if not wanted and (is_scouting or self._random.random() < 0.9):
            wanted = onward
        return (
            self._wisher.for_way_out(program, node, self._random.choice(wanted)) if wanted else []
        )
