"""What is known about a run, with its large values read back from the blob store."""

from contextlib import suppress
from dataclasses import dataclass

from .connection import Connection
from .engine.values import preview_of, restore
from .errors import NodeError
from .history import Execution, timestamp
from .lang.ir import Json, JsonObject
from .summary import ENDS


@dataclass(frozen=True)
class RunInfo:
    id: str
    workflow_name: str
    status: str
    outputs: dict[str, JsonObject]  # each node's last
    gates: list[JsonObject]  # id, node, instructions, questions, schema, kind
    usage: dict[str, float]
    error: str  # `[CODE] message (node: name)`
    failure: JsonObject  # the same in parts
    retrying: dict[str, JsonObject]
    refusal: str  # why the last signal changed nothing
    problem: str  # why no worker can move the run
    merge: JsonObject
    subbot_merges: list[JsonObject]
    inputs: JsonObject
    preset: str
    name: str  # of the recipe or the bundle
    forked_from: str
    fork_anchor: JsonObject
    file_path: str
    workflow_hash: str
    work_dir: str
    worktree: JsonObject
    created_at: str
    updated_at: str
    finished_at: str
    url: str

    @classmethod
    def of(cls, execution: Execution, connection: Connection) -> "RunInfo":
        summary, launch = execution.summary, execution.launch
        updated = timestamp(summary.updated_at or execution.started_at)
        return cls(
            id=execution.run_id,
            workflow_name=launch["program"]["name"],
            status=execution.status,
            outputs={node: whole(out, connection) for node, out in summary.outputs.items()},
            gates=whole(summary.gates, connection),
            usage=dict(summary.usage),
            error=summary.error,
            failure=summary.failure,
            retrying=dict(summary.retrying),
            refusal=summary.refusal,
            problem=execution.problem,
            merge=summary.merge,
            subbot_merges=list(summary.subbot_merges),
            inputs=whole(launch.get("inputs", {}), connection),
            preset=launch.get("preset", ""),
            name=launch.get("label", ""),
            forked_from=launch.get("forked_from", ""),
            fork_anchor=launch.get("fork_anchor", {}),
            file_path=launch.get("file", ""),
            workflow_hash=launch.get("source_hash", ""),
            work_dir=summary.context.get("work_dir") or launch.get("folder", ""),
            worktree=summary.context.get("worktree", {}),
            created_at=timestamp(summary.created_at or execution.started_at),
            updated_at=updated,
            finished_at=updated if summary.status in ENDS else "",
            url=connection.url(execution.run_id),
        )

    def to_json(self) -> JsonObject:
        fields = vars(self)
        return {key: value for key, value in fields.items() if value or key in ("outputs", "gates")}


def events_of(executions: list[Execution], connection: Connection) -> list[JsonObject]:
    """Those that a very busy step packed into one are unpacked, and share its `seq`."""
    found = []
    for event in (event for execution in executions for event in execution.events):
        is_packed = event["type"] == "more_events"
        packed = whole(event["data"], connection)["events"] if is_packed else None
        found += [event | note for note in packed] if isinstance(packed, list) else [event]
    return found


def whole(value: Json, connection: Connection) -> Json:
    """Where a blob is gone, its preview stands in: the rest of the run still opens."""
    if isinstance(value, list):
        return [whole(item, connection) for item in value]
    with suppress(NodeError):
        return restore(value, connection.store.blobs.get)
    return preview_of(value)
