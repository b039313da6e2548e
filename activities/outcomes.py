"""Make what a handler returned fit to be recorded: no secrets, and nothing large.

Secrets are hidden before anything is cut, so that no half of one survives.
"""

from iterion_temporal.engine.steps import (
    Evaluate,
    Exit,
    Failure,
    Note,
    Outcome,
    Question,
    Turn,
)
from iterion_temporal.engine.values import fits_inline, shrink, size_of
from iterion_temporal.errors import IterionError, NodeError
from iterion_temporal.lang.ir import JsonObject

from .context import StepContext

TAIL_CHARACTERS = 4_000
_MESSAGE_CHARACTERS = 9_000  # room for the tails of a command's stdout and stderr
_NOTE_BYTES = 1_500
_ALL_NOTES_BYTES = 200_000
_STAMP_BYTES, _STAMPS = 300, 16


def clip(text: str, limit: int = TAIL_CHARACTERS) -> str:
    """Keep the start and, since errors come last, more of the end."""
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]}\n[… {len(text) - limit:,} characters cut …]\n{text[head - limit :]}"


def failed(error: Exception) -> Outcome:
    if isinstance(error, NodeError):
        failure = Failure(code=error.code, message=str(error), retry_after=error.retry_after)
    elif isinstance(error, IterionError | OSError):
        failure = Failure(code="EXECUTION_FAILED", message=str(error) or type(error).__name__)
    else:
        failure = Failure(code="EXECUTION_FAILED", message=f"{type(error).__name__}: {error}")
    return Outcome(failure=failure)


def seal(context: StepContext, outcome: Outcome) -> Outcome:
    """Blocks. If a value cannot be stored the step fails, but its usage still counts."""
    sealer, usage = _Sealer(context), outcome.usage.plus(context.usage)
    try:
        return Outcome(
            output=None if outcome.output is None else sealer.output(outcome.output),
            turn=outcome.turn and sealer.turn(outcome.turn),
            exit=outcome.exit and sealer.exit(outcome.exit),
            failure=outcome.failure and sealer.failure(outcome.failure),
            usage=usage,
            notes=sealer.notes([*context.notes, *outcome.notes]),
        )
    except Exception as error:
        failure = outcome.failure or failed(error).failure
        return Outcome(failure=failure and sealer.failure(failure), usage=usage)


class _Sealer:
    def __init__(self, context: StepContext) -> None:
        self._step, self._store = context.step, context.plan.store
        self._hide = context.plan.secrets.hide

    def output(self, output: JsonObject) -> JsonObject:
        work, limit = self._step.work, self._step.inline
        if isinstance(work, Evaluate) and work.form in ("items", "candidates"):
            return {"value": [self._shrink(item, limit) for item in self._hide(output["value"])]}
        output = self._hide(output)
        # The engine reads stamps such as `_session_id` without the blob store.
        names = [k for k, v in output.items() if k[:1] == "_" and fits_inline({k: v}, _STAMP_BYTES)]
        stamps = {name: output[name] for name in names[-_STAMPS:]}
        fields = {name: value for name, value in output.items() if name not in stamps}
        return {**self._shrink(fields, limit), **stamps}

    def turn(self, turn: Turn) -> Turn:
        posted = [
            Question(id=asked.id, **self._small(asked.model_dump(exclude={"id"})))
            for asked in turn.posted
        ]
        changes = {"questions": self._small(turn.questions), "posted": tuple(posted)}
        return turn.model_copy(update={**changes, "label": self._text(turn.label, 200)})

    def exit(self, exit: Exit) -> Exit:
        texts = {name: self._text(text) for name, text in exit if name != "code"}
        return exit.model_copy(update=texts)

    def failure(self, failure: Failure) -> Failure:
        message = self._text(failure.message, _MESSAGE_CHARACTERS)
        return failure.model_copy(update={"message": message})

    def notes(self, notes: list[Note]) -> tuple[Note, ...]:
        kept: list[Note] = []
        room = _ALL_NOTES_BYTES
        for index, note in enumerate(notes):
            if room < 0:
                rest = [note.model_dump() for note in notes[index:]]
                return (*kept, Note(type="more_events", data=self._small({"events": rest})))
            kept.append(Note(type=note.type, data=self._small(note.data)))
            room -= size_of([note.type, kept[-1].data])
        return tuple(kept)

    def _text(self, text: str, limit: int = TAIL_CHARACTERS) -> str:
        # A file name that is not UTF-8 reaches a message as surrogates, which JSON cannot carry.
        return clip(self._hide(text), limit).encode(errors="replace").decode()

    def _small(self, data: JsonObject) -> JsonObject:
        return self._shrink(self._hide(data), _NOTE_BYTES)

    def _shrink(self, fields: JsonObject, limit: int) -> JsonObject:
        return shrink(fields, self._store.blobs.put, limit)
