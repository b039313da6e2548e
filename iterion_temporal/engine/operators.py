"""What the operators of the expression language do to values."""

import math
import operator
from decimal import Decimal

from ..errors import NodeError
from ..lang.ir import Json

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_KINDS = {str: "a string", bool: "a boolean", list: "a list", dict: "an object", type(None): "null"}


def kind_of(value: Json) -> str:
    return _KINDS.get(type(value), "a number")


def is_number(value: Json) -> bool:
    return type(value) in (int, float)


def is_whole(value: Json) -> bool:
    return is_number(value) and -(2**63) <= value < 2**63 and value == int(value)


def truthy(value: Json) -> bool:
    if isinstance(value, str):
        return value.strip().lower() not in ("", "false", "no", "0")
    return bool(value)


def display(value: Json) -> str:
    match value:
        case None:
            return "<nil>"
        case bool():
            return "true" if value else "false"
        case float():
            digits = Decimal(repr(value)).normalize()
            if -4 <= (exponent := digits.adjusted()) < 6:
                return f"{digits:f}"
            return f"{digits.scaleb(-exponent):f}e{exponent:+03d}"
        case list():
            return f"[{' '.join(map(display, value))}]"
        case dict():
            return f"map[{' '.join(f'{key}:{display(value[key])}' for key in sorted(value))}]"
    return str(value)


def in_range(number: int | float) -> int | float:
    if not (is_whole(number) if isinstance(number, int) else math.isfinite(number)):
        raise NodeError("the result is too large for 64 bits")
    return number


def apply(symbol: str, left: Json, right: Json) -> Json:
    numbers = is_number(left) and is_number(right)
    if symbol in ("==", "!="):
        comparable = numbers or (type(left) is type(right) and not isinstance(left, list | dict))
        return (comparable and left == right) == (symbol == "==")
    if symbol in _ORDERS and (numbers or (isinstance(left, str) and isinstance(right, str))):
        return _ORDERS[symbol](left, right)
    if numbers:
        return _calculate(symbol, left, right)
    if symbol == "+" and all(isinstance(side, str) or is_number(side) for side in (left, right)):
        return display(left) + display(right)
    raise NodeError(f"'{symbol}' cannot take {kind_of(left)} and {kind_of(right)}")


def _calculate(symbol: str, left: Json, right: Json) -> int | float:
    if symbol in "/%" and right == 0:
        raise NodeError("division by zero")
    if not (is_whole(left) and is_whole(right)):
        if symbol == "%":
            raise NodeError("'%' takes whole numbers")
        return in_range(_ARITHMETIC[symbol](float(left), float(right)))
    left, right = int(left), int(right)
    if symbol not in "/%":
        return in_range(_ARITHMETIC[symbol](left, right))
    quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    return in_range(quotient if symbol == "/" else left - quotient * right)
