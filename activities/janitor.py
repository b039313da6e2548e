"""End the effects that no workflow will ever stop: their run was closed from outside, or reset."""

import asyncio
import json
import time
from contextlib import suppress

from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.service import RPCError, RPCStatusCode

from iterion_temporal.contracts import CHECK
from iterion_temporal.errors import NodeError
from iterion_temporal.store import Store

from . import servers
from .commands.process import processes_in
from .effects import Effects
from .receipts import Records

PATROL_SECONDS = 3.0


async def patrol(client: Client, store: Store, effects: Effects) -> None:
    """Asks the server only about steps that have lasted a while, and sleeps when there are none."""
    left_behind = await asyncio.to_thread(_left_behind, store)
    while True:
        if not left_behind and not effects.running and not servers.connections:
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
            with suppress(RPCError, NodeError):  # the next round tries again
                keys = await _abandoned(client, run_id, list(steps), effects)
                await asyncio.gather(*(effects.stop(steps[key]) for key in keys))
                for key in keys:
                    effects.running.pop(key, None)
        await servers.release_ended()
        left_behind = await asyncio.to_thread(_still_running, left_behind)


async def _abandoned(client: Client, run_id: str, keys: list[str], effects: Effects) -> list[str]:
    try:
        run = await client.get_workflow_handle(run_id).describe()
    except RPCError as error:
        # An unknown run was deleted, unless we never saw it: then it may be another server's.
        ours = not effects.running.keys().isdisjoint(keys)
        return keys if ours and error.status == RPCStatusCode.NOT_FOUND else []
    if run.close_time:
        return keys
    await _look_after_sub_bot(client, run)
    unattended = [
        key
        for key in keys
        if not (effect := effects.running.get(key))
        or not (effect.attempts or effect.task.done() or effect.known_to == run.run_id)
    ]
    if not unattended:
        return []
    inputs = await _inputs_of(client, run)
    for key in unattended:
        if key in inputs and (effect := effects.running.get(key)):
            effect.known_to = run.run_id
    return [key for key in unattended if key not in inputs]


async def _look_after_sub_bot(client: Client, run: WorkflowExecutionDescription) -> None:
    """A parent that was terminated cannot tell its children, so the one below it is made to ask."""
    while run.parent_id:
        child, run = run.id, await client.get_workflow_handle(run.parent_id).describe()
        if run.close_time:
            await client.get_workflow_handle(child).signal(CHECK)
            return


async def _inputs_of(client: Client, run: WorkflowExecutionDescription) -> str:
    """Of the execution and its activities. A step's key is in these before the step starts."""
    payloads: list[Payload] = []
    async for event in client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history_events():
        payloads += event.workflow_execution_started_event_attributes.input.payloads
        payloads += event.activity_task_scheduled_event_attributes.input.payloads[:1]
    return await asyncio.to_thread(json.dumps, await client.data_converter.decode(payloads))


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
