"""The syntax tree. Every name and value keeps its place, down to an offset inside a text."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .forms import Property
from .source import Source, Span


@dataclass(slots=True, eq=False)
class Value:
    """A token, or a value made of tokens.

    In the tree `kind` is word, string, int, float, bool, json or list; a list holds Values.
    """

    kind: str
    data: Any
    span: Span
    # For a text that is not written as it reads: the offset of each stretch, and where it stands.
    anchors: list[tuple[int, Source, int]] | None = None

    @property
    def elements(self) -> list["Value"]:
        return self.data if self.kind == "list" else [self]

    def place(self, offset: int, length: int = 1) -> Span:
        """Where `data[offset : offset + length]` was written."""
        source, start = self._origin(offset)
        last_source, last = self._origin(offset + max(length, 1) - 1)
        return Span(source, start, last + 1 if last_source is source and last >= start else start)

    def _origin(self, offset: int) -> tuple[Source, int]:
        anchors = self._anchors()
        at, source, start = anchors[bisect_right(anchors, offset, key=lambda a: a[0]) - 1]
        return source, min(start + offset - at, len(source.text))

    def _anchors(self) -> list[tuple[int, Source, int]]:
        return self.anchors or [(0, self.span.source, self.span.start + (self.kind == "string"))]

    def spliced(self, changes: Iterable[tuple[int, int, "Value"]]) -> "Value":
        """A copy of this text with each range, given in order, replaced by another text."""
        parts: list[str] = []
        anchors: list[tuple[int, Source, int]] = []
        length = 0

        def copy(value: Value, start: int, end: int) -> None:
            nonlocal length
            own = value._anchors()
            first, last = (bisect_right(own, at, key=lambda a: a[0]) for at in (start, end - 1))
            anchors.append((length, *value._origin(start)))
            anchors.extend((length + at - start, source, to) for at, source, to in own[first:last])
            parts.append(value.data[start:end])
            length += end - start

        position = 0
        for start, end, text in changes:
            copy(self, position, start)
            copy(text, 0, len(text.data))
            position = end
        copy(self, position, len(self.data))
        return Value(self.kind, "".join(parts), self.span, anchors)


def whole_text(source: Source) -> Value:
    return Value("string", source.text, Span(source, 0, len(source.text)), [(0, source, 0)])


@dataclass(slots=True, eq=False)
class Item:
    """A declaration (`agent write:`), a property (`model: "…"`) or an entry (`topic: string`).

    A variable or a field has its type as its value, and `enum`, `matching` and `default` as items.
    A group's value lists its parameters. A `use` is named by its prefix; its value is the group.
    """

    key: Value
    rule: Property
    kind: str = ""  # a declaration's keyword
    value: Value | None = None
    items: list["Item"] = field(default_factory=list)
    latest: dict[str, "Item"] = field(default_factory=dict)  # of a repeated name, the last item
    edges: list["Edge"] = field(default_factory=list)
    broken: bool = False  # it holds a syntax error, so what it lacks may only have been lost

    @property
    def name(self) -> str:
        name: str = self.key.data
        return name

    @property
    def label(self) -> str:
        return f"{self.kind} '{self.name}'"

    @property
    def data(self) -> Any:
        """The value as plain Python; None if there is none."""
        if self.value and self.value.kind == "list":
            return tuple(element.data for element in self.value.data)
        return self.value and self.value.data

    @property
    def span(self) -> Span:
        return (self.value or self.key).span

    def add(self, item: "Item") -> "Item":
        self.items.append(item)
        self.latest[item.name] = item
        return item

    def __contains__(self, name: str) -> bool:
        return name in self.latest

    def __getitem__(self, name: str) -> "Item":
        """The item of that name, else an empty one that stands at this item's name."""
        return self.latest.get(name) or Item(Value("word", name, self.key.span), self.rule)

    def get(self, name: str, default: Any = "") -> Any:
        item = self.latest.get(name)
        return item.data if item and item.value else default

    def elements(self, *names: str) -> list[Value]:
        """The values of these properties, with lists spread."""
        values = (item.value for name in names if (item := self.latest.get(name)))
        return [element for value in values if value for element in value.elements]

    def written(self, *names: str) -> list[Value]:
        """The same without empty texts, which mean "not set"."""
        return [value for value in self.elements(*names) if value.data != ""]

    def walk(self) -> Iterator["Item"]:
        """The items in force below this one, at any depth."""
        for item in self.latest.values():
            yield item
            if item.items:
                yield from item.walk()


@dataclass(slots=True, eq=False)
class Edge:
    source: Value
    target: Value
    when: Value | None = None  # a word is a field and a string an expression
    negated: bool = False
    otherwise: Value | None = None  # the word `else`
    loop: Value | None = None
    cap: Value | None = None  # a number or a string; absent for `unbounded` with no number
    unbounded: bool = False
    each: Value | None = None  # the collection of a `foreach`
    guard: Value | None = None
    sized_by: Value | None = None
    mapping: list[Item] = field(default_factory=list)

    @property
    def span(self) -> Span:
        return self.source.span.to(self.target.span)

    @property
    def label(self) -> str:
        return f"edge {self.source.data} -> {self.target.data}"

    @property
    def expression(self) -> Value | None:
        return self.when if self.when and self.when.kind == "string" else None


@dataclass(slots=True, eq=False)
class File:
    source: Source
    imports: list[Value] = field(default_factory=list)
    declarations: list[Item] = field(default_factory=list)
    # Words passed over after a syntax error. One may be the declaration of a name that is missing.
    skipped: set[str] = field(default_factory=set)
    lost_edges: bool = False  # a syntax error has cost an edge
