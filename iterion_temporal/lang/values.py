"""Read tokens one by one, and the value of a property in the form that the grammar gives it."""

import json
from collections.abc import Callable
from typing import NoReturn

from .diagnostics import Diagnostic, Mistake, error, newer, one_of, quoted
from .forms import Property
from .lexer import tokenize
from .source import Source, Span
from .syntax import Item, Value

_ENUM = Property("strings", "The values allowed.")
_MATCHING = Property("string", "An RE2 pattern that the value must contain.")
_DEFAULT = Property("literal", "The value when a launch gives none.")
_ONE_LINE = "close a list on the line where it opens, or write one '- item' a line below the key"


class ValueReader:
    def __init__(self, source: Source, diagnostics: list[Diagnostic]) -> None:
        self.source = source
        self.diagnostics = diagnostics
        self.tokens = tokenize(source, diagnostics)
        self.position = 0
        self.token = self.tokens[0]
        self.indent = 0  # of the line on which the current item started

    def peek(self, ahead: int = 1) -> Value:
        return self.tokens[self.position + ahead]

    def advance(self) -> Value:
        token = self.token
        self.position += 1
        self.token = self.tokens[self.position]
        return token

    def take(self, kind: str) -> Value | None:
        return self.advance() if self.token.kind == kind else None

    def take_word(self, word: str) -> Value | None:
        return self.advance() if self.token.kind == "word" and self.token.data == word else None

    def expect(self, kind: str, wanted: str = "", hint: str = "") -> Value:
        return self.take(kind) or self.unexpected(wanted or f"'{kind}'", hint)

    def unexpected(self, wanted: str, hint: str = "", code: str = "E002") -> NoReturn:
        token, span = self.token, self.token.span
        if token.kind == "bad":
            raise Mistake(error(code, span, *token.data))
        found = quoted(span.text) if token.kind != "string" else "a string"
        if token.kind == "line":
            end = self.peek(-1).span.end
            found, span = "the end of the line", Span(self.source, end, end)
        elif token.kind == "-" and self.touches() and not hint:
            hint = "a name holds letters, digits and '_'; put other text in double quotes"
        raise Mistake(
            error(code, span, f"expected {wanted}, found {found}", hint or f"write {wanted} here")
        )

    def touches(self) -> bool:
        """Whether no space separates this token from the one before."""
        return self.token.kind != "line" and self.token.span.start == self.peek(-1).span.end

    def since(self, first: Value, kind: str, data: object) -> Value:
        return Value(kind, data, first.span.to(self.peek(-1).span))

    def value(self, item: Item) -> Value:
        match item.rule.form:
            case "string" | "template" | "expression" | "prompt":
                return self.text()
            case "name":
                return self.expect("word", "a name", "write the name without quotes")
            case "node":
                return (item.name == "from" and self.take("string")) or self.node_name()
            case "word":
                return self.word(item)
            case "number":
                return self.take("float") or self.expect("int", "a number", "such as 2 or 0.5")
            case "int":
                return self.expect("int", "a whole number", "write digits, with no sign or quotes")
            case "bool":
                return self.boolean() or self.unexpected("true or false", code="E020")
            case "literal":
                return self.literal()
            case "scalar":
                number = self.take("int") or self.take("float")
                return Value("word", number.span.text, number.span) if number else self.text()
            case "token":
                return self.take("string") or self.unspaced()
            case "json":
                return self.json()
            case "type" | "variable":
                return self.declared_type(item)
            case "needs" if self.token.kind in ("word", "string"):
                return self.since(self.token, "list", [self.advance()])
            case "capacity" if self.token.kind == "int":
                return self.advance()
            case "names" | "needs":
                return self.elements(self.pattern)
            case "texts":
                return self.elements(lambda: self.take("word") or self.text(), commas=False)
            case _:
                return self.elements(self.text)

    def text(self) -> Value:
        if self.token.kind != "word":
            return self.expect("string", "a string", "put the value in double quotes")
        word = self.advance()
        follows = self.token.kind
        if follows in ("line", ",", "]", "}", "string"):
            return word
        if follows == "word" and self.peek().kind in (":", "->", "{"):
            return word
        message = "a value of more than one plain word needs quotes"
        raise Mistake(error("E002", word.span.to(self.token.span), message, 'write it as "…"'))

    def node_name(self) -> Value:
        first = self.expect("word", "a node's name")
        if self.token.kind != ".":
            return first
        parts = [first.data]
        while self.take("."):
            parts.append(self.expect("word", "a name after '.'").data)
        return self.since(first, "word", ".".join(parts))

    def word(self, item: Item) -> Value:
        rule = item.rule
        code = rule.code if rule.code.startswith("E") else ""
        if self.token.kind not in ("word", "string"):
            self.unexpected(one_of(rule.words), code=code or "E002")
        value = self.advance()
        if rule.any_case:
            value.data = value.data.lower()
        if code and value.data not in rule.words:
            raise Mistake(outside(code, item, value))
        return value

    def boolean(self) -> Value | None:
        word = self.take_word("true") or self.take_word("false")
        return word and Value("bool", word.data == "true", word.span)

    def literal(self) -> Value:
        if self.token.kind in ("string", "int", "float"):
            return self.advance()
        code = "E020" if self.token.kind == "bad" and self.token.span.text[0].isdigit() else "E002"
        hint = 'quote text, lists and negative numbers: "…"'
        return self.boolean() or self.unexpected("a string, a number, true or false", hint, code)

    def unspaced(self) -> Value:
        if self.token.kind not in ("word", "int", "float"):
            self.unexpected("a value")
        first = self.advance()
        while self.touches():
            self.advance()
        return self.since(first, "word", first.span.to(self.peek(-1).span).text)

    def json(self) -> Value:
        if self.token.kind in ("line", "string"):
            return self.expect("string", "a value")
        first, parts = self.token, []
        while self.token.kind != "line":
            token = self.advance()
            bare = token.kind == "word" and token.data not in ("true", "false", "null")
            parts.append(f'"{token.data}"' if bare else token.span.text)
        try:
            return self.since(first, "json", json.loads("".join(parts)))
        except (ValueError, RecursionError):
            span = first.span.to(self.peek(-1).span)
            raise Mistake(error("E002", span, "expected one line of JSON")) from None

    def declared_type(self, item: Item) -> Value:
        written = self.word(item)
        variable = item.rule.form == "variable"
        while self.take("["):
            key = self.take_word("enum") or (self.take_word("matching") if variable else None)
            if not key:
                self.unexpected("'enum' or 'matching'" if variable else "'enum'")
            if key.data in item:
                raise Mistake(error("E002", key.span, f"a second '{key.data}'", "keep one"))
            self.expect(":")
            rule, read = (_ENUM, self.enum) if key.data == "enum" else (_MATCHING, self.text)
            item.add(Item(key, rule, value=read()))
            self.expect("]")
        if variable and (equals := self.take("=")):
            item.add(Item(Value("word", "default", equals.span), _DEFAULT, value=self.literal()))
        return written

    def enum(self) -> Value:
        first, members = self.token, list[Value]()
        while not members or self.take(","):
            hint = 'put each member in double quotes: [enum: "a", "b"]'
            members.append(self.take("string") or self.unexpected("a string", hint, "E020"))
        return self.since(first, "list", members)

    def elements(self, element: Callable[[], Value | None], commas: bool = True) -> Value:
        first, found = self.token, list[Value | None]()
        if first.kind == "line" and self.peek().kind == "-":
            while self.token.kind == "line" and self.token.data >= self.indent:
                if self.peek().kind != "-":
                    break
                self.advance()
                self.advance()
                found.append(element())
        else:
            self.expect("[", "a list", "write [a, b], or one '- item' a line below the key")
            while not self.take("]"):
                if found and commas:
                    self.expect(",", "',' or ']'", _ONE_LINE if self.token.kind == "line" else "")
                if self.token.kind == "line":
                    self.unexpected("an element or ']'", _ONE_LINE)
                if self.token.kind == "]":
                    self.unexpected("an element", "remove the last comma")
                found.append(element())
                if not commas:
                    self.take(",")
        return self.since(first, "list", [value for value in found if value])

    def pattern(self) -> Value | None:
        """An element of a list of names. iterion 0.20 passes over one that is no name."""
        if self.token.kind == "line":
            self.unexpected("a name")
        first = self.advance()
        if first.kind == "string":
            return first
        if first.kind not in ("word", "*"):
            message = f"{quoted(first.span.text)} is not a name, so it is left out of the list"
            self.diagnostics.append(newer("E002", first.span, message, "remove it"))
            return None
        parts = [first.data]
        while parts[-1] != "*" and self.take("."):
            if self.token.kind == "line":
                self.unexpected("a name or '*' after '.'")
            parts.append(self.advance().span.text)
        return self.since(first, "word", ".".join(parts))


def outside(code: str, item: Item, value: Value) -> Diagnostic:
    """The error for a word that its property does not allow."""
    what = "type" if code == "E021" else f"'{item.name}' value"
    hint = f"write {one_of(item.rule.words)}"
    found = error(code, value.span, f"unknown {what} {quoted(value.data)}", hint)
    return found.suggesting(value.data, item.rule.words).lenient(item.rule.newer)
