"""What the three provider APIs have in common: one request, and a reply read from its stream."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from iterion_temporal.engine.steps import NETWORK_TRANSIENT, Usage
from iterion_temporal.engine.values import parse_json
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Json, JsonObject

from ..messages import Image, Message, ToolCall, well_formed
from ..tools.definitions import Tool

Stop = Literal["whole", "cut_off", "paused", "refused", "malformed", "overflow"]


@dataclass(frozen=True)
class Request:
    model: str
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool]
    may_call_tools: bool
    reply_schema: JsonObject | None  # for the provider to enforce
    effort: str
    max_tokens: int  # 0 for the default
    cache: bool


@dataclass
class Wire(ABC):
    """Builds the request's body, then is fed the events of the reply."""

    path: ClassVar[str]
    stops: ClassVar[dict[str, Stop]]

    request: Request
    usage: Usage = field(default_factory=Usage)
    stop_reason: str = ""  # in the provider's words; empty until the reply has ended
    refusal: str = ""

    @abstractmethod
    def body(self) -> JsonObject: ...

    @abstractmethod
    def feed(self, event: JsonObject) -> None: ...

    @abstractmethod
    def reply(self) -> Message: ...

    @property
    def stop(self) -> Stop:
        if self.stop_reason not in self.stops:
            how = f"with '{self.stop_reason}'" if self.stop_reason else "before it was complete"
            raise NodeError(f"the reply of {self.request.model} ended {how}", NETWORK_TRANSIENT)
        return "refused" if self.refusal else self.stops[self.stop_reason]

    def native(self, message: Message) -> tuple[JsonObject, ...]:
        return message.native if message.origin == self._origin else ()

    def assemble(
        self, text: str, calls: list[tuple[str, str, str]], native: Sequence[JsonObject]
    ) -> Message:
        return Message(
            role="assistant",
            parts=(well_formed(text),) if text else (),
            calls=tuple(
                ToolCall(id=id, name=name, arguments=well_formed(arguments).strip() or "{}")
                for id, name, arguments in calls
            ),
            native=tuple(native),
            origin=self._origin if native else "",
        )

    @property
    def _origin(self) -> str:
        return f"{self.request.model}{self.path}"


def arguments_of(written: str) -> JsonObject | None:
    try:
        value = parse_json(written)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def images_of(message: Message) -> list[Image]:
    return [part for part in message.parts if isinstance(part, Image)]


def strict_form(schema: Json) -> JsonObject | None:
    """The schema as strict decoding takes it, or None if it has free-form or optional fields.

    Bounds are left out; they are checked when the reply arrives.
    """
    if not isinstance(schema, dict):
        return None
    kept = {key: schema[key] for key in ("type", "enum", "description") if key in schema}
    match schema.get("type"):
        case "string" | "integer" | "number" | "boolean":
            return kept
        case "array" if items := strict_form(schema.get("items")):
            return {**kept, "items": items}
        case "object" if fields := schema.get("properties"):
            closed = {name: strict_form(each) for name, each in fields.items()}
            if all(closed.values()) and set(schema.get("required", ())) == set(fields):
                rules = {"required": list(fields), "additionalProperties": False}
                return {**kept, "properties": closed, **rules}
    return None
