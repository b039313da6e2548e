"""Find a tournament's candidates in a value: a list, or a text that holds a JSON array."""

import json
import re
import unicodedata
from contextlib import suppress

from ..lang.ir import Json, JsonObject
from .values import as_text, parse_json

MAX_CANDIDATES = 8
_LABEL, _PREVIEW = 60, 200  # characters
_ARRAY_START = re.compile(r'\[\s*["{]')  # not a citation such as [1], nor a checkbox
_MOST_ARRAYS = 100


def find_candidates(value: Json, most: int) -> list[JsonObject]:
    """A note on what was found, then the first `most` different candidates.

    The note's `found` is None for prose, in which only a model can tell the options apart.
    """
    items = value if isinstance(value, list) else _array_in(as_text(value))
    distinct: dict[tuple[str, str], JsonObject] = {}
    for label, text in map(_label_and_text, items or ()):
        if text:
            idea = {"label": _shortened(label or text, _LABEL), "text": text, "named": bool(label)}
            distinct.setdefault((_canonical(label), _canonical(text)), idea)
    found = None if items is None else len(distinct)
    note = {"found": found, "preview": _shortened(as_text(value), _PREVIEW)}
    return [note, *list(distinct.values())[:most]]


def _array_in(text: str) -> list[Json] | None:
    """The text's one list of options. Of several different ones, none is taken on a guess."""
    with suppress(ValueError):
        if isinstance(whole := parse_json(text.strip("\ufeff \t\r\n") or "[]"), list):
            return whole
    arrays: list[list[Json]] = []
    position = 0
    for _ in range(_MOST_ARRAYS):
        if not (start := _ARRAY_START.search(text, position)):
            return arrays[0] if len(arrays) == 1 else None
        try:
            _, position = json.JSONDecoder().raw_decode(text, start.start())
            array = parse_json(text[start.start() : position])
        except json.JSONDecodeError as error:
            position = max(error.pos, start.end())
        except (ValueError, RecursionError):
            break
        else:
            arrays += [array] if len(array) > 1 and array not in arrays else []
    return None


def _label_and_text(item: Json) -> tuple[str, str]:
    if isinstance(item, dict) and item.keys() <= {"label", "text"}:
        label, text = (as_text(item.get(key)).strip() for key in ("label", "text"))
        return (label, text) if text and text != label else ("", label)
    if isinstance(item, dict):  # the judge gets all of its fields
        names = (item.get(key) for key in ("label", "title", "name"))
        return next((name for name in names if isinstance(name, str)), "").strip(), as_text(item)
    return "", as_text(item).strip()


def _canonical(text: str) -> str:
    """Case and inner spacing count: they can be all that sets two headlines or programs apart."""
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n")


def _shortened(text: str, length: int) -> str:
    line = " ".join(text[: 10 * length].split())
    return line if len(line) <= length else f"{line[: length - 1].rstrip()}…"
