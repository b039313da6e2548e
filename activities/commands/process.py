"""A process that outlives the worker, and the files through which any worker can follow it.

The files share one prefix, in the step's private folder:

    .alive    a FIFO that the wrapper holds open. It needs no polling, and cannot be fooled by a
              reused pid or a reboot
    .owner    which run started it, on which machine and when
    .pid      written before the command starts: without it, the command never ran
    .out .err the output, copied from pipes, as `> /dev/stdout` would truncate a plain file
    .code     the exit status
    .done     the output has been copied to its end
    .lost     the output could not all be saved
    .synced   all of these are on the disk
    .stopped, .late   we ended it, on request or for its timeout
    .signalled        its whole group was told to end, as happens when the machine shuts down
"""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

MAX_OUTPUT = 256 * 2**20
GRACE_SECONDS = 2.0

# Arguments: the prefix, the size limit in blocks, cat, stdin, and the command. It sets no variable,
# so the command's environment is the one given. It outlasts a signal sent to the group.
# While the worker lives its receipt follows at once, so only an orphan pays for syncing.
_WRAPPER = """
trap '' HUP INT TERM
set -C; echo $$ >"$1.pid" || exit; set +C
save() { ulimit -c 0; ulimit -f "$2"; export LC_ALL=C; exec "$3" >"$1.$4"; }
run() {
  trap ': >"$1.signalled"' HUP INT TERM
  (exec <"$4" 2>&%s 3>&-; shift 4; exec "$@")
  echo $? >"$1.code"
}
{ run "$@" | save "$1" "$2" "$3" out || : >"$1.lost"; } 3>&1 |
  save "$1" "$2" "$3" err || : >"$1.lost"
: >"$1.done"
kill -0 $PPID && exit
command -p sync "$1.out" "$1.err" "$1.code" && : >"$1.synced" && command -p sync "${1%%/*}"
"""


class Owner(NamedTuple):
    run_id: str
    machine: str
    started: float


@cache
def machine() -> str:
    """Equal for two workers if process ids mean the same to both, and no reboot lay between."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return f"{socket.gethostname()}/{psutil.boot_time():.0f}"


class Process:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix

    def file(self, kind: str) -> str:
        return f"{self.prefix}.{kind}"  # not a Path, which would cost more than most uses of it

    def read(self, kind: str) -> bytes:
        try:
            with open(self.file(kind), "rb", buffering=0) as file:
                return file.read()
        except FileNotFoundError:
            return b""

    def write(self, kind: str, data: bytes = b"") -> None:
        with open(self.file(kind), "wb") as file:
            file.write(data)

    def has(self, kind: str) -> bool:
        return os.path.exists(self.file(kind))

    def number(self, kind: str) -> int | None:
        return int(text) if (text := self.read(kind).strip()).isdigit() else None

    def size(self, kind: str) -> int:
        try:
            return os.path.getsize(self.file(kind))
        except FileNotFoundError:
            return 0

    def owner(self) -> Owner | None:
        try:
            return Owner(*json.loads(self.read("owner")))
        except ValueError:
            return None

    def is_from_here(self) -> bool:
        """Whether its pid can be used, and its files believed although they were never synced."""
        return (owner := self.owner()) is not None and owner.machine == machine()

    def exit_code(self) -> int | None:
        """None if it was cut off."""
        is_whole = self.has("synced") or (self.has("done") and self.is_from_here())
        code = self.number("code") if is_whole else None
        return None if code and code > 128 and self.has("signalled") else code

    @contextmanager
    def held(self, run_id: str) -> Iterator[int]:
        """Make the files and look alive, ahead of `spawn`."""
        with suppress(FileExistsError):
            os.mkfifo(self.file("alive"), 0o600)
        descriptor = os.open(self.file("alive"), os.O_RDWR)
        try:
            self.write("owner", json.dumps(Owner(run_id, machine(), time.time())).encode())
            yield descriptor
        finally:
            os.close(descriptor)

    def spawn(
        self,
        alive: int,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdin: str,
        merge_stderr: bool,
    ) -> subprocess.Popen[bytes]:
        # dash would drop variables such as `my.setting` and bash's exported functions.
        plain_names = all(name.isascii() and name.isidentifier() for name in env)
        shell = ["/bin/sh"] if plain_names else [_program("bash"), "--posix"]
        wrapper = _WRAPPER % ("1" if merge_stderr else "3")
        blocks = MAX_OUTPUT // 512 + 1
        settings = [self.prefix, blocks, _program("cat"), stdin]
        # The FIFO is the wrapper's stderr, which the command does not inherit.
        return subprocess.Popen(
            [*shell, "-c", wrapper, "sh", *map(str, settings), *argv],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=alive,
            start_new_session=True,
        )

    def is_alive(self) -> bool:
        with self._listening() as descriptor:
            return descriptor is not None and _has_writer(descriptor)

    async def wait(self, seconds: float) -> bool:
        """Whether it is gone, after at most `seconds`."""
        loop = asyncio.get_running_loop()
        with self._listening() as descriptor:
            if descriptor is None or not _has_writer(descriptor):
                return True
            gone = asyncio.Event()
            loop.add_reader(descriptor, lambda: None if _has_writer(descriptor) else gone.set())
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await gone.wait()
            finally:
                loop.remove_reader(descriptor)
            return not _has_writer(descriptor)

    async def end(self, reason: str = "") -> None:
        """End its whole process group, gently at first. `reason` is left for whoever reads it."""
        if reason:
            with suppress(OSError):
                self.write(reason)
        while (group := self.number("pid")) is None:
            if await self.wait(0.01):
                return
        if not self.is_from_here():
            return
        deadline = time.monotonic() + GRACE_SECONDS
        _signal(group, signal.SIGTERM)
        _signal(group, signal.SIGCONT)
        await self.wait(GRACE_SECONDS)
        while time.monotonic() < deadline and await asyncio.to_thread(_has_members, group):
            await asyncio.sleep(0.05)
        _signal(group, signal.SIGKILL)
        await self.wait(GRACE_SECONDS)

    @contextmanager
    def _listening(self) -> Iterator[int | None]:
        try:
            descriptor = os.open(self.file("alive"), os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            yield None
            return
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def processes_in(scratch: Path) -> list[Process]:
    try:
        names = os.listdir(scratch)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [Process(scratch / name[:-6]) for name in names if name.endswith(".alive")]


async def end_processes(scratch: Path) -> bool:
    """End what a step has running. True if it had commands, and all had finished by themselves."""
    processes = processes_in(scratch)
    living = [process for process in processes if process.is_alive()]
    await asyncio.gather(*(each.end("done" if each.has("code") else "stopped") for each in living))
    return bool(processes) and all(
        each.has("code") and not each.has("stopped") for each in processes
    )


def _has_writer(descriptor: int) -> bool:
    try:
        while os.read(descriptor, 4096):
            pass  # the wrapper's own complaints, such as "Terminated"
    except BlockingIOError:
        return True
    return False


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _has_members(group: int) -> bool:
    for pid in psutil.pids():
        with suppress(ProcessLookupError, psutil.Error):
            if os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False


@cache
def _program(name: str) -> str:
    """The wrapper's own tools do not depend on the run's PATH."""
    return shutil.which(name, path=os.defpath) or shutil.which(name) or name
