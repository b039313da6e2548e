"""Everything a run knows, as one serialisable value. Continue-as-new carries it whole.

It is stored without the fields that equal their default, and with its keys in any order.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from ..lang.ir import Json, JsonObject
from .setup import Setup
from .steps import Failure, Outcome, Reply, Step, Turn, Usage
from .values import INLINE_BYTES

TRUNK = "main"
LISTED_MERGES = 200  # of sub-bots, the latest; the events have them all
Status = Literal[
    "running",
    "paused_waiting_human",
    "paused_operator",
    "failed_resumable",
    "cancelled",
    "failed",
    "finished",
]
GateKind = Literal["human", "review", "question", "permission", "async", "recovery", "hand_back"]
Waits = Literal["", "work", "person", "event", "resource", "slot", "branches", "run"]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Gate(Record):
    """An open question. Each opening mints a new id, so no old answer can land on new work."""

    id: str
    kind: GateKind
    node: str
    branch: str
    label: str  # iterion's interaction id
    questions: JsonObject = {}
    instructions: Json = ""
    answer_schema: JsonObject = {}
    child: str = ""  # the sub-bot's run that is really asking


class Posted(Record):
    """A question that an agent asked without waiting."""

    gate: str
    id: str
    node: str
    branch: str
    question: Json = None
    answer: Json = None
    answered: bool = False
    delivered: bool = False


class Talk(Record):
    """A conversation with a model, across its steps, retries and fallbacks."""

    turn: Turn | None = None
    output: JsonObject | None = None
    answers: JsonObject | None = None
    replies: list[Reply] = []
    route: int = 0
    attempts: int = 0
    retry_at: float = 0
    blocked_by: Failure | None = None
    automatic_answers: int = 0
    resumed: bool = False


class Spend(Record):
    usage: Usage = Usage()
    iterations: int = 0


class Ceiling(Record):
    """A parent run's limit, and what was spent against it outside this run."""

    dimension: str
    limit: float
    outside: float = 0


class Report(Record):
    """A sub-bot's word to its parent."""

    run_id: str
    heard: int = 0  # the number of the last order that it had received
    status: Status = "running"
    gates: list[Gate] = []
    spend: Spend = Spend()
    output: JsonObject = {}
    approved: bool | None = None  # if it worked in its parent's folder
    merges: list[JsonObject] = []  # what became of its commits, and of its own sub-bots'
    failure: Failure | None = None


class Child(Record):
    report: Report
    orders: int = 0
    ceilings: list[Ceiling] = []
    check_at: float = 0
    edited: bool = False  # it has yet to go on with a new program


class Visit(Record):
    """One arrival at a node, until an edge out of it is taken. Tags name its effects."""

    node: str
    edges: list[int] = []  # those taken to get here: several at a convergence node
    absent: list[int] = []  # at a convergence node, the edges of branches that never came
    announced: bool = False
    started_at: float = 0
    deadline: float = 0
    time_left: float = 0  # in place of the deadline while an agent waits for a person
    input: JsonObject | None = None
    output: JsonObject | None = None
    steps: dict[str, Step] = {}
    stopping: list[str] = []  # the keys of steps that were asked to stop
    results: dict[str, Outcome] = {}
    gates: dict[str, str] = {}
    answers: dict[str, JsonObject] = {}
    talks: dict[str, Talk] = {}
    child: Child | None = None
    progress: JsonObject = {}  # whatever else this kind of node remembers
    usage: Usage = Usage()
    acted: bool = False
    cut_off: str = ""  # the key of the last step whose outcome is unknown

    def forget_last_check(self) -> None:
        """What was cut off after it may have met the postcondition, so that is asked again."""
        self.results.pop(self.progress.get("last check", ""), None)

    def afresh(self) -> "Visit":
        return Visit(node=self.node, edges=self.edges, absent=self.absent)


class LoopState(Record):
    count: int = 0
    previous_output: JsonObject | None = None
    repeats: int = 0  # crossings in a row with that output
    mark: dict[str, float] = {}  # what had been spent when this pass began
    size: float = 0  # `sized_by` at the last crossing


class Results(Record):
    """What a branch has written. What it has not, it reads from the branch that it came from."""

    outputs: dict[str, JsonObject | None] = {}  # None hides an output further up
    history: dict[str, list[JsonObject]] = {}
    artifacts: JsonObject = {}
    loops: dict[str, LoopState] = {}
    sessions: dict[str, JsonObject] = {}
    last: str = ""  # the node that finished last


class Lane(Record):
    """One branch of a fan-out, from before it starts until the join."""

    edge: int
    id: str
    writes: bool = False
    item: JsonObject | None = None
    after: list[int] = []
    results: Results | None = None  # once it has ended well
    arrived_by: list[int] = []
    failure: Failure | None = None


class FanOut(Record):
    join: str
    lanes: list[Lane] = []
    queued: list[int] = []
    live: list[int] = []
    failure: Failure | None = None  # under `wait_all`: the others are being stopped


class Branch(Record):
    id: str
    visit: Visit
    parent: str = ""
    previous: Visit | None = None  # how it came to the node before, should that have to run again
    results: Results = Results()
    fan_out: FanOut | None = None
    ends_at: list[str] = []
    inline: int = INLINE_BYTES
    waits: Waits = ""
    wake_at: float = 0
    parked: bool = False  # it gave up its slot and its turn to write, to wait for an event
    ended: bool = False
    failure: Failure | None = None


class Halt(Record):
    """Why the run is stopping, or has stopped."""

    status: Status
    failure: Failure | None = None
    node: str = ""
    reason: str = ""  # for a cancellation
    step: str = ""  # a key that `resume` must name, as that step may already have had its effect


class RunState(Record):
    status: Status = "running"
    branches: dict[str, Branch] = {}
    setup: Setup | None = None
    prepared: bool = False
    halt: Halt | None = None
    gates: dict[str, Gate] = {}
    posted: list[Posted] = []
    turns: dict[str, int] = {}  # of each round_robin router
    versions: dict[str, int] = {}  # each node's next artifact version
    emitted: dict[str, JsonObject] = {}
    leases: dict[str, dict[str, int]] = {}  # resource -> branch -> unit
    memory: JsonObject = {}  # node -> what it remembers between visits
    spend: Spend = Spend()
    ceilings: list[Ceiling] = []
    depth: int = 0
    heard: int = 0  # a sub-bot: the number of its parent's last order
    seconds: float = 0  # spent running, up to `running_since`
    running_since: float = 0
    timed_out: bool = False
    warned: list[str] = []
    nodes_without_effect: int = 0
    merge: JsonObject | None = None
    approved: bool | None = None  # the last decision of a review gate on this folder's work
    subbot_merges: list[JsonObject] = []  # for a parent
    output: JsonObject = {}  # of the whole run, for a parent
