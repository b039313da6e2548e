"""The one workflow. Its type is the bot's name, its id the run's, and its input the program."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue

from iterion_temporal import contracts
from iterion_temporal.contracts import (
    CHECK,
    ORDER,
    REPORT,
    Changes,
    Order,
    Preparation,
    Prepared,
    RunInput,
    plain,
)
from iterion_temporal.engine.machine import ENDED, STOPPED, Machine
from iterion_temporal.engine.run import Perform, Refused, StopSteps
from iterion_temporal.engine.setup import Launch
from iterion_temporal.engine.state import Report, RunState
from iterion_temporal.lang.ir import JsonObject
from iterion_temporal.told import Told

from .dispatch import RETRY, Dispatcher
from .family import Children, Parent
from .journal import Journal

_LONGEST_HISTORY, _LARGEST_HISTORY = 8000, 8_000_000
_DRAIN_SECONDS = 1.0
_ANSWER = 'Answer a gate: {"gate": ID, "answers": {...}}. User Metadata has one ready to paste.'
_RESUME = "Go on from where a failed or cancelled run stopped. Needs no data."
_CANCEL = "Stop the run so that it can be resumed. Needs no data."
_EMIT = 'Wake the nodes that wait for an event: {"event": NAME, "payload": {...}}.'


@workflow.defn(dynamic=True)
class BotRun:
    @workflow.init
    def __init__(self, arguments: Sequence[RawValue]) -> None:
        info = workflow.info()
        given = (
            workflow.payload_converter().from_payload(arguments[0].payload) if arguments else None
        )
        input = _understood(given)
        vouched = info.parent or (info.continued_run_id and info.attempt == 1)
        inherited = input.launch_id if vouched and not info.cron_schedule else ""
        self.launch_id = inherited or contracts.launch_id_of(given)
        state = input.state or RunState()
        self.machine = Machine(info.workflow_id, input.launch, state, lambda: workflow.uuid4().hex)
        self.machine.now = workflow.time()
        if input.reopened:
            self.machine.reopen(input.winding_up)
        self.journal = Journal(input.summary)
        self._dispatcher = Dispatcher(self.journal)
        self._children = Children(self.machine, self._changed)
        parent = info.parent.workflow_id if info.parent else input.parent
        self._parent = Parent(parent, self.machine, self._changed) if parent else None
        self._has_changed = self._closing = self._program_changed = False
        self._preparing: asyncio.Task[Any] | None = None
        self._prepared_for = ""
        self._alarms: list[float] = []
        self._moves = 0
        self._draining_until = 0.0

    @workflow.run
    async def run(self, arguments: Sequence[RawValue]) -> JsonObject:
        while not self._step():
            try:
                await workflow.wait_condition(
                    lambda: self._has_changed or bool(self._dispatcher.returned)
                )
            except asyncio.CancelledError:
                if workflow.cancellation_reason() is None:
                    raise  # the worker is evicting this run from its cache
                self._closing = True
                with suppress(Refused):
                    self.machine.cancel("cancelled in Temporal")
        return self._close()

    def _changed(self) -> None:
        self._has_changed = True

    def _step(self) -> bool:
        """Feed the engine, and carry out what it asks. True once the execution may close."""
        machine, dispatcher = self.machine, self._dispatcher
        self._has_changed, machine.now = False, workflow.time()
        for key, outcome in dispatcher.outcomes():
            machine.deliver(key, outcome)
            self._moves += 1
        self._prepare()
        if machine.program.subbots:
            machine.allow_children(0 if self._is_due_for_renewal() else self._children.room)
        machine.settle()
        effects, events = machine.take()
        self.journal.add(events)
        for effect in effects:
            if isinstance(effect, Perform):
                dispatcher.queued.append(effect)
            elif isinstance(effect, StopSteps):
                dispatcher.stop(effect.keys)
            else:
                self._children.carry_out(effect, self.launch_id)
        if self._preparing:
            return False  # it ends within this workflow task, as a rule
        renewing = self._is_due_for_renewal()
        if machine.state.setup and not renewing:
            dispatcher.dispatch(machine.state.setup)
        self.journal.write()
        self.journal.show()
        if self._parent:
            self._parent.inform(self.journal.summary.updated_at)
        if self._children.is_busy or (self._parent and self._parent.is_busy):
            renewing = False
        elif self._may_close():
            return True
        if renewing:
            self._renew()
        if machine.ready or (dispatcher.is_held_back and not self._draining_until):
            self._moves += 1
            self._wake_at(machine.now)  # yields to the next workflow task
        if deadline := machine.next_deadline:
            self._wake_at(deadline)
        return False

    def _prepare(self) -> None:
        machine = self.machine
        if self._preparing and self._preparing.done():
            result, self._preparing = Prepared.model_validate(self._preparing.result()), None
            if self._prepared_for == self.launch_id and (outcome := result.setup or result.failure):
                machine.prepared(outcome, result.notes)
        if machine.needs_preparing and not self._preparing:
            self._prepared_for = self.launch_id
            request = Preparation(
                run_id=machine.id,
                launch_id=self.launch_id,
                launch=machine.launch,
                previous=machine.state.setup,
                is_subbot=machine.state.depth > 0,
            )
            self._preparing = workflow.start_local_activity(
                contracts.PREPARE,
                plain(request),
                start_to_close_timeout=timedelta(hours=1),
                retry_policy=RETRY,
                summary="prepare",
            )
            self._preparing.add_done_callback(lambda _: self._changed())

    def _wake_at(self, moment: float) -> None:
        """An alarm that proves needless is left to ring: that is cheaper than to cancel it."""
        if any(alarm <= moment for alarm in self._alarms):
            return

        def ring() -> None:
            self._alarms.remove(moment)
            self._changed()

        self._alarms.append(moment)
        asyncio.get_running_loop().call_later(max(0, moment - workflow.time()) + 0.001, ring)

    # Continue as new

    def _is_due_for_renewal(self) -> bool:
        info, state = workflow.info(), self.machine.state
        if self._closing or not state.setup or (state.halt and state.halt.status in ENDED):
            return False
        # Unfinished steps are scheduled again, so the more there are, the longer we wait.
        enough = state.setup.steps_per_execution + 2 * len(self._dispatcher.running)
        return (
            self._program_changed
            or bool(self._draining_until)
            or self._moves >= enough
            or info.get_current_history_length() > _LONGEST_HISTORY
            or info.get_current_history_size() > _LARGEST_HISTORY + self._dispatcher.running_bytes
        )

    def _renew(self) -> None:
        self._draining_until = self._draining_until or workflow.time() + _DRAIN_SECONDS
        if self._dispatcher.running and workflow.time() < self._draining_until:
            return self._wake_at(self._draining_until)
        input = RunInput(
            format=contracts.FORMAT,
            launch=self.machine.launch,
            state=self.machine.state,
            summary=self.journal.summary,
            previous=workflow.info().run_id,
            launch_id=self.launch_id,
            parent=self._parent.run_id if self._parent else "",
        )
        workflow.continue_as_new(
            plain(input),
            memo={contracts.CREATED_AT: self.journal.summary.created_at},
            search_attributes=workflow.info().typed_search_attributes,
        )

    # Closing

    def _may_close(self) -> bool:
        status, parent = self.machine.state.status, self._parent
        dismissed = self._closing or bool(parent and parent.wants_closing)
        if status in ENDED:
            return dismissed or not parent or parent.is_informed
        # An open run would block every later firing of its schedule.
        return status in STOPPED and (dismissed or self.machine.launch.scheduled)

    def _close(self) -> JsonObject:
        summary = self.journal.summary
        if summary.status == "finished":
            return {"status": summary.status, "outputs": summary.outputs}
        if self._closing and summary.status == "cancelled":
            raise asyncio.CancelledError
        raise Told(
            summary.error or "the run was cancelled", summary.failure.get("code", "CANCELLED")
        )

    # Requests. Each handler takes any arguments, since a signature that does not fit what was
    # sent would fail the workflow task for ever.

    @workflow.signal(name="answer", description=_ANSWER)
    def answer_signal(self, *arguments: Any) -> None:
        self._request("answer", self._answer, arguments)

    @workflow.update(name="answer", description=_ANSWER)
    def answer_update(self, *arguments: Any) -> JsonObject:
        return self._reply(self._request("answer", self._answer, arguments))

    @workflow.signal(name="resume", description=_RESUME)
    def resume_signal(self, *arguments: Any) -> None:
        self._request("resume", self._resume, arguments)

    @workflow.update(name="resume", description=_RESUME)
    def resume_update(self, *arguments: Any) -> JsonObject:
        return self._reply(self._request("resume", self._resume, arguments))

    @workflow.signal(name="cancel", description=_CANCEL)
    def cancel_signal(self, *arguments: Any) -> None:
        self._request("cancel", self._cancel, arguments)

    @workflow.update(name="cancel", description=_CANCEL)
    def cancel_update(self, *arguments: Any) -> JsonObject:
        return self._reply(self._request("cancel", self._cancel, arguments))

    @workflow.signal(name="emit", description=_EMIT)
    def emit_signal(self, *arguments: Any) -> None:
        self._request("emit", self._emit, arguments)

    @workflow.signal(dynamic=True)
    def other_signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        def act(_: JsonObject) -> None:
            if name == CHECK and self._parent:
                return self._parent.check()
            if name not in (ORDER, REPORT) or not arguments:
                raise Refused(
                    f"there is no signal '{name[:80]}'; use answer, resume, cancel or emit"
                )
            message = workflow.payload_converter().from_payload(arguments[0].payload)
            if name == REPORT:
                self._children.hear(Report.model_validate(message), self.launch_id)
            elif self._parent:
                program = self.machine.program
                self._parent.obey(order := Order.model_validate(message))
                self._program_changed |= self.machine.program != program
                self.launch_id = order.launch_id

        self._request(name[:80], act, ())

    def _request(self, name: str, act: Callable[[JsonObject], None], given: Sequence[Any]) -> str:
        """Why the request was refused, if it was."""
        self._has_changed, self.machine.now = True, workflow.time()
        self._moves += 1
        request = given[0] if given and given[0] is not None else {}
        try:
            if len(given) > 1 or not isinstance(request, dict):
                raise Refused(f"'{name}' takes one JSON object")
            if "execution" in request and _is_misaddressed(str(request["execution"])):
                raise Refused(contracts.OTHER_EXECUTION)
            act(request)
        except (Refused, ValidationError) as error:
            reason = str(error).encode(errors="replace").decode()[:1000]
            self.machine.emit("signal_refused", signal=name, reason=reason)
            return reason
        return ""

    def _reply(self, refusal: str) -> JsonObject:
        if refusal:
            raise Told(refusal, "REFUSED")
        return {"accepted": True, "seq": self.journal.summary.seq + len(self.machine.events)}

    def _answer(self, request: JsonObject) -> None:
        gate, answers = request.get("gate"), request.get("answers")
        self._with_changes(request, lambda launch: self.machine.answer(gate, answers, launch))

    def _resume(self, request: JsonObject) -> None:
        self._with_changes(request, lambda launch: self.machine.resume(request.get("step"), launch))

    def _cancel(self, request: JsonObject) -> None:
        self.machine.cancel("cancelled on request")

    def _emit(self, request: JsonObject) -> None:
        self.machine.publish(request.get("event"), request.get("payload") or {})

    def _with_changes(self, request: JsonObject, act: Callable[[Launch | None], None]) -> None:
        if "changes" not in request:
            return act(None)
        changes = Changes.model_validate(request["changes"])
        act(changes.applied_to(self.machine.launch))
        self.launch_id = contracts.launch_id_of(request["changes"])
        self._program_changed |= changes.program is not None


def _is_misaddressed(execution: str) -> bool:
    """Temporal's Reset sends a run's later requests again, to its new execution.

    The earlier ones are replayed there too, and must be accepted as they were. A patch marker
    tells them apart: it is written for a request that arrives, and missed for one in the past.
    """
    info = workflow.info()
    marker = f"misaddressed-{info.get_current_history_length()}-{execution[-12:]!a}"
    # Temporal's Replayer knows a run that was reset by its id from before, so history decides.
    suspect = execution != info.run_id or workflow.unsafe.is_replaying()
    return suspect and workflow.patched(marker)


def _understood(given: Any) -> RunInput:
    """Any other exception than Temporal's fails only the task: the run waits for a fit worker."""
    if not isinstance(given, dict) or not isinstance(given.get("format"), int):
        kind = workflow.info().workflow_type
        raise Told(f"this worker has no workflow '{kind}', and the input is no bot's", "NOT_A_BOT")
    if given["format"] > contracts.FORMAT:
        problem = f"its format is {given['format']}, and this release reads {contracts.FORMAT}"
    else:
        try:
            return RunInput.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    raise RuntimeError(f"{contracts.CANNOT_RUN} ({problem}); it goes on once a newer worker runs")
