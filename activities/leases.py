"""On a cluster, one worker at a time performs a step, and the others wait for its receipt.

The owner keeps rewriting its lease. A waiter counts the looks at which nothing had changed, so no
clocks are compared, and time that it spent frozen itself does not count against the owner.
"""

import asyncio
import os
import time

import psutil

from .commands.process import machine
from .receipts import Records

RENEW_SECONDS = 1.0
LOOKS_BEFORE_TAKING_OVER = 20


class Lease:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._number = 0  # taking over is creating the next lease, which only one worker can do
        self._seen = ""
        self._unchanged = 0

    async def acquire(self) -> bool:
        """False if the step's receipt appeared instead."""
        while not await asyncio.to_thread(self._records.path("json").exists):
            if await asyncio.to_thread(self._try):
                return True
            await asyncio.sleep(RENEW_SECONDS)
        return False

    def renew(self) -> None:
        path = self._records.path(f"{self._number}.lease")
        path.write_text(f"{machine()} {os.getpid()} {time.monotonic_ns()}")

    def release(self) -> None:
        for number in range(self._number + 1):
            self._records.path(f"{number}.lease").unlink(missing_ok=True)

    def _try(self) -> bool:
        while not self._records.create(f"{self._number}.lease"):
            if not self._has_lapsed():
                return False
            self._number, self._seen, self._unchanged = self._number + 1, "", 0
        self.renew()
        return True

    def _has_lapsed(self) -> bool:
        if self._records.path(f"{self._number + 1}.lease").exists():
            return True
        try:
            text = self._records.path(f"{self._number}.lease").read_text()
        except FileNotFoundError:
            return False  # just released
        self._seen, self._unchanged = text, self._unchanged + 1 if text == self._seen else 0
        match text.split():
            case [place, pid, _] if place == machine() and not psutil.pid_exists(int(pid)):
                return True
        return self._unchanged >= LOOKS_BEFORE_TAKING_OVER
