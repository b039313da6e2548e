"""What passes between clients, the workflow and activities, and so what history stores.

Everything travels as plain JSON, so that the Temporal UI can show it and any data converter can
carry it. Fields equal to their default are left out.
"""

import hashlib
import json

from pydantic import BaseModel

from .engine.setup import Launch, Setup
from .engine.steps import Failure, Note, Step
from .lang.ir import Frozen, Json, JsonObject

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

# Search attributes
BOT, STATUS, GATES = "IterionBot", "IterionStatus", "IterionGates"


class Preparation(Frozen):
    run_id: str
    launch_id: str
    launch: Launch
    previous: Setup | None = None


class Prepared(Frozen):
    setup: Setup | None = None
    failure: Failure | None = None
    notes: tuple[Note, ...] = ()


class Call(Frozen):
    format: int
    plan: str
    step: Step


class Stop(Frozen):
    plan: str
    keys: tuple[str, ...]


def plain(model: BaseModel) -> JsonObject:
    return model.model_dump(mode="json", exclude_defaults=True)


def launch_id_of(request: Json) -> str:
    """Names the environment of the command that sent `request`.

    The workflow works this out from what it received, so a request that was altered, or made up
    by someone who can only reach the server, has no environment and runs nothing.
    """
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:32]
