"""Play an edited bot beside a recorded run, until the two first act differently.

The second engine is told all that the first was told, at the same times and with the same keys.
Up to the first difference, the recorded results are therefore the ones that it would have got.
"""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from itertools import zip_longest
from typing import Any

from ..engine.machine import Machine
from ..engine.relaunch import relaunch
from ..engine.run import Effect, Perform, Refused
from ..engine.setup import Launch, Setup
from ..engine.state import RunState
from ..errors import IterionError
from ..lang.ir import Json, JsonObject
from ..lang.variables import resolve_variables
from ..launching import nonce
from .acts import Act, Difference, act_of_effect, act_of_event

_TOLD = ("prepared", "deliver", "child_reported", "child_lost", "allow_children", "settle")
_ASKED = ("inherit", "answer", "resume", "cancel", "publish")
Taken = tuple[list[Effect], list[JsonObject]]


class Understudy:
    def __init__(self, edited: Launch, whole: Callable[[Json], Json]) -> None:
        self.difference: Difference | None = None
        self.error: Exception | None = None  # raised inside the workflow, it would be swallowed
        self._edited, self._whole = edited, whole
        self._keys: deque[str] = deque()
        self._seen: set[tuple[int, str]] = set()
        self._steps = 0
        self._shadow: Machine | None = None

    def follow(self, lead: Machine, input: JsonObject) -> None:
        """Call it with the engine of each execution, before that moves."""
        self._lead, mint, take = lead, lead.mint, lead.take
        self._safely(lambda: self._enter(input))

        def minting() -> str:
            self._keys.append(key := mint())
            return key

        def taking() -> Taken:
            taken = take()
            self._safely(lambda: self._compare(taken))
            return taken

        def mirrored(name: str, call: Callable[..., object]) -> Callable[..., object]:
            def both(*arguments: Any) -> object:
                copies = deepcopy(arguments) if name == "child_reported" else arguments
                result = call(*arguments)
                self._safely(lambda: self._repeat(name, copies))
                return result

            return both

        calls = {name: mirrored(name, getattr(lead, name)) for name in _TOLD + _ASKED}
        vars(lead).update(calls, mint=minting, take=taking)

    def _safely(self, action: Callable[[], None]) -> None:
        if not self.difference and not self.error:
            try:
                action()
            except Exception as error:
                self.error = error

    def _mint(self) -> str:
        return self._keys.popleft() if self._keys else nonce()

    def _enter(self, input: JsonObject) -> None:
        lead, state = self._lead, self._lead.state
        if shadow := self._shadow:
            shadow.take()
            shadow.launch, shadow.now = self._with_edit(lead.launch), lead.now
            shadow.load(shadow.launch)
            shadow.state.seconds, shadow.state.running_since = state.seconds, state.running_since
            if input.get("reopened"):
                shadow.reopen(bool(input.get("winding_up")))
            shadow.wake_all()
        elif lead.launch.forked_from:
            self._shadow = Machine(lead.id, lead.launch, state.model_copy(deep=True), self._mint)
            try:
                relaunch(self._shadow, self._edited)
            except Refused as refusal:
                raise IterionError(str(refusal)) from None
        else:
            fresh = RunState(depth=state.depth)
            self._shadow = Machine(lead.id, self._with_edit(lead.launch), fresh, self._mint)

    def _with_edit(self, launch: Launch) -> Launch:
        return launch.model_copy(update={"program": self._edited.program})

    def _repeat(self, name: str, arguments: tuple[Any, ...]) -> None:
        shadow = self._shadow
        assert shadow
        shadow.now, shadow.state.ceilings = self._lead.now, self._lead.state.ceilings
        with suppress(Refused):  # the events that it then lacks are the difference
            getattr(shadow, name)(*map(self._translated, arguments))

    def _translated(self, argument: object) -> object:
        if isinstance(argument, Launch):
            return self._with_edit(argument)
        if not isinstance(argument, Setup):
            return argument
        # The vars were resolved on a worker. Only those that the edit changes are resolved here.
        launch, folders = self._lead.launch, {"PROJECT_DIR": argument.work_dir}
        inputs = self._whole(launch.inputs)
        old, new = (
            resolve_variables(program, inputs, launch.preset, os.environ, folders)[0]
            for program in (launch.program, self._edited.program)
        )
        changed = {name: value for name, value in new.items() if value != old.get(name)}
        kept = {name: v for name, v in argument.vars.items() if name in new or name not in old}
        return argument.model_copy(update={"vars": kept | changed})

    def _compare(self, taken: Taken) -> None:
        assert self._shadow
        recorded = self._acts(self._lead, taken)
        for old, new in zip_longest(recorded, self._acts(self._shadow, self._shadow.take())):
            self._steps += bool(old and old.verb == "starts")
            if old != new:
                self.difference = Difference(self._steps, old, new)
                return

    def _acts(self, machine: Machine, taken: Taken) -> list[Act]:
        acts = [act_of_event(event) for event in taken[1]]
        for effect in taken[0]:
            if isinstance(effect, Perform):  # a new execution asks again for unfinished steps
                if (mark := (machine is self._shadow, effect.step.key)) in self._seen:
                    continue
                self._seen.add(mark)
            acts.append(act_of_effect(effect, machine, self._whole))
        return [act for act in acts if act]
