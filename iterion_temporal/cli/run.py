"""`iterion run`. Temporal is imported late, as a dry run needs none of it."""

import asyncio
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from ..engine.setup import MergeOptions
from ..lang.compiler import load_program
from ..launching import Options, build_launch, new_run_id
from ..store import Store
from . import flags
from .output import StoreDir, note

Hidden = Annotated[str, Option(hidden=True)]  # iterion's flags that have nothing to do here


def run(
    file: flags.BotFile,
    var: flags.Vars = None,
    preset: flags.Preset = "",
    recipe: Annotated[Path | None, Option(help="A JSON file of vars, prompts and limits.")] = None,
    attach: Annotated[list[str] | None, Option(metavar="NAME=PATH", help="Attach a file.")] = None,
    allow_unknown_inputs: Annotated[
        bool, Option("--allow-unknown-inputs", help="Under dsl: 2, keep undeclared vars.")
    ] = False,
    run_id: Annotated[str, Option(help="Default: a new UUID.")] = "",
    store_dir: StoreDir = None,
    timeout: flags.Timeout = "",
    dry_run: Annotated[
        bool, Option("--dry-run", help="Try each branch with stand-in results; run nothing.")
    ] = False,
    detach: flags.Detach = False,
    no_interactive: flags.NoInteractive = False,
    log_level: flags.LogLevel = "info",
    max_cost_usd: flags.MaxCost = 0,
    max_tokens: flags.MaxTokens = 0,
    max_duration: flags.MaxDuration = "",
    max_iterations: flags.MaxIterations = 0,
    max_parallel_branches: flags.MaxBranches = 0,
    branch_name: Annotated[str, Option(help="The branch that keeps a worktree's commits.")] = "",
    merge_into: Annotated[str, Option(help="current (the default), none, or a branch.")] = "",
    merge_strategy: Annotated[
        Literal["squash", "merge"] | None, Option(help="Default: squash.")
    ] = None,
    auto_merge: Annotated[
        Literal["true", "false"], Option(help="--auto-merge=false leaves the branch unmerged.")
    ] = "true",
    sandbox: flags.Sandbox = None,
    permission: flags.Permission = None,
    permission_allow: flags.Rules = None,
    permission_ask: flags.Rules = None,
    permission_deny: flags.Rules = None,
    sandbox_default_image: Hidden = "",
    sandbox_host_state: Hidden = "",
    rtk: Hidden = "",
) -> None:
    """Run a bot. It goes on if this terminal closes; Ctrl-C cancels it."""
    options = Options(
        vars=flags.pairs(var, "--var"),
        preset=preset,
        recipe=recipe,
        attachments={name: Path(path) for name, path in flags.pairs(attach, "--attach").items()},
        budget=flags.budget_of(
            max_cost_usd, max_tokens, max_duration, max_iterations, max_parallel_branches
        ),
        permissions=flags.permissions_of(
            permission, permission_allow, permission_ask, permission_deny
        ),
        timeout=timeout,
        sandbox=sandbox or "",
        merge=MergeOptions(
            branch_name=branch_name,
            into=merge_into,
            strategy=merge_strategy or "",
            auto=auto_merge == "true",
        ),
        allow_unknown_inputs=allow_unknown_inputs,
    )
    bot, store = load_program(file), Store.locate(store_dir)
    for warning in bot.diagnostics if log_level != "error" else ():
        note(f"{warning.span}: {warning}")
    if dry_run:
        from .dry_run import rehearse

        return rehearse(bot, options, store)
    from ..client import Client
    from ..connection import cluster_config
    from .attending import Attendance

    built = build_launch(bot, options, store, run_id or new_run_id(), local=not cluster_config())

    async def start() -> None:
        client = await Client.connect(store.root)
        attendance = Attendance(client.run(built[1].run_id), log_level, not no_interactive, detach)
        await attendance.attend(attendance.run.start_execution(built[1], built[0]))

    asyncio.run(start())
