"""Tell a person what a gate takes, with an answer that approves nothing until it is edited."""

import json
import re

from .engine.schemas import blank
from .lang.ir import Json, JsonObject

_REFUSING = re.compile(
    r"no|not|nogo|non|reject\w*|den[yi]\w*|declin\w*|refus\w*|abort\w*|cancel\w*|stop\w*|halt\w*|"
    r"hold|wait|block\w*|veto\w*|fail\w*|revis\w*|rework|redo|defer\w*|disapprov\w*|abandon\w*"
)
_HESITANT = re.compile(r"needs?|requests?|requested|retry|more|later|pending")
_APPROVING = re.compile(
    r"y|yes|ok|okay|go|lgtm|true|approv\w*|accept\w*|allow\w*|confirm\w*|proceed\w*|continue|"
    r"ship\w*|merge\w*|deploy\w*|publish\w*|release\w*|pass\w*|apply|send|prod\w*"
)
_TYPES = {
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
    "array": "a list of texts",
}
_REVIEW = {
    "__review_action": '"approve_merge", "request_changes", or "reply" to talk on',
    "__review_reply": "text: what you say to the companion",
}


def safe_answer(kind: str, schema: JsonObject) -> JsonObject:
    """Valid, unless every value that a field allows would approve."""
    fields = schema.get("properties", {})
    if kind == "review":
        return {"__review_action": "reply", "__review_reply": ""}
    if kind == "permission":
        return dict.fromkeys(fields, "deny")
    return {name: _safe_value(name, field) for name, field in fields.items()} or {"note": ""}


def field_help(kind: str, schema: JsonObject) -> list[str]:
    fields = {name: _takes(field) for name, field in schema.get("properties", {}).items()}
    if kind == "review":
        fields = _REVIEW
    elif kind == "permission":
        fields = dict.fromkeys(fields, '"allow" (once), "always" or "deny"')
    lines = [f"{name}: {takes}" for name, takes in fields.items()]
    if fewest := schema.get("minProperties"):
        lines.append(f"(give at least {fewest})")
    return lines or ["(any that you like, and at least one)"]


def _takes(field: JsonObject) -> str:
    if field.get("format") == "path":
        return "the path of a file on the worker"
    if allowed := field.get("items", field).get("enum"):
        listed = ", ".join(json.dumps(value, ensure_ascii=False) for value in allowed)
        return f"{'a list of' if 'items' in field else 'one of'} {listed}"
    return _TYPES.get(field.get("type", ""), "text, or any JSON value")


def _safe_value(name: str, field: JsonObject) -> Json:
    if allowed := field.get("enum"):
        refusing = [value for value in allowed if _says(value, _REFUSING, _HESITANT)]
        # Authors put the value that lets a run through first.
        neutral = [value for value in allowed[::-1] if not _says(value, _APPROVING)]
        return next(iter(refusing + neutral), "(choose one)")
    if field.get("type") == "boolean":  # `rejected: false` would approve
        words = _words(name)
        subject = [word for word in words if word not in ("is", "has", "should", "do", "changes")]
        against = bool(subject) and _says(subject[0], _REFUSING, _HESITANT)
        return against and not {"no", "not", "non"} & set(words)
    return "" if (value := blank(field)) is None else value


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]


def _says(name: str, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(word) for word in _words(name) for pattern in patterns)
