"""Tool nodes."""

import re

from ..bot import Bot
from ..diagnostics import Findings, error, warning
from ..syntax import Item, Value

# `X="${X:-default}"` reads the environment on purpose, so it counts only as an assignment.
_ASSIGNED_OR_READ = re.compile(
    r"""(?<![^\s;&|(])(?P<set>\w+)=(?:"?\$\{(?P=set)\b)?|\bfor +(?P<counter>\w+) +in\b"""
    r"|\$\{(?P<read>\w+)(?:\}|:-)"
)
_EVALUATED = re.compile(
    r"""(?:\beval|\b(?:ba)?sh +-c) +["']?(\{\{\s*(?:input|outputs|artifacts)\.)"""
)


def bodies(bot: Bot) -> Findings:
    for tool in bot.of_kind("tool"):
        given = tool.written("command", "script")
        if tool.get("action"):
            for body in given:
                yield error("C260", body.span, "'action' excludes 'command' and 'script'")
        elif len(given) == 2:
            yield error("C004", given[1].span, f"{tool.label} has both 'command' and 'script'")
        elif not given and not tool.broken:
            yield error("C004", tool.key.span, f"{tool.label} needs a 'command' or a 'script'")
        if tool.get("language") and not (tool.get("script") or tool.broken):
            hint = "a 'command' is always a shell line"
            yield error("C004", tool["language"].span, "'language' needs a 'script'", hint)


def connector_settings(bot: Bot) -> Findings:
    for tool in bot.of_kind("tool"):
        for name in ("connection", "params", "retry", "timeout"):
            if name in tool and not (tool.get("action") or tool.broken):
                hint = "limit a command with timeout(1)" if name == "timeout" else "remove it"
                message = f"'{name}' does nothing on a command or a script"
                yield warning("C266", tool[name].key.span, message, hint)


def recovery(bot: Bot) -> Findings:
    for tool in bot.of_kind("tool"):
        configured = any(setting.data for setting in tool["recovery"].latest.values())
        recovers, check = tool.get("policy") == "recover", tool.get("postcondition").strip()
        if tool.broken or not (configured or recovers):
            continue
        if not check:
            message = f"{tool.label} asks for recovery but has no 'postcondition'"
            yield error("C104", tool.key.span, message, "add a check that the goal was reached")
        elif check == (tool.get("command") or tool.get("script")).strip():
            message = "the postcondition is the command itself, so recovery could only cheat it"
            yield error("C105", tool["postcondition"].span, message, "use 'policy: required'")
        if not recovers:
            message = "'recovery' is never used without 'policy: recover'"
            yield warning("C106", tool["recovery"].key.span, message)


def _shell_bodies(tool: Item) -> list[Value]:
    in_shell = tool.get("language") in ("", "sh", "bash")
    return tool.written("command", "postcondition", "script" if in_shell else "")


def early_expansion(bot: Bot) -> Findings:
    for tool in bot.of_kind("tool"):
        for body in _shell_bodies(tool) if tool.get("env_expansion") != "none" else ():
            assigned: dict[str, bool] = {}  # name -> already reported
            for found in _ASSIGNED_OR_READ.finditer(body.data):
                if not (name := found["read"]):
                    assigned.setdefault(found["set"] or found["counter"], False)
                elif assigned.get(name) is False:
                    assigned[name] = True
                    message = f"this can be filled in before the shell has assigned {name}"
                    hint = f"write ${name}, or add 'env_expansion: none'"
                    yield warning("C188", body.place(found.start(), len(found[0])), message, hint)


def evaluated_data(bot: Bot) -> Findings:
    for tool in bot.of_kind("tool"):
        for body in _shell_bodies(tool):
            for found in _EVALUATED.finditer(body.data):
                message = "a shell will run this value as code"
                hint = "pass it as an argument: sh -c '… \"$1\"' sh {{…}}"
                yield warning("C344", body.place(found.start(1), 2), message, hint)


RULES = (bodies, connector_settings, recovery, early_expansion, evaluated_data)
