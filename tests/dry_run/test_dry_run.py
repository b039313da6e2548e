import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from iterion_temporal.dry_run.explore import dry_run
from iterion_temporal.engine.setup import Launch
from iterion_temporal.lang.compiler import compile_path, load_program

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
FINDINGS = (
    "failures",
    "loops_without_exit",
    "unresolved_references",
    "unreached_nodes",
    "untaken_edges",
)
VERDICT = """
    schema verdict:
      ok: bool
      kind: string
      score: float
      level: string [enum: "low", "mid", "high"]
      blockers: string[]
      extra: json
    judge check:
      model: "acme/small"
      output: verdict
"""


@pytest.fixture
def rehearse(tmp_path):
    def rehearse(*parts, seconds=15, **launch):
        (tmp_path / "main.bot").write_text("".join(map(textwrap.dedent, parts)))
        program = load_program(tmp_path / "main.bot").program
        return dry_run(Launch(program=program, **launch), {}, seconds)

    return rehearse


def findings(report):
    return {kind: report[kind] for kind in FINDINGS if report[kind]}


def tools(*names):
    return "".join(f'tool {name}:\n  command: "touch {name}"\n' for name in names)


@pytest.mark.parametrize(
    "condition",
    [
        "not ok",
        "\"kind == 'rare' && level == 'mid' && !ok && length(blockers) == 0 && score > 7.5\"",
        '"score >= 3 && score < 4"',
        '"length(blockers) > 5"',
        "\"contains(blockers, 'security')\"",
        "\"extra.nested.state == 'open' && extra.count > 10\"",
        "\"length(filter(extra, item => item.severity == 'major')) > 0\"",
    ],
)
def test_both_sides_of_a_condition_are_tried(rehearse, condition):
    edges = f"  check -> a when {condition}\n  check -> b\n  a -> done\n  b -> done\n"
    report = rehearse(VERDICT, tools("a", "b"), "workflow w:\n  entry: check\n" + edges)
    assert findings(report) == {}


def test_values_are_steered_through_mappings_and_compute_nodes(rehearse):
    report = rehearse(
        VERDICT,
        tools("probe", "a"),
        """
        compute decide:
          expr:
            go: "input.mark > 90 && outputs.check.level == 'low' && outputs.probe.state == 'up'"
        workflow w:
          entry: check
          check -> probe
          probe -> decide with { mark: "{{outputs.check.score}}" }
          decide -> a when go
          decide -> fail
          a -> done
        """,
    )
    assert (findings(report), report["ends"]) == ({}, ["done", "fail"])


def test_routers_gates_events_and_sub_bots(rehearse, tmp_path):
    (tmp_path / "child.bot").write_text(
        'vars:\n  size: int\nschema s:\n  how: string [enum: "x", "y"]\nhuman ask_me:\n  output: s\n'
        + tools("x")
        + "workflow child:\n  entry: ask_me\n  ask_me -> x when \"how == 'x' && vars.size > 3\"\n"
        "  ask_me -> fail\n  x -> done\n"
    )
    report = rehearse(
        tools("a", "b", "c", "plan"),
        """
        router pick:
          mode: llm
          model: "acme/small"
        router spread:
          mode: fan_out_each
          over: "{{outputs.plan.jobs}}"
          as: job
          key: id
          depends_on: after
        subbot child:
          source: "child.bot"
          with { size: "{{outputs.spread.job.size}}" }
        wait signal:
          await: wait_all
          event: "go"
          timeout: "1h"
        workflow w:
          entry: pick
          pick -> a
          pick -> b
          pick -> plan
          plan -> spread -> child -> signal
          signal -> c when urgent
          signal -> done
          a -> done
          b -> done
          c -> done
        """,
    )
    assert findings(report) == {}


def test_a_var_is_varied_unless_it_is_given(rehearse):
    source = (
        'vars:\n  mode: string = "quick"\n  target: string\n',
        tools("a", "deep"),
        "workflow w:\n  entry: a\n  a -> deep when \"vars.mode == 'deep'\"\n  a -> done\n"
        "  deep -> done\n",
    )
    report = rehearse(*source)
    assert (findings(report), report["unset_vars"]) == ({}, ["target"])
    assert rehearse(*source, inputs={"mode": "quick"})["unreached_nodes"] == [{"node": "deep"}]


