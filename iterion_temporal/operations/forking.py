"""Make a new run that goes on from an earlier visit of another."""

import asyncio
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from ..engine.machine import Machine
from ..engine.relaunch import relaunch
from ..engine.run import Refused
from ..engine.setup import Launch
from ..engine.values import INLINE_BYTES, shrink
from ..errors import IterionError
from ..git import Git, GitError, keep_snapshot, snapshot
from ..lang.ir import JsonObject
from ..lang.variables import refuse_undeclared
from ..launches import Environment, load_environment
from ..launching import new_run_id, own_environment
from ..preflight import check_inputs
from ..resuming import with_edited_source
from ..runs import Run
from ..secrets import placeholder
from ..store import Store, run_folder_name
from ..summary import Summary
from .fork_state import rewind_to
from .record import Record
from .visits import Choice, Visit

_INHERITED = ("memory", "pii")  # of the run's private folder: upstream outputs may refer to them


@dataclass(frozen=True)
class ForkOptions:
    """All optional."""

    file: Path | None = None
    inputs: JsonObject = field(default_factory=dict)  # laid over the run's
    turn: int = 0  # keep this many of the agent's model calls; -1 for all but the last
    rewind_code: bool = False
    name: str = ""


async def fork(parent: Run, choice: Choice, options: ForkOptions) -> tuple[Run, JsonObject]:
    """The new run, which is `cancelled` until it is resumed, and its anchor."""
    record = await Record.of(parent)
    visit, run = choice.among(record.visits), Run(parent.connection, new_run_id())
    if options.turn and options.rewind_code:
        raise IterionError("--rewind-code goes back to where the node began, so it takes no --turn")
    if options.turn and any(d["backend"] != "claw" for d in visit.said("delegate_started")):
        raise IterionError("an agent CLI's session cannot go back to a turn; omit --turn")
    rewound = await rewind_to(record.executions, visit, options.turn, old_code=options.rewind_code)
    machine = rewound.machine
    if (folder := machine.launch.folder) and not os.path.isdir(folder):
        raise IterionError(f"run {parent.id} worked in {folder}, which is gone; a fork needs it")
    anchor = {"node_id": visit.node, "loop_iter": visit.iteration, "turn_index": rewound.turn}
    anchor |= {"execution_id": visit.id} | ({"rewind_code": True} if options.rewind_code else {})
    launch, environment = _launch_for(record, machine.launch, options, run.id)
    try:
        relaunch(machine, launch)
    except Refused as refusal:
        raise IterionError(str(refusal)) from None
    if rewound.turn and not machine.state.branches[visit.branch].visit.talks:
        raise IterionError(f"'{visit.node}' is edited, so its calls cannot be kept; omit --turn")
    own = {
        "forked_from": parent.id,
        "fork_anchor": anchor,
        "label": options.name or launch.label,
        "scheduled": False,
        "start_commit": await asyncio.to_thread(_code_for, record, visit, options, run.id),
    }
    _inherit_files(run.connection.store, parent.id, run.id)
    summary = _summary_of(machine, record, visit)
    await run.start_execution(
        environment, launch.model_copy(update=own), state=machine.state, summary=summary
    )
    if await run.connection.has_worker():
        await run.wait()
    return run, anchor


def _launch_for(
    record: Record, launch: Launch, options: ForkOptions, run_id: str
) -> tuple[Launch, Environment]:
    store, local = record.connection.store, record.connection.local
    earlier = load_environment(store, record.last.launch_id) if local else None
    withheld, given = dict(earlier.withheld if earlier else {}), dict(options.inputs)
    if options.file:
        launch, more = with_edited_source(launch, options.file, local=local)
        withheld |= more
    if launch.program.dsl > 1:
        refuse_undeclared(launch.program, given)
    for name, secret in launch.program.secrets.items():  # a var that feeds a secret stays hidden
        for var in [var for var in given if launch.inputs.get(var) == placeholder(name)]:
            withheld[secret.value] = str(given.pop(var))
    environment = own_environment(run_id, withheld)
    if given:
        hidden = environment.secrets_of(launch).hide(given) if local else given
        launch = launch.model_copy(update={"inputs": record.whole(launch.inputs) | hidden})
        check_inputs(launch)
        small = shrink(launch.inputs, store.blobs.put, 16 * INLINE_BYTES)
        launch = launch.model_copy(update={"inputs": small})
    return launch, environment


def _code_for(record: Record, visit: Visit, options: ForkOptions, run_id: str) -> str:
    """The commit that the fork's worktree starts from. Blocks."""
    if not (worktree := record.info.worktree):
        if options.rewind_code:
            raise IterionError(f"run {record.id} has no worktree, so there is no code to rewind")
        return ""
    taken = [event for event in record.events if event["type"] == "workspace_snapshot"]
    # A node without an effect takes no snapshot, but then the next one shows the same files.
    since = [event for event in taken if event["seq"] > visit.events[0]["seq"]]
    commits = visit.said("workspace_snapshot") + [event["data"] for event in since]
    try:
        if options.rewind_code and commits:
            commit: str = commits[0]["commit"]
        elif Path(worktree["path"], ".git").exists():
            commit = snapshot(worktree["path"], os.environ)
        else:
            last = taken[-1]["data"]["commit"] if taken else worktree["base_commit"]
            commit = record.info.merge.get("final_commit") or last
        if (repository := Path(worktree["repository"])).is_dir():  # a cluster's may be elsewhere
            keep_snapshot(Git(repository, os.environ), run_id, "start", commit)
    except GitError as error:
        raise IterionError(f"cannot take the code of run {record.id}: {error}") from None
    return commit


def _inherit_files(store: Store, parent: str, child: str) -> None:
    old, new = (store.private / "runs" / run_folder_name(id) for id in (parent, child))
    for name in _INHERITED:
        if (old / name).is_dir():
            new.mkdir(mode=0o700, exist_ok=True)
            shutil.copytree(old / name, new / name)


def _summary_of(machine: Machine, record: Record, visit: Visit) -> Summary:
    """The fork shows the outputs that it inherits, and only what it spends itself."""
    opened, outputs = Summary(), dict[str, JsonObject]()
    for event in machine.take()[1]:
        opened.add(event, 0)
    for branch in machine.state.branches.values():
        lanes = branch.fan_out.lanes if branch.fan_out else []
        for results in filter(None, [branch.results, *(lane.results for lane in lanes)]):
            outputs |= {node: out for node, out in results.outputs.items() if out is not None}
    shown = record.last.summary.outputs.keys() - {visit.node}
    return Summary(outputs={n: out for n, out in outputs.items() if n in shown}, gates=opened.gates)
