"""Fill a template from a scope: a plain object whose keys are the reference namespaces."""

import json
from collections.abc import Callable

from ..errors import NodeError
from ..lang.ir import Json, JsonObject
from ..lang.templates import Path, Reference, parse_template, references, sole_reference
from .values import MISSING, as_text, dig

MAX_TEXT = 256 * 2**20


def scope_path(reference: Reference) -> Path:
    """Where a reference's value lies in the scope."""
    match reference.path:
        case ("attachments", name):
            return ("attachments", name, "path")
        case ("secrets", name, *_):
            return ("secrets", name)
    return reference.path


def template_paths(*sources: str) -> list[Path]:
    return [scope_path(reference) for source in sources for reference in references(source)]


def resolve(reference: Reference, scope: JsonObject) -> Json:
    """The value, or MISSING. Anything under a `previous_output` that is not there yet is null."""
    value = dig(scope, scope_path(reference))
    is_previous = reference.path[0] == "loop" and reference.path[2:3] == ("previous_output",)
    return None if value is MISSING and is_previous else value


def render_prompt(source: str, scope: JsonObject) -> str:
    """A reference to nothing stays as it was written."""
    return _fill(source, scope, as_text, keep_missing=True)


def render_text(source: str, scope: JsonObject) -> str:
    return _fill(source, scope, as_text)


def render_mapping(source: str, scope: JsonObject) -> Json:
    if reference := sole_reference(source):
        value = resolve(reference, scope)
        return None if value is MISSING else value
    return render_text(source, scope)


def render_instructions(source: str, scope: JsonObject) -> str:
    return _fill(source, scope, _for_a_person)


def _for_a_person(value: Json) -> str:
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return "\n".join(f"- {as_text(item)}" for item in value)
    if isinstance(value, dict | list):
        return f"```json\n{json.dumps(value, ensure_ascii=False, indent=2, sort_keys=True)}\n```"
    return as_text(value)


def _fill(
    source: str, scope: JsonObject, show: Callable[[Json], str], keep_missing: bool = False
) -> str:
    pieces, length = [], 0
    for part in parse_template(source):
        if isinstance(part, str):
            pieces.append(part)
        elif (value := resolve(part, scope)) is not MISSING:
            pieces.append(show(value))
            if (length := length + len(pieces[-1])) > MAX_TEXT:
                raise NodeError(f"{part.text} takes the text past {MAX_TEXT >> 20} MiB")
        elif keep_missing:
            pieces.append(part.text)
    return "".join(pieces)
