"""Put the workflow and the activities together, in a worker of ours or in yours."""

import asyncio
import gc
import logging
import resource
import signal
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from importlib import metadata

from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.worker import UnsandboxedWorkflowRunner, Worker, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from iterion_temporal.activities.host import Activities
from iterion_temporal.workflows.run import BotRun

from .converter import data_converter
from .store import Store

__all__ = ["BotRun", "IterionPlugin", "serve"]

_WARM_UP_DELAY = 1.0  # the first run of a cold start has the processor to itself
_OPEN_FILES = 10_240


class IterionPlugin(SimplePlugin):
    """Give it to `Client.connect`, and each worker and replayer on that client also runs bots.

    Bots get the process's environment and current folder, as under `iterion worker`. They take
    the worker's one dynamic workflow: every type that it does not know is read as a bot.
    """

    def __init__(self, store: Store | None = None, *, cluster: bool = True) -> None:
        store = store or Store.locate()
        store.create()
        self._activities = Activities(store, cluster=cluster)
        super().__init__(
            "iterion",
            data_converter=lambda base: data_converter(store.blobs, base),
            workflows=[BotRun],
            activities=self._activities.definitions(),
            workflow_runner=_share_modules,
        )

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        chores = [
            asyncio.create_task(self._activities.janitor(worker.client)),
            asyncio.create_task(_warm_up()),
        ]
        for chore in chores:
            chore.add_done_callback(_log_failure)
        try:
            await next(worker)
        finally:
            for chore in chores:
                chore.cancel()


def _log_failure(chore: asyncio.Task[None]) -> None:
    if not chore.cancelled() and (error := chore.exception()):
        logging.getLogger(__name__).error("a background task failed", exc_info=error)


def _share_modules(runner: WorkflowRunner | None) -> WorkflowRunner:
    """The engine keeps nothing in its modules, so the sandbox need not import them for each run."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    shared = ("iterion_temporal", "pydantic", "pydantic_core", "annotated_types")
    return replace(runner, restrictions=runner.restrictions.with_passthrough_modules(*shared))


async def _warm_up() -> None:
    def import_providers() -> None:
        from iterion_temporal.activities.agents import warm_up

        warm_up()

    await asyncio.sleep(_WARM_UP_DELAY)
    await asyncio.to_thread(import_providers)


async def serve(
    client: Client,
    store: Store,
    task_queue: str,
    *,
    cluster: bool,
    grace: float,
    ready: Callable[[], None],
) -> None:
    """Be this process's worker until SIGTERM or SIGINT, then give steps `grace` seconds to end."""
    _allow_many_files()
    worker = Worker(
        client,
        task_queue=task_queue,
        # The client already has the converter; a plugin given here leaves the client alone.
        plugins=[IterionPlugin(store, cluster=cluster)],
        build_id=metadata.version("iterion-temporal"),  # the default hashes every loaded module
        # The sandbox would share all our modules anyway, and costs a tenth of each step's time.
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=200,
        max_concurrent_workflow_tasks=16,  # each takes a thread
        max_concurrent_activities=5000,  # a step mostly waits, and one run may have 500
        max_concurrent_local_activities=500,
        # Steps handed over at once skip the queue, which is what spreads them over a cluster.
        max_eager_activity_reservations_per_workflow_task=3 if cluster else 100,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        graceful_shutdown_timeout=timedelta(seconds=grace),
    )
    gc.freeze()  # modules live for ever, so collections need not visit them
    gc.set_threshold(10_000)
    told_to_stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)
    async with worker:
        ready()
        await told_to_stop.wait()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait


def _allow_many_files() -> None:
    """The usual limit, 256 or 1,024, is too low for the pipes and sockets of a wide fan-out."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 < soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
