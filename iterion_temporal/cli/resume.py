"""`iterion resume` and `cancel`."""

import asyncio
from pathlib import Path
from typing import Annotated

from typer import Option

from ..client import Client
from ..errors import IterionError
from ..resuming import ResumeOptions
from . import filters, flags
from .attending import Attendance
from .output import RunId, StoreDir, emit
from .resume_all import resume_many


def resume(
    run_id: Annotated[str, Option(help="The run's id.")] = "",
    all_runs: Annotated[bool, Option("--all", help="Resume every failure that matches.")] = False,
    status: filters.Statuses = None,
    bot: filters.Bot = "",
    since: filters.Since = "",
    older_than: filters.OlderThan = "",
    answer: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Answer a gate.")] = None,
    answers_file: Annotated[Path | None, Option(help="Answers as a JSON object.")] = None,
    gate: Annotated[str, Option(help="The gate to answer, if several are open.")] = "",
    file: Annotated[Path | None, Option(help="Where the bot's source is now.")] = None,
    force: Annotated[bool, Option("--force", help="Go on with a source that has changed.")] = False,
    store_dir: StoreDir = None,
    detach: flags.Detach = False,
    no_interactive: flags.NoInteractive = False,
    log_level: flags.LogLevel = "info",
    max_cost_usd: flags.MaxCost = 0,
    max_tokens: flags.MaxTokens = 0,
    max_duration: flags.MaxDuration = "",
    max_iterations: flags.MaxIterations = 0,
    max_parallel_branches: flags.MaxBranches = 0,
    permission: flags.Permission = None,
    permission_allow: flags.Rules = None,
    permission_ask: flags.Rules = None,
    permission_deny: flags.Rules = None,
    force_stale: Annotated[bool, Option("--force-stale", hidden=True)] = False,
) -> None:
    """Answer a gate, or go on after a failure. A run that is going is followed."""
    answers = flags.json_object(answers_file) | flags.pairs(answer, "--answer")
    options = ResumeOptions(
        file,
        force,
        flags.budget_of(
            max_cost_usd, max_tokens, max_duration, max_iterations, max_parallel_branches
        ),
        flags.permissions_of(permission, permission_allow, permission_ask, permission_deny),
    )

    if all_runs == bool(run_id):
        raise IterionError("give either --run-id or --all")
    if all_runs:
        if answers or gate or file:
            raise IterionError("answers, --gate and --file are for one run; give its --run-id")
        return resume_many(store_dir, filters.filter_of(status, bot, since, older_than), options)
    if status or bot or since or older_than:
        raise IterionError("filters need --all")

    async def go_on() -> None:
        run = (await Client.connect(store_dir)).run(run_id)
        attendance = Attendance(run, log_level, not no_interactive, detach)
        await attendance.attend(attendance.resume(options, answers, gate))

    asyncio.run(go_on())


def cancel(run_id: RunId, store_dir: StoreDir = None) -> None:
    """Stop a run's commands and model calls. It can be resumed."""

    async def stop() -> str:
        run = (await Client.connect(store_dir)).run(run_id)
        await run.cancel()
        return (await run.wait()).status

    status = asyncio.run(stop())
    emit({"run_id": run_id, "status": status}, f"run {run_id} is {status}")
