"""Write values into Python and JavaScript.

All ASCII punctuation and space in a value is escaped, not only what the place requires. Were a
place misread, the result would be a syntax error and not a call.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from iterion_temporal.engine.values import as_text, compact, parse_json
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Json
from iterion_temporal.secrets import escape_punctuation

from .data import Datum
from .script_syntax import JavaScriptScan, PythonScan, Spot
from .shell_syntax import HOLE


def script_fillings(language: str, text: str, data: Sequence[Datum]) -> list[str]:
    """What to write in each hole of `text`."""
    scan = PythonScan(text) if language == "python" else JavaScriptScan(text)
    offsets = [found.start() for found in re.finditer(HOLE, text)]
    return [
        _filling(language, spot, datum, text[max(spot.start, offset - 200) : offset])
        for spot, datum, offset in zip(scan.spots, data, offsets, strict=True)
    ]


def fill(text: str, fillings: Sequence[str], edits: Mapping[int, str] | None = None) -> str:
    changes = dict(zip((hole.start() for hole in re.finditer(HOLE, text)), fillings, strict=True))
    changes |= edits or {}
    pieces, position = [], 0
    for offset in sorted(changes):
        pieces += [text[position:offset], changes[offset]]
        position = offset + 1
    return "".join([*pieces, text[position:]])


def _filling(language: str, spot: Spot, datum: Datum, before: str) -> str:
    if spot.kind == "comment":
        return "_"
    if spot.kind in ("code", "field"):
        value = _as_code(datum)
        return _python(value, spot.kind == "field") if language == "python" else _javascript(value)
    shown = datum.inside(spot.quote[0])
    escaped = _escape(shown, as_bytes="b" in spot.prefix)
    after_backslash = (len(before) - len(before.rstrip("\\"))) % 2 == 1
    raw = "r" in spot.prefix
    if escaped != shown and spot.in_field:
        raise _misplaced(datum, "in a string inside an f-string's braces")
    if raw and escaped == shown and shown:
        return shown
    if raw:
        if after_backslash or before.endswith(spot.quote[0]):
            raise _misplaced(datum, "right after a quote or backslash in a raw string")
        # A raw string has no escapes, so it is closed, and joined to a string that has.
        kind = "b" if "b" in spot.prefix else ""
        return f"{spot.quote} {kind}{spot.quote}{escaped}{spot.quote} {spot.prefix}{spot.quote}"
    if spot.kind == "template":
        escaped = f'${{"{escaped}"}}'  # right for String.raw too
    elif spot.quote == "/" and not escaped:
        escaped = "(?:)"
    return "\\" * after_backslash + escaped


def _as_code(datum: Datum) -> Json:
    """The value that the pasted text would have meant in code."""
    if datum.quote == "'":
        return datum.plain
    if not datum.quote and isinstance(datum.value, str):
        with suppress(ValueError):
            return parse_json(datum.value)
    return datum.value


def _escape(text: str, as_bytes: bool = False) -> str:
    escaped = escape_punctuation(text)
    if as_bytes:
        return escaped.encode().decode("ascii", "backslashreplace")
    return escaped.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def _python(value: Json, in_field: bool) -> str:
    def string(text: str) -> str:
        return f"bytes({list(text.encode())}).decode()" if in_field else f'"{_escape(text)}"'

    if isinstance(value, dict | list):
        return f"__import__({string('json')}).loads({string(compact(value))})"
    if isinstance(value, float):
        return as_text(value)
    return string(value) if isinstance(value, str) else repr(value)


def _javascript(value: Json) -> str:
    if isinstance(value, dict | list):
        return f'JSON.parse("{_escape(compact(value))}")'
    return f'"{_escape(value)}"' if isinstance(value, str) else compact(value)


def _misplaced(datum: Datum, where: str) -> NodeError:
    return NodeError(f"the value of {datum.label} cannot be put {where}; assign it to a name first")
