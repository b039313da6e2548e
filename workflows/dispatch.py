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
_NO_LIMIT = timedelta(days=3650)
# Only a lost worker is retried here, and its retry joins the effect or reads its receipt.
RETRY = RetryPolicy(timedelta(milliseconds=100), maximum_interval=timedelta(seconds=2))


class Dispatcher:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.queued: deque[Perform] = deque()
        self.to_stop: list[str] = []
        self.running: set[str] = set()
        self.returned: list[tuple[str, workflow.ActivityHandle[Any]]] = []
        self._task = self._bytes = 0

    @property
    def is_held_back(self) -> bool:
        """Whether steps wait for nothing but the next workflow task."""
        return bool(self.queued) and len(self.running) < MAX_PENDING

    def dispatch(self, setup: Setup) -> None:
        if (task := workflow.info().get_current_history_length()) != self._task:
            self._task, self._bytes = task, 0
        if self.to_stop:
            workflow.start_activity(
                STOP,
                plain(Stop(plan=setup.plan, keys=tuple(self.to_stop))),
                start_to_close_timeout=timedelta(seconds=30),
                retry_policy=RETRY,
                summary="stop",
            )
            self.to_stop = []
        while self.is_held_back and self._bytes < MAX_BYTES_A_TASK:
            self._start(self.queued.popleft(), setup)

    def _start(self, effect: Perform, setup: Setup) -> None:
        step = effect.step
        arguments = [plain(Call(format=FORMAT, plan=setup.plan, step=step)), self._journal.page()]
        self._bytes += size_of(arguments)
        handle = workflow.start_activity(
            STEP_ACTIVITIES[step.work.kind],
            args=arguments,
            start_to_close_timeout=_NO_LIMIT,
            heartbeat_timeout=timedelta(seconds=setup.heartbeat_timeout),
            retry_policy=RETRY,
            summary=effect.summary.encode()[:120].decode(errors="ignore"),
        )
        self.running.add(step.key)
        handle.add_done_callback(lambda _: self.returned.append((step.key, handle)))

    def outcomes(self) -> list[tuple[str, Outcome]]:
        returned, self.returned = self.returned, []
        self.running.difference_update(key for key, _ in returned)
        return [(key, _outcome(handle)) for key, handle in returned]


def _outcome(handle: workflow.ActivityHandle[Any]) -> Outcome:
    try:
        return Outcome.model_validate(handle.result())
    except ActivityError as error:
        if isinstance(error.cause, ApplicationError) and error.cause.details:
            return Outcome.model_validate(error.cause.details[0])
        return Outcome(failure=Failure(code="EXECUTION_FAILED", message=str(error.cause or error)))
