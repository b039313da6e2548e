"""What a tool is. A built-in one is a function whose signature is its schema."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError, create_model

from iterion_temporal.lang.ir import JsonObject

from ..messages import Parts
from .bench import Bench, ToolError
from .journal import in_thread


@dataclass(frozen=True)
class Tool:
    name: str  # as the model sees it
    description: str
    schema: JsonObject
    check: Callable[[JsonObject], JsonObject]  # the arguments as they will be used, or ToolError
    run: Callable[[Bench, JsonObject], Awaitable[str | Parts]]
    writes: bool = False  # it can change something, so each call is a step of its own
    dotted_name: str = ""  # `mcp.server.tool`


def tool(description: str, *, writes: bool = False) -> Callable[[Callable[..., Any]], Tool]:
    """The function takes the bench, then the arguments. A plain one runs in a thread."""

    def define(function: Callable[..., Any]) -> Tool:
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default)
            for p in list(inspect.signature(function).parameters.values())[1:]
        }
        model = create_model(function.__name__, **fields)
        schema = model.model_json_schema()
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)

        def check(arguments: JsonObject) -> JsonObject:
            given = {name: value for name, value in arguments.items() if value is not None}
            try:
                return dict(model.model_validate(given).model_dump(exclude_unset=True))
            except ValidationError as error:
                problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
                raise ToolError(f"wrong arguments: {'; '.join(problems)}") from None

        async def run(bench: Bench, arguments: JsonObject) -> Any:
            if inspect.iscoroutinefunction(function):
                return await function(bench, **arguments)
            return await in_thread(partial(function, bench, **arguments), unstoppable=writes)

        return Tool(function.__name__, description, schema, check, run, writes)

    return define
