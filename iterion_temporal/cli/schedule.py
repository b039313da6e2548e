"""`iterion schedule add`, `list`, `remove` and `run`."""

import asyncio
import shlex
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..client import Client
from ..lang.compiler import load_program
from ..lang.durations import format_duration
from ..lang.ir import JsonObject
from ..launching import Options
from ..operations.schedules import Entry, Schedules, Timing
from . import flags
from .attending import Attendance
from .dotenv_file import load_nearest
from .inspect_text import local_time
from .output import StoreDir, emit, table

schedule = typer.Typer(help="Run bots on a timetable.", rich_markup_mode=None)
Name = Annotated[str, Argument(help="The schedule's name.")]


async def _schedules(store_dir: Path | None) -> Schedules:
    return Schedules((await Client.connect(store_dir)).connection)


@schedule.command()
def add(
    name: Name,
    cron: Annotated[str, Option(help="Five fields, such as '30 2 * * 1-5'.")],
    bot: Annotated[Path, Option(help="The bot. Later edits need another `add`.")],
    tz: Annotated[str, Option(help="The time zone of --cron, such as Europe/Paris.")] = "UTC",
    workdir: Annotated[
        Path, Option(exists=True, file_okay=False, help="The folder that it runs in.")
    ] = Path(),
    var: flags.Vars = None,
    preset: flags.Preset = "",
    timeout: flags.Timeout = "",
    sandbox: flags.Sandbox = None,
    description: str = "",
    disabled: Annotated[bool, Option("--disabled", help="Add it paused.")] = False,
    store_dir: StoreDir = None,
) -> None:
    """Add a schedule, or replace the one of that name."""
    options = Options(flags.pairs(var, "--var"), preset, timeout=timeout, sandbox=sandbox or "")
    compiled = load_program((bot if bot.exists() else workdir / bot).absolute())

    async def go() -> Entry:
        schedules = await _schedules(store_dir)
        with chdir(workdir):
            load_nearest()
            return await schedules.add(
                name, Timing(cron, tz, description, disabled), compiled, options
            )

    entry = _described(asyncio.run(go()))
    emit(entry, _table([entry]))


@schedule.command("list")
def list_schedules(store_dir: StoreDir = None) -> None:
    """List the schedules, with their next and last runs."""

    async def go() -> list[Entry]:
        return await (await _schedules(store_dir)).all()

    entries = [_described(entry) for entry in asyncio.run(go())]
    emit({"Version": 1, "Schedules": entries}, _table(entries) if entries else "no schedules")


@schedule.command()
def remove(name: Name, store_dir: StoreDir = None) -> None:
    """Remove a schedule. Its runs stay."""

    async def go() -> None:
        await (await _schedules(store_dir)).remove(name)

    asyncio.run(go())
    emit({"removed": name}, f"removed the schedule {name}")


@schedule.command()
def run(
    name: Name,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the equivalent command.")] = False,
    detach: flags.Detach = False,
    log_level: flags.LogLevel = "info",
    store_dir: StoreDir = None,
) -> None:
    """Fire a schedule now, and follow the run."""

    async def go() -> None:
        schedules = await _schedules(store_dir)
        entry = await schedules.get(name)
        if dry_run:
            command = _command(_described(entry))
            emit({"command": command}, command)
        elif entry.timing.disabled:
            emit({"skipped": name}, f"skipped: the schedule {name} is disabled")
        else:
            started = await schedules.fire(entry)
            await Attendance(started, log_level, False, detach).attend(asyncio.sleep(0))

    asyncio.run(go())


def _described(entry: Entry) -> JsonObject:
    """With iterion's keys."""
    launch, timing, upcoming = entry.launch, entry.timing, entry.described.info.next_action_times
    return {
        "Name": entry.name,
        "Cron": timing.cron,
        "TimeZone": timing.time_zone,
        "Bot": launch.file,
        "Workdir": launch.folder,
        "Sandbox": launch.sandbox,
        "Timeout": format_duration(launch.timeout) if launch.timeout else "",
        "Vars": launch.inputs,
        "Preset": launch.preset,
        "Description": timing.description,
        "Disabled": timing.disabled,
        "Next": upcoming[0].isoformat() if upcoming and not timing.disabled else "",
        "Runs": entry.runs,
    }


def _table(entries: list[JsonObject]) -> str:
    def cells(entry: JsonObject) -> list[str]:
        idle = "disabled" if entry["Disabled"] else "never"
        when = local_time(entry["Next"]) if entry["Next"] else idle
        last = "".join(entry["Runs"][-1:])
        return [entry["Name"], f"{entry['Cron']} {entry['TimeZone']}", when, entry["Bot"], last]

    return table(("NAME", "CRON", "NEXT", "BOT", "LAST RUN"), map(cells, entries))


def _command(entry: JsonObject) -> str:
    words = ["iterion", "run", entry["Bot"], "--no-interactive", "--auto-merge=false"]
    words += [
        f"--{key.lower()}={entry[key]}" for key in ("Preset", "Sandbox", "Timeout") if entry[key]
    ]
    words += [f"--var={name}={value}" for name, value in entry["Vars"].items()]
    folder = f"cd {shlex.quote(entry['Workdir'])} && " if entry["Workdir"] else ""
    return folder + shlex.join(words)
