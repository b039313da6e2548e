"""What the tools `git_status`, `git_diff` and `git_log` ask of git, on any backend."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from iterion_temporal.errors import NodeError

REVISION = r"^([\w@][\w@./~^{}+-]*)?$"  # no option, and no `HEAD:file`

RunGit = Callable[..., Awaitable[str]]  # takes git's arguments, and gives its output


async def status(git: RunGit, path: str = "") -> str:
    return await git("status", "--short", "--branch", *_about("", path))


async def log(git: RunGit, revision: str = "", path: str = "", limit: int = 20) -> str:
    return await git(
        "log", f"--max-count={limit}", "--format=%h %as %an: %s", *_about(revision, path)
    )


async def diff(
    git: RunGit,
    conceals: Callable[[Path], bool],
    revision: str = "HEAD",
    path: str = "",
    staged: bool = False,
) -> str:
    # This fails outside a repository, where `diff` would compare any two files.
    top = Path((await git("rev-parse", "--show-toplevel")).removesuffix("\n"))
    command = ["diff", "--no-ext-diff", "--no-textconv", "--no-relative", "--submodule=short"]
    command += ["--no-color", *["--cached"] * staged]
    about = _about(revision, path)
    names = await git(*command, "--name-only", "--no-renames", "-z", *about)
    withheld = [name for name in names.split("\0") if name and conceals(top / name)]
    shown = await git(*command, *about, *(f":(top,literal,exclude){name}" for name in withheld))
    if withheld:
        return f"{shown}\n[A permission rule withholds the changes to {', '.join(withheld)}]"
    return shown or "There are no changes."


def _about(revision: str, path: str) -> list[str]:
    if not re.fullmatch(REVISION, revision):
        raise NodeError(f"{revision!r} is not a revision such as HEAD~1 or main...HEAD")
    return [*filter(None, [revision]), "--", *([f":(literal){path}"] if path else [])]
