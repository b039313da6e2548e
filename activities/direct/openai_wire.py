"""OpenAI's two APIs: chat completions, which every compatible server has, and Responses."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import ClassVar

from iterion_temporal.engine.steps import Usage
from iterion_temporal.engine.values import as_text
from iterion_temporal.lang.ir import Json, JsonObject

from ..messages import Image, Message, Parts, well_formed
from ..tools.definitions import Tool
from .failures import failure
from .wire import Stop, Wire, arguments_of, images_of, strict_form


@dataclass
class ChatWire(Wire):
    path = "/chat/completions"
    stops: ClassVar[dict[str, Stop]] = {
        "stop": "whole",
        "tool_calls": "whole",
        "function_call": "whole",
        **dict.fromkeys(("eos", "eos_token", "stop_sequence"), "whole"),  # of other servers
        "length": "cut_off",
        "content_filter": "refused",
    }

    pieces: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    calls: list[JsonObject] = field(default_factory=list)

    def body(self) -> JsonObject:
        request = self.request
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: JsonObject = {
            "model": request.model,
            "messages": [*system, *self._turns()],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools and request.may_call_tools:  # some servers ignore `tool_choice`
            body["tools"] = [{"type": "function", "function": _function(t)} for t in request.tools]
        if request.reply_schema:
            wanted = _format(request.reply_schema)
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        if request.effort:
            body["reasoning_effort"] = request.effort
        if request.max_tokens:
            modern = re.match(r"gpt-|o\d", request.model)
            body["max_completion_tokens" if modern else "max_tokens"] = request.max_tokens
        return body

    def feed(self, event: JsonObject) -> None:
        if usage := event.get("usage"):
            self.usage = _usage(usage, "prompt_tokens", "completion_tokens")
        for choice in (event.get("choices") or [])[:1]:
            delta = choice.get("delta") or {}
            self.stop_reason = choice.get("finish_reason") or self.stop_reason
            self.refusal += delta.get("refusal") or ""
            for name in ("content", "reasoning_content"):
                self.pieces[name].append(delta.get(name) or "")
            for piece in delta.get("tool_calls") or ():
                self._extend_call(piece)

    def reply(self) -> Message:
        text, reasoning = ("".join(self.pieces[name]) for name in ("content", "reasoning_content"))
        calls = [(call["id"], call["name"], "".join(call["arguments"])) for call in self.calls]
        # Some servers want their reasoning, or their signatures of it, back with the calls.
        extras = [call["extra"] for call in self.calls]
        carried = {"text": well_formed(reasoning), "extras": extras}
        wanted = calls and (reasoning or any(extras))
        return self.assemble(text, calls, [carried] if wanted else ())

    def _extend_call(self, piece: JsonObject) -> None:
        function, index, id = piece.get("function") or {}, piece.get("index"), piece.get("id") or ""
        call = next((call for call in reversed(self.calls) if call["index"] == index), None)
        # Some servers number every call 0, or not at all.
        if not call or (function.get("name") and call["name"] and id != call["id"]):
            call = {"index": index, "id": id, "name": "", "arguments": [], "extra": None}
            self.calls.append(call)
        call["name"] = call["name"] or function.get("name") or ""
        call["extra"] = call["extra"] or piece.get("extra_content")
        call["arguments"].append(as_text(function.get("arguments")))

    def _turns(self) -> Iterator[JsonObject]:
        """Many chat templates want roles to alternate, and only the user can show an image."""
        shown: Parts = ()
        for role, group in groupby(self.request.messages, lambda message: message.role):
            messages = list(group)
            if role == "user":
                shown += tuple(part for message in messages for part in (*message.parts, "\n\n"))[
                    :-1
                ]
            elif role == "tool":
                for result in messages:
                    yield {"role": "tool", "tool_call_id": result.call_id, "content": _said(result)}
                    shown += tuple(images_of(result))
            else:
                if shown:
                    yield _chat_user(shown)
                shown = ()
                yield from map(self._assistant, messages)
        if shown:
            yield _chat_user(shown)

    def _assistant(self, message: Message) -> JsonObject:
        turn: JsonObject = {"role": "assistant", "content": message.text}
        for call in message.calls:
            valid = call.arguments if arguments_of(call.arguments) else "{}"
            entry = {"id": call.id, "function": {"name": call.name, "arguments": valid}}
            turn.setdefault("tool_calls", []).append({"type": "function", **entry})
        for reasoning in self.native(message):
            if reasoning["text"]:
                turn["reasoning_content"] = reasoning["text"]
            for entry, extra in zip(turn["tool_calls"], reasoning["extras"], strict=True):
                entry |= {"extra_content": extra} if extra else {}
        return turn


@dataclass
class ResponsesWire(Wire):
    path = "/responses"
    stops: ClassVar[dict[str, Stop]] = {
        "completed": "whole",
        "max_output_tokens": "cut_off",
        "max_messages": "cut_off",
        "reasoning_deadline_exceeded": "cut_off",
        "content_filter": "refused",
    }

    items: list[JsonObject] = field(default_factory=list)

    def body(self) -> JsonObject:
        request = self.request
        body: JsonObject = {
            "model": request.model,
            "input": [item for m in request.messages for item in self.native(m) or _items(m)],
            "stream": True,
            "store": False,  # so reasoning comes back encrypted, for us to carry
        }
        if request.system:
            body["instructions"] = request.system
        if request.effort or not request.model.startswith(("gpt-3", "gpt-4")):
            body["include"] = ["reasoning.encrypted_content"]
        if request.tools:
            body["tool_choice"] = "auto" if request.may_call_tools else "none"
            body["tools"] = [
                {"type": "function", "strict": False, **_function(tool)} for tool in request.tools
            ]
        if request.reply_schema:
            body["text"] = {"format": {"type": "json_schema", **_format(request.reply_schema)}}
        if request.effort:
            body["reasoning"] = {"effort": request.effort}
        if request.max_tokens:
            body["max_output_tokens"] = max(request.max_tokens, 16)  # the least that it takes
        if request.cache:
            opening = request.system + request.messages[0].text[:1000]
            body["prompt_cache_key"] = hashlib.sha256(opening.encode()).hexdigest()[:32]
        return body

    def feed(self, event: JsonObject) -> None:
        match event.get("type"):
            case "response.output_item.done":
                self.items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                response = event["response"]
                self.usage = _usage(response.get("usage") or {}, "input_tokens", "output_tokens")
                if error := response.get("error"):
                    raise failure(self.request.model, None, error)
                self.items = response.get("output") or self.items
                reason = (response.get("incomplete_details") or {}).get("reason")
                self.stop_reason = reason or event["type"].removeprefix("response.")
                self.refusal = "".join(part.get("refusal", "") for part in _parts_of(self.items))
            case "error":
                raise failure(self.request.model, None, event)

    def reply(self) -> Message:
        final = [item for item in self.items if item.get("phase") == "final_answer"]
        text = "".join(part.get("text", "") for part in _parts_of(final or self.items))
        calls = [
            (item["call_id"], item["name"], item["arguments"])
            for item in self.items
            if item["type"] == "function_call"
        ]
        # Nothing is stored there, so reasoning that came without its content cannot go back.
        reasoning = [item for item in self.items if item["type"] == "reasoning"]
        portable = all(item.get("encrypted_content") for item in reasoning)
        wanted = portable and (reasoning or any(item.get("phase") for item in self.items))
        return self.assemble(text, calls, self.items if wanted else ())


def _function(tool: Tool) -> JsonObject:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}


def _format(schema: JsonObject) -> JsonObject:
    strict = strict_form(schema)
    return {"name": "reply", "schema": strict or schema, "strict": bool(strict)}


def _usage(counts: JsonObject, taken: str, given: str) -> Usage:
    def detail(total: str, name: str) -> int:
        return (counts.get(f"{total}_details") or {}).get(name) or 0

    read, written = detail(taken, "cached_tokens"), detail(taken, "cache_write_tokens")
    return Usage(
        input_tokens=max(0, (counts.get(taken) or 0) - read - written),
        output_tokens=counts.get(given) or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
        thinking_tokens=detail(given, "reasoning_tokens"),
    )


def _said(result: Message) -> str:
    return f"Error: {result.text}" if result.failed else result.text


def _chat_user(parts: Parts) -> JsonObject:
    content: Json = [
        {"type": "image_url", "image_url": {"url": part.url}}
        if isinstance(part, Image)
        else {"type": "text", "text": part}
        for part in parts
    ]
    plain = all(isinstance(part, str) for part in parts)
    return {"role": "user", "content": "".join(p["text"] for p in content) if plain else content}


def _items(message: Message) -> list[JsonObject]:
    if message.role == "assistant":
        said = [{"role": "assistant", "content": message.text}] if message.text else []
        return said + [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
            for c in message.calls
        ]
    content = [
        {"type": "input_image", "image_url": part.url, "detail": "auto"}
        if isinstance(part, Image)
        else {"type": "input_text", "text": part}
        for part in message.parts
    ]
    if message.role == "user":
        return [{"role": "user", "content": content}]
    output = content if images_of(message) else _said(message)
    return [{"type": "function_call_output", "call_id": message.call_id, "output": output}]


def _parts_of(items: list[JsonObject]) -> list[JsonObject]:
    return [part for item in items if item["type"] == "message" for part in item["content"]]
