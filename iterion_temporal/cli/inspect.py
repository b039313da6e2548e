"""`iterion inspect`."""

import asyncio
from typing import Annotated

from typer import Option

from ..client import Client
from ..lang.ir import JsonObject
from .output import RunId, StoreDir, emit, titled


def inspect(
    run_id: RunId,
    events: Annotated[bool, Option("--events", help="Add the run's events.")] = False,
    store_dir: StoreDir = None,
) -> None:
    """Show a run."""

    async def look() -> JsonObject:
        run = (await Client.connect(store_dir)).run(run_id)
        document: JsonObject = {"run": (await run.info()).to_json()}
        return document | ({"events": await run.events()} if events else {})

    document = asyncio.run(look())
    emit(document, titled(run_id, {"Status": document["run"]["status"]}))
