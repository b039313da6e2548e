"""A run at a glance: what its events add up to.

The workflow keeps this sum and hands it to its next execution, so a reader needs only the last
execution's events, and no engine.
"""

from pydantic import BaseModel

from .engine.state import LISTED_MERGES
from .lang.ir import JsonObject

STOPS = ("paused_waiting_human", "paused_operator", "failed_resumable", "cancelled")
ENDS = ("finished", "failed")
_GATE_KEYS = ("kind", "interaction_id", "questions", "schema", "child_run_id", "review_url")


class Summary(BaseModel):
    seq: int = 0  # of the next event
    status: str = "running"
    created_at: float = 0
    updated_at: float = 0
    outputs: dict[str, JsonObject] = {}
    gates: list[JsonObject] = []
    usage: dict[str, float] = {}
    failure: JsonObject = {}  # code, error, node; and `step` if a resume must name one
    retrying: dict[str, JsonObject] = {}  # node -> attempt, error
    refusal: str = ""  # why the last signal changed nothing
    merge: JsonObject = {}
    subbot_merges: list[JsonObject] = []
    context: JsonObject = {}  # from the last `run_prepared`

    def add(self, event: JsonObject, time: float) -> None:
        self.seq, self.created_at, self.updated_at = self.seq + 1, self.created_at or time, time
        node, data = event.get("node_id", ""), event.get("data", {})
        match event["type"]:
            case "node_finished":
                self.retrying.pop(node, None)
                if (output := data.get("output", data.get("answers"))) is not None:
                    self.outputs[node] = output
            case "tournament_cancelled":
                self.outputs[node] = data["output"]
            case "usage_recorded":
                self.retrying.pop(node, None)
                for name, amount in data.items():
                    self.usage[name] = round(self.usage.get(name, 0) + amount, 9)
            case "node_recovery" if "delay_ms" in data:
                self.retrying[node] = {"attempt": data["attempt"] + 1, "error": data["error"]}
            case "human_input_requested":
                gate = {
                    "id": data["gate"],
                    "node": node,
                    "instructions": data.get("instructions", ""),
                }
                self.gates.append(gate | {key: data[key] for key in _GATE_KEYS if key in data})
            case "human_answers_recorded" | "gate_withdrawn":
                self.gates = [gate for gate in self.gates if gate["id"] != data["gate"]]
                self.refusal = ""
            case "signal_refused":
                self.refusal = data["reason"]
            case "run_prepared":
                self.context = data
            case "review_merged":
                self.merge = data
            case "subbot_merge":
                self.subbot_merges = [*self.subbot_merges, {"node": node, **data}][-LISTED_MERGES:]
            case "run_resumed":
                self._enter("running")
            case "run_paused":
                self._enter(data.get("status", "paused_waiting_human"), node, data)
            case "run_failed":
                self._enter("failed_resumable" if data.get("resumable") else "failed", node, data)
            case "run_cancelled":
                self._enter("cancelled", node, data)
            case "run_finished":
                self._enter("finished")
                self.merge = data.get("merge", {})

    def _enter(self, status: str, node: str = "", data: JsonObject | None = None) -> None:
        self.status, self.retrying, self.refusal = status, {}, ""
        said = {**(data or {}), "node": node}
        self.failure = {
            key: said[key] for key in ("code", "error", "node", "step") if said.get(key)
        }

    @property
    def error(self) -> str:
        if "error" not in (failure := self.failure):
            return ""
        where = f" (node: {failure['node']})" if "node" in failure else ""
        return f"[{failure['code']}] {failure['error']}{where}"
