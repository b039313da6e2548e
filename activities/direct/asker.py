"""Put a conversation to its model, making room in it first if need be."""

import asyncio
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from iterion_temporal.backends import Target
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Agent
from iterion_temporal.pricing import context_window

from ..context import StepContext
from ..memory import recall
from ..messages import Message, ToolCall, from_user
from ..tools.definitions import Tool
from .calling import call_model
from .compaction import compact, estimated_tokens
from .conversation import Conversation
from .failures import CONTEXT_LENGTH_EXCEEDED, Rejected
from .wire import Request, Stop, images_of

_MAX_STEPS = 50
_THRESHOLD, _PRESERVED, _URGENT_PASSES = 0.85, 4, 4
_LAST_CALL = (
    "You have used all your tool steps, and can call no more tools. Give your final answer now, "
    "and say what is left undone."
)


@dataclass
class Asker:
    context: StepContext
    speaker: Agent
    target: Target
    tools: Sequence[Tool]
    conversation: Conversation

    @property
    def max_steps(self) -> int:
        return self.speaker.tool_max_steps or _MAX_STEPS

    @property
    def may_call_tools(self) -> bool:
        """The last correction goes without them, so that the provider can enforce the schema."""
        charter, progress = self.conversation.charter, self.conversation.progress
        last_chance = (
            charter.reply_schema is not None and 1 < charter.corrections <= progress.corrections
        )
        return bool(self.tools) and not (progress.capped or last_chance)

    async def ask(self) -> tuple[Message, Stop]:
        conversation = self.conversation
        spent = conversation.progress.calls >= self.max_steps
        if self.tools and spent and not conversation.progress.capped:
            conversation.messages.append(from_user(_LAST_CALL))
            conversation.advance(capped=True)
            self.context.note("warning", message=f"'{self.speaker.name}' reached tool_max_steps")
        await asyncio.to_thread(self._make_room, conversation.progress.overflowed)
        for passes_left in range(_URGENT_PASSES, -1, -1):
            try:
                wire = await call_model(self.context, self.target, self._request())
                break
            except NodeError as error:
                if not (passes_left and await asyncio.to_thread(self._mend, error)):
                    raise
        stop, reply, usage = wire.stop, self._made_safe(wire.reply()), wire.usage
        conversation.advance(
            calls=conversation.progress.calls + 1,
            context_tokens=usage.tokens + usage.cache_read_tokens + usage.cache_write_tokens,
            overflowed=stop == "overflow",
        )
        whole = "tool-calls" if reply.calls else "stop"
        self.context.note(
            "llm_step_finished",
            step=conversation.progress.calls,
            finish_reason=whole if stop == "whole" else wire.stop_reason,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            tool_calls=len(reply.calls),
            **({"response_text": reply.text} if reply.text else {}),
        )
        if stop == "refused":
            why = wire.refusal or reply.text or wire.stop_reason
            raise NodeError(f"{self.target.written} refused to answer: {why}")
        return reply, stop

    def _request(self) -> Request:
        charter, messages = self.conversation.charter, self.conversation.messages
        # Enforcing a schema keeps many servers from calling tools.
        enforced = not self.may_call_tools
        return Request(
            model=self.target.model,
            system=charter.system,
            messages=messages if self.tools else [_as_prose(message) for message in messages],
            tools=self.tools,
            may_call_tools=self.may_call_tools,
            reply_schema=charter.reply_schema if enforced else None,
            effort=charter.effort,
            max_tokens=self.speaker.max_tokens,
            cache=bool(self.tools) or len(messages) > 1 or self.speaker.session == "persist",
        )

    def _mend(self, error: NodeError) -> bool:
        """Change a conversation that the provider will never take. False if nothing can help."""
        if error.code == CONTEXT_LENGTH_EXCEEDED:
            return self._make_room(urgent=True)
        if not (isinstance(error, Rejected) and "image" in error.complaint.lower()):
            return False
        # Which one is at fault is not said. The model can look at the others again.
        said = self.context.plan.secrets.hide(f"[The images of all tools were removed: {error}]")
        messages = [
            message.model_copy(update={"parts": (message.text, said)})
            if message.role == "tool" and images_of(message)
            else message
            for message in self.conversation.messages
        ]
        if mended := messages != self.conversation.messages:
            self.conversation.rewrite(messages)
            self.context.note("llm_adapted", without="images", error=str(error))
        return mended

    def _make_room(self, urgent: bool) -> bool:
        speaker, plan, conversation = self.speaker, self.context.plan, self.conversation
        threshold = speaker.compaction_threshold or self._setting("THRESHOLD_RATIO", _THRESHOLD)
        tokens, window = estimated_tokens(conversation), context_window(self.target.name)
        if not urgent and not (window and tokens > threshold * window):
            return False
        keep = speaker.compaction_preserve_recent or self._setting("PRESERVE_RECENT", _PRESERVED)
        memory, count = speaker.memory, len(conversation.messages)
        reminder = recall(plan, memory) if memory and memory.pre_compact_inject else ""
        if compacted := compact(conversation, int(keep), plan.secrets.hide(reminder), urgent):
            self.context.note(
                "llm_compacted",
                before_messages=count,
                after_messages=len(conversation.messages),
                before_tokens=tokens,
                after_tokens=estimated_tokens(conversation),
            )
        return compacted

    def _setting(self, name: str, default: float) -> float:
        variable = f"ITERION_CLAW_COMPACT_{name}"
        text = self.context.plan.env.get(variable, "").strip()
        if text and not text.replace(".", "", 1).isdecimal():
            raise NodeError(f"{variable} must be a number, not {text!r}")
        return float(text or 0) or default

    def _made_safe(self, reply: Message) -> Message:
        """Without secrets, and with ids that tell its calls apart, which some servers omit."""
        hide = self.context.plan.secrets.hide
        if hide(native := list(reply.native)) != native:
            reply = reply.without_reasoning()
        seen = {"", *(call.id for message in self.conversation.messages for call in message.calls)}
        calls = []
        for call in reply.calls:
            id = f"call_{uuid.uuid4().hex[:20]}" if call.id in seen else call.id
            name = re.sub(r"[^A-Za-z0-9_-]|^$", "_", hide(call.name))  # or it could not go back
            calls.append(ToolCall(id=id, name=name, arguments=hide(call.arguments)))
            seen.add(id)
        return reply.model_copy(update={"parts": tuple(hide(reply.parts)), "calls": tuple(calls)})


def _as_prose(message: Message) -> Message:
    """An inherited conversation's tool calls, for a request that defines no tools."""
    if message.role == "tool":
        return Message(role="user", parts=("[Tool result]\n", *message.parts))
    if not message.calls:
        return message
    called = (f"\n[Called {call.name} with {call.arguments}]" for call in message.calls)
    return Message(role="assistant", parts=(*message.parts, *called))
