"""What a run is started with, and what a worker makes of that before the first node."""

from typing import Literal

from ..lang.ir import Budget, Frozen, JsonObject, Permissions, Program


class Attached(Frozen):
    blob: str
    filename: str
    mime: str
    size: int


class MergeOptions(Frozen):
    """Empty means that it was not given."""

    branch_name: str = ""
    into: str = ""
    strategy: str = ""
    auto: bool = True


class Launch(Frozen):
    """The program and every option. Editing or deleting the file changes no run."""

    program: Program
    file: str = ""
    source_hash: str = ""
    recipe: str = ""  # its path: applied again to an edited program
    label: str = ""  # the recipe's or the bundle's name
    inputs: JsonObject = {}  # text is converted to the var's type; other JSON is taken as it is
    preset: str = ""
    attachments: dict[str, Attached] = {}
    folder: str = ""  # where it was launched; empty on a cluster, whose worker has a workspace
    budget: Budget = Budget()  # what is not zero overrides the program's
    permissions: Permissions = Permissions()
    timeout: float = 0
    sandbox: Literal["", "none", "auto"] = ""
    merge: MergeOptions = MergeOptions()
    forked_from: str = ""
    fork_anchor: JsonObject = {}
    start_commit: str = ""  # a fork's worktree starts from this snapshot
    hand_back: bool = False  # a tournament's model calls are made by whoever drives the run
    scheduled: bool = False

    @property
    def limits(self) -> Budget:
        return overlay(self.program.budget, self.budget)


def overlay(base: Budget, overrides: Budget) -> Budget:
    return base.model_copy(update={name: limit for name, limit in overrides if limit})


def with_rules(own: Permissions, added: Permissions) -> Permissions:
    rules = {
        kind: tuple(dict.fromkeys(getattr(own, kind) + getattr(added, kind)))
        for kind in ("allow", "ask", "deny")
    }
    return Permissions(mode=added.mode or own.mode, **rules)


class Worktree(Frozen):
    path: str
    repository: str
    base_commit: str
    base_branch: str = ""  # empty if HEAD was detached


class Setup(Frozen):
    """The launch, resolved in the worker's environment. Worked out anew whenever a run goes on."""

    plan: str  # names the worker's record of the launch and this setup
    vars: JsonObject = {}
    inputs: JsonObject = {}  # the preset's values overlaid with the launch's, declared or not
    attachments: JsonObject = {}  # name -> {path, url, mime, size, sha256}
    secrets: dict[str, str] = {}  # name -> its placeholder, or the path of a file secret
    work_dir: str = ""
    worktree: Worktree | None = None
    sandboxed: bool = False
    max_duration: float = 0
    timeouts: dict[str, float] = {}  # node -> seconds
    writers: tuple[str, ...] = ()  # the agents that can change the workspace
    on_agent_cli: tuple[str, ...] = ()  # the tournaments whose every match starts a process
    model_attempts: int = 0  # caps the attempts at one model call; 0 leaves the usual counts
    heartbeat_timeout: float = 5
    steps_per_execution: int = 300
    url: str = ""
