"""`iterion prune`."""

import asyncio
from typing import Annotated

from typer import Option

from ..client import Client
from ..operations import pruning
from ..operations.listing import ago
from .output import StoreDir, emit, titled

_NAMED = 20


def prune(
    older_than: Annotated[
        str, Option(metavar="AGE", help="Delete runs that ended before this, such as 30d.")
    ],
    stopped: Annotated[
        bool, Option("--stopped", help="Also failed and cancelled runs, which could be resumed.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be deleted.")] = False,
    store_dir: StoreDir = None,
) -> None:
    """Delete old runs, then the blobs, receipts and launch files that only they used."""
    before = ago(older_than)

    async def go() -> pruning.Pruned:
        connection = (await Client.connect(store_dir)).connection
        return await pruning.prune(connection, before, stopped=stopped, dry_run=dry_run)

    done = asyncio.run(go())
    more = f" and {len(done.runs) - _NAMED:,} more" * (len(done.runs) > _NAMED)
    rows = {
        "Runs": ", ".join(done.runs[:_NAMED]) + more or "none",
        "Blobs": done.blobs,
        "Launch files": done.launch_files,
        "Recent blobs, left for a later prune": done.recent_blobs or None,
    }
    kept = [f"kept, as it holds work: {path}" for path in done.kept_worktrees]
    text = "\n".join([titled("Would delete" if dry_run else "Deleted", rows), *kept])
    emit({**vars(done), "dry_run": dry_run}, text)
