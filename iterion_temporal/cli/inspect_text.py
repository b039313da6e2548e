"""How `inspect` reads without --json."""

import json
import textwrap
from datetime import datetime

from ..lang.ir import Json, JsonObject
from ..operations.listing import Row
from ..run_info import RunInfo
from ..store import Store
from .lines import fields_of, line_for
from .output import table, titled
from .results import result_text

_OUTPUTS_SHOWN = 40


def local_time(moment: float | str) -> str:
    when = (
        datetime.fromisoformat(moment)
        if isinstance(moment, str)
        else datetime.fromtimestamp(moment)
    )
    return f"{when.astimezone():%Y-%m-%d %H:%M:%S}"


def runs_text(rows: list[Row]) -> str:
    cells = ([r.id, r.status, r.bot, local_time(r.created_at), r.gates or ""] for r in rows)
    return table(("ID", "STATUS", "WORKFLOW", "CREATED", "GATES"), cells) if rows else "no runs"


def run_text(info: RunInfo, store: Store, steps: list[JsonObject]) -> str:
    rows = {
        "Name": info.name,
        "Forked from": info.forked_from,
        "File": info.file_path,
        "Folder": info.work_dir,
        "Created": local_time(info.created_at),
        "Last event": local_time(info.updated_at),
        "Problem": info.problem,
        "Refused": info.refusal,
    }
    lines = [_attempt(step["step"], step) for step in steps]
    lines += [_attempt(node, retry) for node, retry in info.retrying.items()]
    outputs = {node: fields_of(output) for node, output in info.outputs.items()}
    parts = [titled(info.id, rows)]
    parts += [titled("Outputs", dict(list(outputs.items())[-_OUTPUTS_SHOWN:]))] * bool(outputs)
    parts += ["\n".join(["── Under way ──", *lines])] * bool(lines)
    return "\n\n".join(parts) + "\n" + result_text(info, store, "")


def _attempt(name: str, step: JsonObject) -> str:
    error = step.get("last_error") or step.get("error")
    said = [f"attempt {step['attempt']}", step.get("progress"), error and f"last error: {error}"]
    return f"{name}: {'; '.join(filter(None, said))}"


def events_text(events: list[JsonObject]) -> str:
    return "\n".join(["── Events ──", *filter(None, (line_for(e, "debug") for e in events))])


def visits_text(entries: list[JsonObject]) -> str:
    cells = (
        [e["execution_id"], e.get("kind", ""), e["status"], local_time(e["started_at"])]
        for e in entries
    )
    return table(("EXECUTION", "KIND", "STATUS", "STARTED"), cells)


def node_text(report: JsonObject) -> str:
    keys = ("status", "kind", "branch_id", "iteration", "duration", "tokens", "cost_usd", "error")
    parts = [titled(report["execution_id"], {key: report.get(key) for key in keys})]
    parts += [items_text("Output", [report["output"]])] if "output" in report else []
    titles = {"trace": "Model call", "tools": "Tool call", "interactions": "Gate"}
    parts += [items_text(title, report[key]) for key, title in titles.items() if key in report]
    parts += [items_text("Artifact", report["artifacts"])] if "artifacts" in report else []
    parts += [events_text(report["events"])] if "events" in report else []
    return "\n\n".join(parts)


def items_text(title: str, items: list[JsonObject]) -> str:
    """Nothing is cut: this is where the exact prompts and replies are read."""
    return "\n\n".join(
        "\n".join([f"── {title}{f' {number}' * (len(items) > 1)} ──", fields_text(item)])
        for number, item in enumerate(items, 1)
    )


def fields_text(fields: JsonObject) -> str:
    return "\n".join(
        _field(key, value) for key, value in fields.items() if key not in ("seq", "run_id")
    )


def _field(name: str, value: Json) -> str:
    if isinstance(value, dict) and value:
        return f"{name}:\n{textwrap.indent(fields_text(value), '  ')}"
    text = value.rstrip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{name}:\n{textwrap.indent(text, '  ')}" if "\n" in text else f"{name}: {text}"
