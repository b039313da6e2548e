"""What a step has to work with: its run's plan, and a place to leave events and usage."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from iterion_temporal.engine.setup import Launch, Setup
from iterion_temporal.engine.steps import Note, Step, Usage
from iterion_temporal.engine.values import has_stub, restore
from iterion_temporal.lang.ir import Json, JsonObject, Node, Program
from iterion_temporal.secrets import Secrets
from iterion_temporal.store import Store, run_folder_name


@dataclass(frozen=True)
class Plan:
    """A prepared run, as this worker sees it."""

    store: Store
    run_id: str
    launch: Launch
    setup: Setup
    env: Mapping[str, str]  # the run's: steps never read os.environ
    secrets: Secrets
    vars: JsonObject  # without stubs
    folders: Mapping[str, str]  # PROJECT_DIR, PROJECT_SCRATCH_DIR, PROJECT_MEMORY_DIR, BUNDLE_DIR…

    @property
    def program(self) -> Program:
        return self.launch.program

    @property
    def work_dir(self) -> Path:
        return Path(self.setup.work_dir)

    @property
    def private(self) -> Path:
        """The run's folder for files that may hold a secret."""
        return self.store.private / "runs" / run_folder_name(self.run_id)


@dataclass
class StepContext:
    """A handler takes this and its work, and returns an Outcome or raises NodeError.

    It returns plain data: secrets are hidden, large values shrunk, and the notes and usage left
    here added afterwards. It is cancelled when the step is stopped.
    """

    plan: Plan
    step: Step
    notes: list[Note] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    progress: str = ""  # one line for whoever follows the run; sent with heartbeats

    @property
    def node(self) -> Node:
        return self.plan.program.nodes[self.step.node]

    def note(self, type: str, /, **data: Json) -> None:
        self.notes.append(Note(type=type, data=data))

    def spend(self, usage: Usage) -> None:
        self.usage = self.usage.plus(usage)

    async def restore(self, value: Json) -> Json:
        """`value` with its stubs replaced by what they stand for."""
        if not has_stub(value):
            return value
        return await asyncio.to_thread(restore, value, self.plan.store.blobs.get)
