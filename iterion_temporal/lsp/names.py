"""The names that can stand at a place. Completion offers all; hover and definition look one up."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from ..lang.bot import Bot
from ..lang.checks.references import ATTACHMENT_MEMBERS, EACH_MEMBERS, LOOP_MEMBERS, RUN_MEMBERS
from ..lang.compiler import Compilation, compile_source
from ..lang.expressions import FUNCTIONS, ROOTS
from ..lang.forms import Property
from ..lang.grammar import CLAUSES, DECLARATIONS, TERMINALS
from ..lang.node_grammar import NODES
from ..lang.source import Span
from ..lang.syntax import Item
from ..lang.templates import NAMESPACES, Path
from ..lang.tools import BUILTIN_TOOLS
from .places import Line, Place

_IN_REFERENCE = re.compile(r"\{\{\s*!?\s*\Z")


@dataclass(frozen=True)
class Meaning:
    kind: str  # property, keyword, value, function, or what kind of thing was declared
    doc: str = ""
    declared: Span | None = None


Names = dict[str, Meaning]


def names_at(place: Place, compilation: Compilation) -> Names:
    # Until the workflow has been written, an empty one lets the other names be gathered.
    text = f"{place.word.source.text}\nworkflow unwritten:\n  entry: done"
    bot = compilation.bot or compile_source(text, place.word.source.path).bot
    return _Scope(place, compilation, bot).names() if bot else {}


def _declared(items: Mapping[str, Item], kind: str = "") -> Names:
    return {
        name: Meaning(kind or item.kind, item.get("description"), item.key.span)
        for name, item in items.items()
    }


def _words(words: Iterable[str], kind: str = "value", doc: str = "") -> Names:
    return dict.fromkeys(words, Meaning(kind, doc))


def _rules(rules: Mapping[str, Property], kind: str) -> Names:
    def doc(rule: Property) -> str:
        return rule.doc + f"\n\nValues: {', '.join(rule.words)}" * bool(rule.words)

    return {name: Meaning(kind, doc(rule)) for name, rule in rules.items()}


def _signature(name: str) -> Meaning:
    fewest, most = FUNCTIONS[name]
    count = f"{fewest} or more arguments" if not most else f"{fewest} argument{'s' * (fewest > 1)}"
    return Meaning("function", f"A function of {count}.")


class _Scope:
    def __init__(self, place: Place, compilation: Compilation, bot: Bot) -> None:
        self.place, self.bot = place, bot
        self.declarations = [item for file in compilation.files for item in file.declarations]
        self.group = self.of_kind("group").get(place.declared("group"))
        self.nodes = bot.nodes | (self.group.latest if self.group else {})

    def of_kind(self, kind: str) -> dict[str, Item]:
        return {item.name: item for item in reversed(self.declarations) if item.kind == kind}

    def names(self) -> Names:
        place, rule = self.place, self.place.rule
        if place.text is not None:
            if _IN_REFERENCE.search(place.text[-100:]):
                return self.path(place.qualifier, NAMESPACES)
            if self.in_expression():
                return self.expression(place.qualifier)
            return self.values(rule) if rule and len(place.text) == 1 else {}
        if place.edge:
            return self.after_arrow(place.edge)
        if rule:
            return self.values(rule)
        if [token.data for token in place.before] == ["use"]:
            return _declared(self.of_kind("group"))
        body = place.body
        if place.before or not body:
            return {}
        found = self.node_names(place.qualifier) if body.edges else {}
        if place.headers and place.headers[-1][0].data == "cursors":
            found = _declared(self.bot.cursors)
        elif len(place.headers) == 2 and place.headers[0][0].data == "presets":
            found = _declared(self.bot.vars, "var")
        elif place.headers and place.headers[-1][0].data == "expr":
            found = self.fields(place.declared("compute"), "output")
        declares = not place.headers or body.properties is NODES
        own = _rules(body.properties, "keyword" if declares else "property")
        return found if place.qualifier else own | found

    def in_expression(self) -> bool:
        if self.place.edge:
            last = [token.data for token in self.place.before[-2:]]
            return "sized_by" in last or last[-1:] in (["when"], ["("])
        return bool(self.place.rule and self.place.rule.form == "expression")

    def values(self, rule: Property) -> Names:
        bot, key = self.bot, self.place.key or self.place.headers[-1]
        match rule.refers:
            case "node":
                return self.node_names(self.place.qualifier)
            case "prompt":
                texts = {name: Meaning("prompt", "", t.span) for name, t in bot.prompts.items()}
                return texts | _declared(self.of_kind("prompt"))
            case "resource":
                return _declared(bot.workflow["resources"].latest, "resource")
            case "mcp_server":
                return _words(bot.project_servers) | _declared(bot.mcp_servers)
            case kind if kind in DECLARATIONS:
                return _declared(self.of_kind(kind))
        if key[0].data in ("tools", "agent_tools", "tool_policy") and not self.place.qualifier:
            return _words(sorted(BUILTIN_TOOLS), doc="A built-in tool.")
        return _words(("true", "false") if rule.form == "bool" else rule.words, doc=rule.doc)

    def after_arrow(self, edge: Line) -> Names:
        kinds, words = [token.kind for token in edge], [token.data for token in edge]
        if "{" in kinds and "}" not in kinds:
            target = _dotted(edge[len(kinds) - kinds[::-1].index("->") :])
            return self.fields(target, "input")
        if kinds[-1] == "->":
            return self.node_names(self.place.qualifier)
        if words[-1] == "when" or words[-2:] == ["when", "not"]:
            return self.inputs() | _words(["not"] * (words[-1] == "when"), "keyword")
        if words[-1] == "as":
            return self.loops() | _words(["foreach"], "keyword")
        if words[-2:] == ["guard", ":"]:
            return _words(CLAUSES["guard"].words)
        return _words(["unbounded"], "keyword") if kinds[-1] == "(" else _rules(CLAUSES, "keyword")

    def node_names(self, qualifier: Path) -> Names:
        """A group's copy is named `prefix.member`."""
        ends = _words(TERMINALS, "node", "A built-in end of the run.")
        every = ends | _declared(self.of_kind("use")) | _declared(self.nodes)
        parts = ((name.rpartition("."), meaning) for name, meaning in every.items())
        return {last: found for (first, _, last), found in parts if first == ".".join(qualifier)}

    def fields(self, name: str, side: str) -> Names:
        node = self.nodes.get(name)
        found: Names = {}
        if side == "input":
            edges = self.bot.edges_into.get(name, ())
            found = _declared({e.name: e for edge in edges for e in edge.mapping}, "field")
        elif node:
            found = _declared(node["expr"].latest, "field")
            if not node.get("output") and node.kind in ("agent", "judge", "tool"):
                found = _words(["result" if node.kind == "tool" else "text"], "field")
        schema = node and self.bot.schemas.get(node.get(side))
        schema = schema or self.bot.schema(node, side)
        return found | (_declared(schema.latest, "field") if schema else {})

    def inputs(self) -> Names:
        """On an edge, the source's output. In a prompt, the input of the nodes that use it."""
        if edge := self.place.edge:
            arrows = [-1, *(index for index, token in enumerate(edge) if token.kind == "->")]
            return self.fields(_dotted(edge[arrows[-2] + 1 :]), "output")
        prompt, found = (
            self.place.declared("prompt"),
            self.fields(self.place.declared(*NODES), "input"),
        )
        for name, node in self.nodes.items() if prompt else ():
            if any(setting.data == prompt for setting in self.bot.prompt_properties(node)):
                found |= self.fields(name, "input")
        return found

    def loops(self) -> Names:
        edges = [*(self.group.edges if self.group else ()), *self.bot.loops.values()]
        return {edge.loop.data: Meaning("loop", "", edge.loop.span) for edge in edges if edge.loop}

    def expression(self, qualifier: Path) -> Names:
        found = self.path(qualifier, ROOTS)
        return found if qualifier else self.inputs() | {f: _signature(f) for f in FUNCTIONS} | found

    def path(self, qualifier: Path, roots: tuple[str, ...]) -> Names:
        bot = self.bot
        match qualifier:
            case ():
                return _words([*roots, *["params"] * bool(self.group)], "namespace")
            case ("vars" | "secrets" | "attachments" as root,):
                return _declared(getattr(bot, root), root[:-1])
            case ("input",):
                return self.inputs()
            case ("outputs", *rest):
                return self.node_names(tuple(rest)) | self.fields(".".join(rest), "output")
            case ("artifacts", *rest):
                makers = {n.get("publish"): n for n in self.nodes.values() if n.get("publish")}
                if not rest:
                    return {
                        a: Meaning("artifact", "", n["publish"].span) for a, n in makers.items()
                    }
                maker = makers.get(".".join(rest))
                return self.fields(maker.name, "output") if maker else {}
            case ("loop" | "each",):
                return self.loops()
            case ("loop" | "each" | "attachments" as root, _):
                members = {"loop": LOOP_MEMBERS, "each": EACH_MEMBERS}.get(root, ATTACHMENT_MEMBERS)
                return _words(members, "field")
            case ("run",):
                return _words(RUN_MEMBERS, "field")
            case ("params",) if self.group and self.group.value:
                return {p.data: Meaning("parameter", "", p.span) for p in self.group.value.data}
        return {}


def _dotted(tokens: Line) -> str:
    """The node's name that these tokens start with."""
    touching = takewhile(
        lambda pair: pair[1].kind == ("." if pair[0] % 2 else "word"), enumerate(tokens)
    )
    return "".join(token.data for _, token in touching)
