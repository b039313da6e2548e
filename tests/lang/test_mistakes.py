"""Each mistake gives its code at its place, and nothing else. The cases are in mistakes.txt."""

import re
from pathlib import Path

import pytest

from iterion_temporal.lang.compiler import compile_source

HERE = Path(__file__).parent
CASES = [case.partition("\n")[::2] for case in (HERE / "mistakes.txt").read_text().split("\n===")]
SHORTHAND = {
    "$a": 'tool a:\n  command: "echo a"\n  output: result',
    "$b": 'tool b:\n  command: "echo b"\n  output: result',
    "$m": 'agent a:\n  model: "x/y"',
}
SCHEMA = 'schema result:\n  ok: bool n: int level: string [enum: "low", "high"] tags: string[]\n'


def complete(body, header):
    for short, text in SHORTHAND.items():
        body = body.replace(short, text)
    if not re.search(r"(?m)^(dsl|\(no header\))", body):
        body = header + body
    workflow = "" if "workflow w" in body else "workflow w:\n  entry: a\n  a -> done\n"
    return f"{body.removeprefix('(no header)')}\n{SCHEMA}{workflow}"


def unmarked(text):
    """The text without its marks, and the range that each pair enclosed."""
    starts, ranges = [], []
    for count, mark in enumerate(re.finditer("[«»]", text)):
        if mark[0] == "«":
            starts.append(mark.start() - count)
        else:
            ranges.append((starts.pop(), mark.start() - count))
    return re.sub("[«»]", "", text), sorted(ranges)


def check(codes, body, header):
    text, ranges = unmarked(complete(body, header))
    compiled = compile_source(text)
    found = compiled.diagnostics + compiled.remarks
    shown = "\n".join(d.render() for d in found)
    assert [d.code + "w" * (d.severity == "warning") for d in found] == codes.split(), shown
    for diagnostic, (start, end) in zip(found, ranges, strict=True):
        assert diagnostic.span.start == start, shown
        assert diagnostic.span.end <= end, shown
        assert diagnostic.hint, shown


@pytest.mark.parametrize(("codes", "body"), CASES[1:], ids=[codes for codes, _ in CASES[1:]])
def test_mistakes_are_reported_in_place(codes, body):
    check(codes.replace("?", ""), body, "dsl: 2\n")
    if "?" in codes:
        check(codes.replace("?", "w"), body, "")


def hints(text):
    return [found.hint for found in compile_source(complete(text, "")).errors]


def test_misspelt_names_get_a_suggestion():
    crowd = "".join(f"prompt filler_{n}:\n  Text\n" for n in range(500))
    text = f"{crowd}prompt review:\n  Text\n$m\n  user: reveiw\n  system: xeview\n  max_token: 1"
    assert hints(text) == ["did you mean 'review'?"] * 2 + ["did you mean 'max_tokens'?"]


def test_misplaced_property_is_told_where_it_belongs():
    assert hints("$a\nworkflow w:\n  entry: a\n  max_cost_usd: 2") == ["it belongs under 'budget:'"]


def test_rendering_points_at_the_column():
    [found] = compile_source(complete('tool a:\n  command: "é {{vars.x}}"', ""), "m.bot").errors
    assert found.render().splitlines() == [
        "m.bot:2:15: error [C033]: unknown var 'x'",
        '  2 |   command: "é {{vars.x}}"',
        "    |               ^^^^^^^^^^",
        "  hint: declare it",
    ]


def test_every_code_is_documented():
    root = HERE.parent.parent
    source = "".join(path.read_text() for path in (root / "iterion_temporal/lang").rglob("*.py"))
    documented = set(re.findall(r"[A-Z]\d{3}", (root / "docs/diagnostics.md").read_text()))
    assert set(re.findall(r'"([BCELMT]\d{3})"', source)) <= documented
