"""Background processes that any other process can find, without trusting a stale pid.

A daemon holds a lock on its pid file for exactly as long as it lives, and says that it is ready
by writing to its standard output. Neither depends on whoever started it being alive.
"""

import fcntl
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

LOG_LIMIT = 2_000_000

# The locked pid file is the standard input, so the lock is held from before the fork.
_SIGN_IN = ("/bin/sh", "-c", 'echo $$ >&0 && exec "$@"', "iterion")


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Raises BlockingIOError if the lock is taken and `wait` is false."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def within(seconds: float, condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def announce_ready() -> None:
    """Called by a daemon of ours. Whatever it prints afterwards goes to its log."""
    print("ready", flush=True)
    os.dup2(2, 1)


class Daemon:
    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._folder = folder
        self.pid_file = folder / f"{name}.pid"
        self._output = folder / f"{name}.out"

    @property
    def alive(self) -> bool:
        try:
            with self.pid_file.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    @property
    def ready(self) -> bool:
        return self.alive and self._output.stat().st_size > 0

    @property
    def pid(self) -> int:
        """0 unless it is alive."""
        within(1, lambda: self.last_pid or not self.alive)
        return self.last_pid if self.alive else 0

    @property
    def last_pid(self) -> int:
        """Of the latest process, alive or not; 0 until it has signed in."""
        try:
            return int(self.pid_file.read_text() or 0)
        except FileNotFoundError:
            return 0

    def start(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        """Only one process may start a given daemon, and only while that is not alive."""
        with (
            self._output.open("w") as output,
            self.log.open("a") as log,
            self.pid_file.open("w") as pid_file,
        ):
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            process = subprocess.Popen(
                [*_SIGN_IN, *command],
                stdin=pid_file,
                stdout=output,
                stderr=log,
                cwd=self._folder,
                env=env,
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie

    def declare_ready(self) -> None:
        self._output.write_text("ready\n")

    def stop(self, grace: float = 0) -> bool:
        """Ask it to end, kill it after `grace` seconds, and say whether it was alive."""
        if not (pid := self.pid):
            return False
        with suppress(ProcessLookupError):
            if grace:
                os.kill(pid, signal.SIGTERM)
            if not within(grace, lambda: not self.alive):
                os.killpg(pid, signal.SIGKILL)
                within(10, lambda: not self.alive)
        return True

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines() if self.log.exists() else []
        return "\n".join(line[:500] for line in lines[-5:])

    def trim_log(self) -> None:
        """The daemon keeps its log open for appending, so the file is emptied, not replaced."""
        if self.log.exists() and self.log.stat().st_size > LOG_LIMIT:
            with self.log.open("r+b") as log:
                log.seek(-LOG_LIMIT, os.SEEK_END)
                latest = log.read(LOG_LIMIT)
                log.truncate(0)
            self.log.with_suffix(".log.1").write_bytes(latest)
