"""Delete old runs, and then whatever only they used."""

import asyncio
import json
import os
import shutil
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

from ..connection import Connection
from ..contracts import schedule_of
from ..errors import IterionError, NodeError
from ..files import write_durably
from ..following import UnknownRun, patiently
from ..git import Git, GitError, forget_snapshots
from ..runs import Run
from ..store import Store, run_folder_name
from ..summary import ENDS, STOPS
from .listing import Row, executions
from .references import digests_in, named_by, reach
from .schedules import Schedules

T = TypeVar("T")
LATELY = 600  # seconds: a step or a command may be about to name a blob that it has just put
_STOPPED = ("failed_resumable", "cancelled")
_AT_ONCE = 8
_WINDING_UP = 20  # seconds in which the worker ends the commands of a run that was terminated
Chains = dict[str, list[Row]]  # each run's executions, the last one first


@dataclass
class Pruned:
    runs: list[str] = field(default_factory=list)
    blobs: int = 0
    recent_blobs: int = 0  # unused, and left for a later prune
    launch_files: int = 0
    kept_worktrees: list[str] = field(default_factory=list)


async def prune(
    connection: Connection, before: float, *, stopped: bool = False, dry_run: bool = False
) -> Pruned:
    """Runs that ended, or with `stopped` failed or were cancelled, before that moment."""
    connection.store.create()
    try:
        with FileLock(connection.store.root / "prune.lock", blocking=False):
            return await _Pruning(connection, dry_run).run(before, stopped)
    except Timeout:
        raise IterionError("another `iterion prune` is at work on this store") from None
    except NodeError as error:  # what an unreadable blob names is unknown, so no blob may go
        raise IterionError(f"pruning stopped: {error}") from None


class _Pruning:
    def __init__(self, connection: Connection, dry_run: bool) -> None:
        self._connection, self._store, self._dry_run = connection, connection.store, dry_run
        self._result = Pruned()
        self._memory = self._store.root / "prune.json"
        remembered = json.loads(self._memory.read_bytes()) if self._memory.exists() else {}
        # Blobs of deleted runs, which a crash or their youth has spared.
        self._orphans = set(remembered.get("blobs", ()))
        # The server deletes in the background, and lists an execution until then.
        self._deleted = set(remembered.get("executions", ()))

    async def run(self, before: float, stopped: bool) -> Pruned:
        chains, result = await self._chains(), self._result
        due = await self._due(chains, before, stopped)
        stored = await asyncio.to_thread(lambda: dict(self._store.blobs.listing()))
        suspects = self._orphans & stored.keys()
        if stored:
            named = await self._named(row for id in due for row in chains[id])
            await asyncio.to_thread(reach, self._store.blobs, named, stored, suspects)
        self._remember(suspects)
        await _each(due, lambda id: self._delete(chains[id], due[id]))
        self._remember(suspects)
        result.runs.sort()
        gone = set(result.runs)
        kept = {id: chain for id, chain in (await self._chains()).items() if id not in gone}
        schedules = await Schedules(self._connection).all()
        if suspects:
            named = await self._named(row for chain in kept.values() for row in chain)
            named |= named_by(entry.described.raw_description for entry in schedules)
            await asyncio.to_thread(self._delete_blobs, suspects, named, kept)
        unused = _owners(gone, chains) - _owners(kept, chains | kept)
        self._delete_environments(unused - {entry.name for entry in schedules})
        return result

    async def _chains(self) -> Chains:
        chains: Chains = {}
        rows = [row async for page in executions(self._connection) for row in page]
        self._deleted &= {row.execution for row in rows}
        for row in rows:
            if row.execution not in self._deleted:
                chains.setdefault(row.id, []).append(row)
        return chains

    async def _due(self, chains: Chains, before: float, stopped: bool) -> dict[str, int]:
        """The runs to delete. An open one comes with its history's length, which must not grow."""
        due: dict[str, int] = {}

        async def weigh(row: Row) -> None:
            wanted = row.status in ENDS or (stopped and row.status in _STOPPED)
            if not wanted or row.task_queue != self._connection.task_queue:
                return
            if row.closed_at:
                due.update({row.id: 0} if row.closed_at <= before else {})
            elif row.status in _STOPPED and row.started_at <= before:
                last = await Run(self._connection, row.id).execution()
                if last.status in _STOPPED and last.summary.updated_at <= before:
                    due[row.id] = last.length

        await _each((chain[0] for chain in chains.values()), weigh)
        await self._spare_origins_of_forks(chains, due)

        async def add_waiting_child(id: str) -> None:
            if (last := await Run(self._connection, id).execution()).status in STOPS:
                due[id] = last.length

        waiting = [id for id in chains.keys() - due.keys() if _lineage(id, chains)[-1] in due]
        await _each(waiting, add_waiting_child)
        return {  # a sub-bot's run is part of its parent's
            id: length
            for id, length in due.items()
            if all(member in due for member in _lineage(id, chains) if member in chains)
        }

    async def _spare_origins_of_forks(self, chains: Chains, due: dict[str, int]) -> None:
        """The outputs that an unfinished fork has inherited may hold paths of attachments."""
        folder = self._store.root / "attachments"
        needed = {id for id in due if (folder / run_folder_name(id)).exists()}

        async def follow(id: str) -> None:
            while id:
                id = (await Run(self._connection, id).execution()).launch.get("forked_from", "")
                if id in needed:
                    due.pop(id, None)

        unfinished = [id for id, (last, *_) in chains.items() if last.status not in ENDS]
        await _each([id for id in unfinished if needed and id not in due], follow)

    async def _named(self, rows: Iterable[Row]) -> set[str]:
        named: set[str] = set()

        async def read(row: Row) -> None:
            handle = self._connection.client.get_workflow_handle(row.id, run_id=row.execution)
            history = await patiently(self._connection, row.id, handle.fetch_history)
            named.update(named_by(history.events))

        await _each(rows, read)
        return named

    async def _delete(self, chain: list[Row], length: int) -> None:
        connection, last = self._connection, chain[0]
        handle = connection.client.get_workflow_handle(last.id)
        now = await patiently(connection, last.id, handle.describe)
        if now.run_id != last.execution or (not now.close_time and now.history_length != length):
            return  # it was resumed, reset or continued meanwhile
        if now.close_time and not self._dry_run:
            await _commands_ended(self._store, last.id, now.close_time.timestamp() + _WINDING_UP)
        for row in [] if self._dry_run else chain[::-1]:
            request = DeleteWorkflowExecutionRequest(
                namespace=connection.namespace,
                workflow_execution=WorkflowExecution(workflow_id=row.id, run_id=row.execution),
            )
            delete = connection.client.workflow_service.delete_workflow_execution
            with suppress(UnknownRun):
                await patiently(connection, row.id, partial(delete, request, retry=True))
            self._deleted.add(row.execution)
        self._result.runs.append(last.id)
        if path := await asyncio.to_thread(_delete_files, self._store, last.id, self._dry_run):
            self._result.kept_worktrees.append(path)

    def _delete_blobs(self, suspects: set[str], named: set[str], kept: Chains) -> None:
        blobs, used = self._store.blobs, set[str]()
        for id, chain in kept.items():
            if chain[0].status not in ENDS:  # a step's result may be on its way into history
                for path in (self._store.receipts / run_folder_name(id)).glob("[!.]*"):
                    with suppress(FileNotFoundError):
                        named |= digests_in(path.read_bytes())
        reach(blobs, named, dict(blobs.listing()), used)
        stored = dict(blobs.listing())
        unused = (suspects - used) & stored.keys()
        recent: set[str] = set()
        reach(blobs, {d for d in unused if stored[d] > time.time() - LATELY}, unused, recent)
        for digest in () if self._dry_run else unused - recent:
            blobs.delete(digest)
        self._result.blobs, self._result.recent_blobs = len(unused - recent), len(recent)
        self._remember(recent)

    def _remember(self, digests: set[str]) -> None:
        if not self._dry_run:
            memory = {"blobs": sorted(digests), "executions": sorted(self._deleted)}
            write_durably(self._memory, json.dumps(memory).encode())

    def _delete_environments(self, owners: set[str]) -> None:
        for path in (self._store.private / "launches").glob("*.json") if owners else ():
            with suppress(FileNotFoundError):
                if json.loads(path.read_bytes())["run_id"] in owners:
                    self._result.launch_files += 1
                    if not self._dry_run:
                        path.unlink()


