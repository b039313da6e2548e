"""Sub-bots as child workflows.

A parent that continues as new would terminate ordinary children and lose their results. So they
are abandoned at birth, and the two talk by signals, addressed by run id.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributePair, TypedSearchAttributes
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from iterion_temporal.contracts import FORMAT, ORDER, REPORT, Order, RunInput, plain
from iterion_temporal.engine.machine import ENDED, Machine
from iterion_temporal.engine.run import Refused, StartChild, TellChild
from iterion_temporal.engine.state import Report
from iterion_temporal.engine.values import INLINE_BYTES, size_of
from iterion_temporal.lang.ir import JsonObject

from .journal import BOT, STATUS

_BYTES_STARTING = 500_000  # each start carries a program, and a workflow task bears only so much
_SECONDS_UNHEARD = 3.0  # a child that is busy reports this often, to learn of a closed parent


class Children:
    def __init__(self, machine: Machine, changed: Callable[[], None]) -> None:
        self._machine, self._changed = machine, changed
        self._sending: dict[str, asyncio.Task[None]] = {}
        self._starting = 0
        self._dismissed: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._sending)

    @property
    def room(self) -> int:
        """How many more may start now."""
        return self._batch - self._starting

    @cached_property
    def _batch(self) -> int:
        programs = sum(size_of(plain(bot)) for bot in self._machine.program.subbots.values())
        return max(1, _BYTES_STARTING // (programs + INLINE_BYTES))

    @cached_property
    def _programs(self) -> asyncio.Semaphore:
        """An order that carries a program weighs as much as a start."""
        return asyncio.Semaphore(self._batch)

    def hear(self, report: Report, launch_id: str) -> None:
        """One that no node waits for was started in a past that Temporal's Reset has undone."""
        machine, run_id = self._machine, report.run_id
        children = (branch.visit.child for branch in machine.state.branches.values())
        if any(child and child.report.run_id == run_id for child in children):
            machine.child_reported(report)
        elif report.status in ENDED or run_id in self._dismissed:
            return
        elif run_id.startswith(f"{machine.id}."):
            self.carry_out(TellChild(run_id, report.heard + 1, "close", []), launch_id)

    def carry_out(self, effect: StartChild | TellChild, launch_id: str) -> None:
        """In order for each child."""
        run_id, earlier = effect.run_id, self._sending.get(effect.run_id)
        if isinstance(effect, StartChild):
            self._starting += 1
        elif effect.action == "close":
            self._dismissed.add(run_id)

        async def send() -> None:
            if earlier:
                await earlier
            if isinstance(effect, StartChild):
                await self._unless_lost(run_id, self._start(effect, launch_id))
                self._starting -= 1
            else:
                await self._unless_lost(run_id, self._tell(effect, launch_id))
            if self._sending[run_id] is task:
                del self._sending[run_id]
            self._changed()

        task = self._sending[run_id] = asyncio.create_task(send())

    async def _unless_lost(self, run_id: str, waiting: Coroutine[Any, Any, object]) -> None:
        try:
            await waiting
        except FailureError as error:
            self._machine.child_lost(run_id, f"its execution has closed: {error.cause or error}")
            self._changed()

    async def _start(self, effect: StartChild, launch_id: str) -> None:
        name = effect.launch.program.name
        input = RunInput(
            format=FORMAT, launch=effect.launch, state=effect.state, launch_id=launch_id
        )
        attributes = [SearchAttributePair(BOT, name), SearchAttributePair(STATUS, "running")]
        with suppress(WorkflowAlreadyStartedError):  # after a Reset; it reports all the same
            child = await workflow.start_child_workflow(
                name,
                plain(input),
                id=effect.run_id,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                search_attributes=TypedSearchAttributes(attributes),
            )

            async def watch() -> None:
                await child

            asyncio.create_task(self._unless_lost(effect.run_id, watch()))  # noqa: RUF006

    async def _tell(self, effect: TellChild, launch_id: str) -> None:
        order = Order(
            number=effect.number,
            action=effect.action,
            launch_id=launch_id,
            gate=effect.gate,
            answers=effect.answers,
            ceilings=effect.ceilings,
            permissions=self._machine.launch.permissions,
            program=effect.program,
        )
        async with self._programs if effect.program else nullcontext():
            await workflow.get_external_workflow_handle(effect.run_id).signal(ORDER, plain(order))


class Parent:
    def __init__(self, run_id: str, machine: Machine, changed: Callable[[], None]) -> None:
        self.run_id, self._machine, self._changed = run_id, machine, changed
        self.is_busy = False
        self.is_informed = False
        self.wants_closing = False
        self._told: object = None
        self._told_at = 0.0

    def check(self) -> None:
        self._told = None

    def obey(self, order: Order) -> None:
        machine = self._machine
        self._told, machine.state.heard, machine.state.ceilings = None, order.number, order.ceilings
        launch = order.applied_to(machine.launch)
        if launch != machine.launch and not machine.inherit(launch, order.gate):
            return
        with suppress(Refused):  # the next report shows the parent how things stand
            match order.action:
                case "answer":
                    machine.answer(order.gate, order.answers)
                case "resume":
                    machine.resume(machine.state.halt.step if machine.state.halt else None)
                case "cancel" | "close":
                    self.wants_closing = order.action == "close"
                    machine.cancel("its parent run stopped it")

    def inform(self, last_event_at: float) -> None:
        state = self._machine.state
        counted = any(ceiling.dimension == "iterations" for ceiling in state.ceilings)
        news = (
            state.status,
            list(state.gates),
            state.spend.usage,
            counted * state.spend.iterations,
        )
        overdue = last_event_at > self._told_at + _SECONDS_UNHEARD
        if (news != self._told or overdue) and not self.is_busy:
            self._told_at = workflow.time()
            self._told, self.is_busy, self.is_informed = news, True, False
            report = plain(self._machine.report(state.heard))
            asyncio.create_task(self._send(report))  # noqa: RUF006

    async def _send(self, report: JsonObject) -> None:
        try:
            await workflow.get_external_workflow_handle(self.run_id).signal(REPORT, report)
            self.is_informed = True
        except FailureError:  # it stays open, with its result, for a parent that is resumed
            with suppress(Refused):
                self._machine.cancel("its parent run has closed")
        self.is_busy = False
        self._changed()
