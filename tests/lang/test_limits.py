"""Large and damaged input ends in a program or in diagnostics, never in an exception."""

import random
import re
from pathlib import Path

import pytest

from iterion_temporal.lang import lexer
from iterion_temporal.lang.compiler import compile_source

HERE = Path(__file__).parent
WORKFLOW = "workflow w:\n  entry: a\n  a -> done\n"


def codes(text):
    return [found.code for found in compile_source(text).diagnostics]


def test_a_long_chain_needs_no_recursion():
    count = 3000
    nodes = "".join(f'tool n{n}:\n  command: "echo {{{{outputs.n0}}}}"\n' for n in range(count))
    chain = " -> ".join(f"n{n}" for n in range(count))
    edges = f"  {chain} -> done\n  n{count - 1} -> n0 as again(2)"
    assert (
        len(compile_source(f"{nodes}workflow w:\n  entry: n0\n{edges}").program.edges) == count + 1
    )


@pytest.mark.parametrize(("depth", "expected"), [(255, []), (256, ["C040"])])
def test_expression_nesting(depth, expected):
    assert codes(f'compute a:\n  expr:\n    x: "{"-" * depth}1 > 0"\n{WORKFLOW}') == expected


def test_sizes(monkeypatch):
    assert codes("#" * (10 * 2**20 + 1)) == ["E001"]
    assert codes(f"dsl: 2\nvars:\n  {'x' * 1025}: int\nworkflow w:\n  entry: done") == ["E057"]
    assert codes(f"vars:\n  x: int = {'9' * 5000}\nworkflow w:\n  entry: done") == ["E020"]
    monkeypatch.setattr(lexer, "MAX_TOKENS", 100)
    assert codes("(" * 200) == ["E001"]


def test_groups_cannot_multiply_without_limit():
    group = f'group g(p):\n  tool t:\n    command: "{"{{params.p}}" * 2000}"\n'
    use = f'use g as u with {{ p: "{"x" * 10_000}" }}\n'
    assert codes(f"{group}{use}workflow w:\n  entry: u.t") == ["C327"]


def damaged(seed, count):
    """Sources with tokens and lines dropped, doubled or taken from other sources."""
    texts = [path.read_text() for path in sorted(HERE.glob("recorded/*.bot"))]
    texts += re.split("===.*", re.sub("[«»]", "", (HERE / "mistakes.txt").read_text()))
    texts = [re.sub(r"\$([abm])", r'agent \1:\n  model: "x"', text) for text in texts]
    rng = random.Random(seed)
    for _ in range(count):
        pattern = rng.choice([r".*\n", r'"[^"\n]*"|\w+|\s+|.', r"\w+|\s+|."])
        pieces, spare = (re.findall(pattern, rng.choice(texts) + "\n") for _ in range(2))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(pieces) + 1)
            pieces[at : at + rng.randint(0, 1)] = rng.choices(spare + pieces, k=rng.randint(0, 2))
        text = "".join(pieces)
        text += "" if "workflow" in text else f"\n{WORKFLOW}"
        yield text[: rng.randrange(len(text))] if rng.random() < 0.1 else text


def test_damaged_sources():
    for text in damaged(seed=1, count=3000):
        compiled = compile_source(text)
        assert (compiled.program is None) == bool(compiled.errors), text
        for found in compiled.diagnostics:
            assert 0 <= found.span.start <= found.span.end <= len(text), text
            assert found.hint, found.render()
