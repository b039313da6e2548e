"""Make one model call, asking only for what this model turns out to accept."""

import asyncio
import re
import time
from dataclasses import replace
from itertools import count

from iterion_temporal.backends import Target
from iterion_temporal.pricing import priced
from iterion_temporal.settings import load_settings

from ..context import StepContext
from .anthropic_wire import AnthropicWire
from .clients import Endpoint, exchange
from .failures import Rejected
from .openai_wire import ChatWire, ResponsesWire
from .wire import Request, Wire

# The level that is tried when one is refused. Below these, none is sent.
_LOWER_EFFORT = {"max": "xhigh", "xhigh": "high", "minimal": "low", "none": "minimal"}
_KNOWN_TO_REFUSE = {
    r"claude-(opus|sonnet)-4-6": ("xhigh",),
    r"gpt-5\.[45]": ("max", "xhigh"),
}
_REASONING_GPT = re.compile(r"gpt-([5-9]|\d\d+\.)")
_refused: dict[tuple[str, str], set[str]] = {}  # (URL, model) -> efforts, and "schema"


async def call_model(context: StepContext, target: Target, request: Request) -> Wire:
    """The wire that holds the reply. Usage is recorded even if the call fails half way."""
    plan = context.plan
    endpoint = Endpoint.of(target.provider, plan.env)
    settings = await asyncio.to_thread(load_settings, plan.launch.folder or plan.work_dir)
    known = (levels for name, levels in _KNOWN_TO_REFUSE.items() if re.match(name, request.model))
    refused = _refused.get((endpoint.url, request.model)) or set(next(known, ()))
    context.progress = f"waiting for {request.model}"
    events, started = count(1), time.monotonic()

    def on_event() -> None:
        seconds = time.monotonic() - started
        context.progress = f"{request.model} is replying ({next(events)} parts, {seconds:.0f} s)"

    while True:
        request = _without(refused, request)
        wire = _wire_for(endpoint, request)(request)
        context.note(
            "llm_request",
            model=target.written,
            message_count=len(request.messages),
            tool_count=len(request.tools) if request.may_call_tools else 0,
            **({"reasoning_effort": request.effort} if request.effort else {}),
        )
        try:
            await exchange(endpoint, wire, on_event)
        except Rejected as error:
            if not (feature := _feature_at_fault(error.complaint, request)):
                raise
            refused = refused | {feature}
            context.note("llm_adapted", without=feature, error=str(error))
        else:
            _refused[endpoint.url, request.model] = refused - {"reasoning"}
            return wire
        finally:
            if wire.usage.tokens or wire.stop_reason:
                usage = wire.usage.model_copy(update={"calls": 1})
                context.spend(priced(usage, target.name, settings))


def _wire_for(endpoint: Endpoint, request: Request) -> type[Wire]:
    if endpoint.sdk == "anthropic":
        return AnthropicWire
    # Only Responses keeps reasoning between turns, and serves every OpenAI model. Behind a
    # gateway it is used just where chat completions refuses: reasoning together with tools.
    needed = request.effort and request.tools and _REASONING_GPT.match(request.model)
    return ResponsesWire if endpoint.own_api or needed else ChatWire


def _feature_at_fault(complaint: str, request: Request) -> str:
    carries_reasoning = any(message.native for message in request.messages)
    if carries_reasoning and re.search(r"signature|encrypted|`thinking`", complaint):
        return "reasoning"
    if request.reply_schema and re.search(r"[._ ]format|[Ss]chema|grammar", complaint):
        return "schema"
    return request.effort if re.search(r"effort|thinking|reasoning", complaint) else ""


def _without(refused: set[str], request: Request) -> Request:
    effort, messages = request.effort, request.messages
    while effort in refused:
        effort = _LOWER_EFFORT.get(effort, "")
    if "reasoning" in refused:
        messages = [message.without_reasoning() for message in messages]
    schema = None if "schema" in refused else request.reply_schema
    return replace(request, effort=effort, messages=messages, reply_schema=schema)
