"""`iterion validate`, as a process."""

import json
import subprocess
import sys
from pathlib import Path

CASES = Path(__file__).parent / "recorded"
COMMAND = Path(sys.executable).with_name("iterion")


def validate(*arguments, python=()):
    command = [sys.executable, *python, COMMAND, "validate", *arguments]
    return subprocess.run(command, cwd=CASES, capture_output=True, text=True)


def test_invalid_bot_gives_one_document():
    result = validate("c001_unknown_target.bot", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["valid"], report["node_count"]) == (1, False, 3)
    assert list(report)[:5] == ["file", "valid", "workflow_name", "node_count", "edge_count"]
    assert report["compile_diagnostics"] == ["error [C001]: unknown node 'ghost'"]
    [found] = report["diagnostics"]
    line = (CASES / found["file"]).read_text().splitlines()[found["line"] - 1]
    assert line[found["column"] - 1 : found["end_column"] - 1] == "ghost"


def test_text_report():
    result = validate("e012_unknown_property.bot")
    assert "e012_unknown_property.bot:3:3: error [E012]" in result.stdout
    assert result.stdout.endswith("result: INVALID\n")


def test_paths_that_are_no_bot():
    assert [validate(path).returncode for path in ("ghost.bot", "expected.json", ".")] == [2, 1, 1]


def test_valid_bot_is_checked_without_the_slow_imports():
    result = validate("ok_secrets_all_forms.bot", python=["-X", "importtime"])
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "result: OK")
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"temporalio", "iterion_temporal.lang.ir", "rich", "yaml", "re2"}
