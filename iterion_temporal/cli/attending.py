"""Stay with a run until it stops: show its progress, ask at its gates, and cancel it on Ctrl-C."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable
from contextlib import suppress

import typer

from ..errors import IterionError
from ..history import Execution
from ..lang.ir import JsonObject
from ..resuming import ResumeOptions
from ..runs import Run
from ..summary import ENDS
from .output import emit, mode, note
from .progress import Progress
from .results import result_of, result_text

_SUCCESSES = ("finished", "paused_waiting_human", "paused_operator", "running", "queued")


class Attendance:
    def __init__(self, run: Run, log_level: str, interactive: bool, detach: bool) -> None:
        self.run, self._detach = run, detach
        stream = sys.stderr if mode.json else sys.stdout
        on_terminal = stream.isatty() and not detach and _is_in_foreground(stream.fileno())
        self._asks = interactive and on_terminal and sys.stdin.isatty()
        self._progress = Progress(run, log_level, stream)
        if on_terminal and os.environ.get("TERM") != "dumb" and log_level not in ("error", "warn"):
            from .live import LiveProgress

            self._progress = LiveProgress(run, log_level, stream)
        self._interrupted = asyncio.Event()
        self._since: int | None = None
        self._gates: list[JsonObject] = []
        self._last_node = ""

    async def resume(self, options: ResumeOptions, answers: JsonObject, gate: str) -> None:
        """On a terminal a gate needs no `--answer`: its questions are asked."""
        if self._asks and not answers and not gate and options == ResumeOptions():
            execution = await self.run.execution()
            if execution.status == "paused_waiting_human" and _askable(execution):
                self._since = execution.summary.seq
                return
        if not await self.run.resume(options, answers=answers, gate=gate) and answers:
            note("warning: the answers were not used, since no gate was waiting for them")

    async def attend(self, beginning: Awaitable[None]) -> None:
        """`beginning` starts or resumes the run. Ends the command with the run's result."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt)
        await beginning
        connection = self.run.connection
        unserved = not connection.local and not await connection.has_worker()
        if unserved:
            note(f"the run is queued: {connection.no_worker()}")
        if self._detach and not self._interrupted.is_set():
            info = await self.run.info()
            if info.status == "queued" and not unserved:
                await anext(self.run.follow(), None)
                info = await self.run.info()
        else:
            await self._stay()
            info = self.run.followed
        text = "" if mode.json else result_text(info, connection.store, self._last_node)
        emit(result_of(info, connection.store), text)
        raise typer.Exit(0 if info.status in _SUCCESSES else 1)

    async def _stay(self) -> None:
        """Until the run stops or the person leaves. The other jobs end only by failing."""
        jobs = [self._follow(), self._cancel_when_interrupted(), self._progress.keep_fresh()]
        tasks = [asyncio.create_task(job) for job in jobs + ([self._ask()] if self._asks else [])]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self._progress.close()

    async def _follow(self) -> None:
        while True:
            async for event in self.run.follow(self._since):
                self._see(event)
            self._since, execution = None, self.run.present
            if not execution or execution.status != "paused_waiting_human":
                return
            if not (self._interrupted.is_set() or (self._asks and _askable(execution))):
                return
            if not (change := await anext(self.run.follow(past_stops=True), None)):
                return
            self._see(change)

    def _see(self, event: JsonObject) -> None:
        self._progress.show(event)
        if event["type"] == "node_finished" and {"output", "answers"} & set(event.get("data", ())):
            self._last_node = event["node_id"]

    async def _ask(self) -> None:
        asked: dict[str, int] = {}  # how often each gate was passed over
        with suppress(EOFError):
            while True:
                await asyncio.sleep(0.05)
                if (gates := self._open_gates()) and not self._interrupted.is_set():
                    from .asking import Asker

                    gate = min(gates, key=lambda gate: asked.get(gate["id"], 0))
                    asked[gate["id"]] = asked.get(gate["id"], 0) + 1
                    await Asker(self.run, self._progress, self._is_open).ask(gate, len(gates) - 1)

    def _open_gates(self) -> list[JsonObject]:
        if execution := self.run.present:
            self._gates = _askable(execution)
        return self._gates

    def _is_open(self, gate_id: str) -> bool:
        return any(gate["id"] == gate_id for gate in self._open_gates())

    def _interrupt(self) -> None:
        self._interrupted.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C leaves at once

    async def _cancel_when_interrupted(self) -> None:
        await self._interrupted.wait()
        self._progress.close()
        note("cancelling…")
        try:
            await self.run.cancel()
        except IterionError:
            if (await self.run.execution()).status not in (*ENDS, "cancelled"):
                raise
        await asyncio.Future()


def _askable(execution: Execution) -> list[JsonObject]:
    """A refused key or a spent quota is put right outside this command, so it is not asked."""
    if execution.status not in ("running", "paused_waiting_human"):
        return []
    return [gate for gate in execution.summary.gates if gate["kind"] != "recovery"]


def _is_in_foreground(terminal: int) -> bool:
    """A job started with `&` must neither draw nor read."""
    try:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    except OSError:  # not this session's own terminal, so no shell shares it
        return True
