"""Worktrees and merges against real repositories, one activity at a time."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from iterion_temporal.activities import merging, worktrees
from iterion_temporal.activities.context import Plan, StepContext

from iterion_temporal.engine.setup import Launch, MergeOptions, Setup
from iterion_temporal.engine.steps import Merge, Outcome, ReadDiff, RunCommand, Step
from iterion_temporal.errors import BadInput, NodeError
from iterion_temporal.git import check_branch_name, forget_snapshots
from iterion_temporal.lang.ir import Program, Tool
from iterion_temporal.secrets import Secrets
from iterion_temporal.store import Store

ENV = {"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
NODE = Tool(kind="tool", name="work", deliverables=("out/a.txt", "missing.txt", "link.txt"))
PROGRAM = Program(name="main", entry="work", nodes={"work": NODE})


def git(folder, *arguments):
    done = subprocess.run(
        ["git", "-C", folder, *arguments], env=ENV, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.rstrip()


def commit(folder, name, text, message="change"):
    Path(folder, name).write_text(text)
    git(folder, "add", name)
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def repo(tmp_path):
    folder = tmp_path / "my répo"
    folder.mkdir()
    git(folder, "init", "-qb", "main")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.invalid")
    commit(folder, ".gitignore", "*.log\n__pycache__/\n")
    commit(folder, "a.txt", "one\n")
    return folder


class Run:
    @classmethod
    async def open(cls, folder, run_id="r1", start="", store=None, **options):
        run = cls()
        run.store = store or Store(folder.parent / "store")
        launch = Launch(program=PROGRAM, merge=MergeOptions(**options), start_commit=start)
        run.worktree = await worktrees.open_worktree(run.store, run_id, launch, folder, ENV, None)
        run.path = Path(run.worktree.path)
        setup = Setup(plan="p", work_dir=str(run.path), worktree=run.worktree)
        secrets = Secrets({"token": "hunter2-hunter2"})
        run.plan = Plan(run.store, run_id, launch, setup, ENV, secrets, {}, {})
        return run

    def context(self, work=None, key="k"):
        work = work or RunCommand(kind="command")
        return StepContext(self.plan, Step(key=key, node="work", work=work, first=True))

    async def merge(self, **settings):
        work = Merge(kind="merge", **settings)
        return (await worktrees.merge(self.context(work), work)).output

    async def snapshot(self, key):
        context = self.context(key=key)
        await worktrees.before_step(context)
        return context.notes[0].data["commit"]


async def test_no_worktree_outside_a_repository_or_before_its_first_commit(tmp_path):
    arguments = (Store(tmp_path / "s"), "r", Launch(program=PROGRAM), tmp_path, ENV, None)
    assert await worktrees.open_worktree(*arguments) is None
    git(tmp_path, "init", "-q")
    assert await worktrees.open_worktree(*arguments) is None


async def test_opening_again_keeps_the_work_and_the_base(repo):
    first = await Run.open(repo)
    (first.path / "draft.txt").write_text("idea")
    commit(repo, "b.txt", "later")
    assert (await Run.open(repo)).worktree == first.worktree
    assert (first.path / "draft.txt").exists()


async def test_half_made_worktree_is_made_again(repo):
    run = await Run.open(repo)
    worktrees.Ledger(worktree=run.worktree).save()
    (run.path / "a.txt").unlink()
    git(repo, "worktree", "lock", run.path)
    assert ((await Run.open(repo)).path / "a.txt").read_text() == "one\n"


async def test_deleted_worktree_is_reported_not_replaced(repo):
    run = await Run.open(repo)
    shutil.rmtree(run.path)
    with pytest.raises(NodeError, match="is gone"):
        await worktrees.open_worktree(run.store, "r1", run.plan.launch, repo, ENV, run.worktree)


async def test_squash_lands_once_however_often_it_is_asked_for(repo):
    run = await Run.open(repo)
    first = commit(run.path, "b.txt", "b", "Add b")
    head = commit(run.path, "c.txt", "c", "Add c")
    commit(repo, "d.txt", "the target moves on")
    result = await run.merge(final=True)
    assert result == {
        "merge_status": "merged",
        "final_branch": "iterion/run/r1",
        "final_commit": head,
        "merged_into": "main",
        "merged_commit": git(repo, "rev-parse", "main"),
        "strategy": "squash",
    }
    message = git(repo, "log", "-1", "--format=%B")
    assert message == f"Add b\n\n- {first[:7]} Add b\n- {head[:7]} Add c"
    assert (repo / "c.txt").exists() and not run.path.exists()
    assert await run.merge(final=True) == result
    assert git(repo, "rev-list", "--count", "main") == "4"


@pytest.mark.parametrize("landed", [False, True])
async def test_crash_around_the_fast_forward_merges_once(repo, monkeypatch, landed):
    run = await Run.open(repo)
    commit(run.path, "b.txt", "b")
    real = merging.fast_forward

    def crash(*arguments):
        if landed:
            real(*arguments)
        raise RuntimeError("the worker died")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(merging, "fast_forward", crash)
        await run.merge(final=True)
    if landed:
        commit(repo, "b.txt", "the user went on")
    assert (await run.merge(final=True))["merge_status"] == "merged"
    assert git(repo, "rev-list", "--count", "main") == str(3 + landed)
    assert git(repo, "branch", "--format=%(refname:short)").split() == ["iterion/run/r1", "main"]


@pytest.mark.parametrize(
    ("disturb", "options", "reason"),
    [
        (lambda repo: commit(repo, "a.txt", "theirs\n"), {}, "conflict with the target in a.txt"),
        (lambda repo: (repo / "a.txt").write_text("unsaved\n"), {}, "uncommitted changes (a.txt)"),
        (lambda repo: (repo / "new").write_text("x"), {}, "uncommitted changes (new)"),
        (lambda repo: (repo / "x.log").write_text("mine"), {}, "x.log"),
        (lambda repo: git(repo, "checkout", "-qb", "other"), {}, "other checked out, not main"),
        (lambda repo: commit(repo, "b.txt", "b"), {"strategy": "merge"}, "only fast-forwards"),
        (lambda repo: None, {"into": "release"}, "main checked out, not release"),
    ],
)
async def test_failed_merge_leaves_the_checkout_alone(repo, disturb, options, reason):
    run = await Run.open(repo, **options)
    (run.path / "x.log").write_text("theirs")
    git(run.path, "add", "-f", "x.log")
    head = commit(run.path, "a.txt", "ours\n")
    disturb(repo)

    def state():
        files = {path.name: path.read_text() for path in repo.iterdir() if path.is_file()}
        return files, git(repo, "status", "--porcelain=v2", "--branch")

    before = state()
    with pytest.raises(NodeError, match="on the branch iterion/run/r1"):
        await run.merge()
    result = await run.merge(final=True)
    assert result["merge_status"] == "failed" and reason in result["error"]
    assert state() == before
    assert git(repo, "rev-parse", result["final_branch"]) == head


@pytest.mark.parametrize(
    ("options", "status"), [({"into": "none"}, "skipped"), ({"auto": False}, "pending")]
)
async def test_unmerged_work_gets_a_free_branch_name(repo, options, status):
    git(repo, "branch", "fix")
    run = await Run.open(repo, branch_name="fix", **options)
    head = commit(run.path, "b.txt", "b")
    result = await run.merge(final=True)
    assert (result["merge_status"], result["final_branch"]) == (status, "fix-1")
    assert git(repo, "rev-parse", "fix-1") == head and not (repo / "b.txt").exists()


@pytest.mark.parametrize(
    ("name", "kept"), [("draft.txt", True), ("report.log", True), ("__pycache__/a.pyc", False)]
)
async def test_worktree_stays_while_it_holds_the_only_copy_of_a_file(repo, name, kept):
    run = await Run.open(repo)
    (run.path / name).parent.mkdir(exist_ok=True)
    (run.path / name).write_text("work")
    result = await run.merge(final=True)
    assert result["merge_status"] == "skipped"
    assert result.get("worktree_kept") == (str(run.path) if kept else None)
    assert run.path.exists() == kept


@pytest.mark.parametrize("strategy", ["squash", "merge"])
async def test_gate_in_a_loop_merges_each_round_and_the_end_merges_nothing_more(repo, strategy):
    run, merged = await Run.open(repo), None
    for text in ("two\n", "three\n"):
        commit(run.path, "a.txt", text, f"Say {text}")
        merged = await run.merge(merged=merged, strategy=strategy)
        assert (repo / "a.txt").read_text() == text
        assert git(repo, "log", "-1", "--format=%B") == f"Say {text.strip()}"
    head = commit(run.path, "a.txt", "never reviewed\n")
    result = await run.merge(final=True, merged=merged)
    assert result["merge_status"] == "pending" and (repo / "a.txt").read_text() == "three\n"
    assert git(repo, "rev-parse", "iterion/run/r1") == head


async def test_runs_that_end_together_take_turns(repo):
    runs = await asyncio.gather(*(Run.open(repo, f"r{n}") for n in range(5)))
    for n, run in enumerate(runs):
        commit(run.path, f"{n}.txt", "x")
    results = await asyncio.gather(*(run.merge(final=True) for run in runs))
    assert [result["merge_status"] for result in results] == ["merged"] * 5
    assert all((repo / f"{n}.txt").exists() for n in range(5))


async def test_isolated_child_merges_into_its_parents_worktree(repo):
    parent = await Run.open(repo)
    child = await Run.open(parent.path, "child", store=parent.store)
    commit(child.path, "b.txt", "b")
    assert (await child.merge(final=True))["merge_status"] == "merged"
    assert (parent.path / "b.txt").exists() and not (repo / "b.txt").exists()


async def test_fork_starts_from_a_snapshots_commits_and_uncommitted_files(repo):
    run = await Run.open(repo)
    assert await run.snapshot("clean") == run.worktree.base_commit
    head = commit(run.path, "b.txt", "b")
    (run.path / "a.txt").unlink()
    (run.path / "b.txt").write_text("staged")
    git(run.path, "add", "b.txt")
    (run.path / "née*.txt").write_text("new")
    status = git(run.path, "status", "--porcelain")
    taken = await run.snapshot("dirty")
    assert git(run.path, "status", "--porcelain") == status
    (run.path / "b.txt").write_text("the step has begun")
    assert await run.snapshot("dirty") == taken
    git(repo, "gc", "-q", "--prune=now")

    fork = await Run.open(repo, "fork", start=taken)
    assert git(fork.path, "rev-parse", "HEAD") == head
    assert fork.worktree.base_commit == run.worktree.base_commit
    files = {path.name: path.read_text() for path in fork.path.glob("*.txt")}
    assert files == {"b.txt": "staged", "née*.txt": "new"}
    forget_snapshots(repo, "r1")
    assert not git(repo, "for-each-ref", "refs/iterion")


async def test_finished_run_that_is_reset_gets_its_worktree_back(repo):
    run = await Run.open(repo)
    head = commit(run.path, "b.txt", "b")
    await run.merge(final=True)
    assert await run.snapshot("again") == head


async def test_diff_is_cut_and_names_uncommitted_files(repo):
    run = await Run.open(repo)
    commit(run.path, "big.txt", "hunter2-hunter2\n" + "line\n" * 5000)
    (run.path / "draft.txt").write_text("x")
    work = ReadDiff(kind="diff")
    diff = (await worktrees.read_diff(run.context(work), work)).output["diff"]
    assert "5001 insertions" in diff and "more bytes]" in diff and "draft.txt" in diff
    assert len(diff) < 8500 and "hunter2" not in diff


async def test_deliverables_are_kept_without_secrets_and_only_from_the_workspace(repo):
    run = await Run.open(repo)
    (run.path / "out").mkdir()
    (run.path / "out/a.txt").write_bytes(b"\xff hunter2-hunter2")
    (run.path / "link.txt").symlink_to(repo / "a.txt")
    context = run.context()
    await worktrees.after_step(context, Outcome(output={}))
    assert [note.type for note in context.notes] == ["deliverable_saved", "warning", "warning"]
    assert run.store.blobs.get(context.notes[0].data["blob"]) == b"\xff __ITERION_SECRET_token__"


@pytest.mark.parametrize(
    "name",
    ["fix", "a/b", "é", "a.b", "a@b", "", "-x", "a b", "a..b", "a/", "a//b", "a/.b", "a.lock/b",
     "a.", "a~", "a@{b", "HEAD", "a\\b", "a\nb"],
)  # fmt: skip
def test_branch_names_are_judged_as_git_judges_them(name, tmp_path):
    asked = ["git", "check-ref-format", "--branch", name]
    if subprocess.run(asked, cwd=tmp_path, env=ENV, capture_output=True).returncode:
        with pytest.raises(BadInput):
            check_branch_name(name)
    else:
        check_branch_name(name)
