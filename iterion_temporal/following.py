"""Follow a run's history as it grows, across executions and restarts of the server."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import HistoryEventFilterType
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryRequest
from temporalio.service import RPCError, RPCStatusCode

from .connection import Connection
from .errors import IterionError
from .history import Execution
from .lang.ir import JsonObject

T = TypeVar("T")
PASSING = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.INTERNAL,
    RPCStatusCode.RESOURCE_EXHAUSTED,
)
_BUSY_AFTER, _BUSY_PAUSE = 8, 0.15
_HOPELESS_ATTEMPT = 4
_CLOSE_EVENT = HistoryEventFilterType.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT


class UnknownRun(IterionError):
    pass


async def patiently(
    connection: Connection, run_id: str, call: Callable[[], Awaitable[T]], tries: float = 4
) -> T:
    """Make a call that is safe to repeat, bringing back a local service that was killed."""
    while True:
        try:
            return await call()
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND and "namespace" not in error.message.lower():
                raise UnknownRun(
                    f"there is no run '{run_id}'; `iterion inspect` lists them"
                ) from None
            if error.status not in PASSING or (tries := tries - 1) <= 0:
                raise connection.explain(error) from error
        await connection.revive()
        await asyncio.sleep(0.2)


class Follower:
    def __init__(self, connection: Connection, run_id: str, execution_id: str = "") -> None:
        self._connection = connection
        self.execution = Execution(run_id, execution_id, connection.client.data_converter)
        self._token = b""
        self._length = 0  # until this much is read, the execution shows a state of the past
        self._quick_pages = 0
        self._is_silent = False

    @property
    def is_current(self) -> bool:
        execution = self.execution
        return execution.length >= max(1, self._length) and not execution.continued_as

    async def next_page(self) -> list[JsonObject]:
        """Wait for the history to grow, and return the run's events that were added, if any."""
        tries = float("inf") if self.execution.length else 4
        return await patiently(self._connection, self.execution.run_id, self._read, tries)

    async def look_again(self) -> None:
        """Find the run's last execution, which Temporal's Reset or a resume may have replaced."""
        handle = self._connection.client.get_workflow_handle(self.execution.run_id)
        described = await patiently(self._connection, handle.id, handle.describe)
        if described.run_id != self.execution.id:
            self._move_to(described.run_id)
        self._length = described.history_length

    async def _read(self) -> list[JsonObject]:
        if self.is_current and not self._is_silent:
            await self._let_events_gather()
        if self.execution.continued_as:
            self._move_to(self.execution.continued_as)
        execution, clock = self.execution, asyncio.get_running_loop()
        asked = clock.time()
        response = await self._connection.client.workflow_service.get_workflow_execution_history(
            self._request(next_page_token=self._token), retry=True
        )
        self._is_silent = not response.history.events
        if self._is_silent:
            await self._explain_silence()
        self._token = response.next_page_token
        self._quick_pages = self._quick_pages + 1 if clock.time() - asked < _BUSY_PAUSE else 0
        new = [event for event in response.history.events if event.event_id > execution.length]
        return [said for event in new for said in await execution.read(event)]

    async def _let_events_gather(self) -> None:
        """Each poll costs the server time that runs could use, so busy ones come in batches."""
        pause = self._connection.turns.take()
        if pause <= _BUSY_PAUSE:
            return await asyncio.sleep(_BUSY_PAUSE if self._quick_pages > _BUSY_AFTER else pause)
        request = self._request(history_event_filter_type=_CLOSE_EVENT)
        service = self._connection.client.workflow_service
        with suppress(TimeoutError, RPCError):  # the read that follows meets the same error
            async with asyncio.timeout(pause):  # the run's end cuts a long pause short
                await service.get_workflow_execution_history(request)

    def _request(self, **fields: Any) -> GetWorkflowExecutionHistoryRequest:
        execution = self.execution
        return GetWorkflowExecutionHistoryRequest(
            namespace=self._connection.namespace,
            execution=WorkflowExecution(workflow_id=execution.run_id, run_id=execution.id),
            wait_new_event=True,
            skip_archival=True,
            **fields,
        )

    async def _explain_silence(self) -> None:
        """It may be that of a full disk, a dead worker, or a task that always fails."""
        connection, execution = self._connection, self.execution
        if connection.local:
            await connection.revive()
            await connection.has_worker()
        if execution.problem:
            handle = connection.client.get_workflow_handle(execution.run_id, run_id=execution.id)
            task = (await handle.describe()).raw_description.pending_workflow_task
            if task.attempt >= _HOPELESS_ATTEMPT:
                raise IterionError(
                    f"run {execution.run_id} cannot move: {execution.problem}\n"
                    "  hint: it stays open, and goes on by itself once that is put right"
                )

    def _move_to(self, execution_id: str) -> None:
        old, self._token, self._length = self.execution, b"", 0
        self.execution = Execution(old.run_id, execution_id, old.converter)
