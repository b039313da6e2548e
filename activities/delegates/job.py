"""What the worker asks of the child process that drives an agent CLI, and what it hears back.

The child reads one Job from stdin and prints one Event a line.
"""

from typing import Literal

from pydantic import BaseModel

from iterion_temporal.engine.steps import Failure, Note, Question, Usage
from iterion_temporal.lang.ir import Frozen, Json, JsonObject, McpServer
from iterion_temporal.settings import Settings

from ..permissions import Gatekeeper

# The CLI needs these. The commands that it runs must not see them.
PROVIDER_KEYS = (
    "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ZAI_API_KEY",
    "OPENAI_API_KEY", "CODEX_API_KEY", "AZURE_OPENAI_API_KEY",
)  # fmt: skip


class ToolCall(Frozen):
    tool: str
    input: JsonObject


class Pause(Frozen):
    """Why the CLI was stopped before its next model call."""

    reason: Literal["question", "permission", "replies", "posted", "budget", "steps"]
    questions: JsonObject = {}
    call: ToolCall | None = None  # that needs permission


class Ruling(Frozen):
    """A person's answer about one call. It is used up by that call."""

    call: ToolCall
    allowed: bool


class Progress(BaseModel):
    """How far a job has come: all that another child needs to take it up."""

    session: str = ""
    heard: bool = False  # the job's message is in the session
    degraded: bool = False  # the session to resume was missing
    calls: int = 0  # to the model, since the node began
    ruling: Ruling | None = None
    recent: list[str] = []  # the last tool calls, which a killed CLI may not have saved
    posted: list[Question] = []
    pause: Pause | None = None


class Toolset(Frozen):
    """In Claude Code's names. None means whatever the CLI has."""

    native: tuple[str, ...] | None = ()
    withheld: tuple[str, ...] = ()
    mcp: tuple[str, ...] | None = ()  # patterns such as mcp__server__*
    own: dict[str, tuple[str, JsonObject]] = {}  # those that we add: description, input schema

    def has(self, name: str) -> bool:
        return name not in self.withheld and (self.native is None or name in self.native)


class Job(Frozen):
    backend: str
    provider: str
    model: str
    effort: str
    system: str
    task: str  # the node's user text, in case the session has to start afresh
    message: str  # empty to let a deferred call go on
    session: str  # to resume
    fork: bool
    reply_schema: JsonObject | None
    progress: Progress
    tools: Toolset
    servers: dict[str, McpServer]
    gatekeeper: Gatekeeper
    granted: tuple[str, ...]
    secrets: dict[str, str]
    usable: tuple[str, ...]  # the secrets that commands and files may be given
    sendable: tuple[str, ...]  # those that an MCP server may be given
    settings: Settings
    writable: tuple[str, ...] | None  # beside the working folder; None if Codex is not to confine
    max_calls: int
    cost_left: float | None
    tokens_left: int | None
    cold_timeout: float
    idle_timeout: float
    max_tool_errors: int


class Ending(Frozen):
    text: str = ""
    structured: Json = None
    model: str = ""
    deferred: bool = False  # the CLI holds the call that needs permission, and can still run it
    failure: Failure | None = None
    from_provider: bool = False  # the failure is an answer to a model call


class Event(Frozen):
    status: str = ""
    note: Note | None = None
    usage: Usage | None = None  # of this child so far
    progress: Progress | None = None
    ending: Ending | None = None
