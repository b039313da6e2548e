"""Drive the engine alone, as the workflow does, with the test in place of every activity."""

import hashlib
import itertools
import json
import textwrap

from iterion_temporal.contracts import plain
from iterion_temporal.engine import queries
from iterion_temporal.engine.machine import Machine
from iterion_temporal.engine.run import Perform, StopSteps
from iterion_temporal.engine.setup import Launch, Setup
from iterion_temporal.engine.state import RunState
from iterion_temporal.engine.steps import INTERRUPTED, Evaluate, Failure, Outcome, Turn, Usage
from iterion_temporal.engine.values import restore, shrink
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.compiler import compile_source
from iterion_temporal.lang.durations import parse_duration
from iterion_temporal.lang.variables import resolve_variables


def program_of(source):
    compiled = compile_source(textwrap.dedent(source))
    assert compiled.valid, "\n".join(found.render() for found in compiled.errors)
    return compiled.program


def failure(code="EXECUTION_FAILED", **fields):
    return Outcome(failure=Failure(code=code, message=f"scripted {code}", **fields))


def reply(tokens=10, **output):
    turn = Turn(conversation="c", next="end")
    return Outcome(output=output, turn=turn, usage=Usage(input_tokens=tokens, calls=1))


class Simulation:
    def __init__(self, source, **launch):
        program = program_of(source) if isinstance(source, str) else source
        self._keys = (f"{number:032x}" for number in itertools.count(1))
        self.blobs, self.events, self.started, self.other_effects = {}, [], [], []
        self.pending, self.stopping = {}, set()
        self.now = 1000.0
        self.machine = Machine("run", Launch(program=program, **launch), RunState(), self._mint)
        self.settle()

    def _mint(self):
        return next(self._keys)

    def _put(self, data):
        digest = hashlib.sha256(data).hexdigest()
        self.blobs[digest] = data
        return digest

    def whole(self, value):
        return restore(value, self.blobs.__getitem__)

    def _setup(self):
        launch = self.machine.launch
        values, inputs = resolve_variables(launch.program, launch.inputs, launch.preset, {}, {})
        timeouts = {
            name: parse_duration(node.timeout)
            for name, node in launch.program.nodes.items()
            if getattr(node, "timeout", "")
        }
        limit = parse_duration(launch.limits.max_duration or "0")
        return Setup(plan="p", vars=values, inputs=inputs, timeouts=timeouts, max_duration=limit)

    def settle(self):
        """Let the engine move. Only questions about large values are answered without the test."""
        machine = self.machine
        while True:
            machine.now = self.now
            if machine.needs_preparing:
                machine.prepared(self._setup())
            machine.settle()
            effects, events = machine.take()
            self.events += events
            for effect in effects:
                if isinstance(effect, StopSteps):
                    self.stopping.update(effect.keys)
                elif not isinstance(effect, Perform):
                    self.other_effects.append(effect)
                elif isinstance(effect.step.work, Evaluate):
                    machine.deliver(effect.step.key, self._evaluate(effect.step))
                elif effect.step.key not in self.pending:
                    self.pending[effect.step.key] = effect.step
                    self.started.append(effect.step.node)
            if not machine.ready:
                return

    def _evaluate(self, step):
        work = step.work
        try:
            value = queries.answer(work.form, work.source, self.whole(work.scope))
        except NodeError as error:
            return Outcome(failure=Failure(code=error.code, message=str(error)))
        if work.form == "items":
            return Outcome(output={"value": [shrink(x, self._put, step.inline) for x in value]})
        return Outcome(output=shrink({"value": value}, self._put, step.inline))

    def step(self, node):
        return next(step for step in self.pending.values() if step.node == node)

    def deliver(self, step, outcome):
        """`step` may be a node's name, and `outcome` a command's output."""
        step = self.step(step) if isinstance(step, str) else step
        outcome = Outcome(output=outcome) if isinstance(outcome, dict) else outcome
        if outcome.output:
            shrunk = shrink(outcome.output, self._put, step.inline)
            outcome = outcome.model_copy(update={"output": shrunk})
        del self.pending[step.key]
        self.machine.deliver(step.key, outcome)
        self.settle()

    def let_stop(self):
        for step in [step for step in self.pending.values() if step.key in self.stopping]:
            self.deliver(step, failure(INTERRUPTED))

    def wait(self, seconds):
        self.now += seconds
        self.settle()

    def reload(self):
        """As continue-as-new does: through JSON with sorted keys."""
        text = json.dumps(plain(self.machine.state), sort_keys=True)
        state = RunState.model_validate(json.loads(text))
        self.machine = Machine("run", self.machine.launch, state, self._mint)
        self.settle()

    def ask(self, request, *arguments):
        getattr(self.machine, request)(*arguments)
        self.settle()

    def answer(self, node, **answers):
        self.ask("answer", next(gate.id for gate in self.gates if gate.node == node), answers)

    @property
    def status(self):
        return self.machine.state.status

    @property
    def gates(self):
        return list(self.machine.state.gates.values())

    @property
    def running(self):
        return sorted(step.node for step in self.pending.values())

    def data(self, type):
        return [event.get("data", {}) for event in self.events if event["type"] == type]

    def output(self, node):
        found = [e for e in self.events if e["type"] == "node_finished" and e["node_id"] == node]
        return self.whole(found[-1]["data"]["output"])
