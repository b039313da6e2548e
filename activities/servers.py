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


async def release_ended(client: Client) -> None:
    """The longer a connection has been idle, the less often its run is asked about."""
    now = time.monotonic()
    due = [
        each
        for each in connections.values()
        if now - each.asked_at >= min(each.asked_at - each.used_at, _LONGEST_UNASKED)
    ]
    await _release(client, due, ENDS)


async def make_way_for(client: Client, servers: Collection[McpServer]) -> None:
    """A run that starts takes these servers over from runs that have stopped, too."""
    same = [each for each in connections.values() if each.written in servers]
    await _release(client, same, (*ENDS, "failed_resumable", "cancelled"))


async def disconnect(run_id: str) -> None:
    await asyncio.gather(*[each.close() for each in connections.values() if each.run_id == run_id])


async def _release(client: Client, held: Iterable[Connection], statuses: Collection[str]) -> None:
    async def release(connection: Connection) -> None:
        connection.asked_at = time.monotonic()
        with suppress(RPCError):  # it is closed anyway, once it has been idle for long enough
            run = await client.get_workflow_handle(connection.run_id).describe()
            is_over = run.close_time or run.typed_search_attributes.get(_STATUS) in statuses
            if is_over and not connection.users:
                await connection.close()

    await asyncio.gather(*(release(each) for each in held if not each.users))
