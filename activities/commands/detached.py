"""Run a program once for a step: start it, or join the one that an earlier worker started."""

import asyncio
import inspect
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack

from iterion_temporal.engine.steps import INTERRUPTED
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Sandbox
from iterion_temporal.secrets import Sink
from iterion_temporal.store import run_folder_name

from ..context import StepContext
from ..receipts import Records, cut_off
from .bubblewrap import confine
from .process import GRACE_SECONDS, MAX_OUTPUT, Process
from .secret_files import provide_secret_files

_LOOK_SECONDS = 0.25
_LINE_LOOK_SECONDS = 0.05
_SLIGHT_BYTES = 2**16  # read sooner than a thread could be woken


@dataclass(frozen=True)
class Finished:
    """The output is raw: hide its secrets before cutting it, or showing it to a model."""

    code: int
    stdout: str
    stderr: str
    timed_out: bool = False


class Options(TypedDict, total=False):
    name: str  # tells a step's processes apart
    cwd: str | Path | None  # the run's working directory by default
    env: Mapping[str, str] | None  # the whole environment; the run's by default
    stdin: str | bytes | None
    timeout: float | None  # counted from the start, also across workers
    sandbox: Sandbox | None
    readable: Sequence[str | Path]  # more paths to show in the sandbox
    writable: Sequence[str | Path]
    merge_stderr: bool
    # Gets each line of stdout, without its newline, and from the first again after a re-attach.
    # That holds for a program that was cut off too. It may be async.
    on_line: Callable[[str], object] | None


@dataclass(frozen=True)
class Invocation:
    argv: Sequence[str]  # anyone on the machine can read these, so no secrets
    files: Mapping[str, str]  # written first, and readable in the sandbox


async def run_detached(
    context: StepContext, argv: Sequence[str | Path], **options: Unpack[Options]
) -> Finished:
    """Raises NodeError(OUTCOME_UNKNOWN) if the program was started before and left no result.

    Cancelling this does not end the program: whatever still runs is ended with the step.
    """
    return await run_built(context, lambda _: Invocation([*map(str, argv)], {}), options)


async def run_built(
    context: StepContext, build: Callable[[Process], Invocation], options: Options
) -> Finished:
    """`build` is called in a thread, and only if the program has yet to start."""
    records = Records.of(context)
    process = Process(records.scratch / run_folder_name(options.get("name") or "main"))
    starting = asyncio.ensure_future(
        asyncio.to_thread(_start, context, records, process, build, options)
    )
    try:
        child = await asyncio.shield(starting)
    except asyncio.CancelledError:
        await asyncio.gather(starting, return_exceptions=True)  # or a stop would miss the process
        raise
    lines = _Lines(process, options.get("on_line"))
    await _follow(process, lines, options.get("timeout"))
    await lines.deliver(last=True)
    collect = partial(_collect, context, process, child)
    is_slight = process.has("done") and process.size("out") + process.size("err") < _SLIGHT_BYTES
    finished = collect() if is_slight else await asyncio.to_thread(collect)
    if finished is None:
        if child:
            await process.end()  # only the wrapper may have been killed
            await lines.deliver(last=True)
        raise cut_off(f"a command of '{context.step.node}'")
    return finished


def sink_of(context: StepContext) -> Sink:
    return "command" if context.step.work.kind == "command" else "agent"


def _start(
    context: StepContext,
    records: Records,
    process: Process,
    build: Callable[[Process], Invocation],
    options: Options,
) -> subprocess.Popen[bytes] | None:
    plan, name, sandbox = context.plan, process.prefix.name, options.get("sandbox")
    # A worker that died between the intent and the start left proof that nothing ran.
    declared = records.has_intent(name)
    if declared and (process.is_alive() or process.has("pid") or not process.is_from_here()):
        return None
    cwd = Path(plan.setup.work_dir, options.get("cwd") or "")
    if not cwd.is_dir():
        raise NodeError(f"the working directory {cwd} does not exist")
    invocation = build(process)
    given = options.get("env")
    env = plan.secrets.environment_for(sink_of(context), plan.env if given is None else given)
    env |= provide_secret_files(plan, sandboxed=sandbox is not None)
    records.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path, text in invocation.files.items():
        with open(path, "wb") as file:
            file.write(_encode(text))
    if stdin := options.get("stdin"):
        process.write("in", _encode(stdin) if isinstance(stdin, str) else stdin)
    argv = invocation.argv
    if sandbox:
        readable = [*invocation.files, *options.get("readable", ())]
        argv, env = confine(plan, sandbox, argv, cwd, env, readable, options.get("writable", ()))
    with process.held(plan.run_id) as alive:
        if not declared and not records.declare_intent(name):
            return None
        stdin_file = process.file("in") if stdin else os.devnull
        return process.spawn(alive, argv, cwd, env, stdin_file, options.get("merge_stderr", False))


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")  # as the environment's values were decoded


async def _follow(process: Process, lines: "_Lines", timeout: float | None) -> None:
    exited_at = None
    owner = process.owner() if timeout else None
    while not await process.wait(_LINE_LOOK_SECONDS if lines.wanted else _LOOK_SECONDS):
        await lines.deliver()
        if process.has("code"):
            # Something that the command left in the background still holds its output.
            exited_at = exited_at or time.monotonic()
            if time.monotonic() - exited_at >= GRACE_SECONDS:
                return await process.end("done")
        elif _is_too_long(process):
            return await process.end()
        elif timeout and owner and time.time() >= owner.started + timeout:
            return await process.end("late")
    return None


def _is_too_long(process: Process) -> bool:
    return max(process.size("out"), process.size("err")) > MAX_OUTPUT


def _collect(
    context: StepContext, process: Process, child: subprocess.Popen[bytes] | None
) -> Finished | None:
    if child:
        child.wait()
    if process.has("stopped"):
        raise NodeError("stopped on request", INTERRUPTED)
    if _is_too_long(process):
        raise NodeError(
            f"a command of '{context.step.node}' was ended after it printed {MAX_OUTPUT >> 20} MiB;"
            " have it write that much to a file"
        )
    if process.has("lost") or (child and process.number("pid") is None):
        raise NodeError(
            f"the output of '{context.step.node}' cannot be saved in {context.plan.private}; "
            "is the disk full?"
        )
    code, late = process.exit_code(), process.has("late")
    if code is None and not late:
        return None
    stdout, stderr = (process.read(kind).decode(errors="replace") for kind in ("out", "err"))
    return Finished(137 if code is None else code, stdout, stderr, late)


class _Lines:
    def __init__(self, process: Process, receiver: Callable[[str], object] | None) -> None:
        self.wanted = receiver is not None
        self._process, self._receiver, self._offset = process, receiver, 0

    async def deliver(self, last: bool = False) -> None:
        while self._receiver and self._process.size("out") > self._offset:
            if not (lines := await asyncio.to_thread(self._read, last)):
                return
            for line in lines:
                if inspect.isawaitable(result := self._receiver(line)):
                    await result

    def _read(self, last: bool) -> list[str]:
        with open(self._process.file("out"), "rb") as file:
            file.seek(self._offset)
            lines = file.readlines(2**16)
        if lines and not last and not lines[-1].endswith(b"\n"):
            lines.pop()
        self._offset += sum(map(len, lines))
        return [line.removesuffix(b"\n").decode(errors="replace") for line in lines]
