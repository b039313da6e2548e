"""A run's git worktree, from its creation to its merge.

Each change is written to a ledger beside the worktree before or as it is made, so any of this can
run again after a crash. Nothing is removed that holds the only copy of some work.
"""

import asyncio
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from iterion_temporal.engine.setup import Launch, Worktree
from iterion_temporal.engine.steps import Merge, Outcome, ReadDiff
from iterion_temporal.engine.values import as_text
from iterion_temporal.errors import NodeError
from iterion_temporal.files import write_durably
from iterion_temporal.git import Git, GitError, head_of_snapshot, keep_snapshot, snapshot
from iterion_temporal.lang.ir import Agent, JsonObject, Tool
from iterion_temporal.store import Store, run_folder_name

from . import merging
from .context import Plan, StepContext

DIFF_BYTES = 8000
LARGEST_DELIVERABLE = 256 * 2**20
# Ignored by git, and made again by a tool. Any other ignored file may be somebody's work.
_CACHES = {"__pycache__", "node_modules", ".venv", ".DS_Store", ".coverage"}


class Ledger(BaseModel):
    worktree: Worktree
    home: str = ""  # the user's repository, if this lies in a parent run's worktree, which may go
    ready: bool = False
    branch: str = ""
    landings: list[tuple[str, str]] = []  # a head of the worktree, and the commit that merges it
    closed_at: str = ""  # the last head, once the worktree is to be removed
    result: JsonObject = {}

    @classmethod
    def read(cls, path: str | Path) -> "Ledger | None":
        try:
            return cls.model_validate_json(Path(f"{path}.json").read_bytes())
        except FileNotFoundError:
            return None

    def save(self) -> None:
        write_durably(Path(f"{self.worktree.path}.json"), self.model_dump_json().encode())


async def open_worktree(
    store: Store,
    run_id: str,
    launch: Launch,
    folder: Path,
    env: Mapping[str, str],
    previous: Worktree | None,
) -> Worktree | None:
    """None outside a repository, or in one without a commit."""
    if previous:
        await asyncio.to_thread(_reopen, previous, env)
        return previous
    path = store.worktrees / run_folder_name(run_id)
    return await asyncio.to_thread(_create, Git(folder, env), path, launch.start_commit)


def close_if_unused(worktree: Worktree, env: Mapping[str, str]) -> None:
    """Blocks."""
    with suppress(GitError, OSError), Git(Path(worktree.repository), env).alone() as git:
        head, ledger = git.at(worktree.path)("rev-parse", "HEAD"), Ledger.read(worktree.path)
        if ledger and head == worktree.base_commit:
            _close(git, ledger, head, {})


def working_folder(worktree: Worktree, folder: Path) -> Path:
    """The worktree's counterpart of `folder`, which may lie below the repository's root."""
    inside = Path(worktree.path, folder.resolve().relative_to(worktree.repository))
    inside.mkdir(parents=True, exist_ok=True)
    return inside


def _create(git: Git, path: Path, start: str) -> Worktree | None:
    if not any((folder / ".git").exists() for folder in (git.folder, *git.folder.parents)):
        return None
    try:
        git = git.at(git("rev-parse", "--show-toplevel"))
    except GitError as error:
        if "not a git repository" in str(error):
            return None
        raise
    with git.alone() as git:
        ledger = Ledger.read(path)
        if ledger and ledger.ready and not ledger.result and path.is_dir():
            return ledger.worktree
        if not (base := git.commit_of("HEAD")):
            return None
        if path.exists():
            if not ledger or ledger.ready:
                raise NodeError(f"{path} holds an earlier run's work; move it, or use another id")
            shutil.rmtree(path)  # half made, so no node has worked in it
        head = head_of_snapshot(git, start) if start else base
        worktree = Worktree(
            path=str(path),
            repository=str(git.folder),
            base_commit=git.find("merge-base", base, head) or head,
            base_branch=git.branch(),
        )
        outer = Ledger.read(git.folder) if git.folder.parent == path.parent else None
        home = (outer.home or outer.worktree.repository) if outer else ""
        ledger = Ledger(worktree=worktree, home=home)
        ledger.save()
        _check_out(git, path, head)
        if start:
            git.at(path)("read-tree", "--reset", "-u", start)
            git.at(path)("reset", "-q")
        ledger.ready = True
        ledger.save()
        return worktree


