"""Get a run ready to start, or to go on: its folder, its vars and its limits. Safe to repeat."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

from temporalio import activity

from iterion_temporal.attachments import attach
from iterion_temporal.connection import run_url
from iterion_temporal.contracts import Preparation, Prepared, plain
from iterion_temporal.engine.setup import Launch, Setup, Worktree
from iterion_temporal.engine.steps import NO_ENVIRONMENT, Failure, Note
from iterion_temporal.engine.values import INLINE_BYTES, restore, shrink
from iterion_temporal.errors import IterionError, NodeError
from iterion_temporal.lang.ir import JsonObject
from iterion_temporal.launches import Environment
from iterion_temporal.preflight import Resolved, folders_for, preflight
from iterion_temporal.sandboxing import sandbox_for, secret_paths
from iterion_temporal.secrets import Secrets, check_sinks, placeholder
from iterion_temporal.store import Store, run_folder_name

from .context import Plan
from .furnishing import furnish
from .overlap import refuse_overlap
from .plans import Plans, Record
from .worktrees import close_if_unused, open_worktree, working_folder

_CLUSTER_HEARTBEAT_TIMEOUT = 30


async def prepare(plans: Plans, request: Preparation) -> Prepared:
    notes: list[Note] = []
    secrets = Secrets({})
    try:
        environment = plans.environment(request.run_id, request.launch_id, request.launch.program)
        environment.check_withheld(request.launch.program)
        secrets = environment.secrets_of(request.launch)
        if request.launch.scheduled:
            await refuse_overlap(request.run_id)
        setup = await _set_up(plans, request, environment, secrets, notes)
    except Exception as error:
        # A launch that can never work fails for good; a full disk or a held lock may pass.
        code = "SETUP_FAILED" if isinstance(error, IterionError) else "EXECUTION_FAILED"
        if isinstance(error, NodeError) and error.code == NO_ENVIRONMENT:
            code = error.code
        return Prepared(failure=Failure(code=code, message=secrets.hide(str(error) or repr(error))))
    context: dict[str, object] = {
        "launch_id": request.launch_id,
        "file": request.launch.file,
        "work_dir": setup.work_dir,
    }
    context |= {"worktree": plain(setup.worktree)} if setup.worktree else {}
    return Prepared(setup=setup, notes=(Note(type="run_prepared", data=context), *notes))


async def _set_up(
    plans: Plans,
    request: Preparation,
    environment: Environment,
    secrets: Secrets,
    notes: list[Note],
) -> Setup:
    store, run_id, previous, env = (
        plans.store,
        request.run_id,
        request.previous,
        environment.variables,
    )
    folder = Path(request.launch.folder or os.getcwd())
    if not folder.is_dir():
        raise NodeError(f"the run's folder {folder} does not exist")

    def resolve(home: Path, work_dir: Path) -> tuple[dict[str, str], Resolved]:
        inputs = secrets.reveal(restore(request.launch.inputs, store.blobs.get), sink=None)
        launch = request.launch.model_copy(update={"inputs": inputs})
        folders = folders_for(store, run_id, launch, home, work_dir)
        return folders, preflight(launch, env, folders, first=previous is None)

    launch, worktree = request.launch, None
    check_sinks(launch.program)
    folders, resolved = await asyncio.to_thread(resolve, folder, folder)
    wanted = launch.program.worktree or ("auto" if resolved.wants_worktree else "none")
    if previous.worktree if previous else wanted == "auto":
        worktree = await open_worktree(
            store, run_id, launch, folder, env, previous.worktree if previous else None
        )
    if worktree:
        inside = working_folder(worktree, folder)
        folders, resolved = await asyncio.to_thread(resolve, Path(worktree.repository), inside)
    if not previous:
        warnings = [f"not supported, and ignored: {phrase}" for phrase in launch.program.ignored]
        if not worktree and launch.program.worktree == "auto":
            warnings.append(
                f"{folder} is in no git repository with a commit, so the run works in place"
            )
        notes += [Note(type="warning", data={"message": message}) for message in warnings]
    work_dir = Path(folders["PROJECT_DIR"])
    laid_out = previous.attachments if previous else {}
    launch = await _with_bundled(store, launch, laid_out)
    attachments = await furnish(store, run_id, launch, work_dir, folders, notes) | laid_out
    sandboxed = sandbox_for(launch, None, env) is not None
    files = secret_paths(
        launch.program, store.private / "runs" / run_folder_name(run_id), sandboxed
    )

    def save() -> Plan:
        for name in ("PROJECT_MEMORY_DIR", "PROJECT_SCRATCH_DIR"):
            Path(folders[name]).mkdir(parents=True, exist_ok=True)
        values = {name: _rehomed(value, worktree) for name, value in resolved.vars.items()}
        setup = Setup(
            plan="",
            vars=shrink(secrets.hide(values), store.blobs.put, INLINE_BYTES),
            inputs=shrink(secrets.hide(resolved.inputs), store.blobs.put, INLINE_BYTES),
            attachments=attachments,
            secrets={
                name: str(files.get(name) or placeholder(name)) for name in launch.program.secrets
            },
            work_dir=str(work_dir),
            worktree=worktree,
            sandboxed=sandboxed,
            max_duration=resolved.max_duration,
            timeouts=resolved.timeouts,
            writers=resolved.writers,
            on_agent_cli=resolved.on_agent_cli,
            url=run_url(store, plans.cluster, activity.info().namespace, run_id),
            **_tuning(env, plans.cluster),
        )
        record = Record(
            run_id=run_id, launch_id=request.launch_id, launch=launch, setup=setup, folders=folders
        )
        return plans.save(record, environment)

    plan = await asyncio.to_thread(save)
    bots = (plan.program, *plan.program.subbots.values())
    # A sub-bot's tools were checked with its parent's.
    if not (previous or request.is_subbot) and any(bot.mcp_servers for bot in bots):
        await _check_tools(plan, environment)
    return plan.setup


async def _with_bundled(store: Store, launch: Launch, laid_out: JsonObject) -> Launch:
    """With the bundle's attachments that no command has read: a sub-bot's, or an edit's."""
    known = laid_out.keys() | launch.attachments.keys()
    declared = launch.program.attachments.items()
    if not (missing := {name: a for name, a in declared if a.bundled and name not in known}):
        return launch
    program = launch.program.model_copy(update={"attachments": missing})
    attached = await asyncio.to_thread(attach, program, {}, store.blobs)
    return launch.model_copy(update={"attachments": launch.attachments | attached})


async def _check_tools(plan: Plan, environment: Environment) -> None:
    from .tools.checking import check_served_tools

    try:
        await check_served_tools(plan, environment)
    except IterionError:
        if plan.setup.worktree:
            await asyncio.to_thread(close_if_unused, plan.setup.worktree, plan.env)
        raise


def _rehomed(value: object, worktree: Worktree | None) -> object:
    return worktree.path if worktree and value == worktree.repository else value


def _tuning(env: Mapping[str, str], cluster: bool) -> dict[str, int]:
    found = {"heartbeat_timeout": _CLUSTER_HEARTBEAT_TIMEOUT} if cluster else {}
    for field in ("model_attempts", "steps_per_execution"):
        if text := env.get(name := f"ITERION_{field.upper()}", "").strip():
            if not text.isdecimal() or int(text) < 1:
                raise IterionError(f"{name} must be a whole number above 0, not {text!r}")
            found[field] = int(text)
    return found
