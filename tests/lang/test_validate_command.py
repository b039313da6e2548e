"""`iterion validate`, as a process."""

import json
import subprocess
import sys
from pathlib import Path

from iterion_temporal.lang.compiler import compile_path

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
    assert not imported & {"temporalio", "pydantic", "rich", "yaml", "re2"}


def test_lints_are_warnings_unless_strict():
    name = "ok_cycle_touching_a_loop_node.bot"
    assert validate(name).returncode == 0
    result = validate(name, "--strict", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["valid"], report["strict_passed"]) == (1, True, False)
    assert "L005" in [found["code"] for found in report["diagnostics"]]
    assert report["max_executions_note"].startswith("unbounded")


def test_a_file_of_the_older_profile_passes_strict(tmp_path):
    (tmp_path / "old.bot").write_text(
        "vars:\n  who: string\ntool a:\n  command: \"printf '%s\\n' {{vars.who}}\"\n"
        "workflow w:\n  entry: a\n  a -> a as again(2)\n  a -> done"
    )
    result = validate(tmp_path / "old.bot", "--strict")
    assert result.returncode == 0
    for said in ("[C144]", "Executions: at most 3", "To supply:  var who"):
        assert said in result.stdout
    assert not compile_path(tmp_path / "old.bot").diagnostics  # which a launch would show


def test_an_unreadable_env_file_is_named(tmp_path):
    (tmp_path / ".env").write_text("KEY=value\n", encoding="utf-16-le")
    result = subprocess.run([COMMAND, "validate", "x.bot"], cwd=tmp_path, capture_output=True)
    assert b".env as UTF-8 text" in result.stderr
