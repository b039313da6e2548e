"""What a client asked for, whichever API it spoke."""

import time
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass
class Request:
    """One recorded model call."""

    time: float
    api: str
    model: str
    system: str
    user: str
    tool_results: list[str]
    tools: list[str]
    stream: bool
    marker: str | None = None
    body: Json = field(default_factory=dict, repr=False)
    headers: Json = field(default_factory=dict, repr=False)  # names in lower case

    @property
    def text(self) -> str:
        """Everything the client wrote: system text, user text and tool results."""
        return "\n".join([self.system, self.user, *self.tool_results])


def _text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(b["text"] for b in content or [] if isinstance(b, dict) and "text" in b)


def tool_schemas(body: Json) -> dict[str, Json]:
    schemas = {}
    for tool in body.get("tools") or []:
        spec = tool.get("function", tool)
        if "name" in spec:
            schemas[spec["name"]] = spec.get("input_schema") or spec.get("parameters") or {}
    return schemas


def read_request(api: str, body: Json) -> Request:
    system = [_text_of(body.get("system") or body.get("instructions"))]
    user: list[str] = []
    results: list[str] = []
    items = body.get("messages") or body.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    for item in items:
        role, content = item.get("role"), item.get("content")
        if role in ("system", "developer"):
            system.append(_text_of(content))
        elif role == "tool":
            results.append(_text_of(content))
        elif item.get("type") == "function_call_output":
            results.append(_text_of(item.get("output")))
        elif role == "user":
            user.append(_text_of(content))
            if isinstance(content, list):
                blocks = [b for b in content if b.get("type") == "tool_result"]
                results += [_text_of(b.get("content")) for b in blocks]
    return Request(
        time=time.time(),
        api=api,
        model=body.get("model", ""),
        system="\n".join(filter(None, system)),
        user="\n".join(filter(None, user)),
        tool_results=results,
        tools=list(tool_schemas(body)),
        stream=bool(body.get("stream")),
        body=body,
    )
