"""Read a run from Temporal's history, which is its only record. No worker and no engine."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import EventType, WorkflowTaskFailedCause
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.exceptions import TemporalError

from .contracts import CANNOT_RUN, JOURNAL, launch_id_of
from .errors import IterionError
from .lang.ir import Json, JsonObject
from .summary import ENDS, Summary

_CLOSED_FROM_OUTSIDE = (
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT,
)
_CLOSED_BY_ITSELF = (
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED,
)
_NONDETERMINISM = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR
_WORKER_FAULT = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")[:-6] + "Z"


@dataclass
class Execution:
    """One of a run's executions, as far as it has been read."""

    run_id: str
    id: str
    converter: DataConverter
    input: JsonObject = field(default_factory=dict)
    summary: Summary = field(default_factory=Summary)
    events: list[JsonObject] = field(default_factory=list)
    history: list[HistoryEvent] = field(default_factory=list, repr=False)
    length: int = 0  # history events read
    started_at: float = 0
    parent: str = ""  # the run whose sub-bot this is
    claimed: bool = False  # by a worker
    closed: bool = False
    continued_as: str = ""
    problem: str = ""  # why the last workflow task failed
    needs_another_worker: bool = False
    captions: dict[str, Payload] = field(default_factory=dict)  # activity id -> its summary

    @property
    def launch(self) -> JsonObject:
        launch: JsonObject = self.input["launch"]
        return launch

    @property
    def launch_id(self) -> str:
        return str(self.summary.context.get("launch_id") or launch_id_of(self.input))

    @property
    def status(self) -> str:
        unclaimed = not self.claimed and not self.closed
        if unclaimed and (self.input.get("reopened") or not self.summary.seq):
            return "queued"
        return self.summary.status

    async def read(self, event: HistoryEvent) -> list[JsonObject]:
        """Take in the next event of the history. Returns the run's events that it held."""
        self.history.append(event)
        self.length, page = event.event_id, None
        match event.event_type:
            case EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
                payloads = event.activity_task_scheduled_event_attributes.input.payloads
                page = await self._decode(payloads[1]) if len(payloads) > 1 else None
                activity = event.activity_task_scheduled_event_attributes.activity_id
                self.captions[activity] = event.user_metadata.summary
            case EventType.EVENT_TYPE_WORKFLOW_PROPERTIES_MODIFIED:
                memo = event.workflow_properties_modified_event_attributes.upserted_memo.fields
                page = await self._decode(memo[JOURNAL]) if JOURNAL in memo else None
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
                await self._start(event)
            case EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                self.claimed, self.problem, self.needs_another_worker = True, "", False
            case EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED:
                self._note_problem(event)
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW:
                attributes = event.workflow_execution_continued_as_new_event_attributes
                self.continued_as = attributes.new_execution_run_id
            case kind if kind in _CLOSED_FROM_OUTSIDE + _CLOSED_BY_ITSELF:
                self.closed, self.summary.gates = True, []
                if kind in _CLOSED_FROM_OUTSIDE and self.summary.status not in ENDS:
                    self.summary.status = "cancelled"
        if not page:
            return []
        when, known = timestamp(page["time"]), len(self.events)
        for seq, said in enumerate(page["events"], page["seq"]):
            self.summary.add(said, page["time"])
            self.events.append({"seq": seq, "timestamp": when, "run_id": self.run_id, **said})
        return self.events[known:]

    async def _start(self, event: HistoryEvent) -> None:
        started = event.workflow_execution_started_event_attributes
        payloads = started.input.payloads
        input = await self._decode(payloads[0]) if payloads else None
        if not isinstance(input, dict) or "launch" not in input:
            raise IterionError(f"the workflow '{self.run_id}' is not the run of a bot")
        self.input, self.summary = input, Summary.model_validate(input.get("summary", {}))
        self.parent = started.parent_workflow_execution.workflow_id or input.get("parent", "")
        self.started_at = event.event_time.ToNanoseconds() / 1e9

    def _note_problem(self, event: HistoryEvent) -> None:
        failed = event.workflow_task_failed_event_attributes
        if failed.cause == _NONDETERMINISM:
            self.problem = f"{CANNOT_RUN} as an earlier release did: {failed.failure.message}"
        elif failed.cause == _WORKER_FAULT:
            self.problem = failed.failure.message
        self.needs_another_worker = self.problem.startswith(CANNOT_RUN)

    async def _decode(self, payload: Payload) -> Json:
        try:
            return (await self.converter.decode([payload]))[0]
        except TemporalError as error:  # a very large payload lies in a blob
            raise IterionError(
                f"cannot read run {self.run_id}: {error.__cause__ or error}"
            ) from None


async def read_execution(client: Client, run_id: str, execution_id: str = "") -> Execution:
    """By default the run's last one."""
    while True:
        if not (id := execution_id):
            id = (await client.get_workflow_handle(run_id).describe()).run_id
        execution = Execution(run_id, id, client.data_converter)
        async for event in client.get_workflow_handle(run_id, run_id=id).fetch_history_events():
            await execution.read(event)
        if execution_id or not execution.continued_as:
            return execution


async def earlier_executions(client: Client, last: Execution) -> AsyncIterator[Execution]:
    """From the one before `last` back to the first."""
    while previous := last.input.get("previous"):
        yield (last := await read_execution(client, last.run_id, previous))
