"""Tool nodes."""

import re

from ..bot import Bot
from ..diagnostics import Findings, error, warning
from ..syntax import Item, Value

_ASSIGNMENT = re.compile(r"(?m)(?:(?:^|[\s;&|(])(\w+)=|\bfor +(\w+) +in\b)")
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
            if "${" not in body.data:
                continue
            assigned: dict[str, int] = {}
            for found in _ASSIGNMENT.finditer(body.data):
                assigned.setdefault(found[1] or found[2], body.data.find("\n", found.end()))
            for read in re.finditer(r"\$\{(\w+)(?:\}|:-)", body.data):
                line_end = assigned.get(read[1], len(body.data))
                if read.start() > line_end and not body.data.endswith(
                    (f"{read[1]}=", f'{read[1]}="'), 0, read.start()
                ):
                    message = f"${{{read[1]}}} is filled in before the shell has assigned it"
                    hint = f"write ${read[1]}, or add 'env_expansion: none'"
                    yield warning("C188", body.place(read.start(), len(read[0])), message, hint)
                    del assigned[read[1]]


def evaluated_data(bot: Bot) -> Findings:
    for tool in bot.of_kind("tool"):
        for body in _shell_bodies(tool):
            for found in _EVALUATED.finditer(body.data):
                message = "a shell will run this value as code"
                hint = "pass it as an argument: sh -c '… \"$1\"' sh {{…}}"
                yield warning("C344", body.place(found.start(1), 2), message, hint)


RULES = (bodies, connector_settings, recovery, early_expansion, evaluated_data)
