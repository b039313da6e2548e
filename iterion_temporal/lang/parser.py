"""Tokens to a syntax tree, as the grammar's tables direct.

A mistake costs the rest of its line and the lines indented below that one. The items around it
are marked `broken`, so that the checks do not report what was only lost.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial

from .diagnostics import Diagnostic, Findings, Mistake, closest, error, newer, one_of, quoted
from .edge_parser import EdgeReader
from .forms import Body, Property
from .grammar import DECLARATIONS, SECTIONS, STATEMENTS
from .node_grammar import EFFORTS, MAPPING, NODES
from .source import Source, Span
from .syntax import File, Item, Value
from .values import outside

_KEYWORDS = (*DECLARATIONS, *SECTIONS, *STATEMENTS)
_BLANK_LINE = re.compile(r"\n *\n")


def parse(source: Source, diagnostics: list[Diagnostic]) -> File:
    try:
        if "\0" in source.text[:4]:
            message = "the file is not UTF-8 text; it looks like UTF-16"
            raise Mistake(error("E006", Span(source, 0, 0), message, "save it as UTF-8"))
        if "\r" in source.text and "\n" not in source.text:
            message = "the file's lines end with a carriage return alone"
            raise Mistake(error("E001", source.find("\r"), message, "save it with LF or CRLF"))
        parser = _Parser(source, diagnostics)
    except Mistake as mistake:
        diagnostics.append(mistake.diagnostic)
        return File(source)
    diagnostics += encoding_faults(source)
    parser.lines(-1, parser.statement)
    return parser.file


def encoding_faults(source: Source) -> Findings:
    if source.undecodable:
        message = "the file is not UTF-8, so this character and others may be lost"
        yield newer("E006", source.find("\ufffd"), message, "save it as UTF-8")


class _Parser(EdgeReader):
    def __init__(self, source: Source, diagnostics: list[Diagnostic]) -> None:
        super().__init__(source, diagnostics)
        self.file = File(source)
        self.sections: set[str] = set()
        self.mistakes = 0

    def report(self, diagnostic: Diagnostic) -> None:
        self.diagnostics.append(diagnostic)
        self.mistakes += 1

    def lines(self, outer: int, read: Callable[[], object]) -> None:
        """Calls `read` for each item on the lines indented further than `outer`."""
        widths = [self.token.data if outer >= 0 else 0]
        while self.token.data > outer:
            indent = self.advance().data
            if indent not in widths:
                widths[1:] = [indent]  # its siblings at the same width are the same mistake
                message = f"this line is indented by {indent}, but its block by {widths[0]}"
                self.report(error("E001", self.token.span, message, "line it up with the others"))
            try:
                while self.token.kind != "line":
                    self.indent = indent
                    read()
            except Mistake as mistake:
                self.report(mistake.diagnostic)
                self.skip(indent)
        self.indent = outer

    def skip(self, indent: int) -> None:
        while self.token.kind != "line" or self.token.data > indent or self.closing_follows():
            if (token := self.advance()).kind == "word":
                self.file.skipped.add(token.data)
            self.file.lost_edges |= token.kind == "->"

    def adding_edges(self, read: Callable[[], None]) -> None:
        lost, self.file.lost_edges = self.file.lost_edges, True
        read()
        self.file.lost_edges = lost

    def closing_follows(self) -> bool:
        return self.peek().kind in ("}", "]", "-")

    def statement(self) -> None:
        if self.token.kind != "word":
            self.unexpected("a declaration", code="E001")
        first = self.position == 1
        keyword = self.advance()
        kind = keyword.data if keyword.data in _KEYWORDS else self.guess_keyword(keyword)
        if kind == "dsl":
            self.header(keyword, first)
        elif kind == "import":
            self.file.imports.append(self.expect("string", "a quoted path"))
            if self.file.declarations:
                hint = "move it above the first declaration"
                self.report(error("E044", keyword.span, "an import below a declaration", hint))
        elif kind == "use":
            self.adding_edges(self.use)
        elif kind in SECTIONS:
            self.section(Item(keyword, SECTIONS[kind], kind))
        else:
            self.declaration(kind, self.file.declarations.append)

    def guess_keyword(self, keyword: Value) -> str:
        """Reports an unknown keyword, and goes on as if it were the one that it resembles."""
        hint = "a declaration starts with a keyword such as agent, tool, prompt or workflow"
        unknown = error("E001", keyword.span, f"unknown declaration {quoted(keyword.data)}", hint)
        unknown = unknown.suggesting(keyword.data, _KEYWORDS)
        header = self.token.kind == ":" or self.peek().kind == ":"
        kind = closest(keyword.data, _KEYWORDS) if header and self.mistakes < 100 else ""
        if kind in ("", "prompt"):
            raise Mistake(unknown)
        self.report(unknown)
        return kind

    def header(self, keyword: Value, first: bool) -> None:
        self.expect(":")
        if not first:
            hint = "only comments and blank lines may stand above it"
            raise Mistake(error("E041", keyword.span, "'dsl:' must come first, and once", hint))
        if self.token.kind != "int" or self.token.data not in (1, 2):
            self.unexpected("the profile 1 or 2", code="E040")
        self.advance()

    def use(self) -> None:
        group = self.expect("word", "a group's name")
        if not self.take_word("as"):
            self.unexpected("'as' and a prefix")
        use = Item(self.expect("word", "a prefix"), STATEMENTS["use"], "use", group, broken=True)
        self.file.declarations.append(use)
        if word := self.take_word("with"):
            self.braces(use.add(Item(word, MAPPING)))
        use.broken = False

    def section(self, item: Item) -> None:
        if item.kind in self.sections:
            message = f"a second top-level '{item.kind}' block"
            raise Mistake(error("E014", item.key.span, message, "move its entries to the first"))
        self.sections.add(item.kind)
        self.file.declarations.append(item)
        self.complete(item, self.contents)

    def declaration(self, kind: str, keep: Callable[[Item], object]) -> None:
        item = Item(self.expect("word", f"the name of the {kind}"), DECLARATIONS[kind], kind)
        keep(item)
        self.complete(item, {"prompt": self.prompt, "group": self.group}.get(kind, self.contents))

    def complete(self, item: Item, read: Callable[[Item], None]) -> None:
        before, item.broken = self.mistakes, True
        read(item)
        item.broken = self.mistakes > before

    def prompt(self, item: Item) -> None:
        self.expect(":")
        if body := self.take("body"):
            item.value = Value("string", body.data, body.span, body.anchors)
        else:
            self.no_body(item)
            item.value = Value("string", "", item.key.span)

    def group(self, item: Item) -> None:
        parameters: list[Value] = []
        if self.take("("):
            while not self.take(")"):
                if parameters:
                    self.expect(",", "',' or ')'")
                parameters.append(self.expect("word", "a parameter's name"))
        item.value = self.since(item.key, "list", parameters)
        self.expect(":")
        self.block(item, lambda: self.member(item))

    def member(self, group: Item) -> None:
        if self.token.kind != "word" or self.peek().kind != "word":
            self.adding_edges(lambda: self.edges(group))
        elif self.token.data in NODES:
            self.declaration(self.advance().data, group.add)
        else:
            self.unexpected("a node or an edge", "declare anything else outside the group", "E001")

    def contents(self, item: Item) -> None:
        """What follows an item's name: a value, a block, or both."""
        rule, body = item.rule, item.rule.body
        if rule.form != "with":
            self.expect(":")
        if rule.form == "with" or (rule.form == "map" and self.token.kind == "{"):
            self.braces(item)
            return
        optional = body and rule.code != "E021"  # a type can never be left out
        if rule.form not in ("block", "map") and not (optional and self.token.kind == "line"):
            item.value = self.value(item)
            self.check_value(item, item.value)
            if rule.form == "word" and rule.code != "E021":
                return  # `sandbox: auto` stands in place of the block
        if body and (self.at_block() or not (item.value or rule.bare)):
            self.block(item, lambda: self.item(item, body))

    def check_value(self, item: Item, value: Value) -> None:
        if item.rule.words is EFFORTS and value.kind == "word" and value.data not in EFFORTS:
            item.value = None
            raise Mistake(outside("E020", item, value))
        if item.name == "project_root" and item.rule.form == "bool" and self.source.profile == 2:
            hint = 'write visibility: "project" instead'
            self.report(error("E043", item.key.span, "'dsl: 2' has no 'project_root'", hint))

    def at_block(self) -> bool:
        return self.token.kind == "line" and self.token.data > self.indent

    def block(self, item: Item, read: Callable[[], None]) -> None:
        if self.at_block():
            self.lines(self.indent, read)
        else:
            self.no_body(item)

    def no_body(self, item: Item) -> None:
        if self.token.kind != "line":
            self.unexpected("the end of the line", f"indent the content of '{item.name}' below it")
        gap = self.peek(-1).span.end, self.token.span.start
        set_apart = self.token.data < self.indent or _BLANK_LINE.search(self.source.text, *gap)
        if item.kind in NODES or not set_apart:
            message = f"{item.label if item.kind else quoted(item.name)} has nothing under it"
            raise Mistake(error("E002", item.key.span, message, "indent its content below it"))

    def item(self, owner: Item, body: Body) -> None:
        key = self.token
        if key.kind != "word" and not (body.quoted_keys and key.kind == "string"):
            named = body.entries or body.edges
            self.unexpected("a name" if named else "a property", code="E001" if named else "E012")
        if body.edges and self.peek().kind != ":" and not self.lacks_colon(body):
            self.adding_edges(lambda: self.edges(owner))
            return
        rule = body.properties.get(key.data) or body.entries
        if not rule:
            raise Mistake(_unknown_property(key, owner, body))
        self.complete(owner.add(Item(self.advance(), rule)), self.contents)

    def lacks_colon(self, body: Body) -> bool:
        return self.token.data in body.properties and self.peek().kind not in ("->", ".")


def _unknown_property(key: Value, owner: Item, body: Body) -> Diagnostic:
    where = owner.label if owner.kind else quoted(owner.name)
    found = partial(error, "E012", key.span, f"{where} has no property {quoted(key.data)}")
    if blocks := _holders(key.data, body.properties):
        return found(f"it belongs under '{blocks[0]}:'")
    if owner.kind and (kinds := _holders(key.data, DECLARATIONS)):
        return found(f"it belongs to a declaration of the kind {one_of(kinds)}")
    hint = f"it can have {one_of(body.properties)}" if len(body.properties) < 13 else "remove it"
    return found(hint).suggesting(key.data, body.properties)


def _holders(name: str, rules: Mapping[str, Property]) -> list[str]:
    return [holder for holder, rule in rules.items() if rule.body and name in rule.body.properties]
