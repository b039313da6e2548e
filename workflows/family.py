"""Sub-bots as child workflows.

A parent that continues as new would terminate ordinary children and lose their results. So they
are abandoned at birth, and the two talk by signals, addressed by run id.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributePair, TypedSearchAttributes
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from iterion_temporal.contracts import FORMAT, RunInput, plain
from iterion_temporal.engine.machine import Machine
from iterion_temporal.engine.run import Refused, StartChild, TellChild
from iterion_temporal.engine.state import Ceiling
from iterion_temporal.lang.ir import JsonObject

from .journal import BOT, STATUS

ORDER, REPORT = "iterion.order", "iterion.report"


class Children:
    def __init__(self, machine: Machine, changed: Callable[[], None]) -> None:
        self._machine, self._changed = machine, changed
        self._sending: dict[str, asyncio.Task[None]] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._sending)

    def carry_out(self, effect: StartChild | TellChild, launch_id: str) -> None:
        """In order for each child."""
        run_id, earlier = effect.run_id, self._sending.get(effect.run_id)

        async def send() -> None:
            if earlier:
                await earlier
            if isinstance(effect, StartChild):
                await self._unless_lost(run_id, self._start(effect, launch_id))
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
        order = {
            "number": effect.number,
            "action": effect.action,
            "gate": effect.gate,
            "answers": effect.answers,
            "ceilings": [plain(ceiling) for ceiling in effect.ceilings],
            "launch_id": launch_id,
        }
        await workflow.get_external_workflow_handle(effect.run_id).signal(ORDER, order)


class Parent:
    def __init__(
        self, run_id: str, machine: Machine, heard: int, changed: Callable[[], None]
    ) -> None:
        self._run_id, self._machine, self._changed = run_id, machine, changed
        self.heard = heard
        self.is_busy = False
        self.is_informed = False
        self.wants_closing = False
        self._told: object = None

    def obey(self, order: JsonObject) -> None:
        machine = self._machine
        ceilings = [Ceiling.model_validate(ceiling) for ceiling in order["ceilings"]]
        self.heard, self._told, machine.state.ceilings = int(order["number"]), None, ceilings
        with suppress(Refused):  # the next report shows the parent how things stand
            match order["action"]:
                case "answer":
                    machine.answer(order["gate"], order["answers"])
                case "resume":
                    machine.resume(machine.state.halt.step if machine.state.halt else None)
                case "cancel" | "close":
                    self.wants_closing = order["action"] == "close"
                    machine.cancel("its parent run stopped it")

    def inform(self) -> None:
        state = self._machine.state
        counted = any(ceiling.dimension == "iterations" for ceiling in state.ceilings)
        news = (
            state.status,
            list(state.gates),
            state.spend.usage,
            counted * state.spend.iterations,
        )
        if news != self._told and not self.is_busy:
            self._told, self.is_busy, self.is_informed = news, True, False
            report = plain(self._machine.report(self.heard))
            asyncio.create_task(self._send(report))  # noqa: RUF006

    async def _send(self, report: JsonObject) -> None:
        try:
            await workflow.get_external_workflow_handle(self._run_id).signal(REPORT, report)
            self.is_informed = True
        except FailureError:  # it stays open, with its result, for a parent that is resumed
            with suppress(Refused):
                self._machine.cancel("its parent run has closed")
        self.is_busy = False
        self._changed()
