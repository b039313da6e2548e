"""Progress on a terminal: what has happened scrolls by, above a panel of what is going on now."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text
from temporalio.service import RPCError

from ..lang.ir import JsonObject
from ..runs import Run
from .lines import brief, counted, describe, duration, line_for, spend
from .output import printable
from .progress import Progress

_TICK = 0.1
_ROWS = 8
_BURST, _LINES_A_SECOND = 60, 2  # beyond this, routine lines are only counted
_HELD = 500  # lines kept while a prompt has the screen
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_STYLES = {"error": "red", "warn": "yellow", "info": "", "debug": "dim", "trace": "dim"}


class LiveProgress(Progress):
    def __init__(self, run: Run, level: str, stream: TextIO) -> None:
        super().__init__(run, level, stream)
        self._console = Console(file=stream)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._began = self._refilled = time.monotonic()
        self._allowance, self._left_out = float(_BURST), 0
        self._lines: deque[Text] = deque()
        self._aside = self._closed = False
        self._active: dict[str, tuple[str, float]] = {}  # branch -> its node, and since when
        self._heartbeats: dict[str, str] = {}  # node -> its step's last word
        self._passes: dict[str, int] = {}
        self._counts: Counter[str] = Counter()

    def show(self, event: JsonObject) -> None:
        self._track(event)
        if not (line := line_for(event, self.level)):
            return
        rank = describe(event)[0]
        if self.level == "info" and rank == "info":
            if event["type"] == "node_started":  # the panel has it
                return
            if not self._may_print():
                self._left_out += 1
                return
        self._lines.append(Text(line, _STYLES[rank]))
        if self._aside and len(self._lines) > _HELD:
            self._lines.popleft()
            self._left_out += 1

    async def keep_fresh(self) -> None:
        await asyncio.gather(self._redraw(), self._listen())

    @contextmanager
    def set_aside(self) -> Iterator[Callable[[], str]]:
        self._clear()
        self._aside = True
        try:
            yield lambda: "; ".join(self._rows()[:3])
        finally:
            self._aside = False

    def close(self) -> None:
        self._closed = True
        self._clear()

    def _clear(self) -> None:
        self._live.update("")
        self._live.stop()
        self._flush()
        if self._left_out:
            said = f"{counted(self._left_out, 'line')} left out; `iterion inspect --events` has all"
            self._console.print(Text(said, "dim"))
            self._left_out = 0

    def _flush(self) -> None:
        if self._lines:
            self._console.print(Text("\n").join(self._lines), soft_wrap=True)
            self._lines.clear()

    def _may_print(self) -> bool:
        now = time.monotonic()
        earned, self._refilled = (now - self._refilled) * _LINES_A_SECOND, now
        self._allowance = min(_BURST, self._allowance + earned)
        allowed = self._allowance >= 1
        self._allowance -= allowed
        return allowed

    def _track(self, event: JsonObject) -> None:
        kind, branch, data = event["type"], event.get("branch_id", ""), event.get("data", {})
        self._counts[kind] += 1
        if kind == "node_started":
            since = datetime.fromisoformat(event["timestamp"]).timestamp()
            self._active[branch] = (event["node_id"], since)
        elif kind in ("node_finished", "branch_finished"):
            node, _ = self._active.pop(branch, ("", 0))
            self._heartbeats.pop(node, None)
            self._counts["failed"] += kind == "branch_finished" and "error" in data
        elif kind == "edge_selected" and "loop" in data:
            self._passes.pop(data["loop"], None)  # the latest comes last
            self._passes[data["loop"]] = data["iteration"] + 1

    async def _redraw(self) -> None:
        while True:
            if not self._aside:
                if not self._closed:
                    self._live.update(self._panel())
                    self._live.start()
                    self._live.refresh()
                self._flush()
            await asyncio.sleep(_TICK)

    async def _listen(self) -> None:
        while True:
            await asyncio.sleep(1 + len(self._active) / 50)  # describing a wide run costs more
            with suppress(RPCError):  # following the run deals with a server that is away
                self._heartbeats = await self.run.heartbeats()

    def _panel(self) -> Group:
        seconds, execution = time.monotonic() - self._began, self.run.present
        facts = [duration(seconds), counted(self._counts["node_finished"], "step")]
        facts.append(spend(execution.summary.usage) if execution else "")
        facts += [f"{loop} pass {number:,}" for loop, number in list(self._passes.items())[-2:]]
        if started := self._counts["branch_started"]:
            failed = f", {self._counts['failed']:,} failed" if self._counts["failed"] else ""
            facts.append(f"branches {self._counts['branch_finished']:,}/{started:,}{failed}")
        spinner, rows = _SPINNER[int(seconds / _TICK) % len(_SPINNER)], self._rows()
        if len(rows) > _ROWS:
            rows[_ROWS:] = [f"and {len(rows) - _ROWS:,} more"]
        lines = [
            (f"{spinner} {' · '.join(filter(None, facts))}", "bold"),
            *((f"  {row}", "cyan") for row in rows),
        ]
        clipped = [Text(printable(t), s, no_wrap=True, overflow="ellipsis") for t, s in lines]
        return Group(*clipped, Text(self.run.url, "dim", overflow="fold"))

    def _rows(self) -> list[str]:
        """One for each node at work, however many branches are at it."""
        starts: dict[str, list[float]] = {node: [] for node in self._heartbeats}
        for node, since in self._active.values():
            starts.setdefault(node, []).append(since)
        summary = self.run.present.summary if self.run.present else None
        waiting = {g["node"] for g in summary.gates if g["kind"] != "async"} if summary else ()
        return [
            node
            + (f" x{len(moments)}" if len(moments) > 1 else "")
            + (f" {duration(max(0, time.time() - min(moments)))}" if moments else "")
            + (f"  {brief(self._heartbeats[node])}" if self._heartbeats.get(node) else "")
            for node, moments in starts.items()
            if node not in waiting
        ]
