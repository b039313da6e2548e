"""All that history holds of one run, read once, and the reports on its nodes."""

from collections.abc import Iterable
from functools import cached_property

from ..connection import Connection
from ..following import patiently
from ..history import Execution
from ..lang.durations import format_duration
from ..lang.ir import Json, JsonObject
from ..run_info import RunInfo, events_of, whole
from ..runs import Run
from .visits import Visit, visits_of

SECTIONS = ("events", "trace", "tools", "artifacts", "interactions")


class Record:
    """Large values stay behind their stubs until something shows them."""

    def __init__(self, connection: Connection, executions: list[Execution]) -> None:
        self.connection, self.executions, self.last = connection, executions, executions[-1]
        self.id = self.last.run_id

    @classmethod
    async def of(cls, run: Run) -> "Record":
        return cls(run.connection, await run.executions())

    def whole(self, value: Json) -> Json:
        return whole(value, self.connection)

    @cached_property
    def info(self) -> RunInfo:
        return RunInfo.of(self.last, self.connection)

    @cached_property
    def events(self) -> list[JsonObject]:
        return events_of(self.executions, self.connection)

    @cached_property
    def visits(self) -> list[Visit]:
        visits = visits_of(self.events)
        for visit in visits:
            if self.last.closed and not visit.end:
                visit.status = "cancelled"
        return visits

    def artifacts(self, visits: Iterable[Visit]) -> list[JsonObject]:
        return [
            {
                "run_id": self.id,
                "node_id": visit.node,
                "version": written["version"],
                "data": output_of(visit),
                "written_at": visit.end["timestamp"],
            }
            for visit in visits
            for written in visit.said("artifact_written")
            if visit.end
        ]

    def node_report(self, visit: Visit, sections: Iterable[str] = SECTIONS) -> JsonObject:
        entry = listed(visit)
        shared = ("execution_id", "branch_id", "kind", "status", "started_at", "finished_at")
        optional = {
            "duration": visit.end and format_duration(visit.seconds),
            "error": visit.error,
            "tokens": visit.tokens,
            "cost_usd": round(visit.spent("cost_usd"), 9),
            "output": self.whole(output_of(visit)),
        }
        events = self.whole(visit.events)
        found = {
            "events": events,
            "trace": _trace(events),
            "tools": _tool_calls(events),
            "artifacts": self.whole(self.artifacts([visit])),
            "interactions": interactions(events),
        }
        optional |= {name: found[name] for name in sections}
        return {
            "run_id": self.id,
            "node_id": visit.node,
            "iteration": visit.iteration,
            **{key: entry[key] for key in (*shared, "first_seq", "last_seq") if key in entry},
            **{key: value for key, value in optional.items() if value},
        }


def output_of(visit: Visit) -> JsonObject:
    data = visit.end.get("data", {}) if visit.end else {}
    output: JsonObject = data.get("output", data.get("answers", {}))
    return output


def listed(visit: Visit) -> JsonObject:
    first, last = visit.events[0], visit.events[-1]
    versions = [written["version"] for written in visit.said("artifact_written")]
    return {
        "execution_id": visit.id,
        "ir_node_id": visit.node,
        "branch_id": visit.branch,
        "loop_iteration": visit.iteration,
        "status": visit.status,
        **({"kind": visit.kind} if visit.kind else {}),
        "started_at": first["timestamp"],
        **({"finished_at": visit.end["timestamp"]} if visit.end else {}),
        **({"last_artifact_version": versions[-1]} if versions else {}),
        "current_event_seq": last["seq"],
        "first_seq": first["seq"],
        "last_seq": last["seq"],
    }


def interactions(events: list[JsonObject]) -> list[JsonObject]:
    """One for each gate that was opened."""
    found: dict[str, JsonObject] = {}
    for event in events:
        data = event.get("data", {})
        if event["type"] == "human_input_requested":
            found[data["gate"]] = {
                "id": data["interaction_id"],
                "run_id": event["run_id"],
                "node_id": event["node_id"],
                "requested_at": event["timestamp"],
                **_picked(data, "gate", "kind", "instructions", "questions", "turns"),
            }
        elif event["type"] == "human_answers_recorded" and data["gate"] in found:
            found[data["gate"]] |= {"answered_at": event["timestamp"], "answers": data["answers"]}
    return list(found.values())


def _trace(events: list[JsonObject]) -> list[JsonObject]:
    """One item for each model call. The first of a conversation has its prompts."""
    calls: list[JsonObject] = []
    model = {}

    def open_call(event: JsonObject) -> JsonObject:
        if not calls or "pending" not in calls[-1]:
            calls.append({"seq": event["seq"], "pending": True})
        return calls[-1]

    for event in events:
        data = event.get("data", {})
        match event["type"]:
            case "llm_prompt":
                sent = data.get("system_text") or data.get("system_prompt")
                open_call(event).update(_picked({**data, "system_prompt": sent}, "system_prompt"))
                calls[-1] |= _picked(data, "user_message")
            case "llm_request" | "delegate_started" if "model" in data:
                model = {"model": data["model"]}
                open_call(event).update(model)
            case "llm_step_finished":
                del open_call(event)["pending"]
                counts = _picked(data, "input_tokens", "output_tokens", "tool_calls")
                calls[-1] |= model | counts | _picked(data, "finish_reason")
                calls[-1] |= {"response": data["response_text"]} if "response_text" in data else {}
    return calls


def _tool_calls(events: list[JsonObject]) -> list[JsonObject]:
    calls: list[JsonObject] = []
    begun: dict[tuple[str, str], JsonObject] = {}
    for event in events:
        if event["type"] in ("tool_started", "tool_called", "tool_error"):
            data = event["data"]
            key = (data.get("tool", ""), data.get("tool_use_id", ""))
            if event["type"] == "tool_started" or key not in begun:
                calls.append({"seq": event["seq"], "tool_name": key[0]})
                begun[key] = calls[-1]
            call = begun[key] if event["type"] == "tool_started" else begun.pop(key)
            call["is_error"] = event["type"] == "tool_error"
            call |= _picked(data, "duration_ms", "input", "output", "error")
    return calls


def _picked(data: JsonObject, *keys: str) -> JsonObject:
    return {key: data[key] for key in keys if data.get(key) not in (None, "")}


async def steps_under_way(connection: Connection, execution: Execution) -> list[JsonObject]:
    """Each step's attempt, and what it last said. Attempts here are those after a lost worker."""
    if execution.closed or execution.status != "running":
        return []
    handle = connection.client.get_workflow_handle(execution.run_id, run_id=execution.id)
    described = await patiently(connection, execution.run_id, handle.describe)
    steps = []
    for activity in described.raw_description.pending_activities:
        if (caption := execution.captions.get(activity.activity_id)) and caption.data:
            name, *beats = await execution.converter.decode(
                [caption, *activity.heartbeat_details.payloads[:1]]
            )
            step = {"step": name, "attempt": activity.attempt, "progress": "".join(beats)}
            step["last_error"] = activity.last_failure.message
            steps.append(_picked(step, *step))
    return steps
