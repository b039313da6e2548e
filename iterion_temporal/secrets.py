"""Swap secret values for placeholders before anything is recorded or sent, and back for use.

Each encoding of a value has a placeholder of its own, so revealing gives back exactly the text
that was hidden: an agent can read a file and write it again.
"""

import base64
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Literal
from urllib.parse import quote

from .errors import IterionError, NodeError
from .lang.ir import Json, Program
from .lang.variables import expand

# Who gets a real value: a tool node's command, or the tools that an agent calls.
Sink = Literal["command", "agent"]

_SECRET_NAME = re.compile(r".*_(KEY|TOKEN|SECRET|PASSWORD)", re.IGNORECASE)
_SHORTEST_IN_ENVIRONMENT = 12
_SHORTEST_HIDDEN = 5  # hiding a shorter value would garble ordinary text
_KEY_LINE = re.compile(r"[A-Za-z0-9+/_=-]{32,}")
_ESCAPES = [c if c.isalnum() or c == "_" else f"\\x{ord(c):02x}" for c in map(chr, range(128))]


def placeholder(name: str) -> str:
    return f"__ITERION_SECRET_{name}__"


def escape_punctuation(text: str) -> str:
    """How a value is written in a Python or JavaScript string, which an error may then quote."""
    return text.translate(_ESCAPES)


class Secrets:
    def __init__(
        self, values: Mapping[str, str], sinks: Mapping[str, tuple[str, ...]] | None = None
    ) -> None:
        """`sinks` has an entry for each secret whose use is restricted."""
        self.values = {name: value for name, value in values.items() if value}
        self._sinks = sinks or {}
        self._revealed: dict[str, str] = {}
        self._owners: dict[str, str] = {}
        self._hidden: dict[str, str] = {}
        for name, value in self.values.items():
            for form, suffix in _forms(value).items():
                mark = placeholder(name + suffix)
                self._revealed[mark], self._owners[mark] = form, name
                if min(len(value), len(form)) >= _SHORTEST_HIDDEN:
                    self._hidden[form] = mark
        # A placeholder stands for itself, even if it happens to contain a secret's value.
        self._hidden |= {mark: mark for mark in self._revealed}
        self._to_hide = _any_of(self._hidden)
        self.placeholders = _any_of(self._revealed)

    @classmethod
    def of(cls, program: Program, env: Mapping[str, str], held: Mapping[str, str]) -> "Secrets":
        """`held` are the declared secrets whose values the launch kept out of the program."""
        values = {
            f"env_{name}": value
            for name, value in env.items()
            if len(value) >= _SHORTEST_IN_ENVIRONMENT and _SECRET_NAME.fullmatch(name)
        }
        values |= {name: expand(secret.value, env) for name, secret in program.secrets.items()}
        sinks = {name: s.sinks for name, s in program.secrets.items() if s.sinks is not None}
        return cls({**values, **held}, sinks)

    def hide(self, value: Json) -> Json:
        """Text, or any JSON value, without its secrets."""

        def hide_one(item: str | int) -> Json:
            if isinstance(item, int):
                return self._hidden.get(str(item), item)
            # Substring search is many times faster than the pattern, and usually finds nothing.
            found = any(text in item for text in self._hidden)
            return self._to_hide.sub(lambda match: self._hidden[match[0]], item) if found else item

        return _map_leaves(value, hide_one) if self._hidden else value

    def reveal(self, value: Json, sink: Sink | None = "agent") -> Json:
        """Raises NodeError for a secret whose `sinks` lack `sink`. None is for our own use."""
        barred = self._barred(sink) if sink else {}

        def real(match: re.Match[str]) -> str:
            if name := barred.get(self.values[self._owners[match[0]]]):
                raise NodeError(
                    f"the secret '{name}' cannot be used here: add `{sink}` to its sinks"
                )
            return self._revealed[match[0]]

        return _map_leaves(
            value, lambda item: self.placeholders.sub(real, item) if isinstance(item, str) else item
        )

    def environment_for(self, sink: Sink, env: Mapping[str, str]) -> dict[str, str]:
        """`env` without the variables that hold a secret which `sink` may not have."""
        barred = self._barred(sink)
        return {name: value for name, value in env.items() if value not in barred}

    def _barred(self, sink: Sink) -> dict[str, str]:
        """By value, since a declared secret is often known under its variable's name too."""
        return {
            self.values[name]: name
            for name, sinks in self._sinks.items()
            if sink not in sinks and name in self.values
        }


def check_sinks(program: Program) -> None:
    """Refuse a secret that could only be used in a way that its `sinks` forbid."""
    for bot in (program, *program.subbots.values()):
        for name, secret in bot.secrets.items():
            if secret.sinks is None:
                continue
            if secret.as_file and "file" not in secret.sinks:
                raise IterionError(f"the secret '{name}' is `as: file`, but its sinks lack `file`")
            if "egress" in secret.sinks and not {"command", "agent", "file"} & set(secret.sinks):
                raise IterionError(
                    f"the secret '{name}' may only be filled in by a network proxy (`egress`), and "
                    "iterion-temporal has none; add `command` or `agent` to its sinks"
                )


def _forms(value: str) -> dict[str, str]:
    """Each way to write `value`, and the suffix of its placeholder. The plainest name wins."""
    data = os.fsencode(value)
    named = {
        "TRIMMED": value.strip(),
        "JSON": json.dumps(value, ensure_ascii=False)[1:-1],
        "ASCII_JSON": json.dumps(value)[1:-1],
        "URL": quote(data, safe=""),
        "SHELL": value.replace("'", "'\\''"),
        "ESCAPED": escape_punctuation(value),
        "HEX": data.hex(),
    }
    # Base64 depends on where the value starts; keep the characters that depend on it alone.
    for shift, start in enumerate((0, 2, 3)):
        encoded = base64.b64encode(bytes(shift) + data).decode()
        named[f"BASE64_{shift}"] = encoded[start : (shift + len(data)) * 4 // 3]
    for end, ending in (("", "WRAPPED"), ("\n", "WRAPPED_LINE")):  # as `base64` prints it
        if b"\n" in (wrapped := base64.encodebytes(data + end.encode()).rstrip()):
            named[f"BASE64_{ending}"] = wrapped.decode()
    # A diff, a search or a numbered listing puts something between the lines of a key.
    if "\n" in value.strip():
        named |= {f"PART_{n}": part for n, part in enumerate(_KEY_LINE.findall(value), 1)}
    return {**{form: f"_AS_{name}" for name, form in reversed(named.items())}, value: ""}


def _any_of(texts: Mapping[str, str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def _map_leaves(value: Json, change: Callable[[str | int], Json]) -> Json:
    if isinstance(value, str | int):
        return change(value)
    if isinstance(value, list | tuple):
        return [_map_leaves(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): _map_leaves(item, change) for key, item in value.items()}
    return value
