"""Bring a worktree's commits into the user's checkout.

The merge is worked out in git's object store, and the checkout only ever moves by a fast-forward,
so a conflict cannot leave anything behind. Every call here blocks.
"""

from iterion_temporal.git import Git, GitError

_BRANCH_SUFFIXES = ("", *(f"-{n}" for n in range(1, 17)))


def put_on_branch(git: Git, head: str, wanted: str, ours: str) -> str:
    """The branch that now holds `head`. `ours` is the one that this run made earlier, if any."""
    if (
        ours
        and git.contains(head, f"refs/heads/{ours}")
        and not git.run("branch", "-f", ours, head)[0]
    ):
        return ours
    refusal = ""
    for name in (wanted + suffix for suffix in _BRANCH_SUFFIXES):
        code, _, refusal = git.run("branch", "--", name, head)
        if not code or git.commit_of(f"refs/heads/{name}") == head:
            return name
    raise GitError(f"cannot make the branch {wanted}: {refusal.strip()}")


def check_ready(git: Git, target: str, clean: bool) -> None:
    if (current := git.branch() or "HEAD") != target:
        raise GitError(f"{git.folder} has {current} checked out, not {target}")
    if clean and (changes := git.changes()):
        raise GitError(f"{git.folder} has uncommitted changes ({some(list(changes))})")


def merged_commit(git: Git, head: str, strategy: str, message: str, squashed: str) -> str:
    """What the checkout should move to. `squashed` is a commit that was squashed into it before."""
    tip = git.commit_of("HEAD")
    if git.contains(tip, head):
        return tip
    if strategy == "merge":
        if not git.contains(head, tip):
            raise GitError("the target has moved on, and the strategy 'merge' only fast-forwards")
        return head
    if strategy != "squash":
        raise GitError(f"unknown merge strategy '{strategy}' (use squash or merge)")
    if not git.find("var", "GIT_COMMITTER_IDENT"):
        git = git.as_person(*git("log", "-1", "--format=%an%n%ae", head).split("\n"))
    ours = tip
    if squashed:
        # A squash records no ancestry. This throwaway commit does, so only newer work is merged.
        ours = git("commit-tree", f"{tip}^{{tree}}", "-p", tip, "-p", squashed, "-m", "Squashed")
    tree = _merged_tree(git, ours, head)
    if tree == git("rev-parse", f"{tip}^{{tree}}"):
        return tip
    signing = ["-S"] if git.find("config", "--bool", "commit.gpgsign") == "true" else []
    message = message.strip() or _summary(git, f"{ours}..{head}")
    return git("commit-tree", *signing, tree, "-p", tip, stdin=f"{message}\n")


def fast_forward(git: Git, commit: str) -> None:
    git("merge", "--ff-only", "--no-overwrite-ignore", "--no-autostash", "-q", commit)


def some(paths: list[str]) -> str:
    shown = ", ".join(ascii(path)[1:-1] if not path.isprintable() else path for path in paths[:5])
    return shown + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")


def _merged_tree(git: Git, ours: str, head: str) -> str:
    if git.contains(head, ours):
        return git("rev-parse", f"{head}^{{tree}}")
    code, output, errors = git.run(
        "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, head
    )
    if not output:
        raise GitError(f"git merge-tree (git 2.38 or later) failed: {errors.strip()[:300]}")
    tree, *conflicts = output.strip("\0").split("\0")
    if code:
        raise GitError(f"the run's commits conflict with the target in {some(conflicts)}")
    return tree


def _summary(git: Git, commits: str) -> str:
    lines = git("log", "--reverse", "--format=%h %s", commits).split("\n")
    if len(lines) == 1:
        return git("log", "--format=%B", commits).strip()
    return "\n".join([lines[0].partition(" ")[2], "", *(f"- {line}" for line in lines)])
