"""`iterion run --dry-run`."""

from pathlib import Path

import typer

from ..dry_run.explore import SECONDS, dry_run
from ..engine.setup import Launch
from ..lang.compiler import Compilation
from ..lang.ir import JsonObject
from ..launching import Options, checked_program
from ..preflight import folders_for
from ..store import Store
from .lines import counted, fields_of
from .output import emit, titled

_SHOWN = 40  # of each list; --json has all


def rehearse(bot: Compilation, options: Options, store: Store) -> None:
    program, _ = checked_program(bot, options)
    launch = Launch(
        program=program, inputs=options.vars, preset=options.preset, budget=options.budget
    )
    report = dry_run(launch, folders_for(store, "dry-run", launch, Path.cwd(), Path.cwd()))
    report = {"file": bot.file, "workflow": program.name, "dry_run": True, **report}
    emit(report, _text(report))
    raise typer.Exit(0 if report["ok"] else 1)


def _text(report: JsonObject) -> str:
    nodes = report["node_count"]
    rows = {
        "Walks": f"{report['walks']:,}" + f" (stopped after {SECONDS} s)" * report["out_of_time"],
        "Nodes reached": f"{nodes - len(report['unreached_nodes']):,} of {nodes:,}",
        "Edges taken": f"{report['edges_taken']:,} of {report['edge_count']:,}",
        "Ends reached": ", ".join(report["ends"]),
        "Needs --var": ", ".join(report["unset_vars"]),
    }
    sections = {
        "Nodes that fail": report["failures"],
        "Loops with no way out": report["loops_without_exit"],
        "References with no value": report["unresolved_references"],
        "Nodes that no walk reached": report["unreached_nodes"],
        "Edges that no walk took": report["untaken_edges"],
    }
    parts = [titled(f"Dry run of {report['workflow']}", rows)]
    for title, found in sections.items():
        lines = [f"  {_line(finding)}" for finding in found[:_SHOWN]]
        lines += [f"  … and {len(found) - _SHOWN:,} more"] * (len(found) > _SHOWN)
        parts += ["\n".join([f"{title}:", *lines])] * bool(found)
    total = sum(map(len, sections.values()))
    verdict = "OK" if report["ok"] else "NO END REACHED"
    return "\n\n".join(
        [*parts, f"result: {verdict}" + f", {counted(total, 'finding')}" * bool(total)]
    )


def _line(finding: JsonObject) -> str:
    place: str = finding["node"] + (f" (in {finding['bot']})" if "bot" in finding else "")
    if "to" in finding:
        return f"{place} -> {finding['to']}"
    if "reference" in finding:
        return f"{place}: {finding['reference']}" + " (on some paths)" * (not finding["always"])
    given = f"\n    with {fields_of(finding['stand_ins'], 300)}" if finding.get("stand_ins") else ""
    return f"{place}: {finding['message']}{given}" if "message" in finding else place
