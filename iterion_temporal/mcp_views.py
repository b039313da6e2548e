"""What the MCP server says about a bot or a run: little enough for a model, and what to do next."""

from collections.abc import Iterable

from .engine.values import as_text, compact
from .errors import IterionError
from .lang.compiler import Compilation
from .lang.ir import Json, JsonObject
from .run_info import RunInfo
from .standings import tables

PAGE = 24_000  # characters for a result's tasks, or for one page of a value
_SECTION, _VALUE = 10_000, 3_000  # for its gates or outputs, and for one value among them

_JUDGE = (
    "Give each task's prompt, unchanged, to a fresh subagent, all in parallel. As each one "
    "replies, pass its JSON object to advance_round_robin; its result may bring more tasks. "
    "`outstanding` lists every task that still needs a reply; inspect_run repeats their prompts."
)
_RESUME = (
    "Tell the user why the run stopped. Once that is put right, resume_run goes on from there."
)
_NEXT = {
    "running": "The run is going. Call inspect_run with wait_seconds to wait for it.",
    "queued": "No worker has taken the run yet. Call inspect_run with wait_seconds.",
    "finished": "The run has finished. Report its outputs.",
    "failed": "The run has failed, and cannot be resumed. Report the error and the outputs.",
}
_ASK = "Put each gate's questions to the user, and pass on their reply with answer_gate."


def validation(bot: Compilation) -> JsonObject:
    rendered = _within(_SECTION, (found.render() for found in bot.diagnostics))
    view: JsonObject = {"valid": bot.valid, "diagnostics": rendered}
    if omitted := len(bot.diagnostics) - len(rendered):
        view["more_diagnostics"] = omitted
    if not (program := bot.program):
        return view | {"next": "Correct the file, and validate it again."}
    variables = {name: var.model_dump(exclude_defaults=True) for name, var in program.vars.items()}
    return view | {
        "workflow": program.name,
        "vars": _cut(variables, _SECTION, "see the file"),
        **{key: phrases[:20] for key, phrases in bot.unsupported.items() if phrases},
        "next": "start_run runs it.",
    }


def run_view(info: RunInfo, sent: set[str]) -> JsonObject:
    """Tasks in `sent` are not spelt out again, and those that are spelt out are added to it."""
    waiting = [gate for gate in info.gates if gate["kind"] == "hand_back"]
    asked = [gate for gate in info.gates if gate["kind"] != "hand_back"]
    tasks = _within(PAGE, (_task(gate) for gate in waiting if gate["id"] not in sent))
    sent.update(task["id"] for task in tasks)
    view = {"run_id": info.id, "workflow": info.workflow_name, "status": info.status}
    details = {
        "error": _cut(info.error or info.problem, _VALUE, "`iterion inspect` has all of it"),
        "url": info.url,
        "usage": info.usage,
        "gates": _within(_SECTION, map(_gate, asked)),
        "outputs": not waiting and _outputs(info.outputs),
    }
    steps = [_JUDGE] * bool(waiting) + [_ASK] * bool(asked)
    return {
        **view,
        **{key: value for key, value in details.items() if value},
        "tasks": tasks,
        "outstanding": _within(_VALUE, (gate["id"] for gate in waiting)),
        "next": " ".join(steps) or _NEXT.get(info.status, _RESUME),
    }


def page_of(info: RunInfo, name: str, offset: int) -> JsonObject:
    values = info.outputs | {
        gate["id"]: gate["instructions"] if gate["kind"] == "hand_back" else gate
        for gate in info.gates
    }
    if name not in values:
        known = ", ".join(_within(_VALUE, values)) or "none"
        raise IterionError(f"'{name}' is no node with an output, task or gate (there are: {known})")
    text = as_text(values[name])
    more = {"next_offset": offset + PAGE} if offset + PAGE < len(text) else {}
    return {"text": text[offset : offset + PAGE], "length": len(text), **more}


def _task(gate: JsonObject) -> JsonObject:
    prompt = _cut(gate["instructions"], PAGE // 2, _whole(gate["id"]))
    return {"id": gate["id"], **gate["questions"], "prompt": prompt}


def _gate(gate: JsonObject) -> JsonObject:
    shown = ("id", "node", "kind", "instructions", "questions", "schema")
    return {key: _cut(gate[key], _VALUE, _whole(gate["id"])) for key in shown}


def _outputs(outputs: dict[str, JsonObject]) -> JsonObject:
    """The latest nodes come first when there is no room for all."""
    latest = ((node, _output(node, outputs[node])) for node in reversed(outputs))
    shown = dict(reversed(_within(_SECTION, latest)))
    if omitted := [node for node in outputs if node not in shown]:
        shown["(left out; read_value has them)"] = _within(_VALUE, omitted)
    return shown


def _output(node: str, output: JsonObject) -> Json:
    if not (found := tables(output)):
        return _cut(output, _VALUE, _whole(node))
    return {
        **{key: _cut(output.get(key), _VALUE, _whole(node)) for key in ("outcome", "winner")},
        "tables": [[title, *map(" | ".join, [header, *rows])] for title, header, rows in found],
        "matches": f"{len(output['matches'])}; {_whole(node)}",
    }


def _whole(name: str) -> str:
    return f"read_value with the name '{name}' gives all of it"


def _cut(value: Json, limit: int, where: str) -> Json:
    if len(compact(value)) <= limit:
        return value
    return {"too_long": where, "start": as_text(value)[:400]}


def _within(room: int, values: Iterable[Json]) -> list[Json]:
    """As many of the first values as fit."""
    kept = []
    for value in values:
        if (room := room - len(compact(value))) < 0:
            break
        kept.append(value)
    return kept
