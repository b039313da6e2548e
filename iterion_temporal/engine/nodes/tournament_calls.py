"""One of a tournament's model calls: made by the worker, or handed back to the run's host."""

from typing import NamedTuple

from ...errors import NodeError
from ...lang.ir import JsonObject
from ..here import Here
from ..run import Waiting
from ..speakers import speaker_for
from ..state import Gate
from ..steps import SCHEMA_VALIDATION, Brief
from .talks import ModelFailed, talk

_PROMPT = (
    "{{input.instruction}}\n\n{{input.data}}\n\n"
    "Reply with one JSON object that fits this schema:\n{{input.reply_schema}}"
)


class Task(NamedTuple):
    instruction: str
    data: JsonObject  # shown as JSON, so that no text in it can pass for ours
    reply_schema: JsonObject
    retries: int = 0  # after a malformed reply
    timeout: int = 0  # seconds for all of its tries; a host has no deadline
    inline: int = 0  # the bytes of the reply that the workflow may hold


def share(here: Here, parts: int) -> int:
    """The bytes that a value may take where the run's state holds many like it."""
    return max(300, here.branch.inline // parts)


def calls(here: Here) -> JsonObject:
    """What is known of the calls under way, by tag. A resume forgets it."""
    found: JsonObject = here.visit.progress.setdefault("calls", {})
    return found


def call(here: Here, tag: str, task: Task) -> tuple[JsonObject, float]:
    """The reply, and the seconds that it took. It is given once, so the caller keeps it."""
    run, visit = here.run, here.visit
    record = calls(here).setdefault(tag, {"started": run.now, "retries": 0})
    if run.launch.hand_back:
        here.ask(tag, lambda: _gate(here, tag, task))
        reply = visit.answers.pop(tag)
    else:
        reply = _within_deadline(here, tag, task, record)
        del visit.talks[tag]
    return reply, run.now - calls(here).pop(tag)["started"]


def _gate(here: Here, tag: str, task: Task) -> Gate:
    prompt = here.query("text", _PROMPT, input=task._asdict(), tag=tag, most=share(here, 8))
    about = {"task": tag, "model": speaker_for(here.node).model}
    return here.new_gate("hand_back", about, task.reply_schema, prompt)


def _within_deadline(here: Here, tag: str, task: Task, record: JsonObject) -> JsonObject:
    deadline, visit = record["started"] + task.timeout, here.visit
    if not task.timeout:
        return _ask_model(here, tag, task, record)
    late = here.run.now >= deadline
    if late and ((outcome := visit.results.get(tag)) is None or outcome.failure):
        here.stop(tag)
        if tag in visit.steps:
            raise Waiting("work")  # a verdict that is on its way is still kept
        raise NodeError(f"there was no verdict within {task.timeout}s", "TIMEOUT")
    try:
        return _ask_model(here, tag, task, record)
    except Waiting:
        here.wake_at(deadline)
        raise


def _ask_model(here: Here, tag: str, task: Task, record: JsonObject) -> JsonObject:
    def brief() -> Brief:
        return Brief(
            instruction=task.instruction,
            message=task.data,
            reply_schema=task.reply_schema,
            corrections=0,
        )

    while True:
        outcome = here.visit.results.get(tag)
        try:
            reply = talk(here, tag, brief, pauses=False, inline=task.inline)
            if reply.keys() >= set(task.reply_schema["required"]):
                return reply
            del here.visit.talks[tag]  # its fields were crowded out, into the blob store
            raise NodeError("the reply has too many fields besides those asked for")
        except ModelFailed as error:
            # A reply that is empty or cut off has no code of its own, but it was paid for.
            unusable = error.cause == "EXECUTION_FAILED" and outcome and outcome.usage.tokens
            malformed = error.cause == SCHEMA_VALIDATION or unusable
            if not malformed or record["retries"] >= task.retries:
                raise
            record["retries"] += 1
            here.emit("llm_retry", attempt=record["retries"], delay_ms=0, error=str(error))
