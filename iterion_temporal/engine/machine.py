"""The engine's face. Tell it what happened, let it `settle`, then carry out its effects.

The same calls with the same times and minted keys give the same state, effects and events.
"""

from collections.abc import Callable

from ..errors import NodeError
from ..lang.ir import AwaitAnswers, Json, JsonObject, Subbot
from . import budget, children, halting, walk
from .answers import check_payload, checked_answers
from .nodes.plain import publish_event
from .nodes.talks import ANSWER_KEY
from .relaunch import relaunch
from .run import Effect, Perform, Refused, Run, StopSteps
from .setup import Launch, Setup
from .state import TRUNK, Branch, Gate, Halt, Report, RunState, Status, Visit
from .steps import INTERRUPTED, OUTCOME_UNKNOWN, Failure, Note, Outcome
from .values import size_of

STOPPED: tuple[Status, ...] = ("failed_resumable", "cancelled", "paused_operator")
ENDED: tuple[Status, ...] = ("finished", "failed")
_MOVES_AT_A_TIME = 1000
_BYTES_A_MOVE = 500


class Machine(Run):
    def __init__(self, id: str, launch: Launch, state: RunState, mint: Callable[[], str]) -> None:
        super().__init__(id, launch, state, mint)
        if not state.branches:
            state.branches[TRUNK] = Branch(id=TRUNK, visit=Visit(node=launch.program.entry))
            self.emit("run_started")
        for branch in state.branches.values():  # steps that an earlier execution left unfinished
            self.effects += [Perform(step, step.node) for step in branch.visit.steps.values()]
            if branch.visit.stopping:
                self.effects.append(StopSteps(tuple(branch.visit.stopping)))

    # What the driver asks

    @property
    def needs_preparing(self) -> bool:
        return not self.state.prepared and not self.state.halt

    @property
    def next_deadline(self) -> float | None:
        if self.state.halt:
            return None
        moments = [branch.wake_at for branch in self.state.branches.values() if branch.wake_at]
        if self.state.running_since and self.state.setup:
            limits = (self.setup.max_duration, self._timeout)
            moments += [self.now + limit - self.elapsed for limit in limits if limit > self.elapsed]
        return min(moments, default=None)

    def take(self) -> tuple[list[Effect], list[JsonObject]]:
        taken, self.effects, self.events = (self.effects, self.events), [], []
        return taken

    def report(self, heard: int) -> Report:
        state, merge = self.state, self.state.merge or {}
        left_work = any(map(merge.get, ("final_branch", "worktree_kept", "error")))
        merges = state.subbot_merges + [{"child_run_id": self.id, **merge}] * left_work
        return Report(
            run_id=self.id,
            heard=heard,
            status=state.status,
            gates=list(state.gates.values()),
            spend=state.spend.model_copy(),
            output=state.output if state.status == "finished" else {},
            approved=None if state.setup and state.setup.worktree else state.approved,
            merges=merges if state.status == "finished" else [],
            failure=state.halt.failure if state.halt and state.status != "running" else None,
        )

    def settle(self) -> None:
        """Move as far as one go allows. If `ready` is left, call again after yielding."""
        state = self.state
        if state.status == "running" and not state.running_since:
            state.running_since = self.now
        for branch in state.branches.values():
            if 0 < branch.wake_at <= self.now:
                self.wake(branch.id)
        self._move()
        if self._watch_the_clock():
            self._move()
        if not self.ready:
            self._update_status()

    def _move(self) -> None:
        moves = 0
        while self.ready and moves < _MOVES_AT_A_TIME:
            id = next(iter(self.ready))
            del self.ready[id]
            if (branch := self.state.branches.get(id)) and self.state.status not in ENDED:
                said = len(self.events)
                walk.advance(self, branch)
                if len(self.events) > said:
                    moves += 1 + size_of(self.events[said:]) // _BYTES_A_MOVE

    # What happened

    def prepared(self, result: Setup | Failure, notes: tuple[Note, ...] = ()) -> None:
        for note in notes:
            self.emit(note.type, **note.data)
        if isinstance(result, Setup):
            self.state.setup, self.state.prepared = result, True
        else:
            hopeless = result.code == "SETUP_FAILED" and not self.state.setup
            status: Status = "failed" if hopeless else "failed_resumable"
            halting.halt(self, Halt(status=status, failure=result))
        self.wake_all()

    def deliver(self, key: str, outcome: Outcome) -> None:
        if key not in self.owners:
            return
        id, tag = self.owners.pop(key)
        visit = self.state.branches[id].visit
        node = visit.node
        del visit.steps[tag]
        if key in visit.stopping:
            visit.stopping.remove(key)
        for note in outcome.notes:
            self.emit(note.type, id, node, **note.data)
        if outcome.usage.calls:
            visit.usage = visit.usage.plus(outcome.usage)
            self.state.spend.usage = self.state.spend.usage.plus(outcome.usage)
            said = outcome.usage.model_dump(exclude_defaults=True)
            self.emit("usage_recorded", id, node, **said)
        code = outcome.failure.code if outcome.failure else ""
        if code == OUTCOME_UNKNOWN:
            visit.cut_off = key
        if code != INTERRUPTED:
            visit.results[tag] = outcome.model_copy(update={"notes": ()})
        self.wake(id)

    def allow_children(self, room: int) -> None:
        self.child_room = room
        if room > 0:
            self.ready |= dict.fromkeys(self.awaiting_room)
            self.awaiting_room = []

    def child_reported(self, report: Report) -> None:
        children.receive(self, report)

    def child_lost(self, run_id: str, why: str) -> None:
        children.lose(self, run_id, why)

    def inherit(self, launch: Launch, answering: str) -> bool:
        """A sub-bot takes over its parent's changes. If it cannot, it stops and says why."""
        try:
            relaunch(self, launch, keep=self.state.gates.get(answering))
        except Refused as refusal:
            message = (
                f"it cannot go on with the edited source: {refusal}. Undo that edit, or start "
                "the sub-bot anew with `iterion fork --file` from its parent's node"
            )
            failure = Failure(code="EXECUTION_FAILED", message=message)
            if self.state.halt:
                self.state.halt.failure = failure
            else:
                halting.halt(self, Halt(status="failed_resumable", failure=failure))
            return False
        self.state.prepared = False
        return True

    # What people ask. Each of these raises Refused before it changes anything.

    def answer(self, gate_id: Json, given: Json, launch: Launch | None = None) -> None:
        gate = self._gate(gate_id)
        answers = checked_answers(gate, given)
        if launch:
            relaunch(self, launch, keep=gate)
        self._record(gate, answers)
        # A host returns dozens of results, and the run need only get going for the last.
        more = any(other.branch == gate.branch for other in self.state.gates.values())
        if launch or gate.kind != "hand_back" or not more:
            self._go_on(anew=launch is not None)

    def resume(self, step: Json = None, launch: Launch | None = None) -> None:
        state, gates = self.state, list(self.state.gates.values())
        recoveries = [gate for gate in gates if gate.kind == "recovery"]
        if state.status not in STOPPED and not recoveries:
            needs = "; it needs an answer" if gates else ""
            raise Refused(f"the run is {state.status}{needs}")
        if state.halt and state.halt.step and step != state.halt.step:
            raise Refused(
                "a command was cut off and may have had its effect; to run it again, "
                f'resume with {{"step": "{state.halt.step}"}}'
            )
        if launch:
            relaunch(self, launch)
        if state.status in STOPPED:
            halting.revive(self)
            node = state.branches[TRUNK].visit.node
            self.emit("run_resumed", resumed_from="failed", restart_node=node)
            state.status, state.prepared = "running", False
            return
        for gate in recoveries:
            if gate.id in state.gates:
                self._record(gate, {"acknowledge_recovery": "resume"})
        self._go_on(anew=launch is not None)

    def reopen(self, winding_up: bool) -> None:
        """In a new execution, go on from where the last was closed, or stop what it had begun."""
        if winding_up:
            return self._stop_everything("its execution was closed")
        if self.state.status in STOPPED:
            return self.resume(self.state.halt.step if self.state.halt else None)
        self.state.status, self.state.prepared = "running", False
        node = self.state.branches[TRUNK].visit.node
        self.emit("run_resumed", resumed_from="failed", restart_node=node)
        for branch in self.state.branches.values():
            if branch.visit.child:
                branch.visit.progress["resume"] = True

    def cancel(self, reason: str) -> None:
        halt = self.state.halt
        if halt and halt.status in (*ENDED, "cancelled"):
            raise Refused(f"the run is already {halt.status}")
        self._stop_everything(reason)

    def _stop_everything(self, reason: str) -> None:
        halting.halt(self, Halt(status="cancelled", reason=reason))
        halting.interrupt(self, self.state.branches[TRUNK])

    def publish(self, event: Json, payload: Json) -> None:
        if not isinstance(event, str) or not event or not isinstance(payload, dict):
            raise Refused('emit takes {"event": NAME, "payload": {...}}')
        check_payload(payload, "the payload's fields")
        awaited = sorted({n.event for n in self.program.nodes.values() if n.kind == "wait"})
        if event not in awaited:
            raise Refused(f"no node waits for '{event}' (awaited: {', '.join(awaited) or 'none'})")
        self.emit("event_received", event=event)
        publish_event(self, event, payload)

    def _gate(self, gate_id: Json) -> Gate:
        gates = self.state.gates
        if isinstance(gate_id, str) and gate_id in gates:
            return gates[gate_id]
        problem = f"gate {str(gate_id)[:80]} is not open" if gate_id else "the answer names no gate"
        raise Refused(f"{problem} (open: {', '.join(gates) or 'none'})")

    def _record(self, gate: Gate, answers: JsonObject) -> None:
        del self.state.gates[gate.id]
        said = {"gate": gate.id, "interaction_id": gate.label, "answers": answers}
        self.emit("human_answers_recorded", gate.branch, gate.node, **said)
        branch = self.state.branches.get(gate.branch)
        if branch and gate.child:
            children.tell_child(self, branch, "answer", gate.id, answers)
        elif gate.kind == "async":
            posted = next(posted for posted in self.state.posted if posted.gate == gate.id)
            posted.answer, posted.answered = answers[ANSWER_KEY], True
            self.wake_all("person", "event")
        elif branch:
            visit = branch.visit
            visit.answers[next(tag for tag, id in visit.gates.items() if id == gate.id)] = answers
        self.wake(gate.branch)

    def _go_on(self, anew: bool) -> None:
        """After a wait, the folder and the environment are looked at again before anything runs."""
        paused = self.state.status == "paused_waiting_human"
        if paused or anew:
            self.state.prepared = False
        if paused:
            self._move()  # the answered node finishes, and nothing else can
            self._set_status("running")

    # Status

    @property
    def _timeout(self) -> float:
        return 0 if self.state.timed_out else self.launch.timeout

    def _watch_the_clock(self) -> bool:
        state = self.state
        if state.halt or not state.setup or state.status != "running":
            return False
        trunk, limit = state.branches[TRUNK], state.setup.max_duration
        if 0 < self._timeout <= self.elapsed:
            failure = Failure(
                code="EXECUTION_FAILED", message=f"--timeout of {self._timeout:g}s passed"
            )
            state.timed_out = True
            halting.halt(
                self, Halt(status="failed_resumable", failure=failure, node=trunk.visit.node)
            )
        elif 0 < limit <= self.elapsed and (branch := self._a_busy_branch()):
            try:
                budget.check(self, branch)
            except NodeError as error:
                failure = Failure(code=error.code, message=str(error))
                halting.fail(self, branch, failure, branch.visit.node)
        else:
            return False
        halting.interrupt(self, trunk)
        return True

    def _a_busy_branch(self) -> Branch | None:
        for branch in self.state.branches.values():
            node = self.program.nodes[branch.visit.node]
            if branch.waits == "work" and (budget.is_counted(node) or isinstance(node, Subbot)):
                return branch
        return None

    def _update_status(self) -> None:
        state = self.state
        if state.halt:
            if halting.is_quiet(self, state.branches[TRUNK]):
                self._set_status(state.halt.status)
        elif state.prepared:
            waits = {self._waits(branch) for branch in state.branches.values()}
            paused = state.gates and "person" in waits and "work" not in waits
            self._set_status("paused_waiting_human" if paused else "running")

    def _waits(self, branch: Branch) -> str:
        on_answers = isinstance(self.program.nodes[branch.visit.node], AwaitAnswers)
        return "person" if on_answers and branch.waits == "event" else branch.waits

    def _set_status(self, status: Status) -> None:
        state, halt = self.state, self.state.halt
        if status == state.status:
            return
        state.status, state.seconds = status, self.elapsed
        state.running_since = self.now if status == "running" else 0
        if status in ENDED:
            self.withdraw_gates(lambda _: True)
        step = {"step": halt.step} if halt and halt.step else {}
        if not halt:
            self.emit("run_resumed" if status == "running" else "run_paused")
        elif status == "finished":
            self.emit("run_finished", **({"merge": state.merge} if state.merge else {}))
        elif not halt.failure:
            self.emit("run_cancelled", reason=halt.reason, **step)
        else:
            said = {"code": halt.failure.code, "error": halt.failure.message, **step}
            if status == "paused_operator":
                self.emit("run_paused", TRUNK, halt.node, status=status, **said)
            else:
                resumable = {"resumable": True} if status != "failed" else {}
                self.emit("run_failed", TRUNK, halt.node, **said, **resumable)
