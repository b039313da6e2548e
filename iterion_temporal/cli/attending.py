"""Stay with a run until it stops: show its progress, cancel it on Ctrl-C, and give its result."""

import asyncio
import signal
from collections.abc import Awaitable
from contextlib import suppress

import typer

from ..errors import IterionError
from ..lang.ir import JsonObject
from ..resuming import ResumeOptions
from ..run_info import RunInfo
from ..runs import Run
from .output import emit, note, titled

_SUCCESSES = ("finished", "paused_waiting_human", "paused_operator", "running", "queued")


class Attendance:
    def __init__(
        self,
        run: Run,
        log_level: str,
        interactive: bool,
        detach: bool,
        options: ResumeOptions | None = None,
    ) -> None:
        self.run, self._log_level, self._detach = run, log_level, detach
        self._interrupted = asyncio.Event()

    async def attend(self, beginning: Awaitable[None]) -> None:
        """`beginning` starts or resumes the run."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt)
        await beginning
        canceller = asyncio.create_task(self._cancel_when_interrupted())
        try:
            info = await self._follow()
        finally:
            canceller.cancel()
        emit(result_of(info, str(self.run.connection.store.root)), _text_of(info))
        raise typer.Exit(0 if info.status in _SUCCESSES else 1)

    async def _follow(self) -> RunInfo:
        connection = self.run.connection
        if not connection.local and not await connection.has_worker():
            note(f"the run is queued: {connection.no_worker()}")
            if self._detach:
                return await self.run.info()
        async for event in self.run.follow():
            if self._detach:
                break
            note(f"{event['type']} {event.get('node_id', '')}")
        return self.run.followed

    def _interrupt(self) -> None:
        self._interrupted.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C leaves at once

    async def _cancel_when_interrupted(self) -> None:
        await self._interrupted.wait()
        note("cancelling…")
        with suppress(IterionError):  # it has ended meanwhile
            await self.run.cancel()


def result_of(info: RunInfo, store: str) -> JsonObject:
    result = {"run_id": info.id, "status": info.status, "workflow": info.workflow_name}
    optional = {"error": info.error, "url": info.url, "usage": info.usage, "merge": info.merge}
    document: JsonObject = {**result, "store": store, "outputs": info.outputs}
    if info.gates:
        first = info.gates[0]
        document |= {"file": info.file_path, "interaction_id": first["interaction_id"]}
        document |= {"node_id": first["node"], "questions": first["questions"], "gates": info.gates}
    return document | {key: value for key, value in optional.items() if value}


def _text_of(info: RunInfo) -> str:
    return titled(info.workflow_name, {"Run": info.id, "Status": info.status, "Error": info.error})
