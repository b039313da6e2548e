"""`iterion export`."""

import asyncio
from pathlib import Path
from typing import Annotated

from typer import Option

from ..client import Client
from ..operations import exporting
from ..operations.record import Record
from .output import RunId, StoreDir, emit


def export(
    run_id: RunId,
    output: Annotated[Path, Option("--output", "-o", help="A new or empty folder.")],
    store_dir: StoreDir = None,
) -> None:
    """Write a run out as files, with the histories and blobs that `replay` needs."""

    async def read() -> Record:
        return await Record.of((await Client.connect(store_dir)).run(run_id))

    counts = exporting.export(asyncio.run(read()), output)
    document = {"run_id": run_id, "output": str(output.absolute()), **counts}
    emit(document, f"Run {run_id} written to {output}")
