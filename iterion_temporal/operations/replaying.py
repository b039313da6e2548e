"""Run a history through Temporal's Replayer, and tell what happened and why."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from temporalio.client import WorkflowHistory
from temporalio.workflow import NondeterminismError

from ..blobs import Blobs
from ..engine.here import Here
from ..engine.inputs import build_input
from ..engine.machine import Machine
from ..engine.run import Waiting
from ..engine.setup import Launch
from ..engine.state import TRUNK
from ..engine.values import as_text, preview_of, restore
from ..errors import IterionError, NodeError
from ..history import Execution
from ..lang.ir import Edge, Json, JsonObject, Router
from ..launching import nonce
from ..rewind import at_rest, replay_execution
from .acts import Difference, act_of_event, difference_text
from .understudy import Understudy
from .visits import Choice, visits_of


class Diverged(IterionError):
    pass


async def watch_replay(
    execution: Execution,
    watch: Callable[[Machine, JsonObject, int], None],
    begin: Callable[[Machine], None] | None = None,
) -> Machine | None:
    """`watch` also gets each event's number in the run. Returns the engine as it was left."""
    numbers = count(execution.input.get("summary", {}).get("seq", 0))
    try:
        replayed = await replay_execution(
            WorkflowHistory(execution.run_id, execution.history),
            execution.converter,
            lambda machine, event: watch(machine, event, next(numbers)),
            begin,
        )
    except (NondeterminismError, RuntimeError) as error:
        raise Diverged(f"this release does not replay execution {execution.id}: {error}") from None
    return replayed[0] if replayed else None


def copy_of(machine: Machine) -> Machine:
    copy = Machine(machine.id, machine.launch, at_rest(machine), nonce)
    copy.now = machine.now
    return copy


@dataclass
class Replay:
    steps: list[JsonObject] = field(default_factory=list)  # the nodes that were started
    status: str = ""
    error: str = ""  # the run's own
    state: JsonObject | None = None  # where it was asked to stop
    divergence: str = ""  # between this release and the record
    difference: JsonObject | None = None  # between the edited bot and the record


async def replay(
    executions: list[Execution],
    blobs: Blobs,
    until: Choice | None = None,
    edited: Launch | None = None,
) -> Replay:
    def whole(value: Json) -> Json:
        try:
            return restore(value, blobs.get)
        except NodeError as error:
            raise IterionError(str(error)) from None

    recorded = {event["seq"]: event for execution in executions for event in execution.events}
    stop = until.among(visits_of(list(recorded.values())), first=True).events[0] if until else None
    narrator, understudy = _Narrator(recorded, stop), edited and Understudy(edited, whole)
    result = narrator.result
    for execution in executions:
        begin = partial(understudy.follow, input=execution.input) if understudy else None
        narrator.last_seq = execution.summary.seq - 1
        try:
            await watch_replay(execution, narrator.see, begin)
            if not narrator.stopped and execution.events and narrator.seq < narrator.last_seq:
                raise Diverged(f"the replay ends before the record's event {narrator.seq + 1}")
        except Diverged as error:
            result.divergence = result.divergence or ("" if narrator.stopped else str(error))
        if understudy and understudy.error:
            raise understudy.error
        if understudy and understudy.difference and not result.divergence:
            result.difference = understudy.difference.to_json()
            del result.steps[understudy.difference.step :]
        if result.divergence or result.difference or narrator.stopped:
            break
    else:
        result.status, result.error = executions[-1].status, executions[-1].summary.error
    if stop and narrator.stopped:
        result.state = whole(_state_of(narrator.stopped, stop.get("branch_id", TRUNK)))
    return result


