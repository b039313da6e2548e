"""The types of expressions and references, as far as declarations tell them."""

from collections.abc import Iterator

from .bot import Bot
from .expressions import COMPARISONS, Call, Constant, Expression, Lookup, Operation
from .sites import Site
from .source import Span
from .syntax import Item
from .templates import Path

NUMBERS = ("int", "float")
_CONSTANTS = {bool: "bool", int: "int", float: "float", str: "string"}
_RESULTS = {
    "!": "bool", "contains": "bool", "length": "int", "join": "string", "floor": "int",
    "round": "int",
}  # fmt: skip
LIST_RESULTS = (
    "list",
    "concat",
    "unique",
    "tail",
    "map",
    "filter",
    "sort",
    "keys",
    "values",
    "slice",
    "flatten",
)


def parts_of(bot: Bot) -> Iterator[tuple[Site, Expression]]:
    for site in bot.texts.expressions:
        for part in site.parts:
            yield site, part


def declaration_of(bot: Bot, site: Site, path: Path) -> Item | None:
    """The var or the schema's field that a path reads."""
    if len(path) < 2:
        return None
    if path[0] == "vars":
        return bot.vars.get(path[1]) if len(path) == 2 else None
    if path[0] == "outputs":
        name, fields = bot.split_output(path)
        schema = bot.schema(bot.nodes.get(name), "output")
    else:
        side, fields = "output" if site.edge else "input", path[1:] if path[0] == "input" else ()
        schema = bot.schema(bot.nodes.get(site.readers[0]), side)
    return bot.field(schema, fields[0]) if fields and not fields[0].startswith("_") else None


def type_of(bot: Bot, site: Site, expression: Expression | None) -> str:
    """Empty if it is not known."""
    match expression:
        case Constant(value):
            return _CONSTANTS[type(value)]
        case Lookup(path):
            declared = declaration_of(bot, site, path)
            return declared.data if declared and declared.data not in ("json", "file", None) else ""
        case Operation((operator, *_)) if operator in (*COMPARISONS, "&&", "||"):
            return "bool"
        case Call("-", (operand,)):
            return inner if (inner := type_of(bot, site, operand)) in NUMBERS else ""
        case Call(function):
            return _RESULTS.get(function, "")
    return ""


def place_of(site: Site, *parts: Expression) -> Span:
    """Of the first path among these parts, since only paths know their place."""
    for part in parts:
        if isinstance(part, Lookup):
            return site.text.place(part.offset, len(".".join(part.path[part.bare :])))
    return site.text.span


def outcomes(expression: Expression | None) -> Iterator[Expression | None]:
    """The expression, or the branches of its `if` calls."""
    pending = [expression]
    while pending:
        match part := pending.pop():
            case Call("if", (_, *branches)):
                pending += branches
            case _:
                yield part
