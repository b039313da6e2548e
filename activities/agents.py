"""Hand a conversation's step to the backend that serves its speaker."""

import asyncio
from importlib import import_module

from iterion_temporal.backends import resolve_target
from iterion_temporal.engine.speakers import speaker_for
from iterion_temporal.engine.steps import Converse, Outcome
from iterion_temporal.pricing import context_window

from .context import StepContext


async def converse(context: StepContext, work: Converse) -> Outcome:
    plan, speaker = context.plan, speaker_for(context.node, work.role, work.route)
    target = resolve_target(speaker, plan.program, plan.env, plan.vars)
    if target.backend != "claw":
        await asyncio.to_thread(import_module, ".delegates", __package__)
        from .delegates import converse as delegate

        return await delegate(context, work, speaker, target)
    await asyncio.to_thread(import_module, ".direct.step", __package__)
    from .direct.step import take_step

    return await take_step(context, work, speaker, target)


def warm_up() -> None:
    """Blocks while it loads what the first model call would otherwise wait for."""
    import_module(".direct.step", __package__)
    context_window("anthropic/claude-sonnet-4-6")
    for sdk in ("anthropic", "openai"):
        import_module(sdk)
