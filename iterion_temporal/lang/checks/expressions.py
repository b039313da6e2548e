"""What can be told of an expression before it runs, from the declared types."""

from collections.abc import Iterator

from ..bot import Bot
from ..diagnostics import Findings, error, newer, one_of, quoted, warning
from ..expressions import (
    COMPARISONS,
    FUNCTIONS,
    Call,
    Constant,
    Expression,
    Lookup,
    Operation,
)
from ..inference import LIST_RESULTS, NUMBERS, declaration_of, outcomes, parts_of, place_of, type_of
from ..sites import Site
from ..syntax import Item

_OLD_FUNCTIONS = ("length", "concat", "unique", "contains", "join", "tail", "if")


def _comparisons(bot: Bot) -> Iterator[tuple[Site, str, Expression, Expression]]:
    for site, part in parts_of(bot):
        if isinstance(part, Operation) and part.operators[0] in COMPARISONS:
            yield site, part.operators[0], part.operands[0], part.operands[1]


def enum_literals(bot: Bot) -> Findings:
    for site, operator, left, right in _comparisons(bot):
        path, literal = (left, right) if isinstance(left, Lookup) else (right, left)
        if not (operator in ("==", "!=") and isinstance(path, Lookup)):
            continue
        declared = declaration_of(bot, site, path.path)
        allowed = declared.get("enum") if declared else ()
        text = literal.value if isinstance(literal, Constant) else None
        if allowed and isinstance(text, str) and text not in allowed:
            code = "C103" if site.text.span.source.profile == 1 else "C121"
            message = f"{quoted(path.path[-1])} can never be {quoted(text)}"
            found = error(
                code, place_of(site, path), message, f"it is {one_of(map(quoted, allowed))}"
            )
            yield found.suggesting(text, allowed).lenient(site.role == "cap")


def compared_types(bot: Bot) -> Findings:
    for site, operator, left, right in _comparisons(bot):
        one, other = types = type_of(bot, site, left), type_of(bot, site, right)
        if one and other and one != other and not (one in NUMBERS and other in NUMBERS):
            message = f"'{operator}' compares values of the types {one} and {other}"
            yield warning("C107", place_of(site, left, right), message, "give both sides one type")
        built = [
            isinstance(p, Call) and p.function in (*LIST_RESULTS, "object") for p in (left, right)
        ]
        if all(is_built or kind == "string[]" for is_built, kind in zip(built, types, strict=True)):
            message = "two lists or objects are never equal"
            yield warning("C306", place_of(site, left, right), message, "compare their join(…)")


def conditions(bot: Bot) -> Findings:
    for site in bot.texts.expressions:
        if site.role != "when":
            continue
        if isinstance(site.expression, Lookup) and type_of(bot, site, site.expression) in NUMBERS:
            message = "this number counts as true whenever it is not zero"
            yield warning("C108", site.text.span, message, "compare it, such as with '> 0'")
        schema = bot.schema(bot.nodes.get(site.readers[0]), "output")
        for mention in site.mentions:
            if schema and mention.path[0] == "outputs" and len(mention.path) > 2:
                name, fields = bot.split_output(mention.path)
                if name == site.readers[0] and fields:
                    yield from bot.unknown_field("C014", schema, fields[0], mention.span)


def calls(bot: Bot) -> Findings:
    for site, part in parts_of(bot):
        if not isinstance(part, Call):
            continue
        name, count = part.function, len(part.arguments)
        fewest, most = FUNCTIONS.get(name, (0, None))
        if count < fewest or count > (most or count):
            wanted = f"{'' if most else 'at least '}{fewest} argument{'s' * (fewest > 1)}"
            where = site.text.place(site.text.data.find(name), len(name))
            wrong = error("C138", where, f"{name}() takes {wanted}, not {count}")
            yield wrong.lenient(name in _OLD_FUNCTIONS)
        if name == "[]" and (kind := type_of(bot, site, part.arguments[0])) not in ("", "string[]"):
            message = f"a value of type {kind} cannot be indexed"
            yield warning("C120", place_of(site, part.arguments[0]), message)


def computed_fields(bot: Bot) -> Findings:
    for site in bot.texts.expressions:
        schema = bot.schema(bot.nodes.get(site.readers[0]), "output")
        field = bot.field(schema, site.key) if site.role == "expr" else None
        for outcome in outcomes(site.expression) if field else ():
            if field and (fault := _misfit(bot, site, outcome, field)):
                yield warning(fault[0], site.text.span, f"{quoted(field.name)} {fault[1]}")


def _misfit(bot: Bot, site: Site, value: Expression | None, field: Item) -> tuple[str, str] | None:
    match value:
        case Constant(str(text)) if text not in (field.get("enum") or (text,)):
            return "C183", f"has an enum without {quoted(text)}"
        case Operation(operators, operands) if "/" in operators and field.data == "int":
            if any(type_of(bot, site, operand) == "float" for operand in operands):
                return (
                    "C146",
                    "is an int, and this division may not be whole; use floor()",
                )
        case Call("list", elements) if field.data == "string[]":
            if any(type_of(bot, site, element) not in ("", "string") for element in elements):
                return "C307", "is a string[], and this list holds something else"
    return None


def restricted_roots(bot: Bot) -> Findings:
    """A fallback's condition reads only vars, and a loop's cap only vars and outputs."""
    for site in (*bot.texts.expressions, *bot.texts.templates):
        for mention in site.mentions if site.role in ("fallback", "cap") else ():
            root, name = (*mention.path, "")[:2]
            var = bot.vars.get(name) if root == "vars" else None
            if site.role == "fallback" and not var and name not in bot.skipped:
                message = "a route's 'when' can only read declared vars"
                yield error("C173", mention.span, message).suggesting(name, bot.vars)
            elif site.role == "cap" and root == "vars":
                yield from (
                    d.lenient() for d in bot.unknown("C033", "var", name, mention.span, bot.vars)
                )
                alone = site.expression is None or isinstance(site.expression, Lookup)
                if var and alone and var.data in ("string", "string[]", "bool"):
                    message = f"var {quoted(name)} has type {var.data}, and a cap is a number"
                    yield newer("C026", mention.span, message, "declare it as an int")


RULES = (enum_literals, compared_types, conditions, calls, computed_fields, restricted_roots)