async def _each(items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
    pending = iter(items)

    async def take_turns() -> None:
        for item in pending:
            with suppress(UnknownRun):  # an earlier deletion, which the list did not show yet
                await work(item)

    await asyncio.gather(*(take_turns() for _ in range(_AT_ONCE)))


async def _commands_ended(store: Store, run_id: str, deadline: float) -> None:
    """The worker finds them by the files that are about to be deleted."""
    steps = store.private / "runs" / run_folder_name(run_id) / "steps"
    while time.time() < deadline and any(steps.glob("*")):
        await asyncio.sleep(0.1)


def _lineage(id: str, chains: Chains) -> list[str]:
    found = [id]
    while found[-1] in chains and (parent := chains[found[-1]][-1].parent):
        found.append(parent)
    return found


def _owners(ids: Iterable[str], chains: Chains) -> set[str]:
    """The runs and schedules under whose ids the environments of these runs are saved."""
    runs = {member for id in ids for member in _lineage(id, chains)}
    return (runs | set(map(schedule_of, runs))) - {""}


def _delete_files(store: Store, run_id: str, dry_run: bool) -> str:
    """Returns the path of a worktree that stays, as it holds work. Blocks."""
    name = run_folder_name(run_id)
    worktree, ledger = store.worktrees / name, store.worktrees / f"{name}.json"
    if dry_run:
        return str(worktree) if worktree.exists() and _holds_work(worktree) else ""
    reports, attachments = store.root / "runs", store.root / "attachments"
    for folder in (store.receipts, attachments, reports, store.private / "runs"):
        shutil.rmtree(folder / name, ignore_errors=True)
    if ledger.exists():
        written = json.loads(ledger.read_bytes())
        repository = Path(written.get("home") or written["worktree"]["repository"])
        with suppress(GitError), Git(repository, os.environ).alone() as git:
            forget_snapshots(repository, run_id)
            if worktree.exists() and not _holds_work(worktree):
                git("worktree", "remove", str(worktree))
    if worktree.exists():
        return str(worktree)
    ledger.unlink(missing_ok=True)
    return ""


def _holds_work(worktree: Path) -> bool:
    """Files that are not committed, or commits that are on no branch."""
    git = Git(worktree, os.environ)
    with suppress(GitError):
        if (worktree / ".git").exists() and not git.changes("--ignored=matching"):
            return not git("for-each-ref", "--count=1", "--contains", "HEAD", "refs/heads")
    return True
