"""Work out, by replay, the state from which a fork goes on.

That is the state as the chosen visit began. Only the branches beside it are taken from later, as
far as they ever got: their work does not depend on the visit, and must not be done twice.
"""

from dataclasses import dataclass

from ..engine.machine import Machine
from ..engine.state import TRUNK, Halt, Talk
from ..engine.state import Visit as Arrival
from ..errors import IterionError
from ..history import Execution
from ..lang.ir import JsonObject, Wait
from ..launching import nonce
from .fork_siblings import Siblings, Waits
from .replaying import copy_of, watch_replay
from .visits import Visit


@dataclass
class Rewound:
    machine: Machine
    turn: int  # how many of the node's model calls are kept


async def rewind_to(
    executions: list[Execution], visit: Visit, turn: int, *, old_code: bool
) -> Rewound:
    """With `old_code`, the files go back too, and so does the work of branches that write."""
    witness, left = _Witness(visit), None
    for execution in executions:
        if execution.summary.seq > visit.events[0]["seq"] and not witness.has_seen_enough:
            left = await watch_replay(execution, witness.see) or left
    if not (machine := witness.early) or not left:
        raise IterionError(f"the history does not replay as far as {visit.id}")
    for parent in list(witness.awaited):
        witness.keep_fan_out(left, parent)
    branch = machine.state.branches[visit.branch]
    siblings = Siblings(machine, witness.waits, with_writers=not old_code)
    for child in reversed(list(machine.lineage(branch))[:-1]):
        if late := witness.late.get(child.parent):
            siblings.adopt(late, child)
    _make_fresh(machine)
    if turn == -1:
        turn = max(witness.talks, default=0)
    if turn:
        if turn not in witness.talks:
            least, most = min(witness.talks, default=0), max(witness.talks, default=0)
            bound = f"at least {least}" if 0 < turn < least else f"at most {most}"
            raise IterionError(f"--turn can keep {bound} of the model calls of {visit.id}")
        branch.visit.talks["agent"] = witness.talks[turn]
    return Rewound(machine, turn)


class _Witness:
    def __init__(self, visit: Visit) -> None:
        self._visit, self._own = visit, {event["seq"] for event in visit.events}
        self._start = max(e["seq"] for e in visit.events if e["type"] == "node_started")
        self._calls = self._seq = 0
        self.early: Machine | None = None
        self.late: dict[str, Machine] = {}  # branch -> the engine as its fan-out ended
        self.awaited: set[str] = set()
        self.waits: Waits = {}
        self.talks: dict[int, Talk] = {}  # by the number of calls made

    @property
    def has_seen_enough(self) -> bool:
        return self._seq >= self._visit.events[-1]["seq"] and not self.awaited

    def see(self, machine: Machine, event: JsonObject, seq: int) -> None:
        self._seq, branch = seq, machine.state.branches.get(self._visit.branch)
        if branch and seq == self._start:
            self.early = copy_of(machine)
            self.awaited = {member.id for member in machine.lineage(branch)} - {branch.id}
        if branch and seq in self._own and (talk := branch.visit.talks.get("agent")):
            if talk.turn and talk.turn.next != "tool" and talk.output is None:
                if seq == self._visit.events[0]["seq"]:  # a fork has inherited these turns
                    self._calls = machine.launch.fork_anchor.get("turn_index", 0)
                self.talks[self._calls] = Talk(turn=talk.turn, route=talk.route)
            self._calls += event["type"] == "usage_recorded"
        if event["type"] == "node_started" and self.awaited:
            other = machine.state.branches.get(event.get("branch_id", TRUNK))
            if other and isinstance(node := machine.program.nodes[event["node_id"]], Wait):
                waits = self.waits.setdefault(other.id, {})
                waits.setdefault(node.event, other.model_copy(deep=True))
        if event["type"] == "join_ready" and (id := event.get("branch_id", TRUNK)) in self.awaited:
            self.keep_fan_out(machine, id)

    def keep_fan_out(self, machine: Machine, parent: str) -> None:
        self.awaited.remove(parent)
        if self.early and machine.program == self.early.program:
            self.late[parent] = copy_of(machine)


def _make_fresh(machine: Machine) -> None:
    """No step key, gate or sub-bot of the old run is left, and the fork is prepared anew."""
    state, restarted = machine.state, set()
    for branch in state.branches.values():
        old = branch.visit
        branch.visit = Arrival(node=old.node, edges=old.edges, absent=old.absent, output=old.output)
        branch.visit.progress = {k: v for k, v in old.progress.items() if k in ("turn", "pick")}
        if old.output is None:
            restarted.add((old.node, branch.id))
    gates, state.gates = state.gates, {}
    state.posted = [p for p in state.posted if p.delivered or p.answered or p.gate in gates]
    state.posted = [p for p in state.posted if p.delivered or (p.node, p.branch) not in restarted]
    machine.take()
    for posted in state.posted:
        if not posted.answered:
            gate, posted.gate = gates[posted.gate], f"{posted.node}-{nonce()[-8:]}"
            machine.open_gate(gate.model_copy(update={"id": posted.gate}))
    state.setup, state.prepared, state.timed_out = None, False, False
    state.depth, state.ceilings, state.leases = 0, [], {}
    state.status, state.halt = (
        "running",
        Halt(status="cancelled", reason="a fork; resume starts it"),
    )
