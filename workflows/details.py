"""The Markdown that the Temporal UI shows as a run's current details."""

import json
import re

from iterion_temporal.engine.schemas import blank
from iterion_temporal.engine.values import as_text, preview_of
from iterion_temporal.lang.ir import JsonObject
from iterion_temporal.summary import Summary

_GATES_SHOWN = 10


def describe(run_id: str, summary: Summary) -> str:
    parts = [f"**Status:** {summary.status}"]
    if summary.refusal:
        parts += ["### The last signal was refused", _quoted(summary.refusal)]
    if summary.error:
        parts += ["### Cause", _quoted(summary.error)]
    if summary.status in ("failed_resumable", "cancelled", "paused_operator"):
        parts.append("To go on, send the signal or update `resume`.")
    for gate in summary.gates[:_GATES_SHOWN]:
        parts += _gate(gate)
    return "\n\n".join(parts)


def _gate(gate: JsonObject) -> list[str]:
    example = {"gate": gate["id"], "answers": blank(gate["schema"])}
    return [
        "### Waiting for an answer",
        _quoted(as_text(preview_of(gate["instructions"]))),
        _quoted(json.dumps(preview_of(gate["questions"]), indent=2, ensure_ascii=False)),
        "Send the signal or update `answer` with:",
        _quoted(json.dumps(example, ensure_ascii=False)),
    ]


def _quoted(text: str) -> str:
    """Inside a fence that it cannot close, text from models and users stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
