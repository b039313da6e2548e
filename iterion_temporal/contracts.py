"""What passes between clients, the workflow and activities, and so what history stores.

Everything travels as plain JSON, so that the Temporal UI can show it and any data converter can
carry it. Fields equal to their default are left out.
"""

import hashlib
import json
import re

from pydantic import BaseModel

from .engine.setup import Launch, Setup, overlay, with_rules
from .engine.state import Ceiling, RunState
from .engine.steps import Failure, Note, Step
from .lang.ir import Budget, Frozen, Json, JsonObject, Permissions, Program
from .summary import Summary

FORMAT = 1

# Activities. One that performs a step is named after the kind of its work, and takes a Call and
# a journal that it ignores. It returns an Outcome or, so that the UI shows a failure as one,
# raises a non-retryable ApplicationError with the Outcome as its only detail.
STEP_ACTIVITIES = {
    "evaluate": "iterion.evaluate",
    "command": "iterion.command",
    "converse": "iterion.agent",
    "diff": "iterion.diff",
    "merge": "iterion.merge",
}
PREPARE = "iterion.prepare"  # local: Preparation -> Prepared
STOP = "iterion.stop"  # Stop -> None; the stopped steps then report for themselves

# Signals between a run and its sub-bots. CHECK makes one report, and so learn of a closed parent.
ORDER, REPORT, CHECK = "iterion.order", "iterion.report", "iterion.check"

# Search attributes
BOT, STATUS, GATES = "IterionBot", "IterionStatus", "IterionGates"


# The memo key under which events are written when no activity is there to carry them.
JOURNAL = "journal"
CREATED_AT = "created_at"  # in the memo of every execution but the first
# Opens the message with which a worker fails its task, and leaves the run to another worker.
CANNOT_RUN = "this worker cannot run the program"
OTHER_EXECUTION = "it was addressed to another execution of this run"
_FIRING = re.compile(r"([\w.@+=-]+)-\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


class RunInput(Frozen):
    """The input of each execution of a run."""

    format: int
    launch: Launch
    nonce: str = ""  # tells apart the environments of two commands that ask for the same
    state: RunState | None = None
    summary: Summary = Summary()
    previous: str = ""  # the execution that holds the events before these
    reopened: bool = False  # that execution was closed, and an operator resumes the run
    winding_up: bool = False  # but first what it left under way is cancelled
    # Believed only from a parent or from continue-as-new, for which the server vouches.
    launch_id: str = ""
    parent: str = ""  # of a sub-bot that was reopened, which Temporal no longer knows as a child


class Changes(Frozen):
    """What a `resume` command brings to a run, beside its own environment."""

    nonce: str
    budget: Budget = Budget()
    permissions: Permissions = Permissions()
    program: Program | None = None
    source_hash: str = ""
    file: str = ""

    def applied_to(self, launch: Launch) -> Launch:
        return launch.model_copy(
            update={
                "budget": overlay(launch.budget, self.budget),
                "permissions": with_rules(launch.permissions, self.permissions),
                "program": self.program or launch.program,
                "source_hash": self.source_hash or launch.source_hash,
                "file": self.file or launch.file,
            }
        )


class Order(Frozen):
    """A parent's word to its sub-bot."""

    number: int
    action: str
    launch_id: str
    gate: str = ""
    answers: JsonObject | None = None
    ceilings: list[Ceiling] = []
    permissions: Permissions = Permissions()
    program: Program | None = None  # the child's, if `resume --force` has edited it

    def applied_to(self, launch: Launch) -> Launch:
        changes = Changes(nonce="", permissions=self.permissions, program=self.program)
        return changes.applied_to(launch)


class Preparation(Frozen):
    run_id: str
    launch_id: str
    launch: Launch
    previous: Setup | None = None
    is_subbot: bool = False


class Prepared(Frozen):
    setup: Setup | None = None
    failure: Failure | None = None
    notes: tuple[Note, ...] = ()


class Call(Frozen):
    format: int
    plan: str
    step: Step
    stopped: bool = False  # it only reports what an earlier attempt did, and starts nothing


class Stop(Frozen):
    plan: str
    keys: tuple[str, ...]


def schedule_of(run_id: str) -> str:
    """The schedule whose firing has this id, or ""."""
    return found[1] if (found := _FIRING.fullmatch(run_id)) else ""


def plain(model: BaseModel) -> JsonObject:
    return model.model_dump(mode="json", exclude_defaults=True)


def launch_id_of(request: Json) -> str:
    """Names the environment of the command that sent `request`.

    The workflow works this out from what it received, so a request that was altered, or made up
    by someone who can only reach the server, has no environment and runs nothing.
    """
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:32]
