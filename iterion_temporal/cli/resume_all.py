"""`iterion resume --all`."""

import asyncio
from pathlib import Path

import typer

from ..client import Client
from ..operations.listing import Filter
from ..operations.recovering import Recovery, resume_all
from ..resuming import ResumeOptions
from .output import emit


def resume_many(store_dir: Path | None, filter: Filter, options: ResumeOptions) -> None:
    async def go_on() -> Recovery:
        return await resume_all((await Client.connect(store_dir)).connection, filter, options)

    done = asyncio.run(go_on())
    lines = [f"resumed {id}" for id in done.resumed]
    lines += [f"skipped {id}: {why}" for id, why in done.skipped.items()]
    lines += [f"could not resume {id}: {why}" for id, why in done.refused.items()]
    emit(vars(done), "\n".join(lines) or "no run matches")
    raise typer.Exit(1 if done.refused else 0)
