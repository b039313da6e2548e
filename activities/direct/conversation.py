"""A conversation is a chain of blobs. Each holds what one step added, and names the one before."""

import threading
from dataclasses import dataclass, field

from pydantic import ValidationError

from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Frozen, JsonObject
from iterion_temporal.store import Store

from ..messages import Message, ToolCall

_CACHED_BYTES = 48 * 2**20


class Charter(Frozen):
    """What stays the same throughout one visit to a node."""

    system: str
    tools: tuple[str, ...] = ()
    reply_schema: JsonObject | None = None
    corrections: int = 0
    effort: str = ""


class Progress(Frozen):
    visit: str  # the first step's key, so that no two visits share a digest
    task: int = 0  # which message holds the node's prompt
    calls: int = 0
    corrections: int = 0
    context_tokens: int = 0  # as the provider last counted them
    overflowed: bool = False
    capped: bool = False
    degraded: bool = False  # the session that it should have continued was unusable
    next: str = "model"  # as the engine was told
    waiting: str = ""  # the id of the tool call that `next` is about
    granted: tuple[str, ...] = ()
    open_questions: tuple[str, ...] = ()
    inbox: tuple[str, ...] = ()  # replies that the model has not seen yet


class _Link(Frozen):
    previous: str = ""
    charter: Charter | None = None  # only where it changes
    messages: tuple[Message, ...] = ()
    progress: Progress


@dataclass
class Conversation:
    """One step's own copy. Secrets are hidden before anything is added to it."""

    charter: Charter
    progress: Progress
    messages: list[Message] = field(default_factory=list)
    digest: str = ""  # of what is stored, which is the first `stored` messages
    stored: int = 0
    stored_bytes: int = 0
    new_charter: bool = True

    def advance(self, **changes: object) -> None:
        self.progress = self.progress.model_copy(update=changes)

    def adopt(self, charter: Charter) -> None:
        if charter != self.charter:
            self.messages = [message.without_reasoning() for message in self.messages]
            self.charter, self.new_charter = charter, True

    def rewrite(self, messages: list[Message]) -> None:
        """Start a new chain with these."""
        self.messages = [message.without_reasoning() for message in messages]
        self.digest, self.stored, self.stored_bytes, self.new_charter = "", 0, 0, True

    def pending(self) -> tuple[ToolCall, ...]:
        """The last reply's tool calls that have no result yet. Results come in their order."""
        for answered, message in enumerate(reversed(self.messages)):
            if message.role != "tool":
                return message.calls[answered:]
        return ()

    def copy(self) -> "Conversation":
        return Conversation(**{**vars(self), "messages": list(self.messages)})


_recent: dict[tuple[Store, str], Conversation] = {}  # oldest first
_lock = threading.Lock()


def load(store: Store, digest: str) -> Conversation:
    """Blocks."""
    if cached := _recent.get((store, digest)):
        return cached.copy()
    links, size, previous = [], 0, digest
    while previous:
        data = store.blobs.get(previous)
        try:
            links.append(_Link.model_validate_json(data))
        except ValidationError:
            raise NodeError(f"{previous} is not a conversation of the claw backend") from None
        previous, size = links[-1].previous, size + len(data)
    conversation = Conversation(Charter(system=""), links[0].progress)
    for link in reversed(links):
        conversation.adopt(link.charter or conversation.charter)
        conversation.messages += link.messages
    _mark_stored(conversation, digest, size)
    return conversation


def save(store: Store, conversation: Conversation) -> str:
    """Blocks."""
    link = _Link(
        previous=conversation.digest,
        charter=conversation.charter if conversation.new_charter else None,
        messages=tuple(conversation.messages[conversation.stored :]),
        progress=conversation.progress,
    )
    data = link.model_dump_json(exclude_defaults=True).encode()
    _mark_stored(conversation, store.blobs.put(data), conversation.stored_bytes + len(data))
    with _lock:
        _recent.pop((store, link.previous), None)
        _recent[store, conversation.digest] = conversation.copy()
        excess = sum(kept.stored_bytes + 4096 for kept in _recent.values()) - _CACHED_BYTES
        while excess > 0:
            excess -= _recent.pop(next(iter(_recent))).stored_bytes + 4096
    return conversation.digest


def _mark_stored(conversation: Conversation, digest: str, size: int) -> None:
    conversation.digest, conversation.stored_bytes = digest, size
    conversation.stored, conversation.new_charter = len(conversation.messages), False
