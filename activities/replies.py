"""Turn what a model said into a node's output, or say what is wrong with it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from jsonschema import Draft202012Validator

from iterion_temporal.engine.values import as_text, compact, parse_json
from iterion_temporal.lang.ir import Json, JsonObject

_OBJECT_START = re.compile(r'(\[\s*)?\{\s*["}]')
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)  # how local models reason aloud
_MOST_OBJECTS, _MOST_PROBLEMS = 50, 8


class BadReply(Exception):
    """The message is meant both for the model and for the person who reads the failure."""


def parse_reply(text: str, schema: JsonObject) -> JsonObject:
    """The last object in `text` that has a field of the schema: bare, fenced or amid prose.

    An earlier one is never taken in its place, as it may be a draft or a quotation.
    """
    if objects := list(_objects_in(text)):
        answers = [each for each in objects if each.keys() & schema.get("properties", {}).keys()]
        return check_reply((answers or objects)[-1], schema)
    try:
        parse_json(text)
    except ValueError as error:
        raise BadReply(f"it is not valid JSON: {error}") from None
    raise BadReply("it is not a JSON object")


def check_reply(value: Json, schema: JsonObject) -> JsonObject:
    """`value` without undeclared `_` keys, which are ours to set."""
    if not isinstance(value, dict):
        raise BadReply("it is not a JSON object")
    fields = schema.get("properties", {})
    output = {key: item for key, item in value.items() if key in fields or key[:1] != "_"}
    problems = [
        f"{'.'.join(map(str, error.absolute_path)) or 'the object'}: {_short(error.message)}"
        for error in islice(Draft202012Validator(schema).iter_errors(output), _MOST_PROBLEMS)
    ]
    free = (key for key in schema.get("required", ()) if fields.get(key) == {})
    problems += [f"{key}: must not be null" for key in free if output.get(key, "") is None]
    if problems:
        raise BadReply("; ".join(problems))
    whole = (key for key in output if fields.get(key, {}).get("type") == "integer")
    return output | {key: int(output[key]) for key in whole}


def format_request(schema: JsonObject) -> str:
    return (
        "Give your final answer as one JSON object and nothing else. Every required field must "
        f"be present and not null. It must fit this JSON Schema:\n{compact(schema)}"
    )


def correction(problem: BadReply, schema: JsonObject) -> str:
    return (
        f"Your reply cannot be used: {problem}.\nReport the state that you really reached. "
        + format_request(schema)
    )


def questions_in(reply: str | JsonObject) -> JsonObject | None:
    """What a reply that sets `_needs_interaction` asks."""
    if isinstance(reply, str) and "_needs_interaction" not in reply:
        return None
    for value in _objects_in(reply) if isinstance(reply, str) else [reply]:
        if value.get("_needs_interaction") is True:
            asked = value.get("_interaction_questions")
            if isinstance(asked, dict) and asked:
                return {key: as_text(question) for key, question in asked.items()}
            return {"input": as_text(asked or "The agent needs your input to go on.")}
    return None


def _objects_in(text: str) -> Iterator[JsonObject]:
    text, position = _THINKING.sub("", text), 0
    for _ in range(_MOST_OBJECTS):
        if not (start := _OBJECT_START.search(text, position)):
            return
        try:
            _, position = json.JSONDecoder().raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, start.end())  # a part of a broken object is no answer
        except (ValueError, RecursionError):
            return
        else:
            with suppress(ValueError):
                value = parse_json(text[start.start() : position])
                if not start[1] or len(value) == 1:  # nor is one item of several
                    yield value[0] if start[1] else value


def _short(message: str) -> str:
    return message if len(message) <= 300 else f"{message[:100]} … {message[-200:]}"
