import pytest

from iterion_temporal.engine.evaluate import evaluate
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.expressions import ExpressionError, parse_expression

SCOPE = {
    "input": {
        "n": 7.0,
        "xs": [3, 1, 2],
        "jobs": [{"id": "a", "ok": True}, {"id": "b"}],
        "m": {"b": 2, "a": 1},
    },
    "vars": {"word": "été"},
}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("1 + 2 * 3 - 4", 3),
        ("n / 2", 3),
        ("-7 / 2", -3),
        ("-7 % 2", -1),
        ("7.5 / 2", 3.75),
        ("'a' + 1000000.0", "a1e+06"),
        ("0.00001 + ''", "1e-05"),
        ("100000.0 + ''", "100000"),
        ("!1 == 2", True),
        ("1 == '1'", False),
        ("true == 1", False),
        ("xs == xs", False),
        ("missing == null", True),
        ("' No ' or '0'", False),
        ("false && 1 / 0", False),
        ("if(xs, 'y', 1 / 0)", "y"),
        ("length(vars.word)", 5),
        ("concat(xs, missing, [4])", [3, 1, 2, 4]),
        ("unique([1, '1', 2])", [1, 2]),
        ("contains(xs, '2')", True),
        ("join([m, missing], '|')", "map[a:1 b:2]|<nil>"),
        ("tail(xs, 2)", [1, 2]),
        ("tail(xs, 0)", []),
        ("round(2.5) + round(-2.5) + floor(-0.5)", -1),
        ("xs[1] + m['b']", 3),
        ("xs[-1] == xs[9]", True),
        ("jobs[0].id", "a"),
        ("map(filter(jobs, j => j.ok), j => {name: j.id})", [{"name": "a"}]),
        ("reduce(xs, 10, (total, n) => total + n)", 16),
        (
            "[sort(xs), keys(m), values(m), slice(xs, 0, -1)]",
            [[1, 2, 3], ["a", "b"], [1, 2], [3, 1]],
        ),
        ("[sum(xs), sum([0.5, 1]), min(xs, 0), max(missing)]", [6, 1.5, 0, None]),
        ("flatten([[1, [2]], 3])", [1, [2], 3]),
        ("+".join(["1"] * 5000), 5000),
        ("(" * 255 + "1" + ")" * 255, 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_value(source, expected):
    found = evaluate(source, SCOPE)
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("1 / 0", "division by zero"),
        ("1.5 % 2", "whole numbers"),
        ("'a' + true", "a string and a boolean"),
        ("missing < 1", "null and a number"),
        ("9223372036854775807 + 1", "too large"),
        ("length(3)", "length: expected a list"),
        ("if(1, 2)", "takes 3"),
        ("contains('abc', 'a')", "found a string"),
        ("n[0]", "cannot be indexed"),
    ],
)
def test_an_error_names_its_cause(source, cause):
    with pytest.raises(NodeError, match=cause):
        evaluate(source, SCOPE)


def test_a_value_that_doubles_is_stopped():
    with pytest.raises(NodeError, match="builds more than"):
        evaluate("reduce(xs, 'ab', (text, x) => text + text)", {"input": {"xs": [0] * 99}}, 10**6)


@pytest.mark.parametrize(
    "source",
    ["", "1 < 2 < 3", "a == !b", "nope(1)", "'open", "f.true", "[1,]", "(" * 256 + "1" + ")" * 256],
)
def test_bad_syntax(source):
    with pytest.raises(ExpressionError):
        parse_expression(source)
