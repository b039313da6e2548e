"""What `run` and `resume` end with: where the run stands, and the command that moves it on."""

import json
import shlex
import textwrap

from ..engine.values import as_text
from ..lang.ir import Json, JsonObject
from ..run_info import RunInfo
from ..standings import Table, tables
from ..store import Store
from .lines import authored, spend
from .output import table, titled

_LINES, _CHARACTERS, _FIELDS = 60, 6000, 30  # the most that is shown of one value
_EXAMPLES = {"boolean": "true", "integer": "0", "number": "0", "array": "[]"}


def result_of(info: RunInfo, store: Store) -> JsonObject:
    result = {"run_id": info.id, "status": info.status, "workflow": info.workflow_name}
    named = ("error", "url", "usage", "merge", "subbot_merges")
    optional = {key: getattr(info, key) for key in named}
    document: JsonObject = {**result, "store": str(store.root), "outputs": info.outputs}
    if info.gates:
        first = info.gates[0]
        document |= {"file": info.file_path, "interaction_id": first["interaction_id"]}
        document |= {"node_id": first["node"], "questions": first["questions"], "gates": info.gates}
    return document | {key: value for key, value in optional.items() if value}


def result_text(info: RunInfo, store: Store, last_node: str) -> str:
    rows = {
        "Status": info.status,
        "Run": info.id,
        "Spent": spend(info.usage),
        "Merge": _merge(info.merge),
        "Worktree": info.merge.get("worktree_kept"),
        "Details": info.url,
    }
    parts = [titled(info.workflow_name, rows), *_outputs(info, last_node)]
    if left := [
        m for m in info.subbot_merges if m["merge_status"] != "merged" or "worktree_kept" in m
    ]:
        parts.append("\n".join(["── Left by sub-bots ──", *map(_left_by_subbot, left)]))
    if info.error:
        parts.append(f"── Cause ──\n{preview(info.error)}")
    resume = ["iterion", "resume", "--run-id", info.id]
    if store != Store.locate():
        resume += ["--store-dir", str(store.root)]
    for gate in info.gates[:10]:
        purpose = "try again, once that is put right" if gate["kind"] == "recovery" else "answer"
        command = shlex.join(resume + _answering(gate))
        parts.append(f"{gate_text(gate)}\n\nTo {purpose}:\n  {command}")
    if len(info.gates) > 10:
        parts.append(f"{len(info.gates) - 10:,} more gates are open; `iterion inspect` lists them.")
    if not info.gates and info.status not in ("finished", "failed"):
        purpose = "follow it" if info.status in ("running", "queued") else "go on"
        parts.append(f"To {purpose}:\n  {shlex.join(resume)}")
    return "\n" + "\n\n".join(parts)


def gate_text(gate: JsonObject) -> str:
    """What a person must read before answering."""
    instructions = as_text(gate["instructions"])
    # A call that is up for permission is shown whole: its end may be what matters.
    parts = [instructions if gate["kind"] == "permission" else preview(instructions)]
    if gate["kind"] not in ("permission", "question", "recovery"):
        shown = authored(gate["questions"]).items()
        # Long texts that the instructions already quote are not shown twice.
        rest = {k: v for k, v in shown if len(text := as_text(v)) < 40 or text not in instructions}
        parts.append(_fields(rest))
    if gate.get("review_url"):
        parts.append(f"Review it at {gate['review_url']}")
    return f"── {gate['node']} waits for you ──\n" + "\n\n".join(filter(None, parts))


def choices_for(gate: JsonObject, name: str) -> list[str]:
    field = gate["schema"].get("properties", {}).get(name, {})
    if gate["kind"] == "permission":
        return ["allow", "always", "deny"]
    return field.get("enum") or field.get("examples") or []


def questions_of(gate: JsonObject) -> JsonObject:
    """Each field's JSON Schema. A gate without a schema still needs one answer."""
    properties: JsonObject = gate["schema"].get("properties", {})
    return properties or {"answer": {"type": "string"}}


def preview(value: Json) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    shown = "\n".join(text[:_CHARACTERS].split("\n")[:_LINES])
    if left := len(text) - len(shown):
        return f"{shown}\n… {left:,} more characters; `iterion inspect --json` has them all"
    return text.rstrip()


def _answering(gate: JsonObject) -> list[str]:
    if gate["kind"] == "recovery":
        return []
    words = ["--gate", gate["id"]]
    for name, field in questions_of(gate).items():
        example = _EXAMPLES.get(field.get("type", ""), "PATH" if "format" in field else "TEXT")
        words += ["--answer", f"{name}={(choices_for(gate, name) or [example])[0]}"]
        if gate["kind"] == "review":  # only the action `reply` needs more
            break
    return words


def _outputs(info: RunInfo, last_node: str) -> list[str]:
    """Every tournament's standings and, once the run has ended, its last output."""
    tournaments = {node: found for node, out in info.outputs.items() if (found := tables(out))}
    parts = [f"── {node} ──\n{_standings(found)}" for node, found in tournaments.items()]
    last = authored(info.outputs.get(last_node, {}))
    if last and last_node not in tournaments and info.status in ("finished", "failed"):
        values = list(last.values())
        alone = len(values) == 1 and isinstance(values[0], str)
        if text := preview(values[0]) if alone else _fields(last):
            parts.append(f"── Output of {last_node} ──\n{text}")
    return parts


def _standings(found: list[Table]) -> str:
    return "\n\n".join(f"{title}\n{table(header, rows)}" for title, header, rows in found)


def _fields(fields: JsonObject) -> str:
    lines = []
    for name, value in list(fields.items())[:_FIELDS]:
        text = flat if len(flat := as_text(value)) < 70 and "\n" not in flat else preview(value)
        text = "\n" + textwrap.indent(text, "  ") if "\n" in text else f" {text}"
        lines.append(f"{name}:{text}")
    if len(fields) > _FIELDS:
        lines.append(f"… {len(fields) - _FIELDS:,} more fields")
    return "\n".join(lines)


def _left_by_subbot(merge: JsonObject) -> str:
    kept = f"its worktree is kept at {merge['worktree_kept']}" if "worktree_kept" in merge else ""
    return f"{merge['node']}: {'; '.join(filter(None, (_merge(merge), kept)))}"


def _merge(merge: JsonObject) -> str:
    if merge.get("merge_status") == "merged":
        return f"merged into {merge['merged_into']} as {merge['merged_commit'][:12]}"
    if "error" in merge:
        return f"failed: {merge['error']}"
    branch = merge.get("final_branch")
    return f"not merged; the commits are on the branch {branch}" if branch else ""
