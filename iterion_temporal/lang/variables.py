"""Give each variable its value: the launch's over the preset's over the default."""

import json
import math
import re
from collections.abc import Mapping
from difflib import get_close_matches

from ..errors import IterionError
from .ir import Json, JsonObject, Program, Var

_BOOLS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False, "": False}
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_DOLLAR = re.compile(rf"\$(?:({_NAME})|\{{({_NAME})(\}}|:-))")


def expand(text: str, env: Mapping[str, str], *, bare: bool = True, keep: bool = False) -> str:
    """Replace `$NAME` (if `bare`), `${NAME}` and `${NAME:-default}`, whose default may nest.

    An unset name gives nothing or, with `keep`, stays as it was written.
    """
    pieces, position = [], 0
    open_defaults = 0
    while found := _DOLLAR.search(text, position):
        before, open_defaults = _close_defaults(text[position : found.start()], open_defaults)
        pieces.append(before)
        name, position = found[1] or found[2], found.end()
        if (found[1] and not bare) or (keep and name not in env):
            pieces.append(found[0])
        elif found[3] != ":-":
            pieces.append(env.get(name, ""))
        elif env.get(name):
            pieces.append(env[name])
            position = _end_of_default(text, position)
        else:
            open_defaults += 1
    return "".join([*pieces, _close_defaults(text[position:], open_defaults)[0]])


def _close_defaults(text: str, count: int) -> tuple[str, int]:
    return text.replace("}", "", count), max(0, count - text.count("}"))


def _end_of_default(text: str, position: int) -> int:
    depth = 1
    for brace in re.compile(r"\$\{|\}").finditer(text, position):
        depth += -1 if brace[0] == "}" else 1
        if not depth:
            return brace.end()
    return len(text)


def convert(text: str, var: Var) -> Json:
    """Text as a value of the variable's type. Raises ValueError."""
    trimmed = text.strip()
    match var.type:
        case "bool" if trimmed.lower() in _BOOLS:
            return _BOOLS[trimmed.lower()]
        case "int" if re.fullmatch(r"[+-]?[0-9]{1,19}", trimmed):
            return int(trimmed)
        case "float" if "_" not in trimmed and math.isfinite(float(trimmed)):
            return float(trimmed)
        case "json" | "string[]":
            try:
                value = json.loads(trimmed)
                json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
            except (ValueError, RecursionError):
                value = text
            if var.type == "json" or isinstance(value, list):
                return value
            return [item.strip() for item in trimmed.split(",")] if trimmed else []
        case "string" | "file":
            return text
    raise ValueError(text)


def resolve_variables(
    program: Program,
    given: JsonObject,
    preset: str,
    env: Mapping[str, str],
    folders: Mapping[str, str],
) -> tuple[JsonObject, JsonObject]:
    """The vars that have a value, and the run's inputs.

    `folders` are built-in names such as PROJECT_DIR. Only they expand in `given`, which is data.
    """
    if preset and preset not in program.presets:
        known = ", ".join(program.presets) or "none"
        raise IterionError(f"unknown preset '{preset}' (this bot has: {known})")
    chosen = program.presets[preset].values if preset else {}
    defaults = {name: var.default for name, var in program.vars.items() if var.default is not None}
    names = {**env, **folders}
    values: JsonObject = {}
    for name, value in {**defaults, **chosen, **given}.items():
        var = program.vars.get(name)
        if var and isinstance(value, str):
            if name in given:
                value = expand(value, folders, keep=True)
            else:
                value = expand(value, names, bare=var.type != "json")
            try:
                value = convert(value, var)
            except ValueError:
                raise IterionError(
                    f"var '{name}' is declared {var.type}, and {value[:80]!r} is not one"
                ) from None
        values[name] = value
    declared = {name: value for name, value in values.items() if name in program.vars}
    return declared, {name: values[name] for name in (*chosen, *given)}


def check_constraints(program: Program, values: JsonObject) -> None:
    for name, var in program.vars.items():
        if var.required and name not in values:
            raise IterionError(f"the input '{name}' is required; give it with --var {name}=…")
    for name, value in values.items():
        var, text = program.vars[name], str(value)
        if var.enum and value not in var.enum:
            allowed = ", ".join(var.enum)
            raise IterionError(f"var '{name}' must be one of {allowed}, not {text[:80]!r}")
        if var.matching:
            import re2

            if not re2.search(var.matching, text):
                raise IterionError(
                    f"var '{name}' must match {var.matching}; {text[:80]!r} does not"
                )


def refuse_undeclared(program: Program, given: JsonObject) -> None:
    for name in given:
        if name not in program.vars:
            close = get_close_matches(name, program.vars, 1)
            hint = f"did you mean '{close[0]}'?" if close else "--allow-unknown-inputs keeps it"
            raise IterionError(f"this bot declares no var '{name}'; {hint}")
