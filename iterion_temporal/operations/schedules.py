"""Run bots on Temporal Schedules."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from uuid import uuid4

from filelock import AsyncFileLock
from temporalio import client as temporal
from temporalio.api.workflowservice.v1 import PatchScheduleRequest
from temporalio.service import RPCError, RPCStatusCode

from ..connection import Connection
from ..contracts import BOT, launch_id_of
from ..engine.setup import Launch
from ..errors import BadInput, IterionError
from ..following import UnknownRun, patiently
from ..lang.compiler import Compilation
from ..launches import launch_file
from ..launching import Options, bound_input, build_launch
from ..runs import Run, search_attributes

_NAME = re.compile(r"\w[\w.@+=-]{0,99}", re.ASCII)
_CATCH_UP = timedelta(hours=1)  # the default is a year, all of it due after a long sleep
_START_PATIENCE = 30


@dataclass(frozen=True)
class Timing:
    cron: str
    time_zone: str = "UTC"
    description: str = ""
    disabled: bool = False


@dataclass(frozen=True)
class Entry:
    name: str
    timing: Timing
    launch: Launch
    launch_id: str
    described: temporal.ScheduleDescription

    @property
    def runs(self) -> list[str]:
        """The latest ten, oldest first."""
        return [
            result.action.workflow_id
            for result in self.described.info.recent_actions
            if isinstance(result.action, temporal.ScheduleActionExecutionStartWorkflow)
        ]


def _either_day(cron: str) -> list[str]:
    """Given both day fields, crontab fires when either matches, and Temporal only when both do."""
    minute, hour, day, month, weekday = cron.split()
    if day.startswith(("*", "?")) or weekday.startswith(("*", "?")):
        return [cron]
    return [f"{minute} {hour} {day} {month} *", f"{minute} {hour} * {month} {weekday}"]


async def _free_second(info: temporal.ScheduleInfo) -> int:
    """A firing's id ends in its second, and a later run of the same id would hide the earlier."""
    times = [*(action.scheduled_at for action in info.recent_actions), *info.next_action_times]
    taken = {int(each.timestamp()) for each in times}
    while int(now := time.time()) in taken:
        await asyncio.sleep(1 - now % 1)
    return int(now)


