"""One walk: drive the engine from a bot's entry until it stops, answering all that it asks."""

import os
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from ..engine import queries
from ..engine.budget import BUDGET_EXCEEDED
from ..engine.here import Here
from ..engine.machine import Machine
from ..engine.render import resolve, scope_path
from ..engine.routing import NO_OUTGOING_EDGE
from ..engine.run import Perform, StartChild
from ..engine.schemas import object_schema
from ..engine.setup import Launch, Setup
from ..engine.state import TRUNK, Branch, Gate, RunState
from ..engine.steps import Converse, Evaluate, Exit, Failure, Outcome, RunCommand, Step, Turn
from ..engine.values import MISSING, size_of
from ..errors import IterionError, NodeError
from ..lang import ir
from ..lang.templates import references
from ..lang.variables import resolve_variables
from .findings import Findings, Reading
from .stand_ins import TEXT, StandIns, scalar_options
from .steering import Steering
from .uses import Uses, templates_of

_LARGEST_VALUE = 1_000_000  # a value that doubles on each pass must not take the machine down
_CYCLE_WINDOW = 300
_VAR_TYPES = {"bool": "boolean", "int": "integer", "float": "number", "string": "string"}


class CutOff(Exception):
    """The walk has gone on for too long."""


@dataclass
class Walk:
    """What the bots of one walk share."""

    uses: Uses
    findings: Findings
    steering: Steering
    folders: dict[str, str]
    most_nodes: int
    deadline: float  # in processor time, so that a busy machine gives the same report
    patient: bool  # the count of nodes starts again with each pass of a loop
    nodes: int = 0


def undeclared_inputs(program: ir.Program, given: ir.JsonObject) -> list[ir.Field]:
    """What the entry node expects, no var supplies, and `--var` has not given."""
    fields = program.schemas.get(program.nodes[program.entry].input, ())
    fed = {key for n in program.edges_into[program.entry] for key, _ in program.edges[n].mapping}
    return [field for field in fields if field.name not in {*program.vars, *given, *fed}]


