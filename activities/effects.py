"""Perform a step once, in a task that belongs to the worker and not to an attempt.

Attempts come and go, and only wait for the task. Only a requested stop interrupts it; when the
worker goes away the task just vanishes, and leaves its commands for the next worker to join.
"""

import asyncio
import contextvars
import logging
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress

from iterion_temporal.engine.steps import INTERRUPTED, Converse, Evaluate, Outcome, RunCommand
from iterion_temporal.errors import IterionError, NodeError
from iterion_temporal.store import run_folder_name

from .commands.process import end_processes
from .context import StepContext
from .leases import RENEW_SECONDS, Lease
from .outcomes import clip, failed, seal
from .receipts import Records

Handler = Callable[[StepContext], Awaitable[Outcome]]

logger = logging.getLogger(__name__)


class Effect:
    def __init__(self, context: StepContext, handler: Handler, cluster: bool) -> None:
        self.context = context
        self.records = Records.of(context)
        self.started = time.monotonic()
        self.irreplaceable = False  # the outcome could not be written down
        self.attempts = 0  # that are waiting for it here
        self.known_to = ""  # the execution in whose history the janitor has found it
        self._handler = handler
        self._stop = asyncio.get_running_loop().create_future()
        # An empty context, so that nothing in the task can reach the attempt that started it.
        self.task = asyncio.create_task(self._run(cluster), context=contextvars.Context())

    def stop(self) -> None:
        if not self._stop.done():
            self._stop.set_result(None)

    async def _run(self, cluster: bool) -> Outcome:
        try:
            if isinstance(self.context.step.work, Evaluate):
                return await asyncio.to_thread(seal, self.context, await self._handle())
            return await (self._run_under_lease() if cluster else self._run_once())
        except Exception as error:
            return seal(self.context, failed(error))

    async def _run_under_lease(self) -> Outcome:
        lease = Lease(self.records)
        if not await lease.acquire():
            return await self._run_once()
        running = asyncio.create_task(self._run_once())
        while not (await asyncio.wait([running], timeout=RENEW_SECONDS))[0]:
            with suppress(OSError):
                if await asyncio.to_thread(self.records.is_stopped):
                    self.stop()
                await asyncio.to_thread(lease.renew)
        with suppress(OSError):
            await asyncio.to_thread(lease.release)
        return running.result()

    async def _run_once(self) -> Outcome:
        if receipt := self.records.read_receipt():  # as a rule there is none, so no thread
            await asyncio.to_thread(self.records.clear_scratch)
            return receipt
        if self.records.is_stopped():
            self.stop()
        outcome = await self._perform()
        await end_processes(self.records.scratch)
        return await asyncio.to_thread(self._record, outcome)

    async def _perform(self) -> Outcome:
        from .worktrees import after_step, before_step

        if not isinstance(self.context.step.work, RunCommand | Converse):
            # Git is brief, and is better not cut off.
            return _interrupted() if self._stop.done() else await self._handle()
        try:
            if not self._stop.done():
                await before_step(self.context)
            return await after_step(self.context, await self._handle_until_stopped())
        except Exception as error:
            return failed(error)

    async def _handle_until_stopped(self) -> Outcome:
        if not self._stop.done():
            handling = asyncio.create_task(self._handle())
            await asyncio.wait([handling, self._stop], return_when=asyncio.FIRST_COMPLETED)
            handling.cancel()
            await asyncio.wait([handling])
            if not handling.cancelled():
                return handling.result()
        finished = await end_processes(self.records.scratch)
        if finished and isinstance(self.context.step.work, RunCommand):
            # The stop came too late. Handling the step again only reads the command's result.
            self.context.notes.clear()
            return await self._handle()
        return _interrupted()

    async def _handle(self) -> Outcome:
        try:
            return await self._handler(self.context)
        except Exception as error:
            if not isinstance(error, NodeError | IterionError | OSError):
                trace = self.context.plan.secrets.hide(traceback.format_exc())
                logger.error("step %s crashed: %s", self.records.key, clip(trace))
            return failed(error)

    def _record(self, outcome: Outcome) -> Outcome:
        # Another worker on this machine may have collected the command, and cleared its files.
        if outcome.failure and (receipt := self.records.read_receipt()):
            return receipt
        outcome = seal(self.context, outcome)
        try:
            self.records.write_receipt(outcome)
        except OSError as error:
            logger.warning("cannot write the receipt of step %s: %s", self.records.key, error)
            self.irreplaceable = True
        else:
            self.records.clear_scratch()
        return outcome


class Effects:
    """The steps that this worker is performing, by key."""

    def __init__(self, cluster: bool) -> None:
        self.running: dict[str, Effect] = {}
        self.added = asyncio.Event()
        self._cluster = cluster

    def join(self, context: StepContext, handler: Handler) -> Effect:
        key = run_folder_name(context.step.key)
        if key not in self.running:
            effect = self.running[key] = Effect(context, handler, self._cluster)
            effect.task.add_done_callback(
                lambda _: effect.irreplaceable or self.running.pop(key, None)
            )
            self.added.set()
        return self.running[key]

    async def stop(self, records: Records) -> None:
        """Stop a step wherever it is: here, on another worker, left behind, or not yet started."""
        try:
            await asyncio.to_thread(records.mark_stopped)
        except OSError as error:
            logger.warning("cannot write the stop mark of step %s: %s", records.key, error)
        if effect := self.running.get(records.key):
            effect.stop()
            await asyncio.wait([effect.task])
        else:
            await end_processes(records.scratch)


def _interrupted() -> Outcome:
    return failed(NodeError("stopped on request", INTERRUPTED))
