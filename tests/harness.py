"""Drive the installed `iterion` command as a user does, cut off from this machine's settings."""

import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from iterion_temporal.service import programs
from iterion_temporal.service.control import Service
from iterion_temporal.store import Store

ITERION = Path(sys.executable).with_name("iterion")
AGENT_PROGRAMS = ("claude", "codex")
SYSTEM_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin")


def until(condition, timeout=60, interval=0.05):
    """Wait for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            code = getattr(condition, "__code__", None)
            where = f"{code.co_filename}:{code.co_firstlineno}" if code else condition
            raise AssertionError(f"still false after {timeout} s: {where}")
        time.sleep(interval)
    return value


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(*pids):
    """`kill -9` them at one moment: none gets the chance to notice another's death."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            assert pid > 1
            os.kill(pid, number)
    until(lambda: not any(map(alive, pids)))


@functools.cache
def temporal_program():
    with ThreadPoolExecutor(1) as thread:  # installing needs a thread without an event loop
        return thread.submit(programs.find_temporal).result()


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        """The one document of a command that was given --json."""
        try:
            return json.loads(self.stdout)
        except ValueError:
            raise AssertionError(f"stdout is not one JSON document: {self}") from None


class Running(subprocess.Popen):
    """A command in a process group of its own. Its output goes to files, so it never blocks."""

    def __init__(self, command, folder, input=None, **options):
        self._files = Path(tempfile.mkdtemp(dir=folder))
        (self._files / "in").write_text(input or "")
        with (
            open(self._files / "in") as stdin,
            open(self._files / "out", "w") as stdout,
            open(self._files / "err", "w") as stderr,
        ):
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            super().__init__(list(map(str, command)), start_new_session=True, **streams | options)

    @property
    def out(self):
        """What it has printed so far."""
        return (self._files / "out").read_text(errors="replace")

    @property
    def err(self):
        return (self._files / "err").read_text(errors="replace")

    def result(self, timeout=120):
        try:
            return Result(self.wait(timeout), self.out, self.err)
        except subprocess.TimeoutExpired:
            self.end()
            raise AssertionError(f"{self.args} hung:\n{self.out}\n{self.err}") from None

    def end(self):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.wait()


class Machine:
    """A user's home folder and a store, whose service starts with the first command."""

    def __init__(self, root):
        self.root = Path(root).resolve()
        self.home = self.root / "home"
        self.home.mkdir()
        self.store = Store(self.root / "store")
        self.service = Service(self.store)
        self.env = {
            "HOME": str(self.home),
            "PATH": _path(self.root / "bin"),
            "LANG": "C.UTF-8",
            "ITERION_STORE_DIR": str(self.store.root),
            "GIT_CEILING_DIRECTORIES": str(self.root.parent),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        (self.home / ".gitconfig").write_text(
            "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
        )

    def pids(self):
        """Of the service's live processes, by name: supervisor, server and worker."""
        daemons = (self.service.supervisor, self.service.server, self.service.worker)
        return {daemon.name: pid for daemon in daemons if (pid := daemon.pid)}

    def close(self):
        down = subprocess.run([ITERION, "down"], env=self.env, cwd=self.root, capture_output=True)
        assert down.returncode == 0, down.stderr


def _path(folder):
    """The system's programs without any agent CLI, after this Python and the cached Temporal."""
    folder.mkdir()
    (folder / "temporal").symlink_to(temporal_program())
    for name in ("python", "python3"):
        (folder / name).symlink_to(Path(sys.executable).resolve())
    path = [str(folder)]
    for system in SYSTEM_FOLDERS:
        if not any(shutil.which(name, path=system) for name in AGENT_PROGRAMS):
            path.append(system)
            continue
        for program in Path(system).iterdir():
            if program.name not in AGENT_PROGRAMS:
                with suppress(FileExistsError):
                    (folder / program.name).symlink_to(program)
    return os.pathsep.join(path)


class Iterion:
    """The command, in a project folder of its own.

    iterion.write("hello.bot", SOURCE)
    assert iterion("run", "hello.bot", "--json").json["status"] == "finished"
    running = iterion.start("run", "hello.bot", env={"NAME": "value"})
    """

    def __init__(self, machine, project):
        self.machine = machine
        self.store = machine.store
        self.project = Path(project).resolve()
        self.project.mkdir(parents=True, exist_ok=True)
        self.env = dict(machine.env)
        self._started = []

    def __call__(self, *arguments, timeout=120, **options):
        return self.start(*arguments, **options).result(timeout)

    def start(self, *arguments, **options):
        return self.spawn([ITERION, *arguments], **options)

    def spawn(self, command, env=None, cwd=None, **options):
        """Start any program as the user would. A variable set to None is left out."""
        cwd = self.project / (cwd or "")
        variables = {**self.env, "PWD": cwd, **(env or {})}
        env = {name: str(value) for name, value in variables.items() if value is not None}
        self._started.append(Running(command, self.machine.root, env=env, cwd=cwd, **options))
        return self._started[-1]

    def json(self, *arguments, **options):
        """The document of a command that must succeed."""
        result = self(*arguments, "--json", **options)
        assert result.code == 0, result
        return result.json

    def status(self, run_id):
        return self.json("inspect", "--run-id", run_id)["run"]["status"]

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def close(self):
        for process in self._started:
            process.end()
