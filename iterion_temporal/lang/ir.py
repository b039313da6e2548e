"""The checked program: what the compiler hands to the engine, and what a run's history stores.

Fields equal to their default are not stored, so a default is part of the stored format and never
changes. Templates and expressions stay as their source text. Settings that a node inherits from
its workflow are already folded into the node, unless a field says otherwise.
"""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator

Json = Any
JsonObject = dict[str, Any]
ValueType = Literal["string", "bool", "int", "float", "json", "string[]", "file"]
Interaction = Literal["none", "human", "llm", "llm_or_human", "review", "async"]
Await = Literal["wait_all", "best_effort"]
Session = Literal["fresh", "inherit", "inherit_if_available", "fork", "artifacts_only", "persist"]


class Frozen(BaseModel):
    # Unknown fields are refused: a program from a newer release must not be half understood.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Field(Frozen):
    name: str
    type: ValueType
    enum: tuple[str, ...] = ()


class Var(Frozen):
    type: ValueType
    default: Json = None  # as written; None when there is none
    enum: tuple[str, ...] = ()
    matching: str = ""
    required: bool = False  # a YAML input that is not optional


class Preset(Frozen):
    values: JsonObject = {}
    focus: str = ""  # a bundle preset's body: a template added to every agent's system text
    skills: tuple[str, ...] = ()


class Attachment(Frozen):
    type: Literal["file", "image"]
    description: str = ""
    accept_mime: tuple[str, ...] = ()
    required: bool = False
    bundled: str = ""  # the manifest's file for it, relative to the bundle


class Secret(Frozen):
    value: str = ""
    as_file: bool = False
    mount_path: str = ""
    env: str = ""
    optional: bool = False
    hosts: tuple[str, ...] = ()
    sinks: tuple[str, ...] | None = None


class McpServer(Frozen):
    transport: Literal["stdio", "http", "sse"]
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    oauth: bool = False


class Cursor(Frozen):
    values: tuple[tuple[str, str], ...] = ()  # name, text
    bands: tuple[tuple[float, float, str], ...] = ()  # low, high, text


class Memory(Frozen):
    scope: str
    autoload: tuple[str, ...] = ()
    read: bool = True
    write: bool = True
    pre_compact_inject: bool = False
    project_root: bool = False
    visibility: str = ""


class Sandbox(Frozen):
    mode: Literal["none", "auto", "inline"]
    demands: tuple[str, ...] = ()  # properties that only a container could honour, such as "image"
    env: dict[str, str] = {}


class Permissions(Frozen):
    mode: Literal["", "off", "ask", "deny"] = ""
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class Budget(Frozen):
    """Zero or empty means no limit."""

    max_parallel_branches: int = 0
    max_iterations: int = 0
    max_tokens: int = 0
    max_cost_usd: float = 0
    max_duration: str = ""
    warn_tokens: int = 0
    pause_when_exceeded: bool = False


class Fallback(Frozen):
    name: str
    backend: str = ""
    model: str = ""
    provider: str = ""
    on: tuple[str, ...] = ("usage_window", "unavailable")
    when: str = ""
    skip: bool = False


class BaseNode(Frozen):
    name: str
    description: str = ""
    input: str = ""  # schema names
    output: str = ""
    publish: str = ""
    artifact_labels: tuple[str, ...] = ()
    awaits: Await | None = None
    needs: tuple[str, ...] = ()


class ModelNode(BaseNode):
    """`system` and `user` name prompts. The other settings may hold `${…}` and `{{vars.…}}`."""

    model: str = ""
    backend: str = ""
    provider: str = ""
    reasoning_effort: str = ""
    system: str = ""
    user: str = ""


class Agent(ModelNode):
    kind: Literal["agent", "judge"]
    session: Session = "fresh"
    session_slot: str = ""
    tools: tuple[str, ...] | None = None  # None: no `tools:` line
    tool_policy: tuple[str, ...] | None = None  # None: the program's applies
    tool_max_steps: int = 0
    max_tokens: int = 0
    readonly: bool = False
    interaction: Interaction = "none"
    interaction_prompt: str = ""
    interaction_model: str = ""
    permissions: Permissions = Permissions()
    sandbox: Sandbox | None = None  # None: the program's applies
    mcp_servers: tuple[str, ...] = ()  # the servers active on this node
    compaction_threshold: float = 0
    compaction_preserve_recent: int = 0
    memory: Memory | None = None
    cursors: tuple[tuple[str, str], ...] = ()  # cursor name, setting
    fallbacks: tuple[Fallback, ...] = ()
    timeout: str = ""
    deliverables: tuple[str, ...] = ()


class Router(ModelNode):
    kind: Literal["router"]
    mode: Literal["fan_out_all", "fan_out_each", "condition", "round_robin", "llm"] = "fan_out_all"
    multi: bool = False
    over: str = ""
    item_name: str = "item"
    key: str = ""
    depends_on: str = ""


class Human(BaseNode):
    kind: Literal["human"]
    interaction: Literal["human", "llm", "llm_or_human", "review"] = "human"
    instructions: str = ""  # a prompt's name
    min_answers: int = 0
    timeout: str = ""
    model: str = ""  # `interaction_model`, else `model`
    system: str = ""
    review_url: str = ""
    posture: str = "human_required"
    merge_strategy: str = "squash"
    merge_into: str = "current"
    max_turns: int = 8


