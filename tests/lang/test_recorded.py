"""Verdicts and codes recorded from iterion 0.20."""

import json
from pathlib import Path

import pytest

from iterion_temporal.lang.compiler import compile_path
from iterion_temporal.lang.ir import Program

CASES = Path(__file__).parent / "recorded"
EXPECTED = json.loads((CASES / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_file_keeps_its_verdict_and_codes(name):
    expected, compiled = EXPECTED[name], compile_path(CASES / name)
    assert compiled.valid == expected["valid"]
    if not expected.get("syntax"):
        assert {d.code for d in compiled.errors if d.code[0] == "C"} == set(expected["errors"])
        warnings = {d.code for d in compiled.diagnostics if d.severity == "warning"}
        assert warnings >= set(expected["warnings"])
    if program := compiled.program:
        stored = program.model_dump_json(exclude_defaults=True)
        assert Program.model_validate_json(stored).model_dump() == program.model_dump()


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("e0")])
def test_one_syntax_fault_gives_one_error(name):
    assert len(compile_path(CASES / name).errors) == 1
