"""`iterion fork`."""

import asyncio
from pathlib import Path
from typing import Annotated

from typer import Option

from ..client import Client
from ..errors import IterionError
from ..operations import forking
from . import filters, flags
from .output import RunId, StoreDir, emit, mode, note


def fork(
    run_id: RunId,
    node: Annotated[str, Option(help="The node to run again; by default its last visit.")] = "",
    branch: filters.Branch = "",
    iteration: filters.Iteration = None,
    exec_id: filters.Execution = "",
    file: Annotated[Path | None, Option(help="Go on with this edited bot.")] = None,
    new_inputs: Annotated[Path | None, Option(help="Vars to change, as a JSON object.")] = None,
    var: flags.Vars = None,
    turn: Annotated[
        int, Option(min=-1, help="Keep this many of the agent's model calls; -1: all but the last.")
    ] = 0,
    rewind_code: Annotated[
        bool, Option("--rewind-code", help="Start from the files as the node found them.")
    ] = False,
    name: Annotated[str, Option(help="A name for the new run.")] = "",
    store_dir: StoreDir = None,
) -> None:
    """Make a new run that goes on from a visit of a node. `resume` starts it."""
    if not (choice := filters.choice_of(node, branch, iteration, exec_id)):
        raise IterionError("give --node or --exec; `iterion inspect --list-nodes` shows the visits")
    inputs = flags.json_object(new_inputs) | flags.pairs(var, "--var")
    options = forking.ForkOptions(file, inputs, turn, rewind_code, name)

    async def make() -> None:
        parent = (await Client.connect(store_dir)).run(run_id)
        run, anchor = await forking.fork(parent, choice, options)
        mode.json = True  # scripts written for iterion expect that
        emit({"new_run_id": run.id, "parent_run_id": run_id, "fork_anchor": anchor}, "")
        note(f"to start it: iterion resume --run-id {run.id}")

    asyncio.run(make())