def test_each_kind_of_mistake_is_reported(rehearse):
    report = rehearse(
        VERDICT,
        tools("never"),
        """
        tool fix:
          command: "echo {{input.hint}} {{input.forgotten}}"
        compute share:
          expr:
            part: "100 / length(outputs.check.blockers)"
        workflow w:
          entry: check
          check -> never when "score > 5 && score < 2"
          check -> share when "ok && length(blockers) < 3"
          check -> fix when not ok with { hint: "{{outputs.check.kind}}" }
          check -> done
          fix -> check as again(3)
          share -> done
          never -> done
        """,
    )
    assert report["ok"]
    assert report["unreached_nodes"] == [{"node": "never"}]
    assert report["untaken_edges"] == [{"node": "check", "to": "never"}]
    assert report["unresolved_references"] == [
        {"node": "fix", "reference": "{{input.forgotten}}", "always": True}
    ]
    (loop,) = report["loops_without_exit"]
    assert (loop["node"], "'again' is spent" in loop["message"]) == ("fix", True)
    failures = {failure["node"]: failure for failure in report["failures"]}
    assert "division by zero" in failures["share"]["message"]
    assert failures["share"]["stand_ins"] == {"check.blockers": []}
    assert list(failures) == ["share"]


def test_a_mapping_may_lack_its_value_on_the_first_pass_and_a_command_may_not(rehearse):
    report = rehearse(
        VERDICT,
        tools("start"),
        """
        tool draft:
          command: "echo {{outputs.check.kind}}"
        workflow w:
          entry: start
          start -> draft with { note: "{{outputs.check.kind}}" }
          draft -> check
          check -> start when not ok as again(2)
          check -> done
        """,
    )
    reference = {"node": "draft", "reference": "{{outputs.check.kind}}", "always": False}
    assert findings(report) == {"unresolved_references": [reference]}


def test_a_cycle_with_no_way_out_reaches_no_end(rehearse):
    edges = "workflow w:\n  entry: a\n  a -> a as again(1)\n  a -> b\n  b -> a\n"
    report = rehearse(tools("a", "b"), edges)
    assert not report["ok"]
    assert "cycle through a, b" in report["loops_without_exit"][0]["message"]


def test_a_long_counted_loop_is_walked_to_its_end(rehearse):
    edges = "workflow w:\n  entry: a\n  a -> a as again(1500)\n  a -> done\n"
    assert findings(rehearse(tools("a"), edges)) == {}


@pytest.mark.parametrize("grow", ["if(outputs.a.s, outputs.a.s + outputs.a.s, 'x')", "1"])
def test_endless_work_is_cut_off(rehearse, grow):
    edges = "workflow w:\n  entry: a\n  a -> a as again(999999999)\n  a -> done\n"
    report = rehearse(f'compute a:\n  expr:\n    s: "{grow}"\n', edges, seconds=0.6)
    assert report["loops_without_exit"]


def test_a_long_chain_of_guards_is_covered_and_always_in_the_same_way(rehearse):
    nodes = "".join(f'judge j{n}:\n  model: "acme/small"\n  output: verdict\n' for n in range(25))
    edges = "".join(
        f"  j{n} -> j{n + 1} when \"!ok && level == 'high' && score < 2\"\n  j{n} -> fail\n"
        for n in range(24)
    )
    source = (VERDICT, nodes, f"workflow w:\n  entry: check\n  check -> j0\n{edges}  j24 -> done\n")
    report = rehearse(*source)
    assert findings(report) == {}
    assert rehearse(*source) == report


@pytest.mark.parametrize("path", sorted((ROOT / "examples").rglob("*.bot")), ids=lambda p: p.name)
def test_our_examples_have_no_findings(path):
    assert findings(dry_run(Launch(program=load_program(path).program), {})) == {}


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
def test_bots_written_by_others_get_through():
    paths = [*SHARED.glob("corpus/*.bot"), *SHARED.glob("conformance/**/main.bot")]
    programs = {path: bot.program for path in paths if (bot := compile_path(path)).valid}
    reports = {path: dry_run(Launch(program=program), {}) for path, program in programs.items()}
    assert len(reports) > 100
    assert all("done" in r["ends"] for path, r in reports.items() if path.parent.name == "corpus")


def test_the_command_leaves_nothing_behind_and_never_loads_temporal(tmp_path):
    (tmp_path / "a.bot").write_text(tools("a") + "workflow w:\n  entry: a\n  a -> done\n")
    code = "from iterion_temporal.cli import main; main()"
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", code, "run", "a.bot", "--dry-run"],
        cwd=tmp_path,
        env={"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stdout.splitlines()[-1]) == (0, "result: OK")
    assert "dry_run" in ran.stderr and "temporalio" not in ran.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.bot"]


def test_the_command_fails_when_no_walk_ends(iterion):
    iterion.write(
        "a.bot", 'compute a:\n  expr:\n    x: "1 / 0"\nworkflow w:\n  entry: a\n  a -> done'
    )
    result = iterion("run", "a.bot", "--dry-run", "--json")
    assert (result.code, result.json["ok"], result.json["failures"][0]["node"]) == (1, False, "a")
    assert "a: cannot evaluate `1 / 0`" in iterion("run", "a.bot", "--dry-run").stdout
