"""Make up a value that fits a JSON Schema and what the bot does with it."""

import json
from collections.abc import Callable, Sequence

from ..engine.operators import is_number
from ..lang.ir import Json, JsonObject
from .uses import Use, Uses

TEXT = "stand-in"
_DEEPEST, _LONGEST = 4, 12
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}

# Takes a field's name and its options, the most affirmative first and the emptiest last.
Choose = Callable[[str, Sequence[Json]], Json]


class StandIns:
    def __init__(self, uses: Uses, choose: Choose) -> None:
        self._uses, self._choose = uses, choose
        self._serial = 0

    def output(self, name: str, schema: JsonObject | None) -> JsonObject:
        """Without a schema it has whichever fields the bot reads."""
        if schema and schema.get("properties"):
            return {key: self.value(key, field) for key, field in schema["properties"].items()}
        return {key: self.value(key, {}) for key in dict.fromkeys(self._uses.of(name).fields)}

    def value(self, name: str, schema: JsonObject, depth: int = 0, use: Use | None = None) -> Json:
        use = use or self._uses.of(name)
        kind = schema.get("type") or _kind_for(use, depth)
        if choices := schema.get("enum"):
            return self._choose(name, choices)
        if kind == "object":
            fields = schema.get("properties") or {key: {} for key in use.fields}
            return {key: self.value(key, field, depth + 1) for key, field in fields.items()}
        if kind == "array":
            return self._list(name, schema, depth, use)
        if kind == "string" and "list" in use.kinds and not use.literals:
            return json.dumps(self._list(name, {}, depth, use))
        if "unique" in use.kinds or (name.endswith("[]") and kind == "string" and not use.literals):
            self._serial += 1
            return f"{TEXT} {self._serial}" if kind == "string" else self._serial
        if "maximum" in schema:
            return self._choose(name, [schema["maximum"], schema.get("minimum", 0)])
        options = scalar_options(kind, use)
        return self._choose(name, options) if self._may_vary(name, kind) else options[0]

    def _may_vary(self, name: str, kind: str) -> bool:
        return kind == "boolean" or name in self._uses.steering

    def _list(self, name: str, schema: JsonObject, depth: int, use: Use) -> list[Json]:
        if "empty" in use.kinds or depth > _DEEPEST:
            return []
        if choices := schema.get("items", {}).get("enum"):
            none: list[Json] = [[]] if use.sizes else []
            return list(self._choose(name, [choices, *([choice] for choice in choices), *none]))
        sizes = dict.fromkeys([2, *(min(n + d, _LONGEST) for n in use.sizes for d in (1, 0)), 0])
        options = [[TEXT] * size for size in sizes]
        size = len(self._choose(name, options)) if self._may_vary(name, "array") else 2
        element = self._uses.of(*use.element)
        return [
            self.value(f"{name}[]", schema.get("items", {}), depth + 1, element)
            for _ in range(max(size, schema.get("minItems", 0)))
        ]


def scalar_options(kind: str, use: Use) -> list[Json]:
    if kind == "boolean":
        return [True, False]
    if kind == "string":
        texts = [text for text in use.literals if isinstance(text, str) and text]
        return ["2"] if "number" in use.kinds and not texts else [*dict.fromkeys(texts), TEXT, ""]
    marks = [number for number in use.literals if is_number(number)]
    near = [n + step for n in marks for step in (1, 0, -1) if n + step > 0 or n < 0]
    numbers = [*(near or [2, 100]), 0]
    return list(dict.fromkeys(map(int if kind == "integer" else float, numbers)))


def _kind_for(use: Use, depth: int) -> str:
    """For a value that no schema describes."""
    if use.fields and depth <= _DEEPEST:
        return "object"
    if use.kinds & {"list", "empty"}:
        return "array"
    if use.literals:
        return _TYPES[type(use.literals[0])]
    kinds = {"number": "integer", "sized": "array", "bool": "boolean"}
    return next((kind for wanted, kind in kinds.items() if wanted in use.kinds), "string")
