"""A turn in the words of each API: whole, and as the frames of a stream."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from .reading import Json
from .turns import Frames, Turn, encoded, halves, new_id

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


# Anthropic Messages


def _message(turn: Turn) -> Json:
    content: list[Json] = [] if turn.text is None else [{"type": "text", "text": turn.text}]
    content += [{"type": "tool_use", **asdict(call)} for call in turn.calls]
    if turn.thinking:
        content.insert(0, {"type": "thinking", "thinking": turn.thinking, "signature": "signed"})
    return {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": turn.model,
        "content": content,
        "stop_reason": turn.stop or ("tool_use" if turn.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": turn.tokens_in,
            "cache_read_input_tokens": turn.tokens_cached,
            "output_tokens": turn.tokens_out,
        },
    }


def _message_frames(whole: Json) -> Frames:
    def frame(kind: str, **data: Any) -> tuple[str, Json]:
        return kind, {"type": kind, **data}

    usage = whole["usage"]
    opening: Json = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
    yield frame("message_start", message={**whole, **opening})
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": p} for p in halves(block["text"])]
        elif block["type"] == "thinking":
            empty = {**block, "thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": p} for p in halves(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        else:
            empty = {**block, "input": {}}
            parts = halves(encoded(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in parts]
        yield frame("content_block_start", index=index, content_block=empty)
        for delta in deltas:
            yield frame("content_block_delta", index=index, delta=delta)
        yield frame("content_block_stop", index=index)
    yield frame(
        "message_delta",
        delta={"stop_reason": whole["stop_reason"], "stop_sequence": None},
        usage={"output_tokens": usage["output_tokens"]},
    )
    yield frame("message_stop")


# OpenAI Chat Completions


def _chat(turn: Turn) -> Json:
    message: Json = {"role": "assistant", "content": turn.text}
    for call in turn.calls:
        function = {"name": call.name, "arguments": encoded(call.input)}
        entry = {"id": call.id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(entry)
    if turn.thinking:
        message["reasoning_content"] = turn.thinking
    reason = turn.stop or ("tool_calls" if turn.calls else "stop")
    return {
        "id": new_id("chatcmpl"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": turn.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": turn.tokens_in + turn.tokens_cached,
            "prompt_tokens_details": {"cached_tokens": turn.tokens_cached},
            "completion_tokens": turn.tokens_out,
            "total_tokens": turn.tokens_in + turn.tokens_out,
        },
    }


def _chat_frames(whole: Json) -> Frames:
    base = {key: whole[key] for key in ("id", "created", "model")}
    base["object"] = "chat.completion.chunk"

    def frame(delta: Json, reason: str | None = None) -> tuple[None, Json]:
        return None, {**base, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    choice = whole["choices"][0]
    yield frame({"role": "assistant"})
    for part in halves(choice["message"].get("reasoning_content", "")):
        yield frame({"reasoning_content": part})
    for part in halves(choice["message"]["content"] or ""):
        yield frame({"content": part})
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        opening = {**call, "index": index, "function": {**call["function"], "arguments": ""}}
        yield frame({"tool_calls": [opening]})
        for part in halves(call["function"]["arguments"]):
            yield frame({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
    yield frame({}, choice["finish_reason"])
    yield None, {**base, "choices": [], "usage": whole["usage"]}
    yield None, "[DONE]"


# OpenAI Responses


def _response(turn: Turn) -> Json:
    output: list[Json] = []
    if turn.thinking:
        output.append({"type": "reasoning", "summary": [], "encrypted_content": turn.thinking})
    if turn.text is not None:
        part = {"type": "output_text", "text": turn.text, "annotations": []}
        output.append({"type": "message", "role": "assistant", "content": [part]})
    for call in turn.calls:
        named = {"call_id": call.id, "name": call.name, "arguments": encoded(call.input)}
        if call.name.startswith("mcp__"):  # Codex offers each MCP server's tools in a namespace
            named["namespace"], _, named["name"] = call.name.rpartition("__")
        output.append({"type": "function_call", **named})
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "status": "incomplete" if turn.stop else "completed",
        "incomplete_details": turn.stop and {"reason": turn.stop},
        "model": turn.model,
        "output": [{**item, "id": new_id("item"), "status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": turn.tokens_in + turn.tokens_cached,
            "input_tokens_details": {"cached_tokens": turn.tokens_cached, "cache_write_tokens": 0},
            "output_tokens": turn.tokens_out,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": turn.tokens_in + turn.tokens_out,
        },
    }


def _response_events(whole: Json) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": {**whole, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(whole["output"]):
        is_text = item["type"] == "message"
        empty: Json = {"content": []} if is_text else {"arguments": ""}
        opening = {**item, **empty, "status": "in_progress"}
        yield "output_item.added", {"output_index": index, "item": opening}
        at = {"output_index": index, "item_id": item["id"]}
        if is_text:
            part, at = item["content"][0], {**at, "content_index": 0}
            yield "content_part.added", {**at, "part": {**part, "text": ""}}
            for piece in halves(part["text"]):
                yield "output_text.delta", {**at, "delta": piece, "logprobs": []}
            yield "output_text.done", {**at, "text": part["text"], "logprobs": []}
            yield "content_part.done", {**at, "part": part}
        elif item["type"] == "function_call":
            for piece in halves(item["arguments"]):
                yield "function_call_arguments.delta", {**at, "delta": piece}
            done = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", {**at, **done}
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}


def _response_frames(whole: Json) -> Frames:
    for number, (suffix, data) in enumerate(_response_events(whole)):
        kind = f"response.{suffix}"
        yield kind, {"type": kind, "sequence_number": number, **data}


APIS: dict[str, tuple[Callable[[Turn], Json], Callable[[Json], Frames]]] = {
    "messages": (_message, _message_frames),
    "chat/completions": (_chat, _chat_frames),
    "responses": (_response, _response_frames),
}
CLOSING_FRAMES = {"messages": 2, "chat/completions": 3, "responses": 1}


def error_body(reply: Json) -> Json:
    kind, message = ERROR_TYPES.get(reply["error"], "api_error"), reply.get("message")
    error = {
        "type": kind,
        "code": reply.get("code", kind),
        "message": message or "scripted failure",
    }
    return {"type": "error", "error": error}
