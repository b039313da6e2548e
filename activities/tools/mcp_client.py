"""MCP tools. A run keeps one connection to each server, until it ends or is long idle."""

import asyncio
import re
import time
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
import mcp
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client

from iterion_temporal.attachments import IMAGE_TYPES
from iterion_temporal.engine.steps import NETWORK_TRANSIENT
from iterion_temporal.engine.values import compact
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import JsonObject, McpServer, Sandbox
from iterion_temporal.store import run_folder_name

from ..commands import once_marker
from ..commands.bubblewrap import confine
from ..context import Plan
from ..messages import Image, Parts, text_of
from ..networking import Route
from ..servers import connections, make_way_for
from .bench import Bench, ToolError
from .definitions import Tool
from .mcp_servers import expanded_servers

IDLE_SECONDS = 600.0  # longer than a model call, so that a server keeps its state between turns
_START_SECONDS, _CALL_SECONDS = 60, 600
_LONGEST_NAME = 64


class _Connection:
    """The SDK's client must be opened and closed by one task, so it has a task of its own."""

    def __init__(self, key: tuple[object, ...], plan: Plan, name: str, server: McpServer) -> None:
        self._key = key
        self.log = plan.private / f"mcp-{run_folder_name(name)}.log"
        self.ready: asyncio.Future[tuple[mcp.Client, list[types.Tool]]] = asyncio.Future()
        self.run_id, self.written = plan.run_id, plan.program.mcp_servers[name]
        self.users, self.used = 0, asyncio.Event()
        self.used_at = self.asked_at = 0.0
        self.task = asyncio.create_task(self._serve(plan, server))
        self.task.add_done_callback(lambda _: connections.pop((self,), None))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.users += 1
        try:
            yield
        finally:
            self.users -= 1
            self.used_at = time.monotonic()
            self.used.set()

    async def _serve(self, plan: Plan, server: McpServer) -> None:
        try:
            if server.transport == "stdio":
                await make_way_for(self)
            async with (
                asyncio.timeout(_START_SECONDS) as starting,
                mcp.Client(_transport(plan, server, self.log)) as client,
            ):
                page = await client.list_tools()
                tools = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    tools += page.tools
                starting.reschedule(None)
                self.ready.set_result((client, tools))
                await self._until_idle()
                self._retire()
        except Exception as error:
            if not self.ready.done():
                self.ready.set_exception(error)
        finally:
            self._retire()
            self.ready.cancel()

    async def _until_idle(self) -> None:
        while self.users or self.used.is_set():
            self.used.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.used.wait(), IDLE_SECONDS)

    async def close(self) -> None:
        if self._retire():  # a second cancellation would cut the server's shutdown short
            self.task.cancel()
        await asyncio.wait([self.task])

    def _retire(self) -> bool:
        """No call finds it any more, but until its server has gone another run can wait for it."""
        if connections.get(self._key) is not self:
            return False
        connections[(self,)] = connections.pop(self._key)
        return True


async def tools_of(plan: Plan, sandbox: Sandbox | None, server: str) -> dict[str, Tool]:
    """By the server's own names for them."""
    async with _connected(plan, sandbox, server) as (_, _, listed):
        return {each.name: _as_tool(server, each) for each in listed}


@asynccontextmanager
async def _connected(
    plan: Plan, sandbox: Sandbox | None, name: str
) -> AsyncIterator[tuple[_Connection, mcp.Client, list[types.Tool]]]:
    written = expanded_servers(plan, [name])[name]
    server = await asyncio.to_thread(_as_started, plan, sandbox, written)
    key = (plan.private, plan.work_dir, name, server.model_dump_json())
    if not isinstance(connection := connections.get(key), _Connection):
        connection = connections[key] = _Connection(key, plan, name, server)
    with connection.in_use():
        try:
            client, tools = await asyncio.shield(connection.ready)
        except Exception as error:
            message = f"cannot use the MCP server '{name}': {_cause(error)}"
            if server.transport != "stdio":
                raise NodeError(message, NETWORK_TRANSIENT) from None
            said = await asyncio.to_thread(connection.log.read_text, errors="replace")
            raise NodeError(f"{message}\n{plan.secrets.hide(said)[-2000:]}".strip()) from None
        yield connection, client, tools


