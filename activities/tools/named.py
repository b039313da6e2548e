"""A tool node whose `command:` is one word calls the tool of that name."""

from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import JsonObject
from iterion_temporal.lang.tools import canonical_tool

from ..context import StepContext
from ..messages import text_of
from .bench import Bench, ToolError
from .catalog import call_tool, check_policy, look_up

_NODE_LIMIT = 256 * 2**20


async def call_named_tool(context: StepContext, name: str, arguments: JsonObject) -> str:
    bench, program = Bench(context, limit=_NODE_LIMIT), context.plan.program
    try:
        tool, *others = await look_up(bench, canonical_tool(name), tuple(program.mcp_servers))
        if others:
            raise ToolError("this names several tools")
        check_policy(tool, program.tool_policy)
        given = {key: value for key, value in arguments.items() if not key.startswith("_")}
        return text_of(await call_tool(bench, tool, tool.check(given)))
    except ToolError as error:
        raise NodeError(f"{name}: {error}") from None
