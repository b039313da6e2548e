"""Start a conversation, or continue an earlier node's, with this node's prompts."""

import asyncio

from iterion_temporal.backends import Target
from iterion_temporal.engine.steps import Brief
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Agent

from ..context import StepContext
from ..messages import Image, Message, well_formed
from ..prompting import build_prompt, effort_for
from ..replies import format_request
from .conversation import Charter, Conversation, Progress, load


async def open_conversation(
    context: StepContext, speaker: Agent, brief: Brief, target: Target, tools: tuple[str, ...]
) -> Conversation:
    schema, effort = brief.reply_schema, effort_for(target, brief)
    if schema is not None:
        instruction = f"{brief.instruction}\n\n{format_request(schema)}"
        brief = brief.model_copy(update={"instruction": instruction})
    prompt = await build_prompt(context, speaker, brief, target)
    context.note("delegate_started", backend=target.backend)
    charter = Charter(
        system=well_formed(prompt.system),
        tools=tools,
        reply_schema=schema,
        corrections=brief.corrections,
        effort="xhigh" if effort == "ultracode" else effort,
    )
    progress = Progress(visit=context.step.key)

    def begin() -> Conversation:
        conversation = Conversation(charter, progress)
        if brief.session:
            try:
                conversation = load(context.plan.store, brief.session)
            except NodeError as error:
                context.note("warning", message=f"the session starts afresh: {error}")
                conversation.advance(degraded=True)
            else:
                conversation.adopt(charter)
                conversation.progress = progress
        parts = tuple(
            well_formed(part) if isinstance(part, str) else Image.read(part)
            for part in prompt.parts
        )
        conversation.advance(task=len(conversation.messages))
        conversation.messages.append(Message(role="user", parts=parts))
        return conversation

    return await asyncio.to_thread(begin)
