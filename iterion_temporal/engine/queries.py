"""Questions about values. The engine answers them itself, or an activity when blobs are needed."""

from collections.abc import Callable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from ..errors import NodeError
from ..lang.expressions import expression_paths
from ..lang.ir import Json, JsonObject
from ..lang.templates import Path
from .candidates import find_candidates
from .evaluate import evaluate
from .operators import kind_of
from .render import render_instructions, render_mapping, render_text, template_paths
from .values import as_text, parse_json

MAX_ITEMS = 10_000


def paths_of(form: str, source: str) -> list[Path]:
    return list(expression_paths(source)) if form == "expression" else template_paths(source)


def answer(form: str, source: str, scope: JsonObject) -> Json:
    """`scope["given"]` holds whatever else the form needs."""
    return _FORMS[form](source, scope)


def _collection(source: str, scope: JsonObject) -> Json:
    value = render_mapping(source, scope)
    if isinstance(value, str):
        with suppress(ValueError):
            return parse_json(value) if value.strip() else []
    return value


def _elements(source: str, scope: JsonObject) -> list[Json]:
    value = _collection(source, scope)
    return value if isinstance(value, list) else []


def _each(source: str, scope: JsonObject) -> JsonObject:
    items, index = _elements(source, scope), scope["given"]
    return {
        "item": items[index] if index < len(items) else None,
        "index": index,
        "count": len(items),
        "first": index == 0,
        "last": index >= len(items) - 1,
        "empty": not items,
    }


def _items(source: str, scope: JsonObject) -> list[JsonObject]:
    """A `fan_out_each` router's items, each with the indexes of those that it must follow."""
    items = _collection(source, scope)
    if not isinstance(items, list):
        raise NodeError(f"{source} must be a list, and is {kind_of(items)}")
    if len(items) > MAX_ITEMS:
        raise NodeError(f"{source} has {len(items):,} items, and the limit is {MAX_ITEMS:,}")
    key, depends_on = scope["given"]
    if not key:
        return [{"item": item} for item in items]
    after = _prerequisites(items, key, depends_on)
    return [{"item": item, "after": after[index]} for index, item in enumerate(items)]


def _prerequisites(items: list[Json], key: str, depends_on: str) -> list[list[int]]:
    indexes: dict[str, int] = {}
    for index, item in enumerate(items):
        if not isinstance(item, dict) or not (name := as_text(item.get(key))):
            raise NodeError(f"item {index} is not an object with a '{key}'")
        if indexes.setdefault(name, index) != index:
            raise NodeError(f"items {indexes[name]} and {index} share the {key} '{name}'")
    after: dict[str, list[str]] = {}
    for name, index in indexes.items():
        wanted = items[index].get(depends_on) or []
        after[name] = list(map(as_text, wanted if isinstance(wanted, list) else [wanted]))
        if unknown := [other for other in after[name] if other not in indexes]:
            raise NodeError(f"item '{name}' depends on '{unknown[0]}', which is no item's {key}")
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        raise NodeError(f"items depend on each other: {' -> '.join(error.args[1])}") from None
    return [[indexes[other] for other in others] for others in after.values()]


_FORMS: dict[str, Callable[[str, JsonObject], Json]] = {
    "expression": evaluate,
    "mapping": render_mapping,
    "text": render_text,
    "instructions": render_instructions,
    "count": lambda source, scope: len(_elements(source, scope)),
    "each": _each,
    "items": _items,
    "candidates": lambda _, scope: find_candidates(*scope["given"]),
}
