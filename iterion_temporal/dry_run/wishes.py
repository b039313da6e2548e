"""Read from a condition which values would make it hold. Chance alone rarely meets a long one."""

from collections.abc import Callable, Iterator, Sequence
from random import Random

from ..engine.operators import apply, truthy
from ..errors import NodeError
from ..lang.expressions import COMPARISONS, Call, Expression, Lookup, Operation, parse_expression
from ..lang.ir import Edge, Json, Program
from .uses import Uses

Wish = tuple[str, Callable[[Json], bool]]  # a name, and which of its options would do
_DEEPEST = 6  # compute nodes to look back through


def fitting(name: str, options: Sequence[Json], wishes: list[Wish]) -> list[int]:
    """The places of the options that meet the most wishes. Later wishes count for more."""
    picks = list(range(len(options)))
    for wished, would_do in reversed(wishes):
        if wished == name:
            picks = [pick for pick in picks if would_do(options[pick])] or picks
    return picks


class Wisher:
    def __init__(self, uses: Uses, random: Random) -> None:
        self._uses, self._random = uses, random

    def for_way_out(self, program: Program, node: str, index: int | None) -> list[Wish]:
        """That of the node's conditions only this edge's holds."""
        others = [other for other in program.edges_from[node] if other != index]
        wishes = [wish for n in others for wish in self.for_edge(program.edges[n], False)]
        return wishes if index is None else [*wishes, *self.for_edge(program.edges[index], True)]

    def for_edge(self, edge: Edge, holds: bool) -> Iterator[Wish]:
        if edge.when_expression:
            yield from self._wishes(parse_expression(edge.when_expression), holds, _DEEPEST)
        elif edge.when_field:
            field = Lookup(tuple(edge.when_field.split(".")), bare=True, offset=0)
            yield from self._wishes(field, holds != edge.negated, _DEEPEST)

    def _wishes(self, expression: Expression, holds: bool, depth: int) -> Iterator[Wish]:
        match expression:
            case Call("!", (operand,)):
                yield from self._wishes(operand, not holds, depth)
            case Operation(("&&" | "||" as symbol, *_), operands):
                needs_all = holds == (symbol == "&&")
                for operand in operands if needs_all else [self._random.choice(operands)]:
                    yield from self._wishes(operand, holds, depth)
            case Operation((symbol,), (left, right)) if symbol in COMPARISONS:
                yield from self._compared(symbol, left, right, holds)
            case Lookup(path):
                for name in self._uses.origins(path[-1]):
                    yield name, lambda option: truthy(option) == holds
                    if depth and (definitions := self._uses.definitions.get(name)):
                        yield from self._wishes(self._random.choice(definitions), holds, depth - 1)
                        depth = 0  # one compute node a name, or the search would branch

    def _compared(
        self, symbol: str, left: Expression, right: Expression, holds: bool
    ) -> Iterator[Wish]:
        if (known := self._uses.known(right)) is None:
            mirrored = symbol.translate(str.maketrans("<>", "><"))
            symbol, left, known = mirrored, right, self._uses.known(left)
        measured = isinstance(left, Call) and left.function == "length" and left.arguments
        subject = measured[0] if measured else left

        def would_do(option: Json) -> bool:
            value = len(option) if measured and isinstance(option, str | list) else option
            try:
                return bool(apply(symbol, value, known) == holds)
            except NodeError:
                return False

        if isinstance(subject, Lookup) and known is not None:
            yield from ((name, would_do) for name in self._uses.origins(subject.path[-1]))
