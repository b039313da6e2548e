"""Anthropic's Messages API."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import ClassVar

from iterion_temporal.engine.steps import Usage
from iterion_temporal.engine.values import compact
from iterion_temporal.lang.ir import JsonObject

from ..messages import Message, Parts
from .wire import Stop, Wire, arguments_of, strict_form

_MAX_TOKENS = 32_000  # the API needs a cap, and thinking counts towards it
_CACHED = {"cache_control": {"type": "ephemeral"}}
_STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")


@dataclass
class AnthropicWire(Wire):
    path = "/v1/messages"
    stops: ClassVar[dict[str, Stop]] = {
        "end_turn": "whole",
        "tool_use": "whole",
        "stop_sequence": "whole",
        "max_tokens": "cut_off",
        "pause_turn": "paused",
        "refusal": "refused",
        "model_context_window_exceeded": "overflow",
        "schema_enforcement_failed": "malformed",
    }

    blocks: dict[int, JsonObject] = field(default_factory=dict)
    pieces: dict[tuple[int, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    counts: JsonObject = field(default_factory=dict)

    def body(self) -> JsonObject:
        request = self.request
        body: JsonObject = {
            "model": request.model,
            "max_tokens": request.max_tokens or _MAX_TOKENS,
            "messages": self._turns(),
            "stream": True,
        }
        if request.system:
            body["system"] = [{"type": "text", "text": request.system, **_CACHED}]
        if request.tools:
            # They stay listed when they may not be used: the cache and reasoning depend on them.
            body["tool_choice"] = {"type": "auto" if request.may_call_tools else "none"}
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        config: JsonObject = {}
        if schema := strict_form(request.reply_schema):
            config["format"] = {"type": "json_schema", "schema": schema}
        if request.effort:
            config["effort"] = "low" if request.effort in ("none", "minimal") else request.effort
            if request.effort != "none":
                body["thinking"] = {"type": "adaptive"}
        return {**body, "output_config": config} if config else body

    def feed(self, event: JsonObject) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                self.blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                for name in _STREAMED_FIELDS:
                    if piece := event["delta"].get(name):
                        self.pieces[event["index"], name].append(piece)
            case "message_delta":
                self._count(event.get("usage"))
                self.stop_reason = event["delta"].get("stop_reason") or self.stop_reason
                self.refusal = (event["delta"].get("stop_details") or {}).get("explanation") or ""

    def reply(self) -> Message:
        blocks = {index: dict(block) for index, block in self.blocks.items()}
        for (index, name), pieces in self.pieces.items():
            blocks[index][name] = (blocks[index].get(name) or "") + "".join(pieces)
        calls = []
        for block in blocks.values():
            if block["type"] == "tool_use":
                written = block.pop("partial_json", "") or compact(block.get("input") or {})
                calls.append((block["id"], block["name"], written))
                block["input"] = arguments_of(written) or {}
        kept = [b for b in blocks.values() if b["type"] != "text" or b["text"].strip()]
        text = "".join(block["text"] for block in blocks.values() if block["type"] == "text")
        thought = any("thinking" in block["type"] for block in kept)
        return self.assemble(text, calls, kept if thought else ())

    def _count(self, usage: JsonObject | None) -> None:
        """Each count is a running total."""
        self.counts |= {name: count for name, count in (usage or {}).items() if count}
        self.usage = Usage(
            input_tokens=self.counts.get("input_tokens", 0),
            output_tokens=self.counts.get("output_tokens", 0),
            cache_read_tokens=self.counts.get("cache_read_input_tokens", 0),
            cache_write_tokens=self.counts.get("cache_creation_input_tokens", 0),
            thinking_tokens=self.counts.get("output_tokens_details", {}).get("thinking_tokens", 0),
        )

    def _turns(self) -> list[JsonObject]:
        turns: list[JsonObject] = []
        for message in self.request.messages:
            role = "assistant" if message.role == "assistant" else "user"
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += self.native(message) or _blocks(message)
        if self.request.cache and turns[-1]["role"] == "user":
            turns[-1]["content"][-1] |= _CACHED
        return turns


def _blocks(message: Message) -> list[JsonObject]:
    content = _content(message.parts)
    if message.role == "tool":
        result = {
            "tool_use_id": _id(message.call_id),
            "content": content,
            "is_error": message.failed,
        }
        return [{"type": "tool_result", **result}]
    return content + [
        {
            "type": "tool_use",
            "id": _id(call.id),
            "name": call.name,
            "input": arguments_of(call.arguments) or {},
        }
        for call in message.calls
    ]


def _id(call_id: str) -> str:
    """An inherited conversation may hold another provider's ids."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


def _content(parts: Parts) -> list[JsonObject]:
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {
            "type": "image",
            "source": {"type": "base64", "media_type": part.mime, "data": part.data},
        }
        for part in parts
        if not isinstance(part, str) or part.strip()  # the API refuses blank text
    ]
