"""The process that drives an agent CLI through one job.

It stands apart from the worker so that it outlives a crash, and because both SDKs hand their own
environment on to the CLI.
"""

import asyncio
import gc
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

from iterion_temporal.engine.steps import Failure
from iterion_temporal.errors import NodeError

from .job import Ending, Job
from .warden import SessionMissing, Warden

Driver = Callable[[Job, Warden, Path], Awaitable[Ending]]
_DRIVERS = {"claude_code": ".claude", "codex": ".codex"}


async def carry_out(drive: Driver, job: Job, warden: Warden, scratch: Path) -> Ending:
    if job.progress.pause:  # an earlier child got this far before it was cut off
        return Ending()
    try:
        return await drive(job, warden, scratch)
    except SessionMissing:
        warden.progress.degraded = True
        warden.note("session_degraded", session=job.session, reason="the session was not found")
        message = "\n\n".join(dict.fromkeys(filter(None, [job.task, job.message])))
        return await drive(
            job.model_copy(update={"session": "", "message": message}), warden, scratch
        )


async def supervise(drive: Driver, job: Job, scratch: Path) -> None:
    warden = Warden(job)
    work = asyncio.create_task(carry_out(drive, job, warden, scratch))
    watch = asyncio.create_task(warden.watch())
    await asyncio.wait([work, watch], return_when=asyncio.FIRST_COMPLETED)
    try:
        if watch.done():
            work.cancel()
            for cli in psutil.Process().children():  # its SDK would let it go on for seconds
                with suppress(psutil.Error):
                    cli.terminate()
            await asyncio.wait([work])
            raise watch.result()
        ending = work.result()
        if warden.trouble:
            raise warden.trouble
    except NodeError as error:
        ending = Ending(failure=Failure(code=error.code, message=str(error)))
    warden.emit(progress=warden.progress, usage=warden.usage, ending=ending)


def main() -> None:
    job = Job.model_validate_json(sys.stdin.buffer.read())
    # The job holds secrets that the agent may not have.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    gc.disable()  # collecting takes a third of an SDK's import
    drive = import_module(_DRIVERS[job.backend], __package__).drive
    gc.freeze()
    gc.enable()
    with tempfile.TemporaryDirectory(prefix="iterion-") as folder:
        asyncio.run(supervise(drive, job, Path(folder)))


if __name__ == "__main__":
    main()
