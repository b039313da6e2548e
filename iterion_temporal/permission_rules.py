"""Read permission rules: `Tool` or `Tool(argument)`."""

import re
from typing import NamedTuple

from .errors import IterionError
from .lang.ir import Permissions

_RULE = re.compile(r"([^()\s]+) *(?:\((.*)\))?", re.DOTALL)


class Rule(NamedTuple):
    text: str
    tool: str
    argument: str  # empty if the rule covers every call of the tool


def parse_rule(text: str) -> Rule:
    if not (found := _RULE.fullmatch(text.strip())):
        raise IterionError(
            f"cannot read the permission rule {text!r}; write Tool or Tool(argument), "
            "as in 'Bash(git status:*)'"
        )
    argument = (found[2] or "").strip()
    return Rule(text, found[1], "" if argument == "*" else argument)


def check_rules(permissions: Permissions) -> None:
    for text in (*permissions.allow, *permissions.ask, *permissions.deny):
        parse_rule(text)
