"""`iterion validate`."""

import sys
from typing import Annotated, Any

import typer

from ..lang.bot import Bot
from ..lang.bound import Bound, most_executions
from ..lang.compiler import Compilation, compile_path
from ..lang.diagnostics import Diagnostic
from ..lang.lints import with_lints
from .output import emit, titled


def validate(
    path: Annotated[
        str, typer.Argument(help="A .bot or .yaml file, a .botz or a bundle's folder.")
    ],
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Check a bot and report all of its mistakes. Nothing is run."""
    compilation = compile_path(path)
    found = with_lints(compilation)
    bound = most_executions(compilation) if compilation.valid and compilation.bot else None
    report = _report(compilation, found, bound)
    if strict:
        faults = report.get("refused") or len(found) > len(compilation.remarks)
        report["strict_passed"] = not faults
    emit(report, _text(report, found, bound))
    if not report.get("strict_passed", compilation.valid):
        sys.exit(1)


def _report(
    compilation: Compilation, found: list[Diagnostic], bound: Bound | None
) -> dict[str, Any]:
    bot = compilation.bot
    manifest = compilation.bundle and compilation.bundle.manifest
    lists: dict[str, list[str]] = {"parse": [], "compile": [], "bundle": []}
    for diagnostic in found:
        if diagnostic.code.startswith("E"):
            lists["parse"].append(f"{diagnostic.span}: {diagnostic}")
        elif diagnostic.code.startswith(("B", "C20", "C210", "C211", "C22", "C23")):
            lists["bundle"].append(str(diagnostic))
        else:
            lists["compile"].append(str(diagnostic))
    details = {
        "workflow_name": bot and bot.workflow.name,
        "node_count": bot and len(bot.node_names),
        "edge_count": bot and len(bot.edges),
        "bundle_name": manifest and manifest.name,
        "bundle_version": manifest and manifest.version,
        **{f"{stage}_diagnostics": lines for stage, lines in lists.items()},
        "diagnostics": [_structured(diagnostic) for diagnostic in found],
        **compilation.unsupported,
        "max_executions": bound and bound.count,
        "max_executions_note": bound and bound.note,
        "to_supply": bot and _to_supply(compilation, bot),
    }
    return {"file": compilation.file, "valid": compilation.valid} | {
        key: value for key, value in details.items() if value
    }


def _to_supply(compilation: Compilation, bot: Bot) -> list[str]:
    """What only a launch can give: vars that are read and have no default, and attachments."""
    read = {name for site, m in bot.texts.mentions("vars") if site.readers for name in m.path[1:2]}
    manifest = compilation.bundle and compilation.bundle.manifest
    return [
        *(f"var {name}" for name, var in bot.vars.items() if name in read and "default" not in var),
        *(
            f"attachment {name}"
            for name, attachment in bot.attachments.items()
            if attachment.get("required") and not (manifest and name in manifest.attachments)
        ),
    ]


def _structured(diagnostic: Diagnostic) -> dict[str, Any]:
    span = diagnostic.span
    return {
        "code": diagnostic.code,
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        "hint": diagnostic.hint,
        "file": span.source.name,
        **dict(zip(("line", "column"), span.begins, strict=True)),
        **dict(zip(("end_line", "end_column"), span.ends, strict=True)),
    }


def _text(report: dict[str, Any], found: list[Diagnostic], bound: Bound | None) -> str:
    rows = {
        "Workflow": report.get("workflow_name"),
        "Nodes": report.get("node_count"),
        "Edges": report.get("edge_count"),
        "Executions": bound,
        "To supply": ", ".join(report.get("to_supply", ())),
        "Bundle": f"{report.get('bundle_name', '')} {report.get('bundle_version', '')}".strip(),
        "Ignored": "; ".join(report.get("ignored", ())),
        "Cannot run": "; ".join(report.get("refused", ())),
    }
    verdict = "OK" if report["valid"] else "INVALID"
    if any(diagnostic.code == "C006" for diagnostic in found):
        verdict += " (no workflow found)"
    elif report["valid"] and not report.get("strict_passed", True):
        verdict = "FAILED (valid, but not under --strict)"
    sections = [diagnostic.render() for diagnostic in found]
    return "\n\n".join(
        [titled(f"Validate {report['file']}", rows), *sections, f"result: {verdict}"]
    )
