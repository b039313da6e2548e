"""Sort a run's events into visits: each is one arrival of one branch at one node."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from ..engine.state import TRUNK
from ..errors import IterionError
from ..lang.ir import JsonObject

_BETWEEN_VISITS = ("branch_started", "branch_finished", "join_ready", "signal_refused")


def seconds_of(event: JsonObject) -> float:
    return datetime.fromisoformat(event["timestamp"]).timestamp()


@dataclass
class Visit:
    """A node that is started again after a failure is still on the same visit."""

    id: str
    node: str
    branch: str
    iteration: int
    kind: str
    status: str = "running"
    error: str = ""
    events: list[JsonObject] = field(default_factory=list)
    end: JsonObject | None = None  # the event
    stopped_seconds: float = 0  # between its failures and their resumes

    def said(self, type: str) -> list[JsonObject]:
        return [event.get("data", {}) for event in self.events if event["type"] == type]

    def spent(self, *names: str) -> float:
        return sum(usage.get(name, 0) for usage in self.said("usage_recorded") for name in names)

    @property
    def tokens(self) -> int:
        return int(self.spent("input_tokens", "output_tokens"))

    @property
    def seconds(self) -> float:
        whole = seconds_of(self.end or self.events[-1]) - seconds_of(self.events[0])
        return whole - self.stopped_seconds

    def close(self, event: JsonObject, status: str, error: str = "") -> None:
        self.end, self.status, self.error = event, status, error


def visits_of(events: list[JsonObject]) -> list[Visit]:
    visits: list[Visit] = []
    current: dict[str, Visit] = {}  # of each branch
    asking: dict[str, Visit] = {}  # by gate: an answer can come after its visit has ended
    counts = Counter[tuple[str, str] | str]()
    for event in events:
        type, data = event["type"], event.get("data", {})
        branch, node = event.get("branch_id", TRUNK), event.get("node_id", "")
        visit = current.get(branch)
        if type == "node_started":
            if not visit or visit.node != node or visit.status == "finished":
                visits.append(visit := _arrival(branch, node, data, counts))
            elif visit.end:
                visit.stopped_seconds += seconds_of(event) - seconds_of(visit.end)
            current[branch], visit.status, visit.error, visit.end = visit, "running", "", None
        elif type in ("run_failed", "run_cancelled") or (type == "run_paused" and data):
            _stop(list(current.values()), event)
            continue
        elif type == "join_ready":
            for ended in [name for name, v in current.items() if v.status == "failed"]:
                del current[ended]  # a branch of that name in a later pass starts anew
        visit = asking.get(data.get("gate", ""), visit)
        if not visit or type in _BETWEEN_VISITS or not (node or type == "edge_selected"):
            continue
        visit.events.append(event)
        if type == "node_finished":
            visit.close(event, "failed" if "error" in data else "finished", data.get("error", ""))
        elif type == "human_input_requested":
            asking[data["gate"]] = visit
            if data["kind"] != "async":
                visit.status = "paused_waiting_human"
        elif type == "human_answers_recorded" and not visit.end:
            visit.status = "running"
    return visits


def _arrival(
    branch: str, node: str, data: JsonObject, counts: Counter[tuple[str, str] | str]
) -> Visit:
    iteration = data["iteration"] if "iteration_path" in data else counts[branch, node]
    id = f"exec:{branch}:{node}:{data.get('iteration_path', iteration)}"
    counts.update([(branch, node), id])
    again = f"#{counts[id]}" if counts[id] > 1 else ""  # a loop that was entered once more
    return Visit(id + again, node, branch, iteration, data.get("kind", ""))


def _stop(visits: list[Visit], event: JsonObject) -> None:
    for visit in visits:
        if visit.node == event.get("node_id") and "error" in event["data"]:
            visit.events.append(event)
            if not visit.end:
                visit.close(event, "failed")
            visit.error = visit.error or event["data"]["error"]
        elif not visit.end:
            visit.close(event, "cancelled")


@dataclass(frozen=True)
class Choice:
    """A visit by its `id`, or else a node's last (or first) one that fits."""

    node: str = ""
    branch: str = ""
    iteration: int = -1
    id: str = ""

    def among(self, visits: list[Visit], *, first: bool = False) -> Visit:
        own = [visit for visit in visits if visit.node == self.node or visit.id == self.id]
        for visit in own if first else reversed(own):
            if self.branch in ("", visit.branch) and self.iteration in (-1, visit.iteration):
                return visit
        if self.id:
            raise IterionError(f"the run has no execution '{self.id}'; --list-nodes shows them")
        if own:
            had = ", ".join(visit.id for visit in own[-5:])
            raise IterionError(f"'{self.node}' has no such branch or iteration; its last: {had}")
        had = ", ".join(dict.fromkeys(visit.node for visit in visits)) or "no node"
        raise IterionError(f"the run never reached a node '{self.node}'; it reached {had}")
