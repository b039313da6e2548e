"""Run git, and keep snapshots of a worktree. Every call here blocks."""

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from .errors import BadInput, NodeError
from .store import run_folder_name

# Agents can write hooks, so none is run here. Nor is anything that outlives the command.
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "maintenance.auto=false")
# Set when iterion is itself started from a hook. They would point git at another checkout.
_LOCATORS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_BAD_BRANCH = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/]|[/.]$|(^|/)\.|\.lock(/|$)|^(HEAD|@)?$"
)
_SNAPSHOT_AUTHOR = "snapshot@iterion.invalid"
LARGEST_UNTRACKED_FILE = 20 * 2**20


class GitError(NodeError):
    pass


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str]
    lock: tuple[int, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *arguments: str, stdin: str = "") -> str:
        code, output, errors = self.run(*arguments, stdin=stdin)
        if code:
            raise GitError(f"git {arguments[0]} failed: {errors.strip()[-1000:]}")
        return output.removesuffix("\n")

    def find(self, *arguments: str) -> str:
        """The answer to a question that may have none."""
        code, output, _ = self.run(*arguments)
        return "" if code else output.removesuffix("\n")

    def run(self, *arguments: str, stdin: str = "") -> tuple[int, str, str]:
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        env = {name: value for name, value in self.env.items() if name not in _LOCATORS}
        try:
            # If the worker is killed, git still finishes, and holds the lock until it has.
            done = subprocess.run(
                ["git", "--no-optional-locks", "-C", str(self.folder), *settings, *arguments],
                input=os.fsencode(stdin),
                capture_output=True,
                env={**env, **self.variables, "LC_ALL": "C"},
                start_new_session=True,
                pass_fds=self.lock,
            )
        except OSError as error:
            raise GitError(f"cannot run git: {error}") from error
        return done.returncode, os.fsdecode(done.stdout), done.stderr.decode(errors="replace")

    def at(self, folder: str | Path) -> "Git":
        return replace(self, folder=Path(folder))

    def setting(self, **variables: str) -> "Git":
        return replace(self, variables={**self.variables, **variables})

    def as_person(self, name: str, email: str) -> "Git":
        return self.setting(
            GIT_AUTHOR_NAME=name,
            GIT_AUTHOR_EMAIL=email,
            GIT_COMMITTER_NAME=name,
            GIT_COMMITTER_EMAIL=email,
        )

    def commit_of(self, name: str) -> str:
        return self.find("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def branch(self) -> str:
        """Empty when HEAD is detached."""
        return self.find("symbolic-ref", "-q", "HEAD").removeprefix("refs/heads/")

    def contains(self, descendant: str, commit: str) -> bool:
        return not self.run("merge-base", "--is-ancestor", commit, descendant)[0]

    def changes(self, *options: str) -> dict[str, str]:
        """Each path that differs from HEAD, with its two status letters (`??` if untracked)."""
        listing = self("status", "--porcelain", "-z", "--no-renames", "-uall", *options)
        return {entry[3:]: entry[:2] for entry in listing.split("\0") if entry}

    @contextmanager
    def alone(self) -> Iterator["Git"]:
        """Take turns with every other run that changes this repository."""
        with (self.folder / self("rev-parse", "--git-common-dir") / "iterion-turn").open("a") as f:
            fcntl.flock(f, fcntl.LOCK_EX)
            try:
                yield replace(self, lock=(f.fileno(),))
            finally:
                fcntl.flock(f, fcntl.LOCK_UN)


def check_branch_name(name: str) -> None:
    if _BAD_BRANCH.search(name):
        raise BadInput(f"{name!r} is not a valid branch name (see git check-ref-format)")


def snapshot(worktree_path: str | Path, env: Mapping[str, str]) -> str:
    """A commit of HEAD plus the uncommitted files. The index and the files are left as they are."""
    git = Git(Path(worktree_path), env)
    index, head = git("rev-parse", "--git-path", "index", "HEAD").rsplit("\n", 1)
    paths = [
        path
        for path, status in git.changes().items()
        if status != "??" or _is_small(git.folder / path)
    ]
    if not paths:
        return head
    with tempfile.TemporaryDirectory() as scratch:
        copy = git.setting(GIT_INDEX_FILE=shutil.copy2(git.folder / index, scratch))
        names = "".join(f"{path}\0" for path in paths)
        copy("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=names)
        tree = copy("write-tree")
    author = git.as_person("iterion", _SNAPSHOT_AUTHOR)
    return author("commit-tree", tree, "-p", head, "-m", "Uncommitted files")


def head_of_snapshot(git: Git, commit: str) -> str:
    if not git.commit_of(commit):
        raise GitError(f"the snapshot {commit} is no longer in the repository {git.folder}")
    author, parent = git("log", "-1", "--format=%ae%n%P", commit).split("\n")
    return parent if author == _SNAPSHOT_AUTHOR else commit


def keep_snapshot(git: Git, run_id: str, name: str, commit: str) -> str:
    """Keep `commit` from garbage collection. Returns the first one kept under this name."""
    ref = f"{_snapshots(run_id)}/{run_folder_name(name)}"
    return (
        git("rev-parse", "--verify", ref) if git.run("update-ref", ref, commit, "")[0] else commit
    )


def forget_snapshots(repository: str | Path, run_id: str) -> None:
    git = Git(Path(repository), os.environ)
    if orders := git.find("for-each-ref", "--format=delete %(refname)", _snapshots(run_id)):
        git("update-ref", "--stdin", stdin=f"{orders}\n")


def _snapshots(run_id: str) -> str:
    return f"refs/iterion/{run_folder_name(run_id)}"


def _is_small(path: Path) -> bool:
    try:
        return path.lstat().st_size <= LARGEST_UNTRACKED_FILE
    except FileNotFoundError:
        return False
