"""A run's report: as data, and as Markdown in which text from models and users stays text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ..cli.lines import describe, fields_of
from ..lang.durations import format_duration
from ..lang.ir import JsonObject
from ..standings import Table, tables
from .record import Record
from .visits import seconds_of

# An underscore inside a word marks nothing up. A bare address would become a link.
_MARKUP = re.compile(r"[\\`*\[\]<|&~@]|(?<!\w)_|_(?!\w)|:(?=//)|(?<=www)\.", re.IGNORECASE)
_CHATTER = ("llm_prompt", "usage_recorded", "run_prepared", "workspace_snapshot")


def report_of(record: Record) -> JsonObject:
    info, events, usage = record.info, record.events, Counter(record.info.usage)
    artifacts = {artifact["node_id"]: artifact for artifact in record.artifacts(record.visits)}
    seconds = seconds_of(events[-1]) - seconds_of(events[0]) if events else 0
    optional = {"finished_at": info.finished_at, "error": info.error}
    optional["forked_from"] = info.forked_from
    return {
        "run_id": info.id,
        "workflow": info.workflow_name,
        "status": info.status,
        "duration": format_duration(seconds),
        "created_at": info.created_at,
        **{key: value for key, value in optional.items() if value},
        "metrics": {
            "total_tokens": usage["input_tokens"] + usage["output_tokens"],
            "total_input_tokens": usage["input_tokens"],
            **{name: usage[name] for name in ("cache_read_tokens", "cache_write_tokens")},
            "thinking_tokens": usage["thinking_tokens"],
            "total_cost_usd": usage["cost_usd"],
            "model_calls": usage["calls"],
            "unpriced_calls": usage["unpriced_calls"],
            "node_count": len({visit.node for visit in record.visits}),
            "loop_edges": sum(e["type"] == "edge_selected" and "loop" in e["data"] for e in events),
        },
        "nodes": _nodes(record),
        "steps": [_step(event) for event in events if event["type"] != "llm_request"],
        "artifacts": [
            {"node_id": node, "version": found["version"], "summary": fields_of(found["data"])}
            for node, found in artifacts.items()
        ],
        "standings": [
            (f"{node}: {title}", header, rows)
            for node, output in info.outputs.items()
            for title, header, rows in tables(output)
        ],
    }


def _nodes(record: Record) -> list[JsonObject]:
    """Failed and interrupted visits count too: they were paid for."""
    nodes: dict[str, JsonObject] = {}
    for visit in record.visits:
        amounts = {"visits": 1, "seconds": visit.seconds, "tokens": visit.tokens}
        amounts |= {"model_calls": visit.spent("calls"), "cost_usd": visit.spent("cost_usd")}
        node = nodes.setdefault(visit.node, {"node_id": visit.node, "kind": visit.kind})
        node |= {key: round(node.get(key, 0) + amount, 9) for key, amount in amounts.items()}
    return list(nodes.values())


def _step(event: JsonObject) -> JsonObject:
    data = event.get("data", {})
    summary = describe(event)[1]
    if event["type"] == "edge_selected" and (
        when := data.get("condition") or data.get("expression")
    ):
        summary += f" (when {'not ' * data.get('negated', False)}{when})"
    optional = {key: event.get(key) for key in ("node_id", "branch_id")}
    optional |= {"tokens": data.get("_tokens"), "cost_usd": data.get("_cost_usd")}
    return {
        "seq": event["seq"],
        "time": event["timestamp"],
        "type": event["type"],
        "summary": summary,
        **{key: value for key, value in optional.items() if value},
    }


def facts_of(report: JsonObject) -> dict[str, str]:
    metrics = report["metrics"]
    unpriced = metrics["unpriced_calls"]
    facts = {
        "Workflow": report["workflow"],
        "Status": report["status"],
        "Forked from": report.get("forked_from"),
        "Duration": report["duration"],
        "Total Tokens": f"{metrics['total_tokens']:,.0f}",
        "Total Cost": f"${metrics['total_cost_usd']:.4f}"
        + f" (calls with no known price: {unpriced:,.0f})" * bool(unpriced),
        "Model Calls": f"{metrics['model_calls']:,.0f}",
        "Node Executions": f"{sum(node['visits'] for node in report['nodes']):,}",
        "Loop Edges": f"{metrics['loop_edges']:,}",
    }
    return {name: value for name, value in facts.items() if value}


def tables_of(report: JsonObject) -> list[Table]:
    costs = [
        [
            node["node_id"],
            node["kind"],
            f"{node['visits']:,}",
            format_duration(node["seconds"]),
            f"{node['model_calls']:,.0f}",
            f"{node['tokens']:,}",
            f"${node['cost_usd']:.4f}",
        ]
        for node in sorted(report["nodes"], key=lambda node: (-node["cost_usd"], -node["tokens"]))
        if node["kind"]
    ]
    artifacts = [[a["node_id"], str(a["version"]), a["summary"]] for a in report["artifacts"]]
    found: list[Table] = [
        ("Cost per node", ["Node", "Kind", "Visits", "Time", "Calls", "Tokens", "Cost"], costs),
        ("Artifacts", ["Node", "Version", "Summary"], artifacts),
        *report["standings"],
    ]
    return [table for table in found if table[2]]


def markdown(report: JsonObject) -> str:
    parts = [f"# Run Report: {_plain(report['run_id'])}", "## Summary"]
    parts.append(_table(["Field", "Value"], facts_of(report).items()))
    parts += ["## Cause", f"Error: {_plain(report['error'])}"] if "error" in report else []
    for title, header, rows in tables_of(report):
        parts += [f"## {_plain(title)}", _table(header, rows)]
    lines, number = ["## Timeline"], 0
    for step in report["steps"]:
        clock, said = step["time"][11:19], _plain(step["summary"])
        node = _plain(step.get("node_id", ""))
        node += f" in {_plain(step['branch_id'])}" if node and "branch_id" in step else ""
        if step["type"] == "node_started":
            number += 1
            kind = said.partition(" ")[2]
            lines += ["", f"### {clock} — Step {number}: {node} {kind}".rstrip(), ""]
        elif step["type"] in ("run_started", "run_finished"):
            lines += ["", f"### {clock} — {said.title()}", ""]
        elif step["type"] not in _CHATTER:
            lines.append(
                f"- {node or ('Edge' if step['type'] == 'edge_selected' else 'Run')}: {said}"
            )
    return "\n\n".join([*parts, "\n".join(lines).replace("\n\n\n", "\n\n")]).rstrip() + "\n"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_plain, cells))} |" for cells in lines)


def _plain(text: str) -> str:
    """On one line, where it never stands first."""
    return _MARKUP.sub(lambda found: f"\\{found[0]}", " ".join(text.split()))
