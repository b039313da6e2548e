"""What the engine asks an activity to do, and what it gets back.

Work names a node of the launched program and carries only values: the text of commands and
prompts never travels with it. Any value here may hold stubs (see `values`).
"""

from typing import Annotated, Literal

from pydantic import Discriminator

from ..lang.ir import Frozen, Json, JsonObject
from .values import INLINE_BYTES

# Failure codes that the engine acts on. Any other code fails the node.
INTERRUPTED = "INTERRUPTED"  # the step was stopped on request
OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"  # a command was cut off, and may or may not have had effect
NO_ENVIRONMENT = "NO_ENVIRONMENT"
RATE_LIMITED = "RATE_LIMITED"
NETWORK_TRANSIENT = "NETWORK_TRANSIENT"
AUTH_FAILED = "AUTH_FAILED"
USAGE_WINDOW = "USAGE_WINDOW"  # a subscription or spending quota is used up
MODEL_UNAVAILABLE = "MODEL_UNAVAILABLE"
SCHEMA_VALIDATION = "SCHEMA_VALIDATION"  # a reply still breaks its schema after its corrections


class Evaluate(Frozen):
    """A question of `queries` that cannot be answered without the blob store."""

    kind: Literal["evaluate"]
    form: str
    source: str
    scope: JsonObject


class RunCommand(Frozen):
    """Run a part of a tool node. The output is the parsed stdout.

    A non-zero exit is a failure, unless the node has a postcondition: then `Outcome.exit` says
    how it ended.
    """

    kind: Literal["command"]
    part: Literal["recipe", "postcondition", "repair"] = "recipe"
    scope: JsonObject = {}
    repair: Json = ""  # a model's corrected command: run under bash as it is


# Who speaks for the node: see `speakers`.
Role = Literal["node", "answerer", "repair", "recovery"]


class Brief(Frozen):
    """How a conversation starts."""

    scope: JsonObject = {}  # for the speaker's prompts and the preset's focus
    instruction: str = ""  # ours: follows the system prompt
    message: Json = None  # the user text (through `as_text`) when there is no `user:` prompt
    reply_schema: JsonObject | None = None  # JSON Schema; without one the output is {"text": …}
    corrections: int = 2
    effort: str = ""  # the input's `_reasoning_effort`
    session: str = ""  # the `_session_id` of a conversation to continue, or to fork
    session_fingerprint: str = ""


class Reply(Frozen):
    """The answer to a question that an agent asked without waiting."""

    id: str
    question: Json
    answer: Json


class Converse(Frozen):
    """One step of a conversation: one model call, or one tool call that can change something.

    Tool calls that only read ride along before either. An agent CLI takes one step until it ends
    or asks. The first step has a `brief`, and each later one the `conversation` of the last turn.
    """

    kind: Literal["converse"]
    role: Role = "node"
    route: int = 0  # 0 for the node's own model, n for its nth fallback
    brief: Brief | None = None
    conversation: str = ""
    answers: JsonObject | None = None  # to the last turn's `questions`
    replies: tuple[Reply, ...] = ()
    resumed: bool = False  # an operator resumed the failed step: corrections start afresh
    cost_left: float | None = None
    tokens_left: int | None = None


class ReadDiff(Frozen):
    """The output is {"diff": a summary and the start of the worktree's changes}."""

    kind: Literal["diff"]


class Merge(Frozen):
    """Bring the worktree's commits home. The output is the `merge` object of the run's result.

    For a review gate, whose settings yield to the launch's, a merge that fails is a failure. At
    the end of a run it is only reported, and the worktree is removed if it holds nothing more.
    """

    kind: Literal["merge"]
    final: bool = False
    merged: JsonObject | None = None  # the output of the run's last Merge
    message: Json = ""
    strategy: str = ""
    into: str = ""


Work = Annotated[Evaluate | RunCommand | Converse | ReadDiff | Merge, Discriminator("kind")]


class Step(Frozen):
    """An effect. It belongs to its `key`, whichever attempt or execution asks for it."""

    key: str
    node: str
    work: Work
    inline: int = INLINE_BYTES  # larger outputs are shrunk
    first: bool = False  # the first effect of this visit to the node


class Usage(Frozen):
    input_tokens: int = 0  # without the cached ones
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    thinking_tokens: int = 0  # among `output_tokens`
    cost_usd: float = 0
    calls: int = 0
    unpriced_calls: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def plus(self, other: "Usage", times: int = 1) -> "Usage":
        return Usage(**{name: amount + times * getattr(other, name) for name, amount in self})


class Failure(Frozen):
    code: str
    message: str
    retry_after: float | None = None


class Exit(Frozen):
    code: int
    command: str  # these three are cut to about 4,000 bytes
    stdout: str
    stderr: str


class Question(Frozen):
    """Asked without waiting, under `interaction: async`."""

    id: str
    question: Json
    options: Json = None


class Turn(Frozen):
    """Where a conversation stands, and what its next step needs.

    `model` and `tool` just go on. `question` and `permission` need `answers` to the `questions`.
    `replies` waits until every posted question is answered. `end` comes with the output, and
    the conversation can still take a late reply.
    """

    conversation: str
    next: Literal["model", "tool", "question", "permission", "replies", "end"]
    label: str = ""  # for the timeline: the next tool's name
    questions: JsonObject = {}
    posted: tuple[Question, ...] = ()


class Note(Frozen):
    """An event that happened inside an activity."""

    type: str
    data: JsonObject = {}


class Outcome(Frozen):
    """Usage and notes count whether the step failed or not."""

    output: JsonObject | None = None
    turn: Turn | None = None
    exit: Exit | None = None
    failure: Failure | None = None
    usage: Usage = Usage()
    notes: tuple[Note, ...] = ()
