"""Tools that run a program: any command, or one of git's that only read."""

import uuid
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from ..commands import Finished, run_detached, run_shell
from .bench import Bench, ToolError
from .definitions import tool
from .journal import in_thread

_OUTPUT_SHARE = 0.3  # of the usual limit: most of what commands print is noise
_GIT_SECONDS = 60
_GIT = ("git", "--no-optional-locks", "--no-pager", "--literal-pathspecs", "-c", "color.ui=never")
_Revision = Annotated[
    str, Field(pattern=r"^([\w@][\w@./~^{}+-]*)?$", description="Such as HEAD~1 or main...HEAD")
]


@tool(
    "Run a bash command in the working folder, with no input. Nothing carries over to the next "
    "call, and whatever it leaves running in the background is ended.",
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
    return await _report(bench, done, timeout, int(bench.limit * _OUTPUT_SHARE))


run_command = replace(bash, name="run_command")


@tool("Show the branch, and which files are changed or untracked.")
async def git_status(bench: Bench) -> str:
    return await _git(bench, "", ".", "status", "--short", "--branch")


@tool("Show changes to tracked files since a revision: by default, all that are not committed.")
async def git_diff(
    bench: Bench, revision: _Revision = "HEAD", path: str = ".", staged: bool = False
) -> str:
    options = ["--no-ext-diff", "--no-textconv", *["--cached"] * staged]
    return await _git(bench, revision, path, "diff", *options) or "There are no changes."


@tool("List recent commits.")
async def git_log(
    bench: Bench, revision: _Revision = "", path: str = ".", limit: Annotated[int, Field(ge=1)] = 20
) -> str:
    return await _git(bench, revision, path, "log", f"-{limit}", "--format=%h %as %an: %s")


async def _git(bench: Bench, revision: str, path: str, *arguments: str) -> str:
    bench.path(revision)  # outside a repository, git would take it for a file
    place = bench.path(path)
    whole = place == bench.root and (place / ".git").exists()
    done = await run_detached(
        bench.context,
        [*_GIT, *arguments, *filter(None, [revision]), "--", *([] if whole else [str(place)])],
        name=uuid.uuid4().hex,  # it only reads, so a later attempt simply runs it again
        timeout=_GIT_SECONDS,
        sandbox=bench.sandbox,
        merge_stderr=True,
    )
    return await _report(bench, done, _GIT_SECONDS, bench.limit)


async def _report(bench: Bench, done: Finished, timeout: float, limit: int) -> str:
    output = await in_thread(lambda: bench.clipped(done.stdout, limit), unstoppable=True)
    if done.timed_out:
        raise ToolError(f"the command was ended at its timeout of {timeout:g} s\n{output}")
    if done.code:
        raise ToolError(f"the command exited with status {done.code}\n{output}")
    return output
