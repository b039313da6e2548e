"""The functions of the expression language that take plain values. Null stands for empty."""

import math
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal

from ..errors import NodeError
from ..lang.ir import Json, JsonObject
from .operators import display, in_range, is_number, is_whole, kind_of


def as_list(value: Json) -> list[Json]:
    if value is None or isinstance(value, list):
        return value or []
    raise NodeError(f"expected a list, found {kind_of(value)}")


def _as_object(value: Json) -> JsonObject:
    if value is None or isinstance(value, dict):
        return value or {}
    raise NodeError(f"expected an object, found {kind_of(value)}")


def _as_number(value: Json) -> int | float:
    if not is_number(value):
        raise NodeError(f"expected a number, found {kind_of(value)}")
    number: int | float = value
    return number


def _as_whole(value: Json) -> int:
    if not is_whole(_as_number(value)):
        raise NodeError(f"expected a whole number, found {display(value)}")
    return int(value)


def _length(value: Json) -> int:
    if isinstance(value, str):
        return len(value.encode())
    return len(value if isinstance(value, dict) else as_list(value))


def _unique(items: Json) -> list[Json]:
    first: JsonObject = {}
    for item in as_list(items):
        first.setdefault(display(item), item)
    return list(first.values())


def _join(items: Json, separator: Json) -> str:
    if not isinstance(separator, str):
        raise NodeError(f"the separator must be a string, not {kind_of(separator)}")
    return separator.join(map(display, as_list(items)))


def _tail(items: Json, count: Json) -> list[Json]:
    wanted, found = _as_whole(count), as_list(items)
    return found[-wanted:] if wanted > 0 else []


def _sort(items: Json) -> list[Json]:
    found = as_list(items)
    return sorted(found) if all(map(is_number, found)) else sorted(found, key=display)


def _sum(items: Json) -> int | float:
    numbers = [_as_number(item) for item in as_list(items)]
    return in_range(sum(map(int, numbers)) if all(map(is_whole, numbers)) else math.fsum(numbers))


def _flatten(items: Json) -> list[Json]:
    return [x for item in as_list(items) for x in (item if isinstance(item, list) else [item])]


def _numbers(arguments: tuple[Json, ...]) -> list[int | float]:
    return [_as_number(item) for item in _flatten([a for a in arguments if a is not None])]


def _index(value: Json, *keys: Json) -> Json:
    for key in keys:
        if isinstance(value, list):
            value = value[int(key)] if 0 <= _as_whole(key) < len(value) else None
        elif isinstance(value, dict) and isinstance(key, str):
            value = value.get(key)
        elif value is not None:
            raise NodeError(f"{kind_of(value)} cannot be indexed by {kind_of(key)}")
    return value


PLAIN_FUNCTIONS: dict[str, Callable[..., Json]] = {
    "length": _length,
    "concat": lambda *lists: [item for items in lists for item in as_list(items)],
    "unique": _unique,
    "contains": lambda items, wanted: display(wanted) in map(display, as_list(items)),
    "join": _join,
    "tail": _tail,
    "floor": lambda x: in_range(math.floor(_as_number(x))),
    "round": lambda x: in_range(int(Decimal(_as_number(x)).to_integral_value(ROUND_HALF_UP))),
    "sort": _sort,
    "keys": lambda fields: sorted(_as_object(fields)),
    "values": lambda fields: [fields[key] for key in sorted(_as_object(fields))],
    "slice": lambda items, start, end: as_list(items)[_as_whole(start) : _as_whole(end)],
    "sum": _sum,
    "min": lambda *arguments: min(_numbers(arguments), default=None),
    "max": lambda *arguments: max(_numbers(arguments), default=None),
    "flatten": _flatten,
    "-": lambda x: in_range(-_as_number(x)),
    "[]": _index,
    "list": lambda *items: list(items),
    "object": lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
}