class Schedules:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def add(self, name: str, timing: Timing, bot: Compilation, options: Options) -> Entry:
        """Or replace. Firings get the program as it is now, and this folder and environment."""
        connection, cron = self._connection, " ".join(timing.cron.split())
        if not _NAME.fullmatch(name):
            raise BadInput(f"the name {name[:80]!r} must be at most 100 letters, digits and _ . -")
        if len(cron.split()) != 5 or "#" in cron:
            raise BadInput(
                f"--cron {cron!r} needs 5 fields: minute, hour, day of month, month, day of week"
            )
        options = replace(options, merge=options.merge.model_copy(update={"auto": False}))
        launch, environment = build_launch(
            bot, options, connection.store, name, local=connection.local
        )
        launch, store = launch.model_copy(update={"scheduled": True}), connection.store
        input = bound_input(store if connection.local else None, environment, launch=launch)
        workflow, status = launch.program.name, "running" if connection.local else "queued"
        schedule = temporal.Schedule(
            temporal.ScheduleActionStartWorkflow(
                workflow,
                input,
                id=name,  # the server adds the time
                task_queue=connection.task_queue,
                typed_search_attributes=search_attributes(workflow, status),
            ),
            # The server keeps the expression only in its own form, and the comment.
            temporal.ScheduleSpec(
                cron_expressions=[f"{each} # {cron}" for each in _either_day(cron)],
                time_zone_name=timing.time_zone,
            ),
            temporal.SchedulePolicy(temporal.ScheduleOverlapPolicy.SKIP, _CATCH_UP),
            temporal.ScheduleState(note=timing.description, paused=timing.disabled),
        )
        try:
            await self._put(name, schedule)
        except IterionError:
            launch_file(store, launch_id_of(input)).unlink(missing_ok=True)
            raise
        return await self.get(name)

    async def _put(self, name: str, schedule: temporal.Schedule) -> None:
        client = self._connection.client
        try:
            try:
                await client.create_schedule(name, schedule)
            except temporal.ScheduleAlreadyRunningError:
                replaced = await self.get(name)
                handle = client.get_schedule_handle(name)
                await handle.update(lambda _: temporal.ScheduleUpdate(schedule))
                self._forget_if_unused(replaced)
        except RPCError as error:
            if error.status == RPCStatusCode.INVALID_ARGUMENT:
                raise BadInput(f"check --cron and --tz: {error.message}") from None
            raise self._connection.explain(error) from error

    async def get(self, name: str) -> Entry:
        connection = self._connection
        try:
            handle = connection.client.get_schedule_handle(name)
            described = await patiently(connection, name, handle.describe)
        except UnknownRun:
            raise UnknownRun(
                f"there is no schedule '{name}'; see `iterion schedule list`"
            ) from None
        schedule, action = described.schedule, described.raw_description.schedule.action
        if BOT not in action.start_workflow.search_attributes.indexed_fields:
            raise UnknownRun(f"the schedule '{name}' does not run a bot")
        input, *_ = await described.data_converter.decode(action.start_workflow.input.payloads)
        timing = Timing(
            "; ".join(dict.fromkeys(each.comment or "" for each in schedule.spec.calendars)),
            schedule.spec.time_zone_name or "UTC",
            schedule.state.note or "",
            schedule.state.paused,
        )
        launch = Launch.model_validate(input["launch"])
        return Entry(name, timing, launch, launch_id_of(input), described)

    async def all(self) -> list[Entry]:
        async def names() -> list[str]:
            return [found.id async for found in await self._connection.client.list_schedules()]

        entries = []
        for name in sorted(await patiently(self._connection, "", names)):
            with suppress(UnknownRun):
                entries.append(await self.get(name))
        return entries

    async def remove(self, name: str) -> None:
        """Its runs stay, and one that is going goes on."""
        entry, handle = await self.get(name), self._connection.client.get_schedule_handle(name)
        await patiently(self._connection, name, handle.delete)
        self._forget_if_unused(entry)

    def _forget_if_unused(self, entry: Entry) -> None:
        """Else `prune` deletes the environment, with the last run that has it."""
        if not entry.described.info.num_actions:
            launch_file(self._connection.store, entry.launch_id).unlink(missing_ok=True)

    async def fire(self, entry: Entry) -> Run:
        """Start a run now, unless the last one is still going."""
        # The server does not say which run a request started, so commands take turns.
        self._connection.store.create()
        async with AsyncFileLock(self._connection.store.root / "firing.lock"):
            return await self._fire(await self.get(entry.name))

    async def _fire(self, entry: Entry) -> Run:
        client, before = self._connection.client, entry.described
        request = PatchScheduleRequest(
            namespace=client.namespace,
            schedule_id=entry.name,
            identity=client.identity,
            request_id=str(uuid4()),
        )
        request.patch.trigger_immediately.scheduled_time.seconds = await _free_second(before.info)
        trigger = partial(client.workflow_service.patch_schedule, request, retry=True)
        await patiently(self._connection, entry.name, trigger, tries=1)
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_PATIENCE):
                while True:
                    info = (entry := await self.get(entry.name)).described.info
                    if info.num_actions > before.info.num_actions:
                        return Run(self._connection, entry.runs[-1])
                    if info.num_actions_skipped_overlap > before.info.num_actions_skipped_overlap:
                        raise IterionError(f"not started: run {entry.runs[-1]} is still open")
                    await asyncio.sleep(0.1)
        raise IterionError(f"the server has not started '{entry.name}' yet; see `iterion inspect`")
