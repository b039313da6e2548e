"""JSON values, and the stand-ins that take the place of large ones.

A value too large for the workflow lies in the blob store, and a *stub* stands where it was:
`{"$blob": digest, "bytes": size, "preview": text}`. An object with too many fields keeps some and
has a stub for the others under the key "$rest". Data that merely looks like this is itself put
behind a stub, and what a stub stands for is never searched for more, so no stub can be forged.
"""

import json
import math
import re
from collections.abc import Callable
from typing import Final

from pydantic_core import from_json

from ..lang.ir import Json, JsonObject
from ..lang.templates import Path

BLOB, REST = "$blob", "$rest"
INLINE_BYTES = 32_000
INLINE_DEPTH = 40  # well inside what every JSON parser on the way accepts
MISSING: Final = object()
_PREVIEW = 120
_STUB_BYTES = 260
_MAY_BE_WHOLE = re.compile(r"\.0\b|e\+")


def compact(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def as_text(value: Json) -> str:
    """A value as prompts and mixed templates show it."""
    if isinstance(value, str):
        return value
    text = "" if value is None else compact(value)
    return compact(json.loads(text, parse_float=_number)) if _MAY_BE_WHOLE.search(text) else text


def _number(digits: str) -> int | float:
    """The language has no 2.0 apart from 2."""
    number = float(digits)
    return int(number) if number.is_integer() and abs(number) < 1e21 else number


def parse_json(text: str | bytes) -> Json:
    """Strict JSON. Raises ValueError, also for NaN and for numbers that no double can hold."""
    value = from_json(text, allow_inf_nan=False)
    if _anywhere(value, lambda item, _: isinstance(item, float) and not math.isfinite(item)):
        raise ValueError("a number is too large")
    return value


def size_of(value: Json) -> int:
    """Bytes in a Temporal payload."""
    return len(json.dumps(value, separators=(",", ":")))


def is_stub(value: Json) -> bool:
    return isinstance(value, dict) and BLOB in value


def has_stub(value: Json) -> bool:
    return _anywhere(value, lambda item, _: is_stub(item))


def fits_inline(value: Json, limit: int = INLINE_BYTES) -> bool:
    """Whether plain data (no stubs) may stand in the workflow as it is."""
    if isinstance(value, str) and len(value) > limit:
        return False
    return size_of(value) <= limit and not _anywhere(value, _is_unsafe)


def dig(value: Json, path: Path) -> Json:
    for key in path:
        if not isinstance(value, dict) or key not in value:
            return MISSING
        value = value[key]
    return value


def narrow(value: Json, paths: list[Path]) -> Json:
    """The part of `value` that reading `paths` can touch."""
    if () in paths or not isinstance(value, dict) or BLOB in value:
        return value
    below: dict[str, list[Path]] = {}
    for path in paths:
        if path[0] in value:
            below.setdefault(path[0], []).append(path[1:])
        elif REST in value:
            below[REST] = [()]
    return {key: narrow(value[key], rest) for key, rest in below.items()}


def shrink(fields: JsonObject, put: Callable[[bytes], str], limit: int) -> JsonObject:
    """Put the largest fields of plain data behind stubs until about `limit` bytes are left."""
    if fits_inline(fields, limit):
        return fields
    kept: JsonObject = {}
    rest: JsonObject = {}
    room, stubs = limit, 16
    for key in sorted(fields, key=lambda key: size_of(fields[key])):
        value = fields[key]
        size = size_of({key: value})
        if key in (BLOB, REST) or len(key) > _STUB_BYTES:
            rest[key] = value
        elif size <= room and fits_inline(value, limit):
            kept[key], room = value, room - size
        elif stubs:
            small = size <= _STUB_BYTES and fits_inline(value)
            kept[key], stubs = value if small else stub_for(value, put), stubs - 1
        else:
            rest[key] = value
    return {**kept, REST: stub_for(rest, put)} if rest else kept


def stub_for(value: Json, put: Callable[[bytes], str]) -> JsonObject:
    text = compact(value)
    data = text.encode()
    return {BLOB: put(data), "bytes": len(data), "preview": text[:_PREVIEW]}


def restore(value: Json, get: Callable[[str], bytes]) -> Json:
    """`value` with every stub replaced by what it stands for."""
    if isinstance(value, list):
        return [restore(item, get) for item in value]
    if not isinstance(value, dict):
        return value
    if BLOB in value:
        return json.loads(get(value[BLOB]))
    fields = {key: restore(item, get) for key, item in value.items()}
    return {**fields.pop(REST), **fields} if REST in fields else fields


def _is_unsafe(item: Json, depth: int) -> bool:
    return depth > INLINE_DEPTH or (isinstance(item, dict) and (BLOB in item or REST in item))


def _anywhere(value: Json, test: Callable[[Json, int], bool]) -> bool:
    pending = [(value, 0)]
    while pending:
        item, depth = pending.pop()
        if test(item, depth):
            return True
        if isinstance(item, dict | list):
            children = item.values() if isinstance(item, dict) else item
            pending += [(child, depth + 1) for child in children if not isinstance(child, str)]
    return False


def preview_of(value: Json) -> Json:
    """`value` with a line of text in place of each stub, for where no blob can be read."""
    if isinstance(value, list):
        return [preview_of(item) for item in value]
    if is_stub(value):
        return f"{value['preview']}… ({value['bytes']:,} bytes in all)"
    if isinstance(value, dict):
        return {key: preview_of(item) for key, item in value.items()}
    return value
