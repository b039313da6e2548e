"""`iterion report`."""

import asyncio
from pathlib import Path
from typing import Annotated

from typer import Option

from ..client import Client
from ..operations.record import Record
from ..operations.report_page import page
from ..operations.reporting import markdown, report_of
from ..store import run_folder_name
from .output import RunId, StoreDir, emit, mode


def report(
    run_id: RunId,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Default: runs/ID/report.md in the store. May end in .html."),
    ] = None,
    html: Annotated[bool, Option("--html", help="One page with the graph and a timeline.")] = False,
    store_dir: StoreDir = None,
) -> None:
    """Write a report on a run, as Markdown or as one HTML page."""

    async def read() -> Record:
        return await Record.of((await Client.connect(store_dir)).run(run_id))

    record = asyncio.run(read())
    document = report_of(record)
    is_page = html or bool(output and output.suffix.lower() in (".html", ".htm"))
    folder = record.connection.store.root / "runs" / run_folder_name(run_id)
    path = output or folder / ("report.html" if is_page else "report.md")
    if output or html or not mode.json:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page(record, document) if is_page else markdown(document), encoding="utf-8")
        document["file"] = str(path.absolute())
    emit(document, f"Report written to {path}")