def _check_out(git: Git, path: Path, commit: str) -> None:
    # Forced twice to take over the registration that a crash may have left, locked.
    git("worktree", "add", "-q", "-f", "-f", "--detach", str(path), commit)


def _reopen(worktree: Worktree, env: Mapping[str, str]) -> None:
    """A finished run that is reset to an earlier point needs its worktree back."""
    if Path(worktree.path, ".git").exists():
        return
    ledger = Ledger.read(worktree.path)
    if not ledger or not ledger.closed_at:
        raise NodeError(
            f"the run's worktree {worktree.path} is gone; put it back, or go on from a snapshot "
            "with `iterion fork --rewind-code`"
        )
    with Git(Path(worktree.repository), env).alone() as git:
        _check_out(git, Path(worktree.path), ledger.closed_at)
        ledger.closed_at, ledger.result = "", {}
        ledger.save()


async def before_step(context: StepContext) -> None:
    """Record the code that a node starts from."""
    plan, step = context.plan, context.step
    worktree = plan.setup.worktree
    if not (worktree and step.first) or isinstance(step.work, Merge):
        return
    await asyncio.to_thread(_reopen, worktree, plan.env)

    def record() -> str:
        git = Git(Path(worktree.path), plan.env)
        return keep_snapshot(git, plan.run_id, step.key, snapshot(worktree.path, plan.env))

    try:
        context.note("workspace_snapshot", commit=await asyncio.to_thread(record))
    except (GitError, OSError) as error:  # only `fork --rewind-code` is the worse for it
        context.note("warning", message=f"no snapshot of the worktree was taken: {error}")


async def after_step(context: StepContext, outcome: Outcome) -> Outcome:
    """Keep the files that a finished node lists as `deliverables`."""
    node = context.plan.program.nodes.get(context.step.node)
    if isinstance(node, Agent | Tool) and outcome.output is not None and _is_own(context):
        for path in node.deliverables:
            try:
                saved = await asyncio.to_thread(_save_deliverable, context.plan, path)
                context.note("deliverable_saved", path=path, **saved)
            except (NodeError, OSError) as error:
                context.note("warning", message=f"the deliverable {path} was not kept: {error}")
    return outcome


def _is_own(context: StepContext) -> bool:
    """Whether the step does the node's work, rather than check or advise it."""
    work = context.step.work
    if work.kind == "command":
        return work.part != "postcondition"
    return work.kind == "converse" and work.role in ("node", "recovery")


def _save_deliverable(plan: Plan, path: str) -> JsonObject:
    file = (plan.work_dir / path).resolve()
    if not file.is_relative_to(plan.work_dir.resolve()) or not file.is_file():
        raise NodeError("there is no such file in the workspace")
    if file.stat().st_size > LARGEST_DELIVERABLE:
        raise NodeError(f"it is larger than {LARGEST_DELIVERABLE >> 20} MiB")
    data = os.fsencode(plan.secrets.hide(os.fsdecode(file.read_bytes())))
    return {"blob": plan.store.blobs.put(data), "bytes": len(data)}


async def read_diff(context: StepContext, work: ReadDiff) -> Outcome:
    return Outcome(output={"diff": await asyncio.to_thread(_diff, context.plan)})


def _diff(plan: Plan) -> str:
    if not (worktree := plan.setup.worktree):
        return ""
    git = Git(Path(worktree.path), plan.env)
    compare = ("--no-color", "--no-ext-diff", "--no-textconv", worktree.base_commit, "HEAD")
    summary = git("diff", "--stat", "--stat-count=100", *compare)
    # Hidden before it is cut, which could leave half of a secret.
    patch = os.fsencode(plan.secrets.hide(git("diff", *compare)))
    parts = [summary or "Nothing has been committed.", patch[:DIFF_BYTES].decode(errors="replace")]
    if len(patch) > DIFF_BYTES:
        parts.append(f"[{len(patch) - DIFF_BYTES:,} more bytes]")
    if changes := git.changes():
        parts.append(f"Not committed, so not part of a merge: {merging.some(list(changes))}")
    return "\n\n".join(filter(None, parts))


