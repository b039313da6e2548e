"""`iterion validate`."""

import gc
from typing import Annotated, Any

import typer

from ..lang.compiler import Compilation, compile_path
from ..lang.diagnostics import Diagnostic
from .output import emit, titled


def validate(
    path: Annotated[str, typer.Argument(help="A .bot file, a .botz archive or a bundle's folder.")],
) -> None:
    """Check a bot and report all of its mistakes. Nothing is run."""
    gc.disable()  # nothing built here is garbage, and searching it would add half to the time
    compilation = compile_path(path)
    gc.freeze()
    gc.enable()
    report = _report(compilation)
    emit(report, _text(compilation, report))
    if not compilation.valid:
        raise typer.Exit(1)


def _report(compilation: Compilation) -> dict[str, Any]:
    bot, found = compilation.bot, compilation.diagnostics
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
    }
    return {"file": compilation.file, "valid": compilation.valid} | {
        key: value for key, value in details.items() if value
    }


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


def _text(compilation: Compilation, report: dict[str, Any]) -> str:
    rows = {
        "Workflow": report.get("workflow_name"),
        "Nodes": report.get("node_count"),
        "Edges": report.get("edge_count"),
        "Bundle": f"{report.get('bundle_name', '')} {report.get('bundle_version', '')}".strip(),
        "Ignored": "; ".join(report.get("ignored", ())),
        "Cannot run": "; ".join(report.get("refused", ())),
    }
    verdict = "OK" if compilation.valid else "INVALID"
    if any(found.code == "C006" for found in compilation.diagnostics):
        verdict += " (no workflow found)"
    sections = [found.render() for found in compilation.diagnostics]
    return "\n\n".join(
        [titled(f"Validate {compilation.file}", rows), *sections, f"result: {verdict}"]
    )