class Walker:
    def __init__(self, walk: Walk, bot: str, run_id: str, launch: Launch, state: RunState) -> None:
        self._walk, self._findings, self._bot = walk, walk.findings, bot
        keys = count()
        self.machine = Machine(run_id, launch, state, lambda: f"{next(keys):08x}")
        self.machine.watcher = self._watch
        self._program, self._node = launch.program, ""
        self._recent: deque[str] = deque(maxlen=_CYCLE_WINDOW)
        self._stand_ins = StandIns(
            walk.uses, lambda name, options: walk.steering.choose((bot, self._node), name, options)
        )

    def run(self) -> None:
        machine, state = self.machine, self.machine.state
        setup = self._setup()
        while state.status in ("running", "paused_waiting_human"):
            if machine.needs_preparing:
                machine.prepared(setup)
            machine.settle()
            effects, _ = machine.take()
            for effect in effects:
                if isinstance(effect, Perform) and effect.step.key in machine.owners:
                    self._arrive(machine.owners[effect.step.key][0])
                    machine.deliver(effect.step.key, self._outcome(effect.step))
                elif isinstance(effect, StartChild):
                    self._run_child(effect)
            if not (effects or machine.ready or state.halt or self._unblock()):
                return

    def _setup(self) -> Setup | Failure:
        walk, launch, program = self._walk, self.machine.launch, self._program
        try:
            vars, inputs = resolve_variables(
                program, launch.inputs, launch.preset, os.environ, walk.folders
            )
        except IterionError as error:
            return Failure(code="SETUP_FAILED", message=str(error))
        for name, var in program.vars.items():
            if name not in vars:
                vars[name] = self._any(ir.Field(name=name, type=var.type, enum=var.enum))
            elif name not in inputs and name in walk.uses.steering and var.type in _VAR_TYPES:
                others = var.enum or scalar_options(_VAR_TYPES[var.type], walk.uses.of(name))
                options = list(dict.fromkeys([vars[name], *others]))
                vars[name] = walk.steering.choose((self._bot, ""), name, options)
        if not self._bot:
            for field in undeclared_inputs(program, inputs):
                inputs[field.name] = self._any(field)
        attached = dict.fromkeys(("path", "url", "mime", "sha256"), TEXT) | {"size": 1}
        return Setup(
            plan="",
            vars=vars,
            inputs=inputs,
            attachments=dict.fromkeys(program.attachments, attached),
            secrets=dict.fromkeys(program.secrets, TEXT),
        )

    def _any(self, field: ir.Field) -> ir.Json:
        return self._stand_ins.output("", object_schema([field]))[field.name]

    # Answering

    def _outcome(self, step: Step) -> Outcome:
        node, name = self._program.nodes[step.node], f"@{step.node}"
        match work := step.work:
            case Evaluate():
                try:
                    value = queries.answer(work.form, work.source, work.scope)
                except NodeError as error:
                    return Outcome(failure=Failure(code=error.code, message=str(error)))
                if size_of(value) > _LARGEST_VALUE:
                    self._cut_off()
                return Outcome(output={"value": value})
            case RunCommand(part="postcondition"):  # unmet at first, so that the recipe runs
                return Outcome(exit=Exit(code=int(step.first), command="", stdout="", stderr=""))
            case RunCommand():
                fields = self._program.schemas.get(node.output)
                output = self._stand_ins.output(name, object_schema(fields) if fields else None)
                return Outcome(output=output or {"result": TEXT})
            case Converse():
                text = object_schema([ir.Field(name="text", type="string")])
                schema = work.brief and work.brief.reply_schema
                reply = self._stand_ins.output(name, schema or text)
                turn = Turn(conversation=step.key, next="end")
                return Outcome(output=reply | {"_session_id": step.key}, turn=turn)
        return Outcome(output={})

    def _unblock(self) -> bool:
        """Do what the run waits for from outside. False if there is nothing that would help."""
        machine, state = self.machine, self.machine.state
        if gate := next(iter(state.gates.values()), None):
            self._arrive(gate.branch)
            machine.answer(gate.id, self._answers(gate))
            return True
        for branch in state.branches.values():
            if isinstance(node := self._program.nodes[branch.visit.node], ir.Wait):
                self._node = node.name
                machine.publish(node.event, self._stand_ins.output(f"event {node.event}", None))
                return True
        if deadline := machine.next_deadline:
            machine.now = deadline
        return bool(deadline) or machine.needs_preparing

    def _answers(self, gate: Gate) -> ir.JsonObject:
        if gate.kind == "review":  # a reply would only bring the same gate back
            action = {"enum": ["approve_merge", "request_changes"]}
            return {"__review_action": self._stand_ins.value("decision", action)}
        answers = self._stand_ins.output(f"@{gate.node}", gate.answer_schema)
        missing = min(gate.answer_schema.get("minProperties", 1), 1000) - len(answers)
        return answers | {f"#{number}": TEXT for number in range(missing)}

    def _run_child(self, start: StartChild) -> None:
        for branch in self.machine.state.branches.values():
            if (child := branch.visit.child) and child.report.run_id == start.run_id:
                node = self._program.nodes[branch.visit.node]
                assert isinstance(node, ir.Subbot)
                self._arrive(branch.id)
                walker = Walker(self._walk, node.source, start.run_id, start.launch, start.state)
                walker.run()
                return self.machine.child_reported(walker.machine.report(child.orders))

    # Watching

    def _watch(self, event: ir.JsonObject) -> None:
        state, data = self.machine.state, event.get("data", {})
        branch = state.branches.get(event.get("branch_id", TRUNK))
        match event["type"]:
            case "node_started" if branch:
                self._started(branch)
            case "node_finished" if branch and "error" in data:
                self._failed(branch, event["node_id"])
            case "node_finished" if branch:
                self._walk.steering.passed((self._bot, event["node_id"]))
                if isinstance(self._program.nodes[event["node_id"]], ir.Emit | ir.End):
                    self._arrive(branch.id)
            case "run_failed" | "run_paused" if state.halt:
                self._failed(state.branches[TRUNK], state.halt.node or self._program.entry)

    def _started(self, branch: Branch) -> None:
        walk, name = self._walk, branch.visit.node
        self._recent.append(name)
        self._findings.reached.add((self._bot, name))
        for index in branch.visit.edges:
            edge = self._program.edges[index]
            self._findings.taken.add((self._bot, index))
            walk.steering.crossed((self._bot, index))
            if edge.loop and self._is_spent(branch, edge.loop):
                walk.steering.spent.add((self._bot, index))
            walk.nodes *= not (walk.patient and edge.loop)
            input = self.machine.setup.inputs | (self.machine.output(branch, edge.source) or {})
            self._check(branch, (text for _, text in edge.mapping), input, "nothing in a mapping")
        if isinstance(self._program.nodes[name], ir.End) and not self._bot:
            self._findings.ends.add(name)
        walk.nodes += 1
        if walk.nodes > walk.most_nodes or time.process_time() > walk.deadline:
            self._cut_off()

    def _is_spent(self, branch: Branch, loop: str) -> bool:
        return self.machine.loop(branch, loop).count == self._program.loops[loop].cap

    def _cut_off(self) -> None:
        self._note_cycle()
        raise CutOff

    def _note_cycle(self) -> None:
        recent = list(self._recent)
        if repeated := {name for name in recent[len(recent) // 2 :] if recent.count(name) > 2}:
            self._findings.cycles.append((self._bot, repeated))

    def _failed(self, branch: Branch, name: str) -> None:
        halt, node = self.machine.state.halt, self._program.nodes[name]
        failure = branch.failure or (halt and halt.failure)
        if not failure or isinstance(node, ir.End) or branch.visit.child:
            return  # the author's own end, or one that a sub-bot has told of
        if failure.code == BUDGET_EXCEEDED:
            self._note_cycle()
            if self._findings.ends or self._findings.cycles:
                return
        elif branch.fan_out:
            return
        spent = failure.code == NO_OUTGOING_EDGE and "has no exit" in failure.message
        found: ir.JsonObject = {"code": failure.code, "message": failure.message}
        found["stand_ins"] = self._walk.steering.latest(
            self._walk.uses.deciding(self._program, name) | self._walk.uses.read_by(node)
        )
        kinds = self._findings.failures.setdefault((self._bot, name), {})
        kinds.setdefault("loop" if spent else "other", found)

    def _arrive(self, branch_id: str) -> None:
        """The branch's node has its input, and is about to act."""
        branch = self.machine.state.branches[branch_id]
        node, input = self._program.nodes[branch.visit.node], branch.visit.input
        self._node = node.name
        if input is None:
            return
        inherited = self.machine.setup.inputs | input
        texts = templates_of(node, self._program)
        self._check(branch, texts, inherited if isinstance(node, ir.End) else input)
        if isinstance(node, ir.Subbot | ir.Emit):
            self._check(branch, dict(node.mapping).values(), inherited, "nothing in a mapping")

    def _check(
        self, branch: Branch, texts: Iterable[str], input: ir.JsonObject, lack: Reading = "nothing"
    ) -> None:
        wanted = [
            reference
            for text in texts
            for reference in references(text)
            if reference.path[0] in ("input", "outputs", "artifacts", "vars")
            and (reference.path[0] == "input" or not reference.path[-1].startswith("_"))
        ]
        if not wanted:
            return
        scope = Here(self.machine, branch).scope(list(map(scope_path, wanted)), input)
        for reference in wanted:
            key = ((self._bot, branch.visit.node), reference.text)
            seen = self._findings.references.setdefault(key, set())
            seen.add(lack if resolve(reference, scope) is MISSING else "value")
