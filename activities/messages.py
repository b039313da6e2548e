"""A conversation's messages, in a form that depends on no provider."""

import base64
from pathlib import Path
from typing import Literal

from iterion_temporal.attachments import IMAGE_TYPES, type_of
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Frozen, JsonObject

_LARGEST_IMAGE = 20 * 2**20
_IMAGE_AS_CHARACTERS = 6_000


class Image(Frozen):
    mime: str
    data: str  # base64

    @classmethod
    def read(cls, path: Path) -> "Image":
        with path.open("rb") as file:
            data = file.read(_LARGEST_IMAGE + 1)
        if (mime := type_of(data)) not in IMAGE_TYPES or len(data) > _LARGEST_IMAGE:
            raise NodeError(
                f"a model cannot be shown {path.name}: it takes PNG, JPEG, GIF and WebP images "
                f"of up to {_LARGEST_IMAGE >> 20} MiB"
            )
        return cls(mime=mime, data=base64.b64encode(data).decode())

    @property
    def url(self) -> str:
        return f"data:{self.mime};base64,{self.data}"


Parts = tuple[str | Image, ...]


class ToolCall(Frozen):
    id: str
    name: str
    arguments: str  # as the model wrote them, so perhaps not JSON


class Message(Frozen):
    role: Literal["user", "assistant", "tool"]
    parts: Parts = ()
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # the call that a tool's result answers
    failed: bool = False
    # A reply that holds reasoning goes back exactly as it came, but only to its `origin`.
    native: tuple[JsonObject, ...] = ()
    origin: str = ""

    @property
    def text(self) -> str:
        return text_of(self.parts)

    @property
    def size(self) -> int:
        """In characters, of which a token has about four."""
        parts = (len(p) if isinstance(p, str) else _IMAGE_AS_CHARACTERS for p in self.parts)
        return sum(parts) + sum(len(call.arguments) for call in self.calls)

    def without_reasoning(self) -> "Message":
        """Providers bind reasoning to all that came before it, and refuse it if that changed."""
        return self.model_copy(update={"native": (), "origin": ""}) if self.native else self


def from_user(text: str) -> Message:
    return Message(role="user", parts=(text,))


def text_of(parts: Parts) -> str:
    return "".join(part for part in parts if isinstance(part, str))


def well_formed(text: str) -> str:
    """Joins the halves of a character that a stream split, and replaces any left alone."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
