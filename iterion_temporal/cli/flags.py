"""The options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ..errors import BadInput, IterionError
from ..lang.ir import Budget, JsonObject, Permissions

BotFile = Annotated[Path, Argument(help="A .bot or .yaml file, a bundle's folder or a .botz.")]
Vars = Annotated[list[str] | None, Option("--var", metavar="NAME=VALUE", help="Set a var.")]
Preset = Annotated[str, Option(help="Set the vars of one of the bot's presets.")]
Timeout = Annotated[str, Option(help="Stop the run, resumably, after this long, such as 30m.")]
Sandbox = Annotated[
    Literal["none", "auto"] | None, Option(help="Run commands and agents under bubblewrap, or not.")
]
LogLevel = Annotated[
    Literal["error", "warn", "info", "debug", "trace"],
    Option(envvar="ITERION_LOG_LEVEL", help="How much progress to print."),
]
NoInteractive = Annotated[bool, Option("--no-interactive", help="Exit at a gate; never ask.")]
Detach = Annotated[bool, Option("--detach", help="Return once the run is going.")]

MaxCost = Annotated[float, Option(help="Override the budget's max_cost_usd.", show_default=False)]
MaxTokens = Annotated[int, Option(help="Override the budget's max_tokens.", show_default=False)]
MaxDuration = Annotated[str, Option(help="Override the budget's max_duration.")]
MaxIterations = Annotated[int, Option(help="Override max_iterations.", show_default=False)]
MaxBranches = Annotated[int, Option(help="Override max_parallel_branches.", show_default=False)]

Permission = Annotated[
    Literal["off", "ask", "deny"] | None,
    Option(help="What to do with a call that no rule matches."),
]
Rules = Annotated[list[str] | None, Option(metavar="RULE", help="Such as 'Bash(git diff:*)'.")]


def budget_of(cost: float, tokens: int, duration: str, iterations: int, branches: int) -> Budget:
    return Budget(
        max_cost_usd=cost,
        max_tokens=tokens,
        max_duration="" if duration == "0" else duration,
        max_iterations=iterations,
        max_parallel_branches=branches,
    )


def permissions_of(
    mode: Literal["off", "ask", "deny"] | None,
    allow: list[str] | None,
    ask: list[str] | None,
    deny: list[str] | None,
) -> Permissions:
    return Permissions(
        mode=mode or "", allow=(*(allow or ()),), ask=(*(ask or ()),), deny=(*(deny or ()),)
    )


def pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    found = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise IterionError(f"{flag} takes NAME=VALUE, not {text[:80]!r}")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise BadInput(f"{flag} {name!r} is not valid UTF-8") from None
        found[name.strip()] = value
    return found


def json_object(path: Path | None) -> JsonObject:
    try:
        value = json.loads(path.read_bytes()) if path else {}
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise BadInput(f"{path} must hold one JSON object")
    return value
