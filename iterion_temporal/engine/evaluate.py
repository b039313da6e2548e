"""Evaluate an expression against a scope that holds no stubs."""

from ..errors import NodeError
from ..lang.expressions import (
    FUNCTIONS,
    Call,
    Constant,
    Expression,
    Lambda,
    Lookup,
    Operation,
    Parameter,
    parse_expression,
)
from ..lang.ir import Json, JsonObject
from .functions import PLAIN_FUNCTIONS, as_list
from .operators import apply, truthy
from .values import MISSING, dig, size_of

MAX_ELEMENTS = 100_000
MAX_BYTES = 2**30


class TooHeavy(NodeError):
    """The lambdas of an expression produced more bytes than they were allowed."""


def evaluate(source: str, scope: JsonObject, allowed_bytes: int = MAX_BYTES) -> Json:
    try:
        return _Evaluation(scope, allowed_bytes).value(parse_expression(source), {})
    except (NodeError, OverflowError, RecursionError) as error:
        kind = TooHeavy if isinstance(error, TooHeavy) else NodeError
        raise kind(f"cannot evaluate `{source[:200]}`: {error}") from None


class _Evaluation:
    def __init__(self, scope: JsonObject, allowed_bytes: int) -> None:
        self.scope = scope
        self.bytes_left = allowed_bytes
        self.elements_left = MAX_ELEMENTS

    def value(self, expression: Expression, bound: JsonObject) -> Json:
        match expression:
            case Constant(constant):
                return constant
            case Lookup(path) | Parameter(path):
                found = dig(self.scope if isinstance(expression, Lookup) else bound, path)
                return None if found is MISSING else found
            case Operation(("&&" | "||" as symbol, *_), operands):
                for operand in operands:
                    if truthy(self.value(operand, bound)) == (symbol == "||"):
                        return symbol == "||"
                return symbol == "&&"
            case Operation(symbols, (first, *others)):
                result = self.value(first, bound)
                for operator, operand in zip(symbols, others, strict=True):
                    result = apply(operator, result, self.value(operand, bound))
                return result
            case Call("!", (operand,)):
                return not truthy(self.value(operand, bound))
            case Call("if", (condition, then, otherwise)):
                return self.value(
                    then if truthy(self.value(condition, bound)) else otherwise, bound
                )
            case Call(name, (*leading, Lambda() as function)):
                return self.fold(name, [self.value(a, bound) for a in leading], function, bound)
            case Call(name, arguments):
                _check_count(name, len(arguments))
                return self.call(name, [self.value(argument, bound) for argument in arguments])
        raise AssertionError(expression)

    def call(self, name: str, arguments: list[Json]) -> Json:
        if name == "join" and isinstance(arguments[0], list):
            self.weigh(len(arguments[0]) * size_of(arguments[1]))
        try:
            return PLAIN_FUNCTIONS[name](*arguments)
        except NodeError as error:
            raise NodeError(f"{name}: {error}") from None

    def fold(self, name: str, arguments: list[Json], function: Lambda, bound: JsonObject) -> Json:
        def result_for(*values: Json) -> Json:
            self.elements_left -= 1
            if self.elements_left < 0:
                raise NodeError(f"it visits more than {MAX_ELEMENTS:,} elements")
            given = dict(zip(function.parameters, values, strict=True))
            result = self.value(function.body, bound | given)
            self.weigh(size_of(result) + 100)
            return result

        items = as_list(arguments[0])
        if name == "map":
            return [result_for(item) for item in items]
        if name == "filter":
            return [item for item in items if truthy(result_for(item))]
        total = arguments[1]
        for item in items:
            total = result_for(total, item)
        return total

    def weigh(self, size: int) -> None:
        self.bytes_left -= size
        if self.bytes_left < 0:
            raise TooHeavy(f"it builds more than {MAX_BYTES >> 30} GiB of values")


def _check_count(name: str, count: int) -> None:
    fewest, most = FUNCTIONS.get(name, (0, None))
    if count < fewest or (most is not None and count > most):
        wanted = f"{fewest}" if most else f"at least {fewest}"
        raise NodeError(f"{name} takes {wanted} argument(s), not {count}")
