"""What stands around a position, read from the tokens: the line being typed seldom parses."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from ..lang.forms import Body, Property
from ..lang.grammar import DECLARATIONS, SECTIONS, STATEMENTS
from ..lang.node_grammar import NODES
from ..lang.source import Span
from ..lang.syntax import Value
from .documents import Document

TOP_LEVEL = Body({**STATEMENTS, **SECTIONS, **DECLARATIONS})
_GROUP = Body(NODES, edges=True)
_DOTTED_BACKWARDS = re.compile(r"[\w.]*")
_WORD = re.compile(r"\w*(?:\[\])?")

Line = list[Value]


@dataclass(frozen=True)
class Place:
    word: Span  # under the cursor; it may be empty
    qualifier: tuple[str, ...]  # the names and dots directly before it
    before: Line  # the tokens of its line, up to those, or up to the text that it is in
    headers: list[Line]  # the lines that it is indented under, outermost first
    text: str | None  # in a string or a prompt: what comes before the qualifier
    string: Value | None

    @property
    def body(self) -> Body | None:
        """What may be written on this line."""
        body: Body | None = TOP_LEVEL
        for header in self.headers:
            if is_edge(header):
                return body  # the rest is its `with { … }`
            rule = rule_of(header, body)
            body = _GROUP if rule is DECLARATIONS["group"] else rule.body if rule else None
        return body

    @property
    def key(self) -> Line:
        """From the name of the property that is being given a value. Empty if there is none."""
        colons = [index for index, token in enumerate(self.before) if token.kind == ":"]
        return self.before[colons[0] - 1 :] if colons and colons[0] else []

    @property
    def rule(self) -> Property | None:
        if self.before[:1] and self.before[0].kind == "-" and self.headers:
            outer = Place(self.word, (), [], self.headers[:-1], None, None)
            return rule_of(self.headers[-1], outer.body)
        return rule_of(self.key, self.body) if self.key else None

    @property
    def edge(self) -> Line:
        return next((line for line in (*self.headers, self.before) if is_edge(line)), [])

    def declared(self, *kinds: str) -> str:
        """The name of the declaration of one of these kinds that the place lies in."""
        found = (line[1] for line in self.headers if len(line) > 2 and line[0].data in kinds)
        return next((name.data for name in found if name.kind == "word"), "")


def is_edge(line: Line) -> bool:
    return any(token.kind == "->" for token in line)


def rule_of(line: Line, body: Body | None) -> Property | None:
    return body.properties.get(str(line[0].data), body.entries) if body and line else None


def place_at(document: Document, offset: int) -> Place | None:
    """None in a comment."""
    source, tokens = document.source, document.tokens
    line_start = source.text.rfind("\n", 0, offset) + 1
    typed = _matched(_DOTTED_BACKWARDS, source.text[line_start:offset][::-1], 0)[::-1]
    *qualifier, begun = typed.split(".")
    start, first = offset - len(begun), offset - len(typed)
    word = Span(source, start, start + len(_matched(_WORD, source.text, start)))

    end = bisect_left(tokens, first, key=lambda token: token.span.start)
    last = tokens[end - 1] if end else None
    string = last if last and _holds(last, first) else None
    if string:
        end -= 1
    elif "#" in source.text[max(line_start, last.span.end if last else 0) : first]:
        return None
    lines = _lines_before(tokens, end)
    fresh = string.kind == "body" if string else not last or last.span.end <= line_start
    indent, before = (first - line_start, []) if fresh else next(lines, (0, []))
    headers: list[Line] = []
    for width, line in lines if indent else ():
        if width < indent:
            headers.insert(0, line)
            if not (indent := width):
                break
    text = source.text[string.span.start : first] if string else None
    return Place(word, tuple(qualifier), before, headers, text, string)


def _matched(pattern: re.Pattern[str], text: str, position: int) -> str:
    found = pattern.match(text, position)
    return found[0] if found else ""


def _holds(token: Value, offset: int) -> bool:
    if token.kind == "string" and token.span.text[0] != "|":
        return offset < token.span.end
    is_text = token.kind in ("string", "body") or token.span.text.startswith('"')  # not yet closed
    return is_text and offset <= token.span.end


def _lines_before(tokens: list[Value], end: int) -> Iterator[tuple[int, Line]]:
    """Each line's indentation and tokens, from the last one up."""
    for index in reversed(range(end)):
        if tokens[index].kind == "line":
            yield tokens[index].data, tokens[index + 1 : end]
            end = index
