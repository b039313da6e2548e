"""Turn the engine's steps into activities, no faster than a workflow task can bear."""

from collections import deque
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from iterion_temporal.contracts import FORMAT, STEP_ACTIVITIES, STOP, Call, Stop, plain
from iterion_temporal.engine.run import Perform
from iterion_temporal.engine.setup import Setup
from iterion_temporal.engine.steps import Failure, Outcome
from iterion_temporal.engine.values import size_of

from .journal import Journal

MAX_PENDING = 500  # the server wedges a run with more than 2,000
MAX_BYTES_A_TASK = 1_000_000  # and terminates one whose task outgrows a gRPC message
MAX_BYTES_PENDING = 12_000_000  # each execution schedules them again, in a history of 50 MB
_NO_LIMIT = timedelta(days=3650)
# Only a lost worker is retried here, and its retry joins the effect or reads its receipt.
RETRY = RetryPolicy(timedelta(milliseconds=100), maximum_interval=timedelta(seconds=2))


class Dispatcher:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.queued: deque[Perform] = deque()
        self._to_stop: list[str] = []
        self._stopped: set[str] = set()
        self.running: dict[str, int] = {}  # key -> bytes
        self.running_bytes = 0
        self.returned: list[tuple[str, workflow.ActivityHandle[Any]]] = []
        self._task = self._bytes = 0

    @property
    def is_held_back(self) -> bool:
        """Whether steps wait for nothing but the next workflow task."""
        has_room = len(self.running) < MAX_PENDING and self.running_bytes < MAX_BYTES_PENDING
        return bool(self.queued) and has_room

    def stop(self, keys: tuple[str, ...]) -> None:
        self._to_stop += keys
        self._stopped.update(keys)

    def dispatch(self, setup: Setup) -> None:
        if (task := workflow.info().get_current_history_length()) != self._task:
            self._task, self._bytes = task, 0
        heartbeat = timedelta(seconds=setup.heartbeat_timeout)
        if self._to_stop:
            workflow.start_activity(
                STOP,
                plain(Stop(plan=setup.plan, keys=tuple(self._to_stop))),
                start_to_close_timeout=_NO_LIMIT,
                heartbeat_timeout=heartbeat,
                retry_policy=RETRY,
                summary="stop",
            )
            self._to_stop = []
        while self.is_held_back and self._bytes < MAX_BYTES_A_TASK:
            self._start(self.queued.popleft(), setup.plan, heartbeat)

    def _start(self, effect: Perform, plan: str, heartbeat: timedelta) -> None:
        step = effect.step
        call = plain(Call(format=FORMAT, plan=plan, step=step, stopped=step.key in self._stopped))
        page = self._journal.page()
        size = self.running[step.key] = size_of(call)
        self.running_bytes += size
        self._bytes += size + size_of(page)
        handle = workflow.start_activity(
            STEP_ACTIVITIES[step.work.kind],
            args=[call, page],
            start_to_close_timeout=_NO_LIMIT,
            heartbeat_timeout=heartbeat,
            retry_policy=RETRY,
            summary=effect.summary.encode()[:120].decode(errors="ignore"),
        )
        handle.add_done_callback(lambda _: self.returned.append((step.key, handle)))

    def outcomes(self) -> list[tuple[str, Outcome]]:
        returned, self.returned = self.returned, []
        for key, _ in returned:
            self.running_bytes -= self.running.pop(key, 0)
            self._stopped.discard(key)
        return [(key, _outcome(handle)) for key, handle in returned]


def _outcome(handle: workflow.ActivityHandle[Any]) -> Outcome:
    try:
        return Outcome.model_validate(handle.result())
    except ActivityError as error:
        if isinstance(error.cause, ApplicationError) and error.cause.details:
            return Outcome.model_validate(error.cause.details[0])
        return Outcome(failure=Failure(code="EXECUTION_FAILED", message=str(error.cause or error)))
