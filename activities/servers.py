"""The MCP connections that this worker holds for its runs, and when it lets go of them.

A server may hold a lock or a port that the next run needs, so it does not outlast its own run.
"""

import asyncio
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Protocol

from temporalio.client import Client
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError

from iterion_temporal.contracts import STATUS
from iterion_temporal.lang.ir import McpServer
from iterion_temporal.summary import ENDS

_STATUS = SearchAttributeKey.for_keyword(STATUS)
_LONGEST_UNASKED = 60.0


class Connection(Protocol):
    run_id: str
    written: McpServer
    users: int
    used_at: float
    asked_at: float

    async def close(self) -> None: ...


connections: dict[tuple[object, ...], Connection] = {}
clients: list[Client] = []  # of this process's workers, since a step's effect has none


async def release_ended() -> None:
    """The longer a connection has been idle, the less often its run is asked about."""
    now = time.monotonic()
    due = [
        each
        for each in connections.values()
        if now - each.asked_at >= min(each.asked_at - each.used_at, _LONGEST_UNASKED)
    ]
    await _release(due, ENDS)


async def make_way_for(new: Connection) -> None:
    """A run that needs a server takes it over from runs that have stopped, too."""
    same = [c for c in connections.values() if c.written == new.written and c.run_id != new.run_id]
    await _release(same, (*ENDS, "failed_resumable", "cancelled"))


async def disconnect(run_id: str) -> None:
    await asyncio.gather(*[each.close() for each in connections.values() if each.run_id == run_id])


async def _release(held: Iterable[Connection], statuses: Collection[str]) -> None:
    async def release(client: Client, connection: Connection) -> None:
        connection.asked_at = time.monotonic()
        with suppress(RPCError):  # it is closed anyway, once it has been idle for long enough
            run = await client.get_workflow_handle(connection.run_id).describe()
            is_over = run.close_time or run.typed_search_attributes.get(_STATUS) in statuses
            if is_over and not connection.users:
                await connection.close()

    idle = [each for each in held if not each.users]
    await asyncio.gather(*(release(client, each) for client in clients for each in idle))
