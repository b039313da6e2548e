"""What must hold for any bytes. fuzz.py searches for inputs that break it."""

import json
import re
from pathlib import Path

from iterion_temporal.engine.evaluate import evaluate
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.bound import most_executions
from iterion_temporal.lang.compiler import compile_source
from iterion_temporal.lang.expressions import FUNCTIONS, ExpressionError, parse_expression
from iterion_temporal.lang.grammar import CLAUSES, DECLARATIONS, SECTIONS, STATEMENTS
from iterion_temporal.lang.lexer import tokenize
from iterion_temporal.lang.lints import with_lints
from iterion_temporal.lang.source import Source
from iterion_temporal.lang.templates import NAMESPACES

ROOT = Path(__file__).parents[2]
WORDS = sorted({
    *DECLARATIONS, *SECTIONS, *STATEMENTS, *CLAUSES, *FUNCTIONS, *NAMESPACES,
    *(name for rule in DECLARATIONS.values() if rule.body for name in rule.body.properties),
    "->", "{{", "}}", "=>", "&&", "foreach", "unbounded", "9223372036854775807",
})  # fmt: skip
SCOPE = {
    "input": {"n": 7, "x": 0.5, "big": 1e308, "s": "é", "ok": True, "xs": [3, "a", None, [1.5]]},
    "vars": {"ns": [2, 1, 2**62], "m": {"a": {"b": 1}}},
}
EXPRESSIONS = (
    "n / 2 + x * -big % 3", "s + 1 >= 'a' && !ok || vars.m.a['b'] == xs[0]",
    "if(contains(xs, 3), join(unique(concat(xs, vars.ns)), ','), length(tail(xs, 2)))",
    "reduce(map(filter(vars.ns, a => a > 1), a => round(a / x)), 0, (t, a) => t + floor(a))",
    "{k: [sum(vars.ns), min(1, 2), max(vars.ns)], 'v': sort(flatten(slice(xs, 0, -1)))}",
    "keys(vars.m)[0] + values(vars.m)[0].b",
)  # fmt: skip


def lexer(data):
    source = Source.of("fuzz", data, None)
    starts = [token.span.start for token in tokenize(source, [])]
    assert starts == sorted(starts)
    assert starts[-1] == len(source.text)


def compiler(data):
    compiled = compile_source(data.decode(errors="replace"))
    for found in with_lints(compiled):
        assert 0 <= found.span.start <= found.span.end <= len(found.span.source.text)
        assert found.hint, found.render()
        found.render().encode()
    if program := compiled.program:
        type(program).model_validate_json(program.model_dump_json(exclude_defaults=True))
        assert str(most_executions(compiled))


def expressions(data):
    text = data.decode(errors="replace")
    try:
        parse_expression(text)
    except ExpressionError as fault:
        assert 0 <= fault.offset <= len(text)
        return
    try:
        value = evaluate(text, SCOPE, allowed_bytes=10**6)
    except NodeError:
        return
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()


TARGETS = {target.__name__: target for target in (lexer, compiler, expressions)}


def seeds(target):
    if target == "expressions":
        return [text.encode() for text in EXPRESSIONS]
    bots = [path.read_bytes() for path in sorted(ROOT.glob("tests/lang/recorded/*.bot"))]
    pages = b"".join(path.read_bytes() for path in sorted(ROOT.glob("docs/*.md")))
    return bots + re.findall(rb"(?ms)^```bot[^\n]*\n(.*?)^```", pages)
