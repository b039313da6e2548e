"""Confine a command: the workspace writable, the system read-only, the user's own files hidden.

The wrapper that records the command stays outside, and nothing ties the sandbox to the worker's
life. The network stays open.
"""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from iterion_temporal.lang.ir import Sandbox
from iterion_temporal.lang.variables import expand
from iterion_temporal.sandboxing import find_bubblewrap, secret_paths

from ..context import Plan

# Other people's files, and the sockets of services that would act outside the sandbox.
_HIDDEN = ("/home", "/root", "/run", "/var/tmp", "/mnt", "/media")


def confine(
    plan: Plan,
    sandbox: Sandbox,
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    readable: Sequence[str | Path],
    writable: Sequence[str | Path],
) -> tuple[list[str], dict[str, str]]:
    """The command line and environment that run `argv` in the sandbox. Blocks."""
    home = Path(plan.env.get("HOME") or Path.home()).resolve()
    own_home, own_tmp = _own_folders(plan)
    shared = [plan.folders.get(name) for name in ("PROJECT_SCRATCH_DIR", "PROJECT_MEMORY_DIR")]
    for folder in filter(None, shared):
        Path(folder).mkdir(parents=True, exist_ok=True)
    attachments = [each["path"] for each in plan.setup.attachments.values()]
    repository = plan.setup.worktree.repository if plan.setup.worktree else plan.setup.work_dir

    # What each path is inside. A later entry wins, and a deeper one is mounted over its parents.
    mounts: dict[Path, list[str]] = {}
    for path in (*_HIDDEN, plan.store.root, plan.store.private.parent):
        if os.path.isdir(path):
            mounts[Path(path).resolve()] = ["--tmpfs"]
    mounts |= {Path("/proc"): ["--proc"], Path("/dev"): ["--dev"]}
    mounts[Path("/tmp")] = ["--bind", str(own_tmp)]
    if home != Path("/"):
        mounts[home] = ["--bind", str(own_home)]
    resolver = Path("/etc/resolv.conf").resolve()  # often a link into /run
    for kind, paths in (
        ("--ro-bind", [resolver, _bundle(plan, home), *attachments, *readable]),
        ("--bind", [plan.work_dir, _git_folder(repository), *shared, *writable]),
        ("--ro-bind", _obeyed_by_git(plan, _git_folder(repository))),
    ):
        for source in filter(None, paths):
            if os.path.exists(source):
                mounts[Path(source).resolve()] = [kind, str(source)]
    inside = secret_paths(plan.program, plan.private, sandboxed=True)
    for name, file in secret_paths(plan.program, plan.private, sandboxed=False).items():
        if os.path.exists(file):
            mounts[Path(inside[name]).resolve()] = mounts[Path(file).resolve()] = [
                "--ro-bind",
                file,
            ]

    command = [find_bubblewrap(plan.env), "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
    command += _system(Path("/"), mounts)
    for target in sorted(mounts, key=lambda target: len(target.parts)):
        command += [*mounts[target], str(target)]
    command += ["--remount-ro", "/", "--chdir", str(cwd), "--", *argv]
    added = {name: _expand_local(value, plan.env) for name, value in sandbox.env.items()}
    return command, {**env, "TMPDIR": "/tmp", **added}


def _system(folder: Path, mounts: Mapping[Path, object]) -> Iterator[str]:
    """Show `folder` read-only. One that needs a new mount point is rebuilt from its entries."""
    for entry in folder.iterdir():
        if entry in mounts:
            continue
        if entry.is_symlink():
            yield from ("--symlink", os.readlink(entry), str(entry))
        elif any(entry in target.parents and not target.exists() for target in mounts):
            yield from _system(entry, mounts)
        else:
            yield from ("--ro-bind-try", str(entry), str(entry))


def _bundle(plan: Plan, home: Path) -> Path | None:
    """The bot's folder, unless that would show all of home, or lock part of the workspace."""
    if not (written := plan.folders.get("BUNDLE_DIR")):
        return None
    folder = Path(written)
    is_too_wide = folder == Path("/tmp") or home.is_relative_to(folder)
    is_shown = folder.is_relative_to(plan.work_dir) and not folder.is_relative_to(plan.store.root)
    return None if is_too_wide or is_shown else folder


def _obeyed_by_git(plan: Plan, git_folder: str) -> list[Path]:
    """Through these, a command could have git run a program later, outside the sandbox."""
    if not git_folder:
        return []
    (hooks := Path(git_folder, "hooks")).mkdir(exist_ok=True)
    found = [hooks, Path(git_folder, "config")]
    if worktree := plan.setup.worktree:
        own = Path(_git("-C", worktree.path, "rev-parse", "--absolute-git-dir"))
        found += [Path(worktree.path, ".git"), own / "commondir"]
    return found


def _own_folders(plan: Plan) -> tuple[Path, Path]:
    """A home and a /tmp that last as long as the run. Commits still carry the user's name."""
    home, tmp = plan.private / "sandbox" / "home", plan.private / "sandbox" / "tmp"
    if not tmp.is_dir():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        for setting in ("user.name", "user.email"):
            if value := _git("config", "--global", setting, env=plan.env):
                _git("config", "--file", str(home / ".gitconfig"), setting, value)
        tmp.mkdir(mode=0o700, exist_ok=True)
    return home, tmp


@lru_cache(maxsize=256)
def _git_folder(repository: str) -> str:
    return _git("-C", repository, "rev-parse", "--path-format=absolute", "--git-common-dir")


def _git(*arguments: str, env: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(["git", *arguments], env=env, capture_output=True, text=True)
    except FileNotFoundError:
        return ""
    return done.stdout.strip()


def _expand_local(value: str, env: Mapping[str, str]) -> str:
    return expand(value.replace("${localEnv:", "${"), env, bare=False)