class _Narrator:
    """Temporal compares only the kinds of steps. This also compares outputs and edges."""

    def __init__(self, recorded: dict[int, JsonObject], stop: JsonObject | None) -> None:
        self.result = Replay()
        self.stopped: Machine | None = None
        self.seq = self.last_seq = -1
        self._recorded, self._stop = recorded, stop
        self._current: dict[str, JsonObject] = {}

    def see(self, machine: Machine, event: JsonObject, seq: int) -> None:
        # An execution that was closed from outside may not have written its last events.
        if self.stopped or self.result.divergence or seq > self.last_seq:
            return
        self.seq, steps = seq, self.result.steps
        old, new = act_of_event(self._recorded.get(seq, {"type": ""})), act_of_event(event)
        if old != new:
            said = difference_text(Difference(len(steps), old, new).to_json())
            self.result.divergence = f"at step {len(steps)} the replay leaves the record\n{said}"
            return
        branch, data = event.get("branch_id", TRUNK), event.get("data", {})
        step = self._current.get(branch, {})
        match event["type"]:
            case "node_started":
                step = {"step": len(steps) + 1, "node": event["node_id"], "branch": branch}
                steps.append(
                    step | {key: data[key] for key in ("kind", "iteration") if key in data}
                )
                self._current[branch] = steps[-1]
                if self._stop and seq == self._stop["seq"]:
                    self.stopped = copy_of(machine)
            case "node_finished" | "run_failed" if "error" in data:
                if step.get("node") == event.get("node_id"):
                    step["error"] = data["error"]
            case "node_finished" if output := data.get("output", data.get("answers")):
                step["output"] = preview_of(output)
            case "edge_selected":
                step |= {"next": data["to"], "why": _why(machine, branch, data)}
            case "branch_started":
                parent = self._current.get(machine.state.branches[branch].parent, {})
                parent.setdefault("branches", []).append(branch)


def _why(machine: Machine, branch_id: str, said: JsonObject) -> str:
    program, branch = machine.program, machine.state.branches[branch_id]
    node, output = program.nodes[said["from"]], preview_of(branch.visit.output or {})
    edges = [program.edges[index] for index in program.edges_from[node.name]]

    def finding(edge: Edge) -> str:
        if edge.when_field:
            value = as_text(output.get(edge.when_field))[:80] or "missing"
            text = f"{edge.when_field} is {value}"
            if output.get(edge.when_field, False) is not (not edge.negated):
                return text
        elif edge.when_expression and not edge.loop:
            return f"`{edge.when_expression}` is false"
        ended = f"loop {edge.loop} has ended after {machine.loop(branch, edge.loop).count} repeats"
        return f"`{edge.when_expression}` is false, or {ended}" if edge.when_expression else ended

    if "round_robin_index" in said:
        reasons = [f"it is turn {said['round_robin_index'] + 1} of the round robin"]
    elif isinstance(node, Router) and node.mode == "llm":
        reasons = [f"the model chose it: {as_text(output.get('reasoning'))[:200]}"]
    elif "condition" in said:
        reasons = [f"{said['condition']} is {as_text(output.get(said['condition'])) or 'missing'}"]
    elif "expression" in said:
        reasons = [f"`{said['expression']}` is true"]
    else:
        passed = (e for e in edges if e.conditional or (e.loop and "loop" not in said))
        reasons = list(dict.fromkeys(map(finding, passed)))
    if "loop" in said:
        reasons.append(f"repeat {said['iteration']} of loop {said['loop']}")
    return "; ".join(reasons) or ("the only edge" if len(edges) == 1 else "the first edge")


def _state_of(machine: Machine, branch_id: str) -> JsonObject:
    """As the node that is starting on this branch sees it."""
    branch, state = machine.state.branches[branch_id], machine.state
    seen: JsonObject = {"node": branch.visit.node, "branch": branch_id}
    with suppress(Waiting, NodeError):  # a mapping of large values takes a step of its own
        seen["input"] = build_input(Here(machine, branch))
    outputs = {name: machine.output(branch, name) for name in machine.program.nodes}
    return seen | {
        "vars": machine.setup.vars,
        "outputs": {name: output for name, output in outputs.items() if output is not None},
        "loops": {name: machine.loop(branch, name).count for name in machine.program.loops},
        "round_robin": state.turns,
        "spend": state.spend.model_dump(exclude_defaults=True),
    }
