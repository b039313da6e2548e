"""What an attempt at a step has settled, kept for an attempt that follows a crash."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from iterion_temporal.files import write_durably
from iterion_temporal.lang.ir import Json

from ..context import StepContext
from ..receipts import Records

T = TypeVar("T")


class Journal:
    """Lies with the receipts, so it must hold no secret. Its methods block."""

    def __init__(self, context: StepContext, name: str) -> None:
        self._path = Records.of(context).path(f"{name}.journal")

    def read(self) -> Json:
        return json.loads(self._path.read_bytes()) if self._path.exists() else None

    def write(self, value: Json) -> None:
        write_durably(self._path, json.dumps(value).encode())


async def in_thread(work: Callable[[], T], *, unstoppable: bool) -> T:
    """Once a step has its effect, a stop comes too late: done work must be reported as done."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    if unstoppable:
        with suppress(asyncio.CancelledError):
            await asyncio.wait([running])
    return await running
