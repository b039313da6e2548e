"""Swap secret values for placeholders before anything is recorded or sent, and back for use."""

import base64
import json
import re
from collections.abc import Mapping
from urllib.parse import quote

from .lang.ir import Json, Program
from .lang.variables import expand

_SECRET_NAME = re.compile(r".*_(KEY|TOKEN|SECRET|PASSWORD)", re.IGNORECASE)
_SHORTEST_IN_ENVIRONMENT = 12
_SHORTEST_HIDDEN = 5  # hiding a shorter value would garble ordinary text


def placeholder(name: str) -> str:
    return f"__ITERION_SECRET_{name}__"


class Secrets:
    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = {name: value for name, value in values.items() if value}
        self._revealed = {placeholder(name): value for name, value in self.values.items()}
        self._hidden = {
            form: placeholder(name)
            for name, value in self.values.items()
            for form in _forms(value)
            if len(form) >= _SHORTEST_HIDDEN
        }
        # A placeholder stands for itself, even if it happens to contain a secret's value.
        self._hidden |= {text: text for text in self._revealed}
        self._to_hide, self._to_reveal = _any_of(self._hidden), _any_of(self._revealed)

    @classmethod
    def of(cls, program: Program, env: Mapping[str, str], held: Mapping[str, str]) -> "Secrets":
        """`held` are the declared secrets whose values the launch kept out of the program."""
        values = {
            f"env_{name}": value
            for name, value in env.items()
            if len(value) >= _SHORTEST_IN_ENVIRONMENT and _SECRET_NAME.fullmatch(name)
        }
        values |= {name: expand(secret.value, env) for name, secret in program.secrets.items()}
        return cls({**values, **held})

    def hide(self, value: Json) -> Json:
        """Text, or any JSON value, without its secrets."""
        return _replace(value, self._to_hide, self._hidden)

    def reveal(self, value: Json) -> Json:
        return _replace(value, self._to_reveal, self._revealed)


def _forms(value: str) -> set[str]:
    data = value.encode()
    forms = {value.strip(), json.dumps(value)[1:-1], quote(value, safe=""), data.hex()}
    if len(value) >= _SHORTEST_HIDDEN:
        # Base64 depends on where the value starts; keep the characters that depend on it alone.
        for shift in range(3):
            encoded = base64.b64encode(bytes(shift) + data).decode()
            forms.add(encoded[(0, 2, 3)[shift] : (shift + len(data)) * 4 // 3])
        return forms | {value}
    return set()


def _any_of(texts: Mapping[str, str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))))


def _replace(value: Json, pattern: re.Pattern[str], table: Mapping[str, str]) -> Json:
    if isinstance(value, str):
        # Substring search is many times faster than the pattern, and usually finds nothing.
        found = any(text in value for text in table)
        return pattern.sub(lambda match: table[match[0]], value) if found else value
    if isinstance(value, list | tuple):
        return [_replace(item, pattern, table) for item in value]
    if isinstance(value, dict):
        return {_replace(k, pattern, table): _replace(v, pattern, table) for k, v in value.items()}
    return value
