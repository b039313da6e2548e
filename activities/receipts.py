"""What a worker writes down about each step, so that no later attempt repeats its effect.

    KEY.json          the receipt: the step's outcome, with its secrets hidden
    KEY.NAME.intent   an effect that must not repeat was about to start
    KEY.stop          the step was asked to stop
    KEY.N.lease       on a cluster, who is performing the step (see `leases`)

The methods here block.
"""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from iterion_temporal.engine.steps import OUTCOME_UNKNOWN, Outcome
from iterion_temporal.errors import NodeError
from iterion_temporal.files import sync_folder, write_durably
from iterion_temporal.store import Store, run_folder_name

from .context import StepContext


class Records:
    """One step's files."""

    def __init__(self, store: Store, run_id: str, key: str) -> None:
        run, self.key = run_folder_name(run_id), run_folder_name(key)
        self.folder = store.receipts / run
        # Raw output and rendered scripts may hold secrets. They go once the receipt is written.
        self.scratch = store.private / f"runs/{run}/steps/{self.key}"

    @classmethod
    def of(cls, context: StepContext) -> "Records":
        return cls(context.plan.store, context.plan.run_id, context.step.key)

    def path(self, ending: str) -> Path:
        return self.folder / f"{self.key}.{ending}"

    def read_receipt(self) -> Outcome | None:
        try:
            return Outcome.model_validate_json(self.path("json").read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            message = f"the receipt {self.path('json')} cannot be read: {error}"
            raise NodeError(message, OUTCOME_UNKNOWN) from error

    def write_receipt(self, outcome: Outcome) -> None:
        write_durably(self.path("json"), outcome.model_dump_json(exclude_defaults=True).encode())

    def clear_scratch(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)

    def has_intent(self, name: str) -> bool:
        return self.path(f"{name}.intent").exists()

    def declare_intent(self, name: str) -> bool:
        """True for the one caller that is first."""
        return self.create(f"{name}.intent")

    def is_stopped(self) -> bool:
        return self.path("stop").exists()

    def mark_stopped(self) -> None:
        self.create("stop")

    def create(self, ending: str) -> bool:
        """Make an empty file that survives a power cut, unless it is there already."""
        if not self.folder.is_dir():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            sync_folder(self.folder.parent)
        try:
            self.path(ending).touch(mode=0o600, exist_ok=False)
        except FileExistsError:
            return False
        sync_folder(self.folder)
        return True


def cut_off(what: str) -> NodeError:
    return NodeError(
        f"{what} was cut off before its result was recorded, so it may or may not have had effect",
        OUTCOME_UNKNOWN,
    )


@asynccontextmanager
async def once_marker(context: StepContext, name: str = "call") -> AsyncIterator[None]:
    """Guard an effect that happens inside the worker, and so cannot be joined after a crash."""
    if not await asyncio.to_thread(Records.of(context).declare_intent, run_folder_name(name)):
        raise cut_off(f"a call made by '{context.step.node}'")
    yield
