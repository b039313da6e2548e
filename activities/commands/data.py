"""A value on its way into a command or script, and the text that it is to give there.

iterion 0.20 pastes a shell word into commands and JSON into scripts, whatever stands around it.
Inside quotes of the same kind the two pairs cancel; inside others the pasted quotes show. Bots
rely on both (`python3 -c "print({{input.name}})"`), so the program sees the same text here.
"""

import re
from dataclasses import dataclass, replace

from iterion_temporal.engine.values import MISSING, as_text, compact
from iterion_temporal.lang.ir import Json

NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Datum:
    label: str  # the reference, as written
    value: Json
    words: tuple[str, ...]
    quote: str = ""  # the kind of quotes that it is pasted in, if any are left

    @classmethod
    def for_command(cls, label: str, value: Json, declared_json: bool) -> "Datum":
        if value is MISSING:
            return cls(label, None, ("",), "'")
        if declared_json:
            return cls(label, value, (_text(value),), "'")
        is_flat = isinstance(value, list) and not any(isinstance(v, list | dict) for v in value)
        items = value if is_flat else [value]
        return cls(label, value, tuple("" if v is None else _text(v) for v in items), "'")

    @classmethod
    def for_script(cls, label: str, value: Json) -> "Datum":
        value = None if value is MISSING else value
        return cls(label, value, (_text(value),), '"')

    @property
    def plain(self) -> str:
        return " ".join(self.words)

    @property
    def pasted(self) -> str:
        if self.quote == "'":
            return " ".join(map(shell_quote, self.words))
        return compact(self.value) if self.quote and isinstance(self.value, str) else self.plain

    def inside(self, quote: str) -> str:
        """The text that it gives between the author's own quotes."""
        return self.plain if quote == self.quote else self.pasted

    def unquoted(self) -> "Datum":
        return replace(self, quote="")


def shell_quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


def _text(value: Json) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "null" if value is None else as_text(value)
