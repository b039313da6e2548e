"""From a bot's file and a command's options to what a run is started with."""

import os
import re
import secrets
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from .attachments import attach
from .contracts import FORMAT, RunInput, launch_id_of, plain
from .engine.setup import Launch, MergeOptions
from .engine.values import INLINE_BYTES, shrink
from .errors import BadInput
from .lang.compiler import Compilation
from .lang.ir import Budget, JsonObject, Permissions, Program
from .lang.variables import refuse_undeclared
from .launches import Environment, save_environment, withhold_secrets
from .preflight import check_inputs, duration, folders_for, preflight
from .store import Store

_RUN_ID = re.compile(r"\w[\w.:@+=-]{0,199}")


@dataclass(frozen=True)
class Options:
    """All optional. Text in `vars` is converted to each var's type."""

    vars: JsonObject = field(default_factory=dict)
    preset: str = ""
    recipe: Path | None = None
    attachments: Mapping[str, Path] = field(default_factory=dict)
    budget: Budget = field(default_factory=Budget)
    permissions: Permissions = field(default_factory=Permissions)
    timeout: str = ""
    sandbox: Literal["", "none", "auto"] = ""
    merge: MergeOptions = field(default_factory=MergeOptions)
    allow_unknown_inputs: bool = False
    hand_back: bool = False


def new_run_id() -> str:
    """A UUIDv7, so that ids sort by age."""
    bits = time.time_ns() // 10**6 << 80 | 7 << 76 | secrets.randbits(12) << 64
    return str(uuid.UUID(int=bits | 2 << 62 | secrets.randbits(62)))


def check_run_id(run_id: str) -> None:
    if not _RUN_ID.fullmatch(run_id):
        raise BadInput(
            f"the run id {run_id[:80]!r} must be at most 200 letters, digits and _ . : @ + = -"
        )


def program_of(bot: Compilation, recipe: Path | None) -> tuple[Program, str]:
    """The program to run, and the name of its recipe."""
    assert bot.program
    if not recipe:
        return bot.program, ""
    from .recipes import apply_recipe

    return apply_recipe(bot.program, recipe)


def checked_program(bot: Compilation, options: Options) -> tuple[Program, str]:
    program, label = program_of(bot, options.recipe)
    if program.dsl > 1 and not options.allow_unknown_inputs:
        refuse_undeclared(program, options.vars)
    check_budget(options.budget)
    return program, label


def build_launch(
    bot: Compilation, options: Options, store: Store, run_id: str, *, local: bool
) -> tuple[Launch, Environment]:
    """Raises IterionError for a run that could not work. On a cluster the worker has a say too."""
    check_run_id(run_id)
    program, label = checked_program(bot, options)
    if options.merge.branch_name:
        from .git import check_branch_name

        check_branch_name(options.merge.branch_name)
    folder = Path.cwd()
    launch = Launch(
        program=program,
        file=os.path.abspath(bot.file),
        source_hash=bot.source_hash,
        recipe=os.path.abspath(options.recipe) if options.recipe else "",
        label=label or (bot.bundle.manifest.name if bot.bundle and bot.bundle.manifest else ""),
        inputs=options.vars,
        preset=options.preset,
        folder=str(folder) if local else "",
        budget=options.budget,
        permissions=options.permissions,
        timeout=duration(options.timeout, "--timeout"),
        sandbox=options.sandbox,
        merge=options.merge,
        hand_back=options.hand_back,
    )
    if local:
        preflight(
            launch, os.environ, folders_for(store, run_id, launch, folder, folder), first=True
        )
    else:
        check_inputs(launch)
    store.create()
    safe_program, inputs, withheld = withhold_secrets(program, options.vars, local=local)
    environment = own_environment(run_id, withheld)
    launch = launch.model_copy(update={"program": safe_program})
    if local:
        inputs = environment.secrets_of(launch).hide(inputs)
    safe = {
        "inputs": shrink(inputs, store.blobs.put, 16 * INLINE_BYTES),
        "attachments": attach(program, options.attachments, store.blobs),
    }
    return launch.model_copy(update=safe), environment


def check_budget(budget: Budget) -> None:
    duration(budget.max_duration, "--max-duration")
    for name, limit in budget:
        if not isinstance(limit, str) and not 0 <= limit < 2**63:
            raise BadInput(f"--{name.replace('_', '-')} must be 0 or more, not {limit}")


def own_environment(run_id: str, withheld: dict[str, str]) -> Environment:
    return Environment.model_construct(run_id=run_id, variables=dict(os.environ), withheld=withheld)


def nonce() -> str:
    return secrets.token_hex(8)


def bound_input(store: Store | None, environment: Environment, **fields: object) -> JsonObject:
    """The workflow's input. On this machine's `store`, the environment is saved for it alone."""
    whole = RunInput.model_validate({"format": FORMAT, "nonce": nonce(), **fields})
    input = plain(whole)
    if store:
        save_environment(store, launch_id_of(input), environment.vouching_for(whole.launch.program))
    return input
