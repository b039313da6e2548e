"""The nodes that need neither a model nor a command."""

import re
from itertools import pairwise
from string import digits

from ...errors import NodeError
from ...lang.ir import AwaitAnswers, Compute, Emit, End, Field, Json, JsonObject, Wait
from ..here import Here
from ..operators import is_number, is_whole, kind_of
from ..run import Run, Waiting
from ..state import TRUNK
from ..steps import Merge
from ..values import as_text, is_stub, preview_of


def run_compute(here: Here, node: Compute) -> JsonObject:
    fields = {field.name: field for field in here.run.program.schemas.get(node.output, ())}
    output = {key: here.query("expression", source) for key, source in node.expressions}
    return {key: _conform(v, fields[key]) if key in fields else v for key, v in output.items()}


def _conform(value: Json, field: Field) -> Json:
    seen = {'"': "", "[": [], "{": {}}.get(value["preview"][0], 0) if is_stub(value) else value
    match field.type:
        case "int" if is_whole(value):
            return int(value)
        case "float" if is_number(value):
            return float(value)
        case "bool" if isinstance(value, bool):
            return value
        case "string" if isinstance(seen, str):
            return value
        case "string[]" if isinstance(seen, list) and all(isinstance(x, str) for x in seen):
            return value
        case "json":
            return value
    found = f"{kind_of(seen)} ({as_text(preview_of(value))[:80]})".removesuffix(" ()")
    raise NodeError(f"'{field.name}' is declared {field.type}, and came out as {found}")


def run_emit(here: Here, node: Emit) -> JsonObject:
    payload = here.mapped(node.mapping, here.input)
    publish_event(here.run, node.event, payload)
    return payload


def publish_event(run: Run, event: str, payload: JsonObject) -> None:
    run.state.emitted[event] = payload
    run.wake_all("event")


def run_wait(here: Here, node: Wait) -> JsonObject:
    if node.event not in here.run.state.emitted:
        raise Waiting("event")
    return here.run.state.emitted[node.event]


def run_await_answers(here: Here, node: AwaitAnswers) -> JsonObject:
    asked = [
        posted
        for posted in here.run.state.posted
        if node.source in ("", posted.node) and not _is_another_item(here, posted.branch)
    ]
    if not all(posted.answered for posted in asked):
        raise Waiting("event")
    return {
        "answers": [
            {"interaction_id": p.gate, "node": p.node, "question": p.question, "answer": p.answer}
            for p in asked
        ]
    }


def _is_another_item(here: Here, branch: str) -> bool:
    """Whether it works on another item of a `fan_out_each` than this branch does."""
    for own, parent in pairwise(here.run.lineage(here.branch)):
        if parent.fan_out and parent.fan_out.lanes[0].item is not None:
            lane = re.match(rf"({re.escape(own.id.rstrip(digits))}\d+)(/|$)", branch)
            if lane and lane[1] != own.id:
                return True
    return False


def run_end(here: Here, node: End) -> JsonObject:
    run = here.run
    message = here.query("text", node.message, input=run.setup.inputs | here.input)
    if node.kind == "done" and here.branch.id == TRUNK:
        run.state.output = _result(here)
        if run.setup.worktree:
            # A gate's word is the last: what it has not merged stays on the run's branch.
            held = {"merge_status": "skipped"} if run.state.approved is False else None
            work = Merge(kind="merge", final=True, merged=run.state.merge or held)
            run.state.merge = here.perform("merge", lambda: work, "merge").output
    return {"message": as_text(preview_of(message))}


def _result(here: Here) -> JsonObject:
    """What a parent gets: the contract's ports, or else the last node's output."""
    run, ports = here.run, here.run.program.contract_outputs
    if not run.state.depth:
        return {}
    if ports is None:
        return run.output(here.branch, here.branch.results.last) or {}
    found = {port: here.query("mapping", f"{{{{outputs.{path}}}}}") for port, path in ports.items()}
    return {port: value for port, value in found.items() if value is not None}
