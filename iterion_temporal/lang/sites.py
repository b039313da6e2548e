"""Every template and expression of a bot, parsed once, with where it stands and who reads it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from .diagnostics import Diagnostic, error
from .expressions import FUNCTIONS, Expression, ExpressionError, Lookup, parse_expression, walk
from .source import Span
from .syntax import Edge, Item, Value
from .templates import LITERAL_BRACES, NAMESPACES, Path, TemplateError, references

if TYPE_CHECKING:
    from .bot import Bot

MAX_MALFORMED = 20  # references reported for one text
TOOL_BODIES = ("command", "script", "postcondition")
_TEMPLATE_HINT = f"a reference reads {{{{vars.name}}}}; write {LITERAL_BRACES} for two plain braces"


class Mention(NamedTuple):
    """A reference in a template, or a path in an expression."""

    path: Path
    text: Value
    offset: int
    length: int
    raw: bool = False  # written `{{!…}}`
    bare: bool = False  # written without its root, `input`

    @property
    def span(self) -> Span:
        return self.text.place(self.offset, self.length)


@dataclass(slots=True, eq=False)
class Site:
    text: Value
    # `prompt`; an edge's `with`, `when`, `cap`, `each` or `sized_by`; a node's `mapping`, `expr`,
    # `fallback` or `candidates`; else the name of the property, such as `command`.
    role: str
    readers: list[str]  # the nodes that use it; for an edge, its source
    key: str = ""  # of a mapping's or an `expr` block's entry
    edge: Edge | None = None
    mentions: list[Mention] = field(default_factory=list)
    expression: Expression | None = None
    parts: tuple[Expression, ...] = ()  # the expression and all that it holds


class Texts:
    def __init__(self, bot: "Bot") -> None:
        self.templates: list[Site] = []  # those that parse
        self.expressions: list[Site] = []
        self.faults: list[Diagnostic] = []
        self.unparsed: set[Value] = set()
        readers: dict[Value, list[str]] = {text: [] for text in bot.prompts.values()}
        for node in bot.nodes.values():
            for setting in bot.prompt_properties(node):
                if text := bot.prompt(setting):
                    readers.setdefault(text, []).append(node.name)
            self._node(node, reviews=bot.interaction(node) == "review")
        for text, names in readers.items():
            self._template(Site(text, "prompt", names))
        for edge in bot.edges:
            self._edge(edge, defines_loop=bool(edge.loop and bot.loops[edge.loop.data] is edge))
        self._by_root: dict[str, list[tuple[Site, Mention]]] = {root: [] for root in NAMESPACES}
        self._by_text: dict[Value | None, Site] = {}
        for site in (*self.templates, *self.expressions):
            self._by_text[site.text] = site
            for mention in site.mentions:
                self._by_root[mention.path[0]].append((site, mention))

    def mentions(self, *roots: str) -> Iterator[tuple[Site, Mention]]:
        return (found for root in roots for found in self._by_root[root])

    def site_of(self, entry: Item) -> Site:
        """Of a well-formed entry of a mapping or an `expr` block."""
        return self._by_text[entry.value]

    def _node(self, node: Item, reviews: bool) -> None:
        reader = [node.name]
        for item in (*node.latest.values(), *node["generate"].latest.values()):
            if (
                item.value
                and item.rule.form == "template"
                and (item.name != "review_url" or reviews)
            ):
                role = "candidates" if node.kind == "tournament" else item.name
                self._template(Site(item.value, role, reader))
        for candidate in node.written("candidates"):
            self._template(Site(candidate, "candidates", reader))
        for entry in node["with"].items:
            if entry.value:
                self._template(Site(entry.value, "mapping", reader, entry.name))
        for entry in node["expr"].items:
            if entry.value:
                self._expression(Site(entry.value, "expr", reader, entry.name))
        for route in node["fallbacks"].items:
            for condition in route.written("when"):
                self._expression(Site(condition, "fallback", reader), "C173")

    def _edge(self, edge: Edge, defines_loop: bool) -> None:
        reader = [edge.source.data]
        for entry in edge.mapping:
            if entry.value:
                self._template(Site(entry.value, "with", reader, entry.name, edge))
        if edge.expression:
            self._expression(Site(edge.expression, "when", reader, edge=edge))
        if edge.sized_by:
            self._expression(Site(edge.sized_by, "sized_by", reader, edge=edge), "C326")
        if edge.each:
            self._template(Site(edge.each, "each", reader, edge=edge))
        if defines_loop and edge.cap and edge.cap.kind == "string" and edge.cap.data:
            parse = self._template if "{{" in edge.cap.data else self._expression
            parse(Site(edge.cap, "cap", reader, edge=edge))

    def _template(self, site: Site) -> None:
        """Goes on after a malformed reference, to report the others. The rest is left unchecked."""
        text, start = site.text, 0
        for _ in range(MAX_MALFORMED):
            try:
                found = references(text.data[start:])
            except TemplateError as fault:
                start += fault.offset
                where = text.place(start, 2)
                root = text.data[start + 2 : start + 40].strip("! ").partition(".")[0]
                malformed = error("C004", where, str(fault), _TEMPLATE_HINT)
                misspelt = root.isidentifier() and root not in NAMESPACES
                self.faults.append(
                    malformed.suggesting(root, NAMESPACES) if misspelt else malformed
                )
                self.unparsed.add(text)
                start += 2
                continue
            if not start:
                site.mentions = [Mention(r.path, text, r.offset, len(r.text), r.raw) for r in found]
                self.templates.append(site)
            return

    def _expression(self, site: Site, code: str = "C040") -> None:
        text = site.text
        try:
            site.expression = parse_expression(text.data)
        except ExpressionError as fault:
            self.faults.append(_malformed(code, text, fault).lenient(site.role == "cap"))
            self.unparsed.add(text)
            return
        site.parts = tuple(walk(site.expression))
        for item in site.parts:
            if isinstance(item, Lookup):
                written = item.path[item.bare :]
                # These are no roots here, but they are checked as what their author means.
                meant = len(written) > 1 and written[0] in ("secrets", "attachments")
                path, length = written if meant else item.path, len(".".join(written))
                site.mentions.append(Mention(path, text, item.offset, length, bare=item.bare))
        self.expressions.append(site)


def _malformed(code: str, text: Value, fault: ExpressionError) -> Diagnostic:
    rest: str = text.data[fault.offset : fault.offset + 40]
    hints = {
        "\\": "write strings inside an expression with single quotes: 'text'",
        "=": "compare with '=='",
        "{": "an expression names values with no braces: vars.name",
    }
    hint = hints["{"] if "{{" in text.data else hints.get(rest[:1], "correct the expression here")
    found = error(code, text.place(fault.offset), f"bad expression: {fault}", hint)
    if str(fault).startswith("unknown function"):
        found = error(code, found.span, str(fault), f"the functions are {', '.join(FUNCTIONS)}")
        return found.suggesting(rest.partition("(")[0].strip(), FUNCTIONS)
    return found
