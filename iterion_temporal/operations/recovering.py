"""Resume many runs at once, as after an outage."""

import asyncio
from dataclasses import dataclass, field, replace

from ..connection import Connection
from ..contracts import schedule_of
from ..errors import BadInput, IterionError
from ..resuming import ResumeOptions
from ..runs import Run
from ..summary import STOPS
from .listing import Filter, Row, list_runs

_AT_ONCE = 16


@dataclass
class Recovery:
    resumed: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # run -> why
    refused: dict[str, str] = field(default_factory=dict)


async def resume_all(connection: Connection, filter: Filter, options: ResumeOptions) -> Recovery:
    """By default the runs that failed, or that wait because a provider refused a call."""
    if not set(filter.statuses) <= set(STOPS):
        raise BadInput(f"only these can be resumed: {', '.join(STOPS)}")
    wanted = replace(filter, statuses=filter.statuses or ("failed_resumable", STOPS[0]))
    rows = [row async for row in list_runs(connection, wanted)]
    latest = {schedule_of(id): id for id in sorted(row.id for row in rows)}
    recovery, turns = Recovery(), asyncio.Semaphore(_AT_ONCE)

    async def resume(row: Row) -> None:
        run = Run(connection, row.id)
        execution = await run.execution()
        summary = execution.summary
        if execution.status not in wanted.statuses:
            return
        if execution.status == STOPS[0] and any(g["kind"] != "recovery" for g in summary.gates):
            if filter.statuses:
                recovery.skipped[row.id] = "it waits for a person's answer"
        elif execution.parent:
            recovery.skipped[row.id] = f"it is a sub-bot's run, which {execution.parent} resumes"
        elif execution.launch.get("scheduled") and (last := latest[schedule_of(row.id)]) != row.id:
            recovery.skipped[row.id] = f"it would overlap {last}, a later run of its schedule"
        elif summary.failure.get("step"):
            recovery.skipped[row.id] = (
                "OUTCOME_UNKNOWN: a command was cut off; check its effect, then resume it by its id"
            )
        else:
            await run.resume(options)
            recovery.resumed.append(row.id)

    async def in_turn(row: Row) -> None:
        async with turns:
            try:
                await resume(row)
            except IterionError as error:
                recovery.refused[row.id] = str(error)

    await asyncio.gather(*(in_turn(row) for row in rows if row.task_queue == connection.task_queue))
    recovery.resumed.sort()
    return recovery
