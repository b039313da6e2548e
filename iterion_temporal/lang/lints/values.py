"""Expressions that must fail, and schemas that their values cannot meet."""

from ..bot import Bot
from ..diagnostics import Findings, quoted, warning
from ..expressions import Call, Constant, Expression, Lookup, Operation
from ..inference import LIST_RESULTS, declaration_of, outcomes, parts_of, place_of, type_of
from ..sites import Site
from ..templates import Path

KINDS = {"string": "string", "bool": "bool", "int": "number", "float": "number", "string[]": "list"}
_ORDERS = ("<", "<=", ">", ">=")
_LIST, _NUMBER, _MAP = ("list",), ("number",), ("map",)
# The kinds that each argument may have. The last holds for all further ones; () allows any.
_ARGUMENTS: dict[str, tuple[tuple[str, ...], ...]] = {
    "length": (("list", "string", "map"),),
    "join": (_LIST, ("string",)),
    **dict.fromkeys(("concat", "unique", "sort", "sum", "flatten"), (_LIST,)),
    **dict.fromkeys(("contains", "map", "filter", "reduce"), (_LIST, ())),
    **dict.fromkeys(("tail", "slice"), (_LIST, _NUMBER)),
    **dict.fromkeys(("floor", "round", "-"), (_NUMBER,)),
    **dict.fromkeys(("keys", "values"), (_MAP,)),
    **dict.fromkeys(("min", "max"), (("number", "list"),)),
}


def kind_of(bot: Bot, site: Site, value: Expression | Path | None) -> str:
    """string, bool, number, list or map; empty if it is not known."""
    match value:
        case tuple(path):
            return kind_of(bot, site, Lookup(path, False, 0))
        case Lookup(path) if (field := declaration_of(bot, site, path)) and field.name != path[-1]:
            return ""
        case Call(function) if function in LIST_RESULTS:
            return "list"
        case Call("object"):
            return "map"
        case Operation(operators, operands) if operators[0] in ("+", "-", "*", "/", "%"):
            if set(operators) != {"+"}:
                return "number" if operators[-1] != "+" else ""
            kinds = {kind_of(bot, site, operand) for operand in operands}
            return "string" if "string" in kinds else "number" if kinds == {"number"} else ""
    return KINDS.get(type_of(bot, site, value), "")


def failing_expressions(bot: Bot) -> Findings:
    for site, part in parts_of(bot):
        if isinstance(part, Call) and (fault := _bad_call(bot, site, part)):
            where = place_of(site, *part.arguments)
        elif isinstance(part, Operation) and (fault := _bad_operation(bot, site, part)):
            where = place_of(site, *part.operands)
        else:
            continue
        yield warning("L010", where, f"this fails when it is evaluated: {fault}")


def _bad_call(bot: Bot, site: Site, call: Call) -> str:
    wanted = _ARGUMENTS.get(call.function, ((),))
    for index, argument in enumerate(call.arguments):
        allowed = wanted[min(index, len(wanted) - 1)]
        if allowed and (kind := kind_of(bot, site, argument)) not in (*allowed, ""):
            return f"'{call.function}' needs a {' or a '.join(allowed)}, and gets a {kind}"
    return ""


def _bad_operation(bot: Bot, site: Site, operation: Operation) -> str:
    operators, operands = operation.operators, operation.operands
    if operators[0] in ("&&", "||", "==", "!="):
        return ""
    kinds = [kind_of(bot, site, operand) for operand in operands]
    for index, operator in enumerate(operators):
        sides = range(index + 1 if index else 0, index + 2)  # further left stands a result
        known = {kinds[side] for side in sides} - {""}
        allowed = {"number", "string"} if operator in ("+", *_ORDERS) else {"number"}
        if known - allowed:
            return f"'{operator}' cannot take a {min(known - allowed)}"
        if operator in _ORDERS and len(known) > 1:
            return f"'{operator}' cannot compare a string with a number"
        if operator in ("/", "%") and operands[index + 1] == Constant(0):
            return "it divides by zero"
        if operator == "%" and any(_is_fraction(operands[side]) for side in sides):
            return "'%' takes whole numbers"
    return ""


def _is_fraction(operand: Expression) -> bool:
    value = operand.value if isinstance(operand, Constant) else None
    return isinstance(value, float) and not value.is_integer()


def computed_outputs(bot: Bot) -> Findings:
    for node in bot.of_kind("compute"):
        schema = bot.schema(node, "output")
        for name, field in schema.latest.items() if schema else ():
            if name not in node["expr"]:
                message = f"{node.label} never computes its output field {quoted(name)}"
                yield warning("L011", node["output"].span, message, "add it under 'expr:'")
                continue
            site, wanted = bot.texts.site_of(node["expr"][name]), KINDS.get(field.data)
            kinds = {kind_of(bot, site, outcome) for outcome in outcomes(site.expression)}
            if wanted and (wrong := kinds - {wanted, ""}):
                message = f"the node fails on a {min(wrong)} here: the field's type is {field.data}"
                yield warning("L011", site.text.span, message, "change the value, or the schema")


def idle_enums(bot: Bot) -> Findings:
    for schema in bot.schemas.values():
        for field in schema.items:
            if "enum" in field and field.data not in ("string", "string[]"):
                message = f"an enum does not limit a field of type {field.data}"
                hint = "remove it, or make the field a string"
                yield warning("L012", field["enum"].key.span, message, hint)


RULES = (failing_expressions, computed_outputs, idle_enums)
