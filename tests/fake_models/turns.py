"""From a scripted reply to what the model says, in the way that the request asks for."""

import json
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .reading import Json, Request, tool_schemas

Frames = Iterator[tuple[str | None, Json | str]]

OUTPUT_TOOL_NAME = re.compile(
    r"structured|final|submit|^(output|result|answer|respond|response|json)$"
    r"|^(return|emit|record|report|set)_?(output|result|answer)",
    re.IGNORECASE,
)


@dataclass
class Call:
    name: str
    input: Any
    id: str = field(default_factory=lambda: new_id("call"))


@dataclass
class Turn:
    """A reply, in a form that no longer depends on the provider."""

    model: str
    text: str | None
    calls: list[Call]
    tokens_in: int
    tokens_out: int
    tokens_cached: int
    thinking: str | None
    stop: str | None


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def encoded(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def halves(text: str) -> list[str]:
    """Cut a payload in two, so that clients must really join their deltas."""
    middle = len(text) // 2
    return [part for part in (text[:middle], text[middle:]) if part]


def _output_tool(body: Json, value: Any) -> str | None:
    """Name the tool through which this request wants a structured value; None means text."""
    given = body.get("tool_choice") or {}
    choice: Json = {"type": given} if isinstance(given, str) else given
    if forced := choice.get("function", choice).get("name"):
        return str(forced)
    formats = [
        body.get("output_format"),
        body.get("response_format"),
        (body.get("output_config") or {}).get("format"),
        (body.get("text") or {}).get("format"),
    ]
    if choice.get("type") == "none" or any(f and f.get("type") != "text" for f in formats):
        return None
    schemas = tool_schemas(body)
    keys = set(value) if isinstance(value, dict) else set()
    named = [name for name in schemas if OUTPUT_TOOL_NAME.search(name)]
    shaped = [name for name, s in schemas.items() if keys and set(s.get("properties", ())) == keys]
    required = list(schemas) if choice.get("type") in ("any", "required") else []
    ranked = [name for name in named if name in shaped] + named + shaped + required[-1:]
    return ranked[0] if ranked else None


def turn_for(request: Request, reply: Json) -> Turn:
    text = reply.get("text")
    calls = [Call(c["name"], c.get("input", {})) for c in reply.get("tool_calls", [])]
    if "object" in reply:
        if tool := _output_tool(request.body, reply["object"]):
            calls.append(Call(tool, reply["object"]))
        else:
            text = json.dumps(reply["object"])
    if text is None and not calls:
        text = ""
    usage = reply.get("usage", {})
    tokens = usage.get("input", 10), usage.get("output", 5), usage.get("cached", 0)
    return Turn(request.model, text, calls, *tokens, reply.get("thinking"), reply.get("stop"))
