"""Find how Python or JavaScript would read each place in a text where a value is to go."""

import re
from dataclasses import dataclass
from typing import Literal

from .shell_syntax import HOLE


@dataclass(frozen=True)
class Spot:
    """`field` is code inside an f-string, where Python 3.11 allows no backslash or quotes."""

    kind: Literal["code", "field", "comment", "string", "template"]
    quote: str = ""
    prefix: str = ""  # of a Python string
    start: int = 0  # where the string's content starts
    in_field: bool = False


_PYTHON_TOKEN = re.compile(r"""(?i:(?<!\w)([rbuft]{1,2}))?('''|\"\"\"|'|")|#[^\n]*|[][(){}:\0]""")
_JS_TOKEN = re.compile(r"""//[^\n]*|/\*.*?(?:\*/|\Z)|['"`/{}\0]""", re.DOTALL)
_JS_REGEX = re.compile(r"(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n\[])+/")
_BEFORE_JS_REGEX = re.compile(
    r"(?:\A|[(,=:\[!&|?{};*%<>~^]|(?<!\+)\+|(?<!-)-|\b(?:return|typeof|case|of|in|else))\s*\Z"
)


class PythonScan:
    def __init__(self, text: str) -> None:
        self.spots: list[Spot] = []
        self._text, self._at = text, 0
        self._code(in_field=False)

    def _code(self, in_field: bool) -> None:
        depth = 0
        while found := _PYTHON_TOKEN.search(self._text, self._at):
            self._at, token = found.end(), found[0]
            if found[2]:
                self._string(Spot("string", found[2], (found[1] or "").lower(), self._at, in_field))
            elif token == HOLE:
                self.spots.append(Spot("field" if in_field else "code"))
            elif token[0] == "#":
                self.spots += [Spot("comment")] * token.count(HOLE)
            elif in_field and not depth and token in "}:":
                return  # a format specification reads like the string around it
            else:
                depth += (token in "([{") - (token in ")]}")
        self._at = len(self._text)

    def _string(self, spot: Spot) -> None:
        fields = r"|\{\{?" if {"f", "t"} & set(spot.prefix) else ""
        line_end = r"|\n" if len(spot.quote) == 1 else ""
        tokens = re.compile(rf"\\[^\0{{]|{spot.quote}|\0{fields}{line_end}")
        while found := tokens.search(self._text, self._at):
            self._at = found.end()
            if found[0] in (spot.quote, "\n"):
                return
            if found[0] == HOLE:
                self.spots.append(spot)
            elif found[0] == "{":
                self._code(in_field=True)
        self._at = len(self._text)


class JavaScriptScan:
    def __init__(self, text: str) -> None:
        self.spots: list[Spot] = []
        self._text, self._at = text, 0
        self._code(in_template=False)

    def _code(self, in_template: bool) -> None:
        depth = 0
        while found := _JS_TOKEN.search(self._text, self._at):
            self._at, token = found.end(), found[0]
            if token == HOLE:
                self.spots.append(Spot("code"))
            elif token in "'\"`":
                self._string(token)
            elif token == "/":
                before = self._text[max(0, found.start() - 200) : found.start()]
                if _BEFORE_JS_REGEX.search(before) and (
                    body := _JS_REGEX.match(self._text, self._at)
                ):
                    self.spots += [Spot("string", "/", start=self._at)] * body[0].count(HOLE)
                    self._at = body.end()
            elif token[0] == "/":
                self.spots += [Spot("comment")] * token.count(HOLE)
            elif (depth := depth + (1 if token == "{" else -1)) < 0 and in_template:
                return
        self._at = len(self._text)

    def _string(self, quote: str) -> None:
        spot = Spot("template" if quote == "`" else "string", quote, start=self._at)
        tokens = re.compile(r"\\[^\0]|\0|" + (r"`|\$\{" if quote == "`" else rf"{quote}|\n"))
        while found := tokens.search(self._text, self._at):
            self._at = found.end()
            if found[0] in (quote, "\n"):
                return
            if found[0] == HOLE:
                self.spots.append(spot)
            elif found[0] == "${":
                self._code(in_template=True)
        self._at = len(self._text)
