"""Run a job's child process, join it after a crash, or start another where it was cut off."""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import iterion_temporal
from iterion_temporal.engine.steps import NETWORK_TRANSIENT, OUTCOME_UNKNOWN, Usage
from iterion_temporal.errors import NodeError
from iterion_temporal.files import write_durably
from iterion_temporal.lang.ir import Agent
from iterion_temporal.sandboxing import sandbox_for

from ..commands.detached import Options, run_detached
from ..commands.process import Process
from ..context import Plan, StepContext
from ..receipts import Records
from .job import Ending, Event, Job, Progress

_MOST_CHILDREN = 10
# Neither the project's own modules nor its PYTHONPATH may shadow ours.
_CHILD = (sys.executable, "-E", "-P", "-X", "utf8", "-m", f"{__package__}.child")
_CUT_OFF = (
    "You were interrupted. What you did is still in place, so do not do it again; check what state "
    "things are in, and go on with your task. If it is done, give your final answer again."
)
# The variable that moves the CLI's folder, its usual name, and the file with the login
_HOMES = {
    "claude_code": ("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
    "codex": ("CODEX_HOME", ".codex", "auth.json"),
}


class _Listener:
    """Takes in what the children print, and keeps their progress for any later try."""

    def __init__(self, context: StepContext, file: Path, progress: Progress) -> None:
        self.context, self.file, self.progress = context, file, progress
        with suppress(FileNotFoundError):
            self.progress = Progress.model_validate_json(file.read_bytes())
        self.ending: Ending | None = None
        self.counted = Usage()  # of the current child

    async def take(self, line: str) -> None:
        try:
            event = Event.model_validate_json(line)
        except ValueError:
            return  # the last line of a child that was killed
        self.context.progress = event.status or self.context.progress
        self.ending = event.ending or self.ending
        if event.note:
            self.context.notes.append(event.note)
        if event.usage:
            self.context.spend(event.usage.plus(self.counted, times=-1))
            self.counted = event.usage
        if event.progress and event.progress != self.progress:
            self.progress = event.progress
            await asyncio.to_thread(
                write_durably, self.file, event.progress.model_dump_json().encode()
            )


async def run_job(
    context: StepContext, speaker: Agent, job: Job, env: Mapping[str, str], conversation: str
) -> tuple[Progress, Ending]:
    records = Records.of(context)
    file = records.folder / f"{conversation}.progress"
    listener = await asyncio.to_thread(_Listener, context, file, job.progress)
    options = await asyncio.to_thread(_options, context.plan, speaker, job.backend, env)
    for number in range(_MOST_CHILDREN):
        listener.counted = Usage()
        process = Process(records.scratch / f"agent{number}")
        options |= Options(
            name=process.prefix.name,
            stdin=_taken_up(job, listener.progress).model_dump_json(),
            on_line=listener.take,
        )
        try:
            finished = await run_detached(context, _CHILD, **options)
        except NodeError as error:
            if error.code != OUTCOME_UNKNOWN:
                raise
        else:
            if finished.code < 128 and not listener.ending:
                said = context.plan.secrets.hide(finished.stderr)[-3000:]
                raise NodeError(f"{job.backend} could not be run: {said}")
        if listener.ending:
            return listener.progress, listener.ending
        if not records.has_intent(f"agent{number + 1}"):
            await process.end()  # its CLI may have survived
        context.note("delegate_retry", backend=job.backend, attempt=number + 1, error="cut off")
    raise NodeError(f"{job.backend} was killed {_MOST_CHILDREN} times", NETWORK_TRANSIENT)


def _taken_up(job: Job, progress: Progress) -> Job:
    if not progress.heard:
        return job
    recent = "".join(f"\n- {call}" for call in progress.recent)
    message = _CUT_OFF + (recent and f" Your last tool calls, which may have had effect:{recent}")
    changes = {"session": progress.session or job.session, "fork": False, "message": message}
    return job.model_copy(update={**changes, "progress": progress})


def _options(plan: Plan, speaker: Agent, backend: str, env: Mapping[str, str]) -> Options:
    if not (sandbox := sandbox_for(plan.launch, speaker.sandbox, plan.env)):
        return Options(env=env)
    # Of the user's own folder the CLI gets only the login: hooks written there would run outside.
    variable, usual, name = _HOMES[backend]
    login = Path(env.get(variable) or Path(env.get("HOME", "/"), usual), name).resolve()
    home = plan.private / "sandbox" / backend
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (home / name).symlink_to(login)
    ours = [Path(iterion_temporal.__file__).parent, Path(__file__).parents[1]]
    libraries = [path for path in sys.path if path.endswith("-packages")]
    return Options(
        env={**env, variable: str(home)},
        sandbox=sandbox,
        readable=[sys.prefix, sys.base_prefix, *libraries, *ours],
        writable=[home, login],
    )
