"""What a node's function can do where its branch stands.

A node's function runs again from the top whenever its branch is woken. Each effect, question and
query has a tag under which its result is kept, and raises Waiting until that result is there. So
the functions read as straight code, and yet all of their progress is in the run's state.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from ..errors import NodeError
from ..lang.ir import Json, JsonObject
from ..lang.templates import Path, sole_reference
from . import queries
from .evaluate import TooHeavy, evaluate
from .render import scope_path, template_paths
from .run import Perform, Run, StopSteps, Waiting
from .scope import gather
from .state import Branch, Gate, GateKind
from .steps import Evaluate, Outcome, Step, Work
from .values import MISSING, dig, fits_inline, has_stub, size_of

_WORKFLOW_BYTES = 1_000_000  # the most that an expression may build outside an activity


class Here:
    def __init__(self, run: Run, branch: Branch) -> None:
        self.run: Run = run
        self.branch, self.visit = branch, branch.visit
        self.node = run.program.nodes[branch.visit.node]

    @property
    def input(self) -> JsonObject:
        return self.visit.input or {}

    def emit(self, type: str, /, **data: Json) -> None:
        self.run.emit(type, self.branch.id, self.visit.node, **data)

    def first_time(self, tag: str) -> bool:
        first = tag not in self.visit.progress
        self.visit.progress[tag] = True
        return first

    def proceed(self) -> None:
        """Nothing new starts while the run is stopping, or is being prepared to go on."""
        if not self.run.state.prepared or self.run.is_halting(self.branch):
            raise Waiting("run")

    def wake_at(self, moment: float) -> None:
        self.branch.wake_at = min(self.branch.wake_at or moment, moment)

    def start_over(self, message: str, code: str = "EXECUTION_FAILED") -> NoReturn:
        """Fail so that a resume runs the node afresh, not from the results that it has."""
        self.stop(*self.visit.steps)
        fresh = self.branch.visit = self.visit.afresh()
        fresh.steps, fresh.stopping = self.visit.steps, self.visit.stopping
        raise NodeError(message, code)

    # Effects

    def start(self, tag: str, work: Work, label: str = "", inline: int = 0) -> NoReturn:
        self.proceed()
        acts = not isinstance(work, Evaluate)
        step = Step(
            key=self.run.mint(),
            node=self.visit.node,
            work=work,
            inline=inline or self.branch.inline,
            first=acts and not self.visit.acted,
        )
        if acts:
            self.visit.acted, self.run.state.nodes_without_effect = True, 0
        self.visit.steps[tag] = step
        self.run.owners[step.key] = (self.branch.id, tag)
        self.run.effects.append(Perform(step, f"{step.node}: {label}" if label else step.node))
        raise Waiting("work")

    def stop(self, *tags: str) -> None:
        running = [self.visit.steps[tag].key for tag in tags if tag in self.visit.steps]
        if keys := [key for key in running if key not in self.visit.stopping]:
            self.visit.stopping += keys
            self.run.effects.append(StopSteps(tuple(keys)))

    def perform(
        self, tag: str, work: Callable[[], Work], label: str = "", inline: int = 0
    ) -> Outcome:
        """The step's outcome. A failure is raised and forgotten, so that a resume tries again."""
        if tag in self.visit.steps:
            raise Waiting("work")
        if tag not in self.visit.results:
            self.start(tag, work(), label, inline)
        if failure := self.visit.results[tag].failure:
            del self.visit.results[tag]
            raise NodeError(failure.message, failure.code)
        return self.visit.results[tag]

    # Values

    def scope(self, paths: list[Path], input: JsonObject | None = None) -> JsonObject:
        return gather(self, paths, self.input if input is None else input)

    def scope_for(self, *templates: str) -> JsonObject:
        return self.scope(template_paths(*templates))

    def query(
        self,
        form: str,
        source: str,
        *,
        input: JsonObject | None = None,
        tag: str = "",
        given: Json = None,
        inline: int = 0,
        most: int = 0,
    ) -> Json:
        """Answer in place, unless that would read or make a large value.

        `tag` tells apart queries of one visit that have the same source and another `input`.
        `most` lowers the size of an answer that counts as large.
        """
        tag = f"?{form}:{tag}:{source}"
        scope = self.scope(queries.paths_of(form, source), input)
        if given is not None:
            scope["given"] = given
        if form == "mapping" and (reference := sole_reference(source)):
            value = dig(scope, scope_path(reference))
            if value is not MISSING and size_of(value) <= max(self.branch.inline, 2000):
                return value  # stubs and all
        if tag not in self.visit.results and tag not in self.visit.steps and not has_stub(scope):
            with suppress(TooHeavy):
                if form == "expression":
                    value = evaluate(source, scope, _WORKFLOW_BYTES)
                else:
                    value = queries.answer(form, source, scope)
                if fits_inline(value, most or self.branch.inline):
                    return value
        work = Evaluate(kind="evaluate", form=form, source=source, scope=scope)
        outcome = self.perform(tag, lambda: work, "large value", inline or most)
        return (outcome.output or {})["value"]

    def mapped(
        self, mapping: tuple[tuple[str, str], ...], input: JsonObject, tag: str = ""
    ) -> JsonObject:
        """In a mapping, an `input.…` that `input` lacks is the run's input of that name."""
        input = {**self.run.setup.inputs, **input}
        return {key: self.query("mapping", text, input=input, tag=tag) for key, text in mapping}

    # People

    def new_gate(
        self, kind: GateKind, questions: JsonObject, schema: JsonObject, instructions: Json = ""
    ) -> Gate:
        iteration = self.run.iteration(self.branch)["iteration"]
        return Gate(
            id=f"{self.visit.node}-{self.run.mint()[-8:]}",
            kind=kind,
            node=self.visit.node,
            branch=self.branch.id,
            label=f"{self.run.id}_{self.visit.node}" + f"_{iteration}" * (iteration > 0),
            questions=questions,
            instructions=instructions,
            answer_schema=schema,
        )

    def ask(self, tag: str, gate: Callable[[], Gate], **details: Json) -> JsonObject:
        if tag in self.visit.answers:
            return self.visit.answers[tag]
        if self.visit.gates.get(tag) not in self.run.state.gates:
            self.proceed()
            opened = gate()
            self.visit.gates[tag] = opened.id
            self.run.open_gate(opened, **details)
        raise Waiting("person")
