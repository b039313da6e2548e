"""List runs from Temporal's visibility index alone, which holds a row for each execution."""

import json
import re
import time
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from functools import partial

from temporalio.api.enums.v1 import WorkflowExecutionStatus as Status
from temporalio.api.workflow.v1 import WorkflowExecutionInfo
from temporalio.api.workflowservice.v1 import ListWorkflowExecutionsRequest

from ..connection import Connection
from ..contracts import BOT, CREATED_AT, GATES, STATUS
from ..errors import BadInput
from ..following import patiently
from ..history import timestamp
from ..lang.durations import parse_duration
from ..lang.ir import JsonObject
from ..summary import ENDS, STOPS

STATUSES = ("queued", "running", *STOPS, *ENDS)
_PAGE = 1000  # the most that the server gives
_CLOSED_FROM_OUTSIDE = {
    Status.WORKFLOW_EXECUTION_STATUS_TERMINATED: "Terminated",
    Status.WORKFLOW_EXECUTION_STATUS_CANCELED: "Canceled",
    Status.WORKFLOW_EXECUTION_STATUS_TIMED_OUT: "TimedOut",
}
_NOT_CONTINUED = "ExecutionStatus != 'ContinuedAsNew'"


@dataclass(frozen=True)
class Row:
    """One execution. A run's last one speaks for it."""

    id: str
    execution: str
    bot: str
    status: str
    gates: int
    parent: str  # of a sub-bot's run
    task_queue: str
    created_at: float  # of the run
    started_at: float
    closed_at: float  # 0 while it is open

    @classmethod
    def of(cls, info: WorkflowExecutionInfo) -> "Row":
        attributes, memo = info.search_attributes.indexed_fields, info.memo.fields
        status = json.loads(attributes[STATUS].data) if STATUS in attributes else "running"
        if info.status in _CLOSED_FROM_OUTSIDE and status not in ENDS:
            status = "cancelled"
        started, closed = (t.ToMicroseconds() / 1e6 for t in (info.start_time, info.close_time))
        return cls(
            id=info.execution.workflow_id,
            execution=info.execution.run_id,
            bot=info.type.name,
            status=status,
            gates=json.loads(attributes[GATES].data) if GATES in attributes and not closed else 0,
            parent=info.parent_execution.workflow_id,
            task_queue=info.task_queue,
            created_at=json.loads(memo[CREATED_AT].data) if CREATED_AT in memo else started,
            started_at=started,
            closed_at=closed,
        )

    def to_json(self) -> JsonObject:
        return {
            "id": self.id,
            "workflow_name": self.bot,
            "status": self.status,
            "open_gates": self.gates,
            "created_at": timestamp(self.created_at),
            **({"finished_at": timestamp(self.closed_at)} if self.closed_at else {}),
            **({"parent_run_id": self.parent} if self.parent else {}),
        }


@dataclass(frozen=True)
class Filter:
    """All optional. The moments are those at which a run began."""

    statuses: tuple[str, ...] = ()
    bot: str = ""
    not_before: float = 0
    not_after: float = float("inf")

    def __post_init__(self) -> None:
        for status in set(self.statuses) - set(STATUSES):
            raise BadInput(f"there is no status '{status}'; use {', '.join(STATUSES)}")

    def conditions(self) -> list[str]:
        """They let more through than `admits`, since the index knows executions and not runs."""
        found = [f"{BOT} = {json.dumps(self.bot, ensure_ascii=False)}"] if self.bot else []
        if self.statuses:
            either = [f"{STATUS} IN {_one_of(self.statuses)}"]
            if "cancelled" in self.statuses:
                either.append(f"ExecutionStatus IN {_one_of(_CLOSED_FROM_OUTSIDE.values())}")
            found.append(f"({' OR '.join(either)})")
        if self.not_before > 0:
            found.append(f"StartTime >= '{timestamp(self.not_before)}'")
        return found

    def admits(self, row: Row) -> bool:
        in_time = self.not_before <= row.created_at <= self.not_after
        return in_time and (not self.statuses or row.status in self.statuses)


def ago(age: str) -> float:
    """The moment that lies an age such as `90m`, `30d` or `1d12h` back."""
    in_hours = re.sub(r"(\d+(?:\.\d+)?)d", lambda days: f"{float(days[1]) * 24:f}h", age)
    try:
        if (seconds := parse_duration(in_hours)) >= 0:
            return time.time() - seconds
    except ValueError:
        pass
    raise BadInput(f"'{age}' is not an age such as 90m, 12h or 30d")


async def list_runs(connection: Connection, filter: Filter, after: str = "") -> AsyncIterator[Row]:
    """Open runs first, then closed ones, the latest first. `after` names the last one seen."""
    conditions = [_NOT_CONTINUED, *filter.conditions()]
    if after:
        handle = connection.client.get_workflow_handle(after)
        described = await patiently(connection, after, handle.describe)
        conditions.append(_from(Row.of(described.raw_info)))
    seen, is_partial = {after}, bool(after) or filter != Filter()
    async for page in executions(connection, *conditions):
        rows = [row for row in page if filter.admits(row)]
        # A resume or a Reset leaves a closed execution behind, whose status is history.
        doubted = {row.id for row in rows if row.closed_at}
        last = await _last_executions(connection, doubted) if doubted and is_partial else {}
        for row in rows:
            if row.id not in seen and last.get(row.id, row.execution) == row.execution:
                yield row
            seen.add(row.id)


async def executions(connection: Connection, *conditions: str) -> AsyncIterator[list[Row]]:
    """Page by page, in the order of `list_runs`."""
    request = ListWorkflowExecutionsRequest(
        namespace=connection.namespace,
        page_size=_PAGE,
        query=" AND ".join([f"{BOT} IS NOT NULL", *conditions]),
    )
    while True:
        ask = partial(connection.client.workflow_service.list_workflow_executions, retry=True)
        page = await patiently(connection, "", partial(ask, request))
        yield [Row.of(info) for info in page.executions]
        if not page.next_page_token:
            return
        request.next_page_token = page.next_page_token


async def _last_executions(connection: Connection, ids: set[str]) -> dict[str, str]:
    last: dict[str, str] = {}
    async for page in executions(connection, _NOT_CONTINUED, f"WorkflowId IN {_one_of(ids)}"):
        for row in page:
            last.setdefault(row.id, row.execution)
    return last


def _from(row: Row) -> str:
    if row.closed_at:
        return f"CloseTime <= '{timestamp(row.closed_at)}'"
    return f"(ExecutionStatus != 'Running' OR StartTime <= '{timestamp(row.started_at)}')"


def _one_of(texts: Iterable[str]) -> str:
    return f"({', '.join(json.dumps(text, ensure_ascii=False) for text in texts)})"
