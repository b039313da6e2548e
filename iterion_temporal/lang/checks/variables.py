"""Variables, their defaults and constraints, and presets."""

import json
from typing import Any

from ..bot import Bot
from ..diagnostics import Findings, error, one_of, quoted, warning
from ..syntax import Item

_LITERALS = {"string": ("string",), "int": ("int",), "float": ("float", "int"), "bool": ("bool",)}


def default_types(bot: Bot) -> Findings:
    for var in (*bot.overridden_vars, *bot.vars.values()):
        default = var["default"].value
        if default and var.data in _LITERALS and default.kind not in _LITERALS[var.data]:
            message = f"var {quoted(var.name)} has type {var.data}, and this default does not"
            yield error("C109", default.span, message, _quoting_hint(var, default.kind))


def _quoting_hint(var: Item, kind: str) -> str:
    if kind == "string":
        return "write the value without quotes, or make the var a string"
    return "change one of them" if var.data in ("int", "float", "bool") else "put it in quotes"


def structured_defaults(bot: Bot) -> Findings:
    for var in bot.vars.values():
        text = var.get("default")
        if var.data not in ("json", "string[]") or not isinstance(text, str) or "${" in text:
            continue
        try:
            json.loads(text if text.lstrip()[:1] in ("[", "{") else "0")
        except (ValueError, RecursionError):
            message = f"the default of {quoted(var.name)} looks like JSON but does not parse"
            hint = "write JSON between backticks, so that its quotes need no backslash"
            yield warning("C155", var["default"].span, message, hint)


def constraints(bot: Bot) -> Findings:
    for var in bot.vars.values():
        for name, code in (("enum", "C125"), ("matching", "C160")):
            if name in var and var.data != "string":
                yield error(code, var[name].key.span, f"only a string var can have '{name}'")
        seen: set[str] = set()
        for member in var.elements("enum"):
            if member.data in seen:
                yield warning("C127", member.span, f"{quoted(member.data)} is in the enum twice")
            seen.add(member.data)
        if "matching" not in var:
            continue
        pattern, where = var.get("matching"), var["matching"].span
        if isinstance(fault := _compiled(pattern), str):
            yield error("C162", where, f"bad pattern: {fault}", "patterns use RE2 syntax")
        elif not (pattern.endswith(("$", r"\z")) and ("^" in pattern[:8] or r"\A" in pattern)):
            message = "this pattern accepts any value that merely contains a match"
            yield warning("C163", where, message, "anchor it: ^…$")


def _compiled(pattern: str) -> Any:
    """The pattern, or the reason why it is none."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options) if pattern else "it is empty"
    except re2.error as fault:
        return str(fault.args[0].decode(errors="replace"))


def _violation(var: Item, value: object) -> tuple[str, str] | None:
    """The code and the message, if the value breaks one of the var's constraints."""
    if var.data != "string" or not isinstance(value, str):
        return None
    if "enum" in var and value not in var.get("enum"):
        return "C126", f"{quoted(value)} is not {one_of(map(quoted, var.get('enum')))}"
    pattern = _compiled(var.get("matching")) if "matching" in var else ""
    if not isinstance(pattern, str) and not pattern.search(value):
        return "C161", f"{quoted(value)} does not match {quoted(var.get('matching'))}"
    return None


def _constrained(var: Item) -> bool:
    return "enum" in var or "matching" in var


def without_environment(text: str) -> str:
    """What the text expands to when no environment variable is set."""
    if "$" not in text:
        return text
    from ..variables import expand

    return expand(text, {})


def foreseeable(setting: str) -> str:
    """What a setting is in an empty environment; empty if only a launch can tell."""
    unknown = "{{" in setting or ("$" in setting and ":-" not in setting)
    return "" if unknown else without_environment(setting).strip()


def constrained_defaults(bot: Bot) -> Findings:
    for var in filter(_constrained, bot.vars.values()):
        default, where = var.get("default", None), var["default"].span
        if not isinstance(default, str):
            continue
        expanded = without_environment(default)
        fault = _violation(var, expanded)
        if fault and expanded == default:
            yield error(fault[0], where, f"the default {fault[1]}")
        elif fault and ":-" in default:
            yield warning("C182", where, f"with an empty environment the default {fault[1]}")
        elif expanded != default and ":-" not in default:
            yield warning("C181", where, "this default can only be checked at launch")


def lost_constraints(bot: Bot) -> Findings:
    for var in filter(_constrained, bot.overridden_vars):
        if not _constrained(later := bot.vars[var.name]) and not later.broken:
            message = f"this drops the constraint that {quoted(var.name)} has at {var.key.span}"
            yield error("C164", later.key.span, message, "repeat the constraint here")


def presets(bot: Bot) -> Findings:
    for preset in bot.presets.values():
        for entry in preset.items:
            yield from bot.unknown("C070", "var", entry.name, entry.key.span, bot.vars)
            var, value = bot.vars.get(entry.name), entry.value
            if not (var and var.data and value):
                continue
            if value.kind not in _LITERALS.get(var.data, ("string",)):
                message = f"this value does not fit var {quoted(var.name)} of type {var.data}"
                yield error("C071", value.span, message, _quoting_hint(var, value.kind))
            elif "$" not in str(value.data) and (fault := _violation(var, value.data)):
                yield warning("C165", value.span, f"this preset cannot be launched: {fault[1]}")


RULES = (
    default_types, structured_defaults, constraints, constrained_defaults, lost_constraints,
    presets,
)  # fmt: skip
