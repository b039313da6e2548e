"""Parse the expressions of `compute` entries, `when` clauses and loop caps."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NoReturn, TypeVar

from .templates import Path

MAX_NESTING = 255
ROOTS = ("vars", "input", "outputs", "artifacts", "loop", "run", "each")
# Each function's fewest and most arguments; None for any number.
FUNCTIONS: dict[str, tuple[int, int | None]] = {
    "length": (1, 1), "concat": (1, None), "unique": (1, 1), "contains": (2, 2), "join": (2, 2),
    "tail": (2, 2), "if": (3, 3), "floor": (1, 1), "round": (1, 1), "map": (2, 2),
    "filter": (2, 2), "reduce": (3, 3), "sort": (1, 1), "keys": (1, 1), "values": (1, 1),
    "slice": (3, 3), "sum": (1, 1), "min": (1, None), "max": (1, None), "flatten": (1, 1),
}  # fmt: skip
LAMBDA_PARAMETERS = {"map": 1, "filter": 1, "reduce": 2}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

_OR, _AND, _NOT, _COMPARE, _SUM, _TERM, _UNARY = range(7)
_BINDING = {"||": _OR, "&&": _AND, "+": _SUM, "-": _SUM, "*": _TERM, "/": _TERM, "%": _TERM}
_BINDING |= dict.fromkeys(COMPARISONS, _COMPARE)
_WORDS = {"or": "||", "and": "&&", "not": "!", "true": "true", "false": "false"}
_TOKEN = re.compile(
    r"""(?P<space>[ \t\r\n]+)|(?P<number>[0-9]+(?:\.[0-9]+)?)|(?P<name>[A-Za-z_][A-Za-z0-9_]*)
    |(?P<string>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
    |(?P<mark>\|\||&&|[=!<>]=|=>|[-+*/%!<>(),.\[\]{}:])|(?P<bad>.)""",
    re.VERBOSE | re.DOTALL,
)
T = TypeVar("T")


class ExpressionError(ValueError):
    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


@dataclass(frozen=True, slots=True)
class Constant:
    value: bool | int | float | str


@dataclass(frozen=True, slots=True)
class Lookup:
    """`path` always starts with one of ROOTS: a `bare` name was given the root `input`."""

    path: Path
    bare: bool
    offset: int


@dataclass(frozen=True, slots=True)
class Parameter:
    """A path that starts at a parameter of an enclosing lambda."""

    path: Path


@dataclass(frozen=True, slots=True)
class Operation:
    """`operands[0] operators[0] operands[1] …`, all of one precedence, from the left.

    Flat, so that a long sum is no deep tree. A comparison has exactly two operands.
    """

    operators: tuple[str, ...]
    operands: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class Call:
    """A function, or one of the forms `!`, `-`, `[]` (index), `list` and `object`.

    The arguments of `[]` are the receiver and its subscripts; of `object`, keys and values in turn.
    """

    function: str
    arguments: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class Lambda:
    parameters: tuple[str, ...]
    body: "Expression"


Expression = Constant | Lookup | Parameter | Operation | Call | Lambda


@lru_cache(maxsize=4096)
def parse_expression(source: str) -> Expression:
    parser = _Parser(source)
    try:
        expression = parser.expression(_OR)
    except RecursionError:
        raise ExpressionError("the expression is nested too deeply", 0) from None
    parser.expect("end", "an operator or the end of the expression")
    return expression


def walk(expression: Expression) -> Iterator[Expression]:
    pending = [expression]
    while pending:
        yield (item := pending.pop())
        match item:
            case Operation(_, children) | Call(_, children):
                pending.extend(reversed(children))
            case Lambda(_, body):
                pending.append(body)


@lru_cache(maxsize=4096)
def expression_paths(source: str) -> tuple[Path, ...]:
    return tuple(item.path for item in walk(parse_expression(source)) if isinstance(item, Lookup))


def _tokens(source: str) -> Iterator[tuple[str, str, int]]:
    for match in _TOKEN.finditer(source):
        kind, text = match.lastgroup or "", match.group()
        if kind == "bad":
            problem = "a string is never closed" if text in "'\"" else f"unexpected {text!r}"
            raise ExpressionError(problem, match.start())
        if kind != "space":
            yield _WORDS.get(text, text if kind == "mark" else kind), text, match.start()
    yield "end", "", len(source)


def _unquote(text: str) -> str:
    escapes = {"n": "\n", "t": "\t"}
    return re.sub(r"(?s)\\(.)", lambda pair: escapes.get(pair[1], pair[1]), text[1:-1])


class _Parser:
    def __init__(self, source: str) -> None:
        self.tokens = list(_tokens(source))
        self.position = 0
        self.depth = 0
        self.bound: list[str] = []

    @property
    def kind(self) -> str:
        return self.tokens[self.position][0]

    def fail(self, message: str, back: int = 0) -> NoReturn:
        raise ExpressionError(message, self.tokens[self.position - back][2])

    def take(self, kind: str) -> bool:
        found = self.kind == kind
        self.position += found
        return found

    def expect(self, kind: str, wanted: str = "") -> str:
        text = self.tokens[self.position][1]
        if not self.take(kind):
            self.fail(f"expected {wanted or repr(kind)}, found {repr(text) if text else 'the end'}")
        return text

    def expression(self, loosest: int, nested: bool = False) -> Expression:
        self.depth += nested
        if self.depth > MAX_NESTING:
            self.fail(f"the expression is nested more than {MAX_NESTING} levels deep")
        left: Expression
        tightest = _TERM
        if loosest <= _NOT and self.take("!"):
            left, tightest = Call("!", (self.expression(_NOT, True),)), _AND
        elif self.take("-"):
            left = Call("-", (self.expression(_UNARY, True),))
        else:
            left = self.subscripts(self.primary())
        while loosest <= (level := _BINDING.get(self.kind, -1)) <= tightest:
            operators, operands = list[str](), [left]
            while _BINDING.get(self.kind) == level:
                if level == _COMPARE and operators:
                    self.fail("comparisons cannot be chained; join them with &&")
                operators.append(self.kind)
                self.position += 1
                operands.append(self.expression(level + 1))
            left = Operation(tuple(operators), tuple(operands))
        self.depth -= nested
        return left

    def primary(self) -> Expression:
        kind, text, offset = self.tokens[self.position]
        if kind not in ("number", "string", "true", "false", "(", "[", "{", "name"):
            self.expect("name", "a value")
        self.position += 1
        match kind:
            case "number":
                return Constant(self.number(text))
            case "string":
                return Constant(_unquote(text))
            case "true" | "false":
                return Constant(kind == "true")
            case "(":
                inner = self.expression(_OR, True)
                self.expect(")")
                return inner
            case "[":
                return Call("list", tuple(self.items("]", self.argument)))
            case "{":
                pairs = self.items("}", self.pair)
                if len(dict(pairs)) < len(pairs):
                    self.fail("an object repeats a key", back=1)
                return Call("object", tuple(part for k, v in pairs for part in (Constant(k), v)))
        if self.kind != "(":
            return self.path(text, offset)
        if text not in FUNCTIONS:
            self.fail(f"unknown function '{text}'", back=1)
        self.position += 1
        # Not through items(): 255 nested calls must fit in Python's stack.
        arguments: list[Expression] = []
        while not self.take(")"):
            if arguments:
                self.expect(",", "',' or ')'")
            count = LAMBDA_PARAMETERS.get(text)
            last = len(arguments) == count
            arguments.append(self.function(len(arguments)) if last else self.expression(_OR, True))
        return Call(text, tuple(arguments))

    def number(self, text: str) -> int | float:
        size = float(text)
        if "." in text and math.isfinite(size):
            return size
        if size > 2**63 or int(digits := text.lstrip("0") or "0") >= 2**63:
            self.fail("the number is too large", back=1)
        return int(digits)

    def path(self, first: str, offset: int) -> Expression:
        path = [first]
        while self.take("."):
            path.append(self.expect("name", "a name after '.'"))
        if first in self.bound:
            return Parameter(tuple(path))
        bare = first not in ROOTS
        return Lookup(("input", *path) if bare else tuple(path), bare, offset)

    def subscripts(self, receiver: Expression) -> Expression:
        keys: list[Expression] = []
        while True:
            if self.take("["):
                keys.append(self.argument())
                self.expect("]")
            elif keys and self.take("."):
                keys.append(Constant(self.expect("name", "a name after '.'")))
            else:
                return Call("[]", (receiver, *keys)) if keys else receiver

    def items(self, closing: str, item: Callable[[], T]) -> list[T]:
        found: list[T] = []
        while not self.take(closing):
            if found:
                self.expect(",", f"',' or '{closing}'")
            found.append(item())
        return found

    def argument(self) -> Expression:
        return self.expression(_OR, True)

    def pair(self) -> tuple[str, Expression]:
        quoted = self.kind == "string"
        key = _unquote(self.expect("string")) if quoted else self.expect("name", "a key")
        self.expect(":")
        return key, self.argument()

    def function(self, count: int) -> Lambda:
        wanted = f"a lambda such as {'x => x.id' if count == 1 else '(total, x) => total + x'}"

        def parameter() -> str:
            if (name := self.expect("name", wanted)) in ROOTS:
                self.fail(f"'{name}' is a namespace and cannot name a parameter", back=1)
            return name

        names = self.items(")", parameter) if self.take("(") else [parameter()]
        if len(set(names)) != count or len(names) != count:
            self.fail(f"expected {wanted}", back=1)
        self.expect("=>", wanted)
        self.bound += names
        body = self.argument()
        del self.bound[-count:]
        return Lambda(tuple(names), body)
