"""The `claude_code` and `codex` backends: an agent CLI does a node's work, in a child process."""

import asyncio
from importlib import import_module

from iterion_temporal.backends import Target
from iterion_temporal.engine.steps import Converse, Outcome
from iterion_temporal.lang.ir import Agent

from ..context import StepContext


async def converse(context: StepContext, work: Converse, speaker: Agent, target: Target) -> Outcome:
    # Not imported above: every child imports this package, and needs none of the worker's side.
    await asyncio.to_thread(import_module, ".turns", __package__)
    from .turns import take_turn

    return await take_turn(context, work, speaker, target)
