"""Put a gate's questions to the person at the terminal, until it is answered here or elsewhere."""

import asyncio
import os
import signal
import sys
import termios
from collections.abc import Callable

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.output.vt100 import Vt100_Output

from ..engine.nodes.talks import ANSWER_KEY
from ..errors import IterionError
from ..lang.ir import Json, JsonObject, ValueType, Var
from ..lang.variables import convert
from ..resuming import ResumeOptions
from ..run_info import whole
from ..runs import Run
from .output import printable
from .progress import Progress
from .results import choices_for, gate_text, questions_of

_TYPES: dict[str, tuple[ValueType, str]] = {
    "boolean": ("bool", "y or n"),
    "integer": ("int", "a whole number"),
    "number": ("float", "a number"),
    "array": ("string[]", "a list, with commas"),
}


class _CtrlC(Exception):
    """Unlike KeyboardInterrupt, this does not tear down the event loop."""


class Asker:
    """Its methods raise EOFError on Ctrl-D."""

    def __init__(self, run: Run, progress: Progress, is_open: Callable[[str], bool]) -> None:
        self._run = Run(run.connection, run.id)  # answering must not move the follower's place
        self._program = run.present.launch["program"] if run.present else {}
        self._progress, self._is_open = progress, is_open
        self._output = Vt100_Output.from_pty(progress.stream, os.environ.get("TERM"))
        self._output.enable_cpr = False  # a terminal that never replies would delay each field
        self._meanwhile: Callable[[], str] = str

    async def ask(self, gate: JsonObject, others: int) -> None:
        """Returns when the gate has closed, or the person has passed on to the `others`."""
        gate = whole(gate, self._run.connection)
        with self._progress.set_aside() as self._meanwhile:
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # nothing is approved unseen
            more = f" Skip all to see the next of {others + 1} open gates." if others else ""
            self._say(
                f"\n{gate_text(gate)}\n\nEnter skips a field; Ctrl-D leaves it waiting.{more}"
            )
            try:
                await self._until_answered(gate, bool(others))
            except _CtrlC:
                signal.raise_signal(signal.SIGINT)
            else:
                return
        await asyncio.Future()  # the run is being cancelled, so nothing more is asked

    async def _until_answered(self, gate: JsonObject, may_pass: bool) -> None:
        while self._is_open(gate["id"]):
            asking = asyncio.create_task(self._answers(gate))
            closing = asyncio.create_task(self._closed(gate))
            try:
                await asyncio.wait([asking, closing], return_when=asyncio.FIRST_COMPLETED)
            finally:
                closing.cancel()
                asking.cancel()
                await asyncio.wait([asking])  # it gives the terminal back
            if asking.cancelled():
                return self._say(f"{gate['node']} no longer needs an answer from here.")
            if not (answers := asking.result()) and may_pass:
                return None
            try:
                await self._run.answer(answers, gate["id"], ResumeOptions(as_launched=True))
            except IterionError as refusal:
                self._say(f"refused: {refusal}")
            else:
                await self._closed(gate)

    async def _closed(self, gate: JsonObject) -> None:
        while self._is_open(gate["id"]):
            await asyncio.sleep(0.05)

    async def _answers(self, gate: JsonObject) -> JsonObject:
        answers: JsonObject = {}
        for name, field in _in_written_order(questions_of(gate), self._program).items():
            if gate["kind"] == "review" and answers and "reply" not in answers.values():
                break
            if (value := await self._value(name, field, choices_for(gate, name))) is not None:
                answers[name] = value
            elif gate["kind"] == "review":
                return {}
        return answers

    async def _value(self, name: str, field: JsonObject, choices: list[str]) -> Json:
        hint = _hint(field, choices)
        label = "answer" if name == ANSWER_KEY else name.removeprefix("__review_")
        label += f" ({hint})" * bool(hint)

        def message() -> StyleAndTextTuples:
            busy = "" if get_app().is_done else self._meanwhile()
            above = printable(f"meanwhile: {busy}\n") if busy else ""
            return [("ansibrightblack", above), ("bold", printable(f"{label}: "))]

        while True:
            session: PromptSession[str] = PromptSession(
                message,
                completer=WordCompleter(choices, sentence=True),
                complete_while_typing=False,
                reserve_space_for_menu=0,
                refresh_interval=1,
                output=self._output,
                interrupt_exception=_CtrlC,
            )
            text = (await session.prompt_async(handle_sigint=False)).strip()
            try:
                return _parsed(text, field, choices) if text else None
            except ValueError:
                self._say(f"{text[:60]!r} is not {'one of ' * bool(choices)}{hint}")

    def _say(self, text: str) -> None:
        print(printable(text), file=self._progress.stream, flush=True)


def _in_written_order(fields: JsonObject, program: JsonObject) -> JsonObject:
    """History keeps an object's keys sorted; the program has the author's order."""
    for bot in (program, *program.get("subbots", {}).values()):
        for schema in bot.get("schemas", {}).values():
            if set(names := [field["name"] for field in schema]) == set(fields):
                return {name: fields[name] for name in names}
    return fields


def _hint(field: JsonObject, choices: list[str]) -> str:
    if field.get("format") == "path":
        return "a file's path"
    if allowed := field.get("items", {}).get("enum"):
        return f"any of {', '.join(allowed)}"
    return ", ".join(choices) or _TYPES.get(field.get("type", ""), ("", ""))[1]


def _parsed(text: str, field: JsonObject, choices: list[str]) -> Json:
    """A choice may be shortened to a start that no other has. Raises ValueError."""
    if choices and text not in choices:
        (text,) = (choice for choice in choices if choice.lower().startswith(text.lower()))
    if field.get("format") == "path" and not os.path.isfile(text := os.path.expanduser(text)):
        raise ValueError(text)
    if (kind := field.get("type")) not in _TYPES:
        return text
    if kind == "boolean":
        text = {"y": "yes", "n": "no"}.get(text.lower(), text)
    value = convert(text, Var(type=_TYPES[kind][0]))
    if (allowed := field.get("items", {}).get("enum")) and any(x not in allowed for x in value):
        raise ValueError(text)
    return value
