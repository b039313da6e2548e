"""Check a person's answers against their gate."""

import math
from contextlib import suppress
from difflib import get_close_matches

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from ..lang.ir import Json, JsonObject
from .run import Refused
from .state import Gate
from .values import as_text, fits_inline, parse_json

MAX_ANSWER_BYTES = 256_000
MERGE_STRATEGY = "__review_merge_strategy"


def checked_answers(gate: Gate, given: Json) -> JsonObject:
    """The answers, with text converted to the type of its field. Raises Refused."""
    schema, properties = gate.answer_schema, gate.answer_schema.get("properties", {})
    if not isinstance(given, dict) or not given:
        raise Refused(f"gate {gate.id} needs at least one answer, in an object")
    check_payload(given, "the answers")
    answers = {key: _converted(value, properties.get(key)) for key, value in given.items()}
    if len(answers) < (fewest := schema.get("minProperties", 0)):
        raise Refused(f"gate {gate.id} needs at least {fewest} answers, and got {len(answers)}")
    if error := best_match(Draft202012Validator(schema).iter_errors(answers)):
        field = f"'{error.path[0]}': " if error.path else ""
        raise Refused(f"gate {gate.id}: {field}{error.message[:300]}")
    if (strategy := answers.get(MERGE_STRATEGY) or "squash") not in ("squash", "merge"):
        raise Refused(f"gate {gate.id}: {MERGE_STRATEGY} is squash or merge, not {strategy!r:.80}")
    if gate.kind == "human" and not answers.keys() & properties.keys():
        # Extra keys are welcome, but a slip of the finger must not pass for a decision.
        for key in answers:
            if close := get_close_matches(key, properties, 1, 0.8):
                raise Refused(f"gate {gate.id} has no field '{key}'; did you mean '{close[0]}'?")
    return answers


def check_payload(payload: JsonObject, what: str) -> None:
    try:
        parse_json(as_text(payload).encode())
    except (ValueError, RecursionError):
        raise Refused(f"{what} are not plain JSON") from None
    if not fits_inline(payload, MAX_ANSWER_BYTES):
        raise Refused(
            f"{what} must be at most {MAX_ANSWER_BYTES:,} bytes and 40 levels deep, "
            "with no key named $blob or $rest"
        )


def _converted(value: Json, field: JsonObject | None) -> Json:
    if field is None or not isinstance(value, str) or field.get("type") == "string":
        return value
    if field.get("type") == "boolean":
        return {"true": True, "false": False}.get(value, value)
    with suppress(ValueError):
        if fits_inline(parsed := parse_json(value), MAX_ANSWER_BYTES):
            return parsed
    with suppress(ValueError):
        if field.get("type") == "integer":
            return int(value)
        if field.get("type") == "number" and math.isfinite(float(value)):
            return float(value)
    return value