def _as_started(plan: Plan, sandbox: Sandbox | None, server: McpServer) -> McpServer:
    """With its whole environment, and inside the node's sandbox."""
    if server.transport != "stdio":
        return server
    argv = [server.command, *server.args]
    # The SDK fills in these names from the worker's environment unless they are given.
    env = dict.fromkeys(get_default_environment(), "")
    env |= plan.secrets.environment_for("agent", plan.env) | server.env
    if sandbox:
        argv, env = confine(plan, sandbox, argv, plan.work_dir, env, (), ())
    return McpServer(transport="stdio", command=argv[0], args=tuple(argv[1:]), env=env)


@asynccontextmanager
async def _transport(plan: Plan, server: McpServer, log: Path) -> AsyncIterator[Any]:
    async with AsyncExitStack() as stack:
        if server.transport == "stdio":
            log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            program = mcp.StdioServerParameters(
                command=server.command, args=list(server.args), env=server.env, cwd=plan.work_dir
            )
            transport = mcp.stdio_client(program, stack.enter_context(log.open("w")))
        else:
            route, timeout = Route.to(server.url, plan.env), httpx2.Timeout(30, read=None)
            http = await asyncio.to_thread(route.client, timeout, server.headers)
            if server.transport == "sse":
                transport = sse_client(server.url, httpx_client_factory=lambda *_, **__: http)
            else:
                await stack.enter_async_context(http)
                transport = streamable_http_client(server.url, http_client=http)
        yield await stack.enter_async_context(transport)


def _as_tool(server: str, listed: types.Tool) -> Tool:
    only_reads = bool(listed.annotations and listed.annotations.read_only_hint)
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp_{server}_{listed.name}")
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 9]}_{zlib.crc32(name.encode()):08x}"
    return Tool(
        name=name,
        description=listed.description or listed.name,
        schema={"type": "object", "properties": {}, **listed.input_schema},
        check=lambda arguments: arguments,
        run=partial(_call, server, listed.name, only_reads),
        writes=not only_reads,
        dotted_name=f"mcp.{server}.{listed.name}",
    )


async def _call(
    server: str, name: str, only_reads: bool, bench: Bench, arguments: JsonObject
) -> Parts:
    host = urlsplit(expanded_servers(bench.plan, [server])[server].url).hostname or ""
    revealed = bench.revealed_for(host, arguments)
    async with (
        _connected(bench.plan, bench.sandbox, server) as (connection, client, _),
        nullcontext() if only_reads else once_marker(bench.context),
    ):
        try:
            result = await client.call_tool(name, revealed, _CALL_SECONDS)
        except Exception as error:
            code = error.code if isinstance(error, mcp.MCPError) else types.CONNECTION_CLOSED
            if code == types.CONNECTION_CLOSED:  # the next call connects anew
                await connection.close()
            unknown = code in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT) and not only_reads
            doubt = "; the call may or may not have had its effect" * unknown
            raise ToolError(f"the MCP server '{server}' failed: {_cause(error)}{doubt}") from None
    parts = tuple(_parts_of(result))
    if result.is_error:
        raise ToolError(text_of(parts))
    return parts


def _parts_of(result: types.CallToolResult) -> Iterator[str | Image]:
    texts = []
    for block in result.content:
        match block:
            case types.TextContent(text=text):
                texts.append(text)
            case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                texts.append(text)
            case types.ResourceLink():
                texts.append(str(block.uri))
            case types.ImageContent() if block.mime_type in IMAGE_TYPES:
                yield Image(mime=block.mime_type, data=block.data)
            case _:
                texts.append(f"[{block.type} content that cannot be shown]")
    if not texts and result.structured_content is not None:
        texts.append(compact(result.structured_content))
    yield "\n".join(texts)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
