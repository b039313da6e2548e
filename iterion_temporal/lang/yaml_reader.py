"""Read YAML into values that keep their place.

A scalar's type comes from the key that holds it, never from its looks. So `on` and `off`, which
YAML 1.1 takes for booleans, and a candidate called `No`, mean what they say.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from .diagnostics import Diagnostic, Mistake, error, one_of, quoted
from .source import Source, Span
from .syntax import Value

MAX_CHARACTERS = 512 * 1024  # also with every alias written out
MAX_DEPTH = 30
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_BOOLS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)


class Entry(NamedTuple):
    key: Value
    node: yaml.Node


class Reader:
    """A method that finds something else than it was asked for reports it and returns nothing."""

    def __init__(self, source: Source, diagnostics: list[Diagnostic]) -> None:
        self.source, self.diagnostics = source, diagnostics

    def document(self) -> yaml.Node:
        """Raises Mistake."""
        text = self.source.text
        if self.source.undecodable:
            raise self._unreadable(text.find("\ufffd"), "the file is not UTF-8", "save it as UTF-8")
        if len(text) > MAX_CHARACTERS:
            raise self._too_large(0)
        try:
            depth = 0
            for event in yaml.parse(text, yaml.SafeLoader):  # composing is recursive
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                if depth > MAX_DEPTH:
                    raise self._too_large(event.start_mark.index if event.start_mark else 0)
            root: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
        except yaml.reader.ReaderError as fault:
            raise self._unreadable(fault.position, f"not valid YAML: {fault.reason}") from None
        except yaml.MarkedYAMLError as fault:
            if (at := text.find(":\xa0")) >= 0:  # the fault shows only lines later
                message = "not valid YAML: a no-break space follows this colon"
                raise self._unreadable(at + 1, message, "type a plain space in its place") from None
            said = ", ".join(filter(None, (fault.context, fault.problem)))
            at = fault.problem_mark.index if fault.problem_mark else 0
            raise self._unreadable(at, f"not valid YAML: {said}") from None
        except (ValueError, OverflowError) as fault:  # an escape past the end of Unicode
            raise self._unreadable(0, f"not valid YAML: {fault}") from None
        if root is None:
            raise self._unreadable(0, "the file is empty", "start it with 'states:'")
        self._measure(root)
        return root

    def _measure(self, root: yaml.Node) -> None:
        room, pending = MAX_CHARACTERS, [(root, 0)]
        while pending:
            node, depth = pending.pop()
            room -= len(node.value) or 1
            if room < 0 or depth > MAX_DEPTH:
                raise self._too_large(node.start_mark.index)
            if isinstance(node, yaml.MappingNode):
                pending += [(child, depth + 1) for pair in node.value for child in pair]
            elif isinstance(node, yaml.SequenceNode):
                pending += [(child, depth + 1) for child in node.value]

    def _too_large(self, at: int) -> Mistake:
        limits = f"{MAX_CHARACTERS:,} characters and {MAX_DEPTH} levels, with aliases written out"
        return self._unreadable(at, f"a YAML workflow is limited to {limits}", "make it smaller")

    def _unreadable(self, at: int, message: str, hint: str = "") -> Mistake:
        hint = hint or "indent with spaces, and quote a text that has ': ' or starts with '{{'"
        return Mistake(error("Y001", Span(self.source, at, at), message, hint))

    def span(self, node: yaml.Node) -> Span:
        return Span(self.source, node.start_mark.index, node.end_mark.index)

    def _expected(self, node: yaml.Node, wanted: str) -> None:
        hint = f"write {wanted} here"
        if wanted == "a text" and self.span(node).text.startswith("{{"):
            hint = "put quotes around a text that starts with '{{'"
        elif wanted == "a text" and isinstance(node, yaml.MappingNode):
            hint = "put quotes around a text that has ': '"
        self.diagnostics.append(error("Y002", self.span(node), f"expected {wanted}", hint))

    def mapping(self, node: yaml.Node) -> dict[str, Entry]:
        if not isinstance(node, yaml.MappingNode):
            self._expected(node, "'key: value' lines")
            return {}
        merged: dict[str, Entry] = {}
        own: dict[str, Entry] = {}
        for written, value in node.value:
            if written.tag == _MERGE:
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self.mapping(other) | merged
            elif (key := self.text(written)) and key.data in own:
                message = f"{quoted(key.data)} is also written at {own[key.data].key.span}"
                self.diagnostics.append(error("Y002", key.span, message, "remove one of them"))
            elif key:
                own[key.data] = Entry(key, value)
        return merged | own

    def settings(self, node: yaml.Node, owner: str, known: Collection[str]) -> dict[str, Entry]:
        """A key with no value counts as left out."""
        entries = self.mapping(node)
        for name, (key, _) in entries.items():
            if name not in known:
                unknown = error(
                    "Y002",
                    key.span,
                    f"{owner} has no key {quoted(name)}",
                    f"it takes {one_of(known)}",
                )
                self.diagnostics.append(unknown.suggesting(name, known))
        return {k: entry for k, entry in entries.items() if k in known and entry.node.tag != _NULL}

    def sequence(self, node: yaml.Node) -> list[yaml.Node]:
        if isinstance(node, yaml.SequenceNode):
            return list(node.value)
        self._expected(node, "a list")
        return []

    def text(self, node: yaml.Node) -> Value | None:
        if not isinstance(node, yaml.ScalarNode):
            self._expected(node, "a text")
            return None
        # As in JSON, an emoji can be written as two `\u` escapes.
        data = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return Value("string", data, self.span(node))

    def whole_number(self, node: yaml.Node) -> Value | None:
        if isinstance(node, yaml.ScalarNode) and re.fullmatch(r"-?[0-9]{1,18}", node.value):
            return Value("int", int(node.value), self.span(node))
        self._expected(node, "a whole number")
        return None

    def number(self, node: yaml.Node) -> Value | None:
        if type(data := self.data(node)) in (int, float):
            return Value("float", data, self.span(node))
        self._expected(node, "a number")
        return None

    def boolean(self, node: yaml.Node) -> Value | None:
        if isinstance(node, yaml.ScalarNode) and node.value.lower() in _BOOLS:
            return Value("bool", _BOOLS[node.value.lower()], self.span(node))
        self._expected(node, "true or false")
        return None

    def json(self, node: yaml.Node) -> Value:
        """As a var's default is written: JSON text."""
        data = self.data(node)
        return Value("string", data if isinstance(data, str) else json.dumps(data), self.span(node))

    def data(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return {key: self.data(entry.node) for key, entry in self.mapping(node).items()}
        if isinstance(node, yaml.SequenceNode):
            return [self.data(child) for child in node.value]
        if isinstance(node, yaml.ScalarNode) and not node.style:
            with suppress(ValueError):
                data = None if node.tag == _NULL else json.loads(node.value)
                json.dumps(data, allow_nan=False)
                return data
        return (text := self.text(node)) and text.data
