"""Show a run's progress as plain lines. `live` adds to this on a terminal."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from ..lang.ir import JsonObject
from ..runs import Run
from .lines import line_for


class Progress:
    def __init__(self, run: Run, level: str, stream: TextIO) -> None:
        self.run, self.level, self.stream = run, level, stream

    def show(self, event: JsonObject) -> None:
        if line := line_for(event, self.level):
            print(line, file=self.stream, flush=True)

    async def keep_fresh(self) -> None:
        """Runs beside `show` until it is cancelled."""
        await asyncio.Future()

    @contextmanager
    def set_aside(self) -> Iterator[Callable[[], str]]:
        """Leave the screen to a prompt. Gives a function that says what goes on meanwhile."""
        yield str

    def close(self) -> None:
        """Give the terminal back. Later events are still shown."""
