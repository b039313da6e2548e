"""Tools that run a program: any command, or one of git's that only read."""

import uuid
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import Field

from .. import git_reading
from ..commands import Finished, run_detached, run_shell
from .bench import Bench, ToolError
from .definitions import tool
from .journal import in_thread

_OUTPUT_SHARE = 0.3  # of the usual limit: most of what commands print is noise
_GIT_SECONDS = 60
_GIT = ("git", "--no-optional-locks", "--no-pager", "-c", "color.ui=never")
_Revision = Annotated[
    str, Field(pattern=git_reading.REVISION, description="Such as HEAD~1 or main...HEAD")
]


@tool(
    "Run a bash command in the working folder, with no input. Nothing carries over to the next "
    "call. A background process lives on only if its output is redirected (`server >log 2>&1 &`).",
    writes=True,
)
async def bash(
    bench: Bench,
    command: str,
    timeout: Annotated[float, Field(gt=0, le=86_400, description="In seconds")] = 300,
) -> str:
    done = await run_shell(
        bench.context, command, timeout=timeout, sandbox=bench.sandbox, merge_stderr=True
    )
    limit = int(bench.limit * _OUTPUT_SHARE)
    output = await in_thread(lambda: bench.clipped(done.stdout, limit), unstoppable=True)
    _check(done, timeout, output)
    return output


run_command = replace(bash, name="run_command")


@tool("Show the branch, and which files are changed or untracked.")
async def git_status(bench: Bench) -> str:
    return await git_reading.status(partial(_git, bench), _place(bench, "."))


@tool("Show changes to tracked files since a revision: by default, all that are not committed.")
async def git_diff(
    bench: Bench, revision: _Revision = "HEAD", path: str = ".", staged: bool = False
) -> str:
    bench.path(revision)  # git would take one that leads outside for a file
    git, place = partial(_git, bench), _place(bench, path)
    return await git_reading.diff(git, bench.conceals, revision, place, staged)


@tool("List recent commits.")
async def git_log(
    bench: Bench, revision: _Revision = "", path: str = ".", limit: Annotated[int, Field(ge=1)] = 20
) -> str:
    return await git_reading.log(partial(_git, bench), revision, _place(bench, path), limit)


def _place(bench: Bench, path: str) -> str:
    """Empty for the whole repository, since a path would hide merges and empty commits."""
    place = bench.path(path)
    return "" if place == bench.root and (place / ".git").exists() else str(place)


async def _git(bench: Bench, *arguments: str) -> str:
    done = await run_detached(
        bench.context,
        [*_GIT, *arguments],
        name=uuid.uuid4().hex,  # it only reads, so a later attempt simply runs it again
        timeout=_GIT_SECONDS,
        sandbox=bench.sandbox,
    )
    _check(done, _GIT_SECONDS, done.stderr)
    return done.stdout


def _check(done: Finished, timeout: float, said: str) -> None:
    if done.timed_out:
        raise ToolError(f"the command was ended at its timeout of {timeout:g} s\n{said}")
    if done.code:
        raise ToolError(f"the command exited with status {done.code}\n{said}")
