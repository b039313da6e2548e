"""`iterion replay`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..blobs import Blobs
from ..client import Client
from ..engine.setup import Launch
from ..errors import IterionError
from ..lang.ir import JsonObject
from ..operations import replaying
from ..operations.acts import difference_text
from ..operations.exporting import read_export
from ..operations.replaying import Replay
from ..resuming import with_edited_source
from . import filters
from .inspect_text import fields_text
from .lines import fields_of
from .output import StoreDir, emit, mode


def replay(
    folder: Annotated[Path | None, Argument(help="What `iterion export` wrote.")] = None,
    run_id: Annotated[str, Option(help="Fetch this run's history instead.")] = "",
    until: Annotated[
        str, Option(metavar="NODE", help="Stop as this node first starts, and show the state.")
    ] = "",
    branch: filters.Branch = "",
    iteration: filters.Iteration = None,
    file: Annotated[
        Path | None, Option(help="Show where this edited bot would first act differently.")
    ] = None,
    store_dir: StoreDir = None,
) -> None:
    """Go through a run again, with no server, key or effect. Exits with 1 on a divergence."""
    if bool(folder) == bool(run_id):
        raise IterionError("give either an exported folder or --run-id")
    if not until and (branch or iteration is not None):
        raise IterionError("--branch and --iteration need --until")
    if until and file:
        raise IterionError("use either --until or --file")
    choice = filters.choice_of(until, branch, iteration, "")

    async def go() -> Replay:
        blobs: Blobs
        if folder:
            executions, blobs = await read_export(folder)
        else:
            run = (await Client.connect(store_dir)).run(run_id)
            executions, blobs = await run.executions(), run.connection.store.blobs
        launch = Launch.model_validate(executions[0].launch)
        edited = with_edited_source(launch, file, local=True)[0] if file else None
        return await replaying.replay(executions, blobs, choice, edited)

    result = asyncio.run(go())
    document = {key: value for key, value in vars(result).items() if value or key == "steps"}
    emit(document, "" if mode.json else _text_of(result, file))
    raise typer.Exit(1 if result.divergence or result.difference else 0)


def _text_of(result: Replay, file: Path | None) -> str:
    if result.divergence:
        ending = f"── Divergence ──\n{result.divergence}"
    elif found := result.difference:
        ending = f"── {file} first differs at step {found['step']} ──\n{difference_text(found)}"
    elif result.state:
        ending = f"── State as {result.state['node']} starts ──\n{fields_text(result.state)}"
    else:
        same = f"{file} acts as the recorded run did" if file else "The replay matches the record"
        ending = f"{same}. The run's status: {result.status}\n{result.error}".rstrip()
    return "\n".join([*map(_step_text, result.steps), "", ending])


def _step_text(step: JsonObject) -> str:
    branch = f"[{step['branch']}] " * (step["branch"] != "main")
    kind = f" ({step['kind']})" if "kind" in step else ""
    said = f"failed: {step['error']}" if "error" in step else fields_of(step.get("output", {}))
    lines = [f"{step['step']:>4}  {branch}{step['node']}{kind}{f': {said}' * bool(said)}"]
    if "next" in step:
        lines.append(f"-> {step['next']}: {step['why']}")
    if "branches" in step:
        lines.append(f"-> branches: {len(step['branches'])}")
    return "\n".join(lines).replace("\n", "\n        ")