class Recovery(Frozen):
    max_repair_attempts: int = 0
    max_agent_attempts: int = 0
    model: str = ""
    agent_tools: tuple[str, ...] = ()


class Tool(BaseNode):
    kind: Literal["tool"]
    command: str = ""
    script: str = ""
    language: Literal["sh", "bash", "python", "node"] = "sh"
    expand_env: bool = True
    prints_text: bool = False  # a YAML script: its stdout is `result` even if it is a JSON object
    idempotent: bool = False
    parallel_safe: bool = False
    goal: str = ""
    postcondition: str = ""
    policy: Literal["required", "recover", "best_effort"] = "required"
    recovery: Recovery = Recovery()
    sandbox: Sandbox | None = None
    deliverables: tuple[str, ...] = ()


class Compute(BaseNode):
    kind: Literal["compute"]
    expressions: tuple[tuple[str, str], ...]  # output key, expression


class Subbot(BaseNode):
    kind: Literal["subbot"]
    source: str  # a key of the launched program's `subbots`
    mapping: tuple[tuple[str, str], ...] = ()
    isolated: bool = False
    auto_merge: bool = False
    merge_strategy: str = "squash"
    merge_into: str = "current"


class Emit(BaseNode):
    kind: Literal["emit"]
    event: str
    mapping: tuple[tuple[str, str], ...] = ()


class Wait(BaseNode):
    kind: Literal["wait"]
    event: str
    timeout: str


class AwaitAnswers(BaseNode):
    kind: Literal["await_answers"]
    source: str = ""  # the asking node; empty for all of them
    timeout: str


class Tournament(ModelNode):
    kind: Literal["tournament"]
    criterion: str  # this and the three sources are templates
    candidates: tuple[str, ...] = ()
    candidates_from: str = ""
    generate_prompt: str = ""
    generate_count: int = 0
    swap_mode: Literal["off", "contested", "all"] = "contested"
    contested_margin: int = 60
    max_retries: int = 1
    timeout_seconds: int = 120
    max_iterations: int = 0
    detect_stall: bool = False


class End(BaseNode):
    """`done`, `fail`, a named `fail` node, or an `end` state of the YAML form."""

    kind: Literal["done", "fail"]
    code: str = ""
    message: str = ""
    resumable: bool = False


Node = Annotated[
    Agent
    | Router
    | Human
    | Tool
    | Compute
    | Subbot
    | Emit
    | Wait
    | AwaitAnswers
    | Tournament
    | End,
    Discriminator("kind"),
]


class Loop(Frozen):
    """Shared by the edges that name it. `cap` is a number, or a template or expression."""

    cap: int | str = 0
    unbounded: bool = False  # `cap` is then its fuel, and 0 means `max_iterations`
    each: str = ""  # a `foreach` edge's collection, as a template
    guard: bool = True
    sized_by: str = ""


class Edge(Frozen):
    source: str
    target: str
    when_field: str = ""
    negated: bool = False
    when_expression: str = ""
    is_else: bool = False
    loop: str = ""
    mapping: tuple[tuple[str, str], ...] = ()  # input key, template

    @property
    def conditional(self) -> bool:
        return bool(self.when_field or self.when_expression)


class Program(Frozen):
    name: str
    entry: str
    nodes: dict[str, Node]  # `done` and `fail` included
    edges: tuple[Edge, ...] = ()
    dsl: int = 1
    loops: dict[str, Loop] = {}
    vars: dict[str, Var] = {}
    presets: dict[str, Preset] = {}
    attachments: dict[str, Attachment] = {}
    secrets: dict[str, Secret] = {}
    prompts: dict[str, str] = {}
    schemas: dict[str, tuple[Field, ...]] = {}
    cursors: dict[str, Cursor] = {}
    mcp_servers: dict[str, McpServer] = {}
    resources: dict[str, int | tuple[str, ...]] = {}
    budget: Budget = Budget()
    loop_budget_guard: bool = False  # on under `dsl: 2` unless switched off
    default_backend: str = ""
    tool_policy: tuple[str, ...] = ()
    worktree: Literal["", "auto", "none"] = ""  # empty when not written
    sandbox: Sandbox | None = None
    contract_outputs: dict[str, str] | None = None  # port -> "node" or "node.field"
    folder: str = ""  # where the main file lies
    bundle: bool = False
    # Every bot reached through `subbot` nodes, at any depth. Only the launched program has these.
    subbots: dict[str, "Program"] = {}
    ignored: tuple[str, ...] = ()  # accepted features that do nothing here, reported once a run
    refused: tuple[str, ...] = ()  # accepted features without which the run must not start

    @cached_property
    def edges_from(self) -> dict[str, list[int]]:
        """Indexes into `edges`, in declaration order, for every node."""
        return self._index("source")

    @cached_property
    def edges_into(self) -> dict[str, list[int]]:
        return self._index("target")

    def _index(self, end: str) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {name: [] for name in self.nodes}
        for index, edge in enumerate(self.edges):
            found.setdefault(getattr(edge, end), []).append(index)
        return found
