"""The state of one run, the program that it follows, and what it has to tell its driver."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from ..lang.graph import Graph
from ..lang.ir import Json, JsonObject, Program
from .setup import Launch, Setup
from .state import TRUNK, Branch, Ceiling, Gate, LoopState, RunState, Waits
from .steps import Step


@dataclass(frozen=True)
class Perform:
    step: Step
    summary: str


@dataclass(frozen=True)
class StopSteps:
    keys: tuple[str, ...]


@dataclass(frozen=True)
class StartChild:
    run_id: str
    launch: Launch
    state: RunState


@dataclass(frozen=True)
class TellChild:
    run_id: str
    number: int
    action: Literal["answer", "resume", "cancel", "close", "report"]
    ceilings: list[Ceiling]
    gate: str = ""
    answers: JsonObject | None = None
    program: Program | None = None


Effect = Perform | StopSteps | StartChild | TellChild


class Waiting(Exception):
    """A branch cannot go on yet. When it is woken its node's function runs again from the top."""

    def __init__(self, on: Waits) -> None:
        self.on = on


class Refused(Exception):
    """A request from outside that changed nothing."""


class Run:
    def __init__(self, id: str, launch: Launch, state: RunState, mint: Callable[[], str]) -> None:
        self.id, self.state, self.mint = id, state, mint
        self.now = 0.0
        self.events: list[JsonObject] = []
        self.effects: list[Effect] = []
        self.watcher: Callable[[JsonObject], None] | None = None  # sees the state at each event
        self.ready: dict[str, None] = dict.fromkeys(state.branches)
        self.child_room = float("inf")  # how many more sub-bots the driver can start now
        self.awaiting_room: list[str] = []
        self.owners = {
            step.key: (branch.id, tag)
            for branch in state.branches.values()
            for tag, step in branch.visit.steps.items()
        }
        self.load(launch)

    def load(self, launch: Launch) -> None:
        self.launch, self.program, self.limits = launch, launch.program, launch.limits
        self.graph = Graph(launch.program)
        # Both would burden every run, so only programs that mention them get them.
        text = launch.program.model_dump_json(exclude={"subbots"}, exclude_defaults=True)
        self.histories = set(re.findall(r"outputs\s*\.\s*([\w.-]+?)\s*\.\s*history\b", text))
        self.stamps_durations = launch.program.dsl > 1 or "_duration_ms" in text

    @property
    def setup(self) -> Setup:
        assert self.state.setup, "no node runs before the first preparation"
        return self.state.setup

    @property
    def elapsed(self) -> float:
        since = self.state.running_since
        return self.state.seconds + (self.now - since if since else 0)

    def emit(self, type: str, branch: str = TRUNK, node: str = "", /, **data: Json) -> None:
        event = {
            "type": type,
            "node_id": node,
            "branch_id": branch * (branch != TRUNK),
            "data": data,
        }
        self.events.append({key: value for key, value in event.items() if value})
        if self.watcher:
            self.watcher(self.events[-1])

    def wake(self, branch: str) -> None:
        self.ready[branch] = None

    def wake_all(self, *reasons: Waits) -> None:
        for branch in self.state.branches.values():
            if not reasons or branch.waits in reasons:
                self.wake(branch.id)

    def lineage(self, branch: Branch) -> Iterator[Branch]:
        """The branch, then each one that it came from."""
        yield branch
        while branch.parent:
            yield (branch := self.state.branches[branch.parent])

    def subtree(self, branch: Branch) -> list[Branch]:
        found = [branch]
        for member in found:
            if fan_out := member.fan_out:
                found += [self.state.branches[fan_out.lanes[index].id] for index in fan_out.live]
        return found

    def is_halting(self, branch: Branch) -> bool:
        return self.state.halt is not None or any(
            member.failure or (member.fan_out and member.fan_out.failure)
            for member in self.lineage(branch)
        )

    def output(self, branch: Branch, node: str) -> JsonObject | None:
        for member in self.lineage(branch):
            if node in member.results.outputs:
                return member.results.outputs[node]
        return None

    def loop(self, branch: Branch, name: str) -> LoopState:
        """Read only: a branch changes a loop by storing a copy."""
        found = (member.results.loops.get(name) for member in self.lineage(branch))
        return next(filter(None, found), None) or LoopState()

    def iteration(self, branch: Branch) -> JsonObject:
        around = self.graph.loops_around[branch.visit.node]
        counts = {name: self.loop(branch, name).count for name in around}
        if not counts:
            return {"iteration": 0}
        path = ";".join(f"{name}={count}" for name, count in counts.items())
        return {"iteration": max(counts.values()), "iteration_path": path}

    def open_gate(self, gate: Gate, **details: Json) -> None:
        self.state.gates[gate.id] = gate
        self.state.nodes_without_effect = 0
        if gate.instructions:
            details["instructions"] = gate.instructions
        if gate.child:
            details["child_run_id"] = gate.child
        self.emit(
            "human_input_requested",
            gate.branch,
            gate.node,
            gate=gate.id,
            kind=gate.kind,
            interaction_id=gate.label,
            questions=gate.questions,
            schema=gate.answer_schema,
            **details,
        )

    def withdraw_gates(self, test: Callable[[Gate], bool]) -> None:
        for gate in [gate for gate in self.state.gates.values() if test(gate)]:
            del self.state.gates[gate.id]
            self.emit("gate_withdrawn", gate.branch, gate.node, gate=gate.id)

    def release(self, branch: Branch) -> None:
        if [held.pop(branch.id) for held in self.state.leases.values() if branch.id in held]:
            self.wake_all("resource")
