"""End the effects of runs that were closed from outside, which no workflow will ever stop."""

import asyncio
import time

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from iterion_temporal.store import Store

from .commands.process import processes_in
from .effects import Effects
from .receipts import Records

PATROL_SECONDS = 3.0


async def patrol(client: Client, store: Store, effects: Effects) -> None:
    """Asks the server only about steps that have lasted a while, and sleeps when there are none."""
    left_behind = await asyncio.to_thread(_left_behind, store)
    while True:
        if not left_behind and not effects.running:
            effects.added.clear()
            await effects.added.wait()
        await asyncio.sleep(PATROL_SECONDS)
        watched: dict[str, dict[str, Records]] = {}
        for run_id, records in left_behind:
            watched.setdefault(run_id, {})[records.key] = records
        for key, effect in effects.running.items():
            if time.monotonic() - effect.started >= PATROL_SECONDS:
                watched.setdefault(effect.context.plan.run_id, {})[key] = effect.records
        for run_id, steps in watched.items():
            if await _is_closed(client, run_id, ours=not effects.running.keys().isdisjoint(steps)):
                await asyncio.gather(*map(effects.stop, steps.values()))
                for key in steps:
                    effects.running.pop(key, None)
        left_behind = await asyncio.to_thread(_still_running, left_behind)


async def _is_closed(client: Client, run_id: str, ours: bool) -> bool:
    try:
        return (await client.get_workflow_handle(run_id).describe()).close_time is not None
    except RPCError as error:
        # An unknown run was deleted, unless we never saw it: then it may be another server's.
        return ours and error.status == RPCStatusCode.NOT_FOUND


def _left_behind(store: Store) -> list[tuple[str, Records]]:
    """The steps whose commands an earlier worker started, each with its run's id."""
    found = []
    for scratch in store.private.glob("runs/*/steps/*"):
        if owners := [owner for process in processes_in(scratch) if (owner := process.owner())]:
            found.append((owners[0].run_id, Records(store, owners[0].run_id, scratch.name)))
    return _still_running(found)


def _still_running(steps: list[tuple[str, Records]]) -> list[tuple[str, Records]]:
    """The others' raw output is deleted, if their receipts have been written."""
    running = []
    for run_id, records in steps:
        if any(process.is_alive() for process in processes_in(records.scratch)):
            running.append((run_id, records))
        elif records.path("json").exists():
            records.clear_scratch()
    return running
