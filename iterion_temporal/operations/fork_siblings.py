"""Give a fork the work that the branches beside its own went on to do."""

from dataclasses import dataclass, field

from ..engine.machine import Machine
from ..engine.state import Branch, FanOut, Lane, Results
from ..lang.ir import Emit, Human, Wait

Waits = dict[str, dict[str, Branch]]  # branch -> event -> the branch as it began to wait for it


@dataclass
class Siblings:
    machine: Machine  # as the forked visit began
    waits: Waits
    with_writers: bool
    _stale: set[str] = field(default_factory=set)  # events that outer lanes will emit again

    def adopt(self, late: Machine, own: Branch) -> None:
        """From the outermost fan-out inwards. `late` is the engine as that of `own` ended."""
        ended = late.state.branches.get(own.parent)
        fan_out, later = self.machine.state.branches[own.parent].fan_out, ended and ended.fan_out
        if not fan_out or not later:
            return
        done = {
            index: [lane.results] if lane.results else [m.results for m in _members(late, lane)]
            for index, lane in enumerate(later.lanes)
            if lane.results or index in later.live
        }
        undone = {i for i, lane in enumerate(later.lanes) if lane.writes and not self.with_writers}
        undone |= {i for i, lane in enumerate(later.lanes) if lane.id == own.id}
        again, said = self._with_followers(later, done, undone)
        for index, results in done.items():
            lane = later.lanes[index]
            waited = (b for event, b in self.waits.get(lane.id, {}).items() if event in said)
            if index not in again:
                self._put(late, fan_out, index, lane, _members(late, lane), results)
            elif index in undone or again.intersection(lane.after):
                continue
            elif branch := next(waited, None):  # what it did before it listened still stands
                self._put(late, fan_out, index, fan_out.lanes[index], [branch], [branch.results])
        for index in again:
            if later.lanes[index].id != own.id:
                self._stale |= self._events(done.get(index, []), Emit)

    def _events(self, results: list[Results], kind: type[Emit | Wait]) -> set[str]:
        machine = self.machine
        nodes = (machine.program.nodes[name] for each in results for name in each.outputs)
        return {n.event for n in nodes if isinstance(n, kind)} - machine.state.emitted.keys()

    def _with_followers(
        self, fan_out: FanOut, done: dict[int, list[Results]], again: set[int]
    ) -> tuple[set[int], set[str]]:
        """The lanes that run `again`, with those that depend on or heard them, and their events."""
        heard = {index: self._events(results, Wait) for index, results in done.items()}
        latest, said = again, set(self._stale)
        while latest:
            said.update(*(self._events(done.get(index, []), Emit) for index in latest))
            latest = {
                index
                for index in done.keys() - again
                if heard[index] & said or latest.intersection(fan_out.lanes[index].after)
            }
            again = again | latest
        return again, said

    def _put(
        self,
        late: Machine,
        fan_out: FanOut,
        index: int,
        lane: Lane,
        members: list[Branch],
        results: list[Results],
    ) -> None:
        branches = self.machine.state.branches
        if index in fan_out.live:
            for member in self.machine.subtree(branches[lane.id]):
                del branches[member.id]
        fan_out.lanes[index] = lane
        fan_out.queued = [other for other in fan_out.queued if other != index]
        fan_out.live = [other for other in fan_out.live if other != index] + [index] * bool(members)
        for member in members:
            member.parked = True  # it asks for its turn again, beside the fork's own lane
            branches[member.id] = member
        for name in (name for each in results for name in each.outputs):
            self._adopt_traces(late, name)

    def _adopt_traces(self, late: Machine, name: str) -> None:
        """What a node leaves in the run's state, outside its branch."""
        state, then, node = self.machine.state, late.state, self.machine.program.nodes[name]
        for mine, theirs in (state.turns, then.turns), (state.versions, then.versions):
            mine.update({name: theirs[name]} if name in theirs else {})
        if isinstance(node, Emit) and node.event in then.emitted:
            state.emitted[node.event] = then.emitted[node.event]
        if (isinstance(node, Human) and node.interaction == "review") or node.kind == "subbot":
            state.merge, state.approved = then.merge, then.approved


def _members(machine: Machine, lane: Lane) -> list[Branch]:
    return [] if lane.results else machine.subtree(machine.state.branches[lane.id])
