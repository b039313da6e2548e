"""The activities that a worker registers. Each attempt only waits for an effect (see `effects`)."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from typing import Any, assert_never

from pydantic import ValidationError
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError

from iterion_temporal import contracts
from iterion_temporal.contracts import Call, Preparation, Stop, plain
from iterion_temporal.engine.steps import (
    Converse,
    Evaluate,
    Merge,
    Outcome,
    ReadDiff,
    RunCommand,
)
from iterion_temporal.errors import NodeError
from iterion_temporal.store import Store
from iterion_temporal.told import Told

from . import servers
from .commands.handler import run_command
from .context import Plan, StepContext
from .effects import Effects
from .janitor import patrol
from .outcomes import failed
from .plans import Plans
from .prepare import prepare
from .receipts import Records

HEARTBEAT_SECONDS = 1.0
_PROGRESS_CHARACTERS = 200


class Activities:
    def __init__(self, store: Store, cluster: bool) -> None:
        self._store = store
        self._plans = Plans(store, cluster)
        self._effects = Effects(cluster)

    def definitions(self) -> list[Callable[..., Any]]:
        steps = [self._define_step(name) for name in contracts.STEP_ACTIVITIES.values()]
        return [*steps, self._prepare, self._stop]

    async def janitor(self, client: Client) -> None:
        """Runs until it is cancelled."""
        servers.clients.append(client)
        try:
            await patrol(client, self._store, self._effects)
        finally:
            servers.clients.remove(client)

    def _define_step(self, name: str) -> Callable[..., Any]:
        @activity.defn(name=name)
        async def step(call: Any, journal: Any = None) -> Any:
            outcome = await self._step(_read_call(call))
            if outcome.failure:
                raise Told(outcome.failure.message, outcome.failure.code, plain(outcome))
            return plain(outcome)

        return step

    async def _step(self, call: Call) -> Outcome:
        try:
            plan = await self._plan(call.plan)
        except (NodeError, OSError) as error:
            return failed(error)
        effect = self._effects.join(StepContext(plan, call.step), _handle)
        if call.stopped:
            effect.stop()
        effect.attempts += 1
        try:
            await _beat_until(effect.task, lambda: plan.secrets.hide(effect.context.progress))
        finally:
            effect.attempts -= 1
        return effect.task.result()

    async def _plan(self, name: str) -> Plan:
        if plan := self._plans.cached(name):
            return plan
        reading = asyncio.ensure_future(asyncio.to_thread(self._plans.read, name))
        await _beat_until(reading)
        return reading.result()

    @activity.defn(name=contracts.PREPARE)
    async def _prepare(self, preparation: Any) -> Any:
        # Anyone who can reach the server can schedule an ordinary activity with any launch id.
        if not activity.info().is_local:
            raise ApplicationError("only a run can prepare itself", non_retryable=True)
        return plain(await prepare(self._plans, Preparation.model_validate(preparation)))

    @activity.defn(name=contracts.STOP)
    async def _stop(self, request: Any, journal: Any = None) -> Any:
        stop = Stop.model_validate(request)
        try:
            run_id = (await self._plan(stop.plan)).run_id
        except (NodeError, OSError):
            run_id = activity.info().workflow_id or ""
        stopping = asyncio.gather(
            *(self._effects.stop(Records(self._store, run_id, key)) for key in stop.keys)
        )
        await _beat_until(stopping)
        stopping.result()


def _read_call(call: Any) -> Call:
    """A call from a newer release fails only the attempt, which a newer worker then takes."""
    try:
        if call["format"] <= contracts.FORMAT:
            return Call.model_validate(call)
        reason = f"it has format {call['format']}, and this worker knows {contracts.FORMAT}"
    except ValidationError as error:
        reason = f"this worker cannot read its {'.'.join(map(str, error.errors()[0]['loc']))}"
    raise ApplicationError(
        f"this step needs a newer worker: {reason}. Upgrade iterion-temporal",
        type="WORKER_TOO_OLD",
        next_retry_delay=timedelta(seconds=5),
    )


async def _beat_until(future: asyncio.Future[Any], progress: Callable[[], str] = str) -> None:
    """Cancelling this leaves `future` running."""
    while not (await asyncio.wait([future], timeout=HEARTBEAT_SECONDS))[0]:
        activity.heartbeat(progress()[:_PROGRESS_CHARACTERS])


async def _handle(context: StepContext) -> Outcome:
    match work := context.step.work:
        case Evaluate():
            from iterion_temporal.engine.queries import answer

            scope = await context.restore(work.scope)
            value = await asyncio.to_thread(answer, work.form, work.source, scope)
            return Outcome(output={"value": value})
        case RunCommand():
            return await run_command(context, work)
        case Converse():
            from .agents import converse

            return await converse(context, work)
        case ReadDiff():
            from .worktrees import read_diff

            return await read_diff(context, work)
        case Merge():
            from .worktrees import merge

            return await merge(context, work)
        case _:
            assert_never(work)