async def merge(context: StepContext, work: Merge) -> Outcome:
    if not (worktree := context.plan.setup.worktree):
        return Outcome(output={"merge_status": "skipped"})
    message = as_text(await context.restore(work.message))
    result = await asyncio.to_thread(_merge, context.plan, worktree, work, message)
    if result["merge_status"] == "failed" and not work.final:
        raise NodeError(result["error"])
    return Outcome(output=result)


def _merge(plan: Plan, worktree: Worktree, work: Merge, message: str) -> JsonObject:
    result: JsonObject = {
        "merge_status": "skipped",
        **dict.fromkeys(("final_branch", "final_commit", "merged_into", "merged_commit"), ""),
        "strategy": plan.launch.merge.strategy or work.strategy or "squash",
        **(work.merged or {}),
    }
    try:
        with Git(Path(worktree.repository), plan.env).alone() as git:
            ledger = Ledger.read(worktree.path) or Ledger(worktree=worktree, ready=True)
            if ledger.closed_at and not Path(worktree.path).exists():
                return ledger.result
            head = git.at(worktree.path)("rev-parse", "HEAD")
            if head not in (worktree.base_commit, result["final_commit"]):
                result["final_commit"] = head
                wanted = plan.launch.merge.branch_name or f"iterion/run/{Path(worktree.path).name}"
                ledger.branch = merging.put_on_branch(git, head, wanted, ledger.branch)
                ledger.save()
                result["final_branch"] = ledger.branch
                result |= _bring_home(git, plan, ledger, head, work, message)
            return _close(git, ledger, head, result) if work.final else result
    except (GitError, OSError) as error:
        kept = {"worktree_kept": worktree.path} if Path(worktree.path).exists() else {}
        return {**result, "merge_status": "failed", "error": str(error), **kept}


def _bring_home(
    git: Git, plan: Plan, ledger: Ledger, head: str, work: Merge, message: str
) -> JsonObject:
    options = plan.launch.merge
    # A sub-bot started from its parent's worktree, which is on no branch, merges into that.
    start = ledger.worktree.base_branch or (
        "HEAD" if git.folder.parent == plan.store.worktrees else ""
    )
    target = options.into or work.into or "current"
    if target == "none" or not start:
        return {"merge_status": "skipped"}
    if work.final and (work.merged or not options.auto):
        return {"merge_status": "pending"}  # what follows a review gate has not been approved
    target = start if target == "current" else target
    strategy = options.strategy or work.strategy or "squash"
    tip = target if target == "HEAD" else f"refs/heads/{target}"
    landings, earlier = ledger.landings, work.merged or {}
    if not landings and earlier.get("merge_status") == "merged":  # before this run was forked
        landings = [(earlier["final_commit"], earlier["merged_commit"])]
    landed = {old: commit for old, commit in landings if git.contains(tip, commit)}
    try:
        if not (commit := landed.get(head)):
            # A parent run may well have unfinished work, and git refuses to overwrite any of it.
            merging.check_ready(git, target, clean=target != "HEAD")
            squashed = next((old for old in reversed(landed) if git.contains(head, old)), "")
            commit = merging.merged_commit(git, head, strategy, message, squashed)
            ledger.landings.append((head, commit))
            ledger.save()
            merging.fast_forward(git, commit)
    except GitError as error:
        reason = f"not merged: {error}. The commits are on the branch {ledger.branch}"
        return {"merge_status": "failed", "error": reason}
    return {
        "merge_status": "merged",
        "merged_into": target,
        "merged_commit": commit,
        "strategy": strategy,
    }


def _close(git: Git, ledger: Ledger, head: str, result: JsonObject) -> JsonObject:
    path = Path(ledger.worktree.path)
    left = git.at(path).changes("--ignored=matching")
    ledger.result = result
    if all(status == "!!" and _is_disposable(path, name) for name, status in left.items()):
        ledger.closed_at = head
    ledger.save()
    if ledger.closed_at:
        with suppress(GitError):  # git refuses if it sees something that could be lost
            git("worktree", "remove", str(path))
    return {**result, "worktree_kept": str(path)} if path.exists() else result


def _is_disposable(root: Path, name: str) -> bool:
    path = Path(name)
    return (
        not _CACHES.isdisjoint(path.parts)
        or path.suffix == ".pyc"
        or ".claude/skills/" in name
        or any((root / folder / "CACHEDIR.TAG").is_file() for folder in (path, *path.parents))
    )
