"""What the compiler tells the author: a code, a place, a message and a way out."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from .remedies import REMEDIES
from .source import Span

MAX_SUGGESTIONS = 100
_EXCERPT_WIDTH = 100
_NEIGHBOURS = 12


@dataclass(frozen=True, slots=True)
class Diagnostic:
    code: str
    severity: Literal["error", "warning"]
    span: Span
    message: str
    hint: str = field(default="", compare=False)
    # A misspelt name and the names that it may stand for; `in_order` makes a hint of them.
    misspelt: tuple[str, Collection[str]] | None = field(default=None, compare=False)

    def suggesting(self, name: str, known: Collection[str]) -> "Diagnostic":
        return replace(self, misspelt=(name, known))

    def lenient(self, let_through: bool = True) -> "Diagnostic":
        """If iterion 0.20 lets this fault through, it is an error only under `dsl: 2`."""
        relaxed = let_through and self.span.source.profile < 2
        return replace(self, severity="warning") if relaxed else self

    def __str__(self) -> str:
        return f"{self.severity} [{self.code}]: {self.message}"

    def render(self) -> str:
        lines = [f"{self.span}: {self}", *_excerpt(self.span)]
        return "\n".join([*lines, f"  hint: {self.hint}"] if self.hint else lines)


Findings = Iterator[Diagnostic]


class Mistake(Exception):
    """Abandons the line or the file being read."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        self.diagnostic = diagnostic


def error(code: str, span: Span, message: str, hint: str = "") -> Diagnostic:
    return Diagnostic(code, "error", span, message, hint or REMEDIES.get(code, ""))


def warning(code: str, span: Span, message: str, hint: str = "") -> Diagnostic:
    return Diagnostic(code, "warning", span, message, hint or REMEDIES.get(code, ""))


def newer(code: str, span: Span, message: str, hint: str = "") -> Diagnostic:
    return error(code, span, message, hint).lenient()


def quoted(text: object) -> str:
    shown = str(text).replace("\n", "\\n")
    return f"'{shown if len(shown) <= 60 else shown[:57] + '...'}'"


def one_of(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} or {last}" if first else last


def in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Each diagnostic once, by file and place, with did-you-mean hints filled in."""
    found = list(dict.fromkeys(diagnostics))
    files = {name: n for n, name in enumerate(dict.fromkeys(d.span.source.name for d in found))}
    found.sort(key=lambda d: (files[d.span.source.name], d.span.start))
    spellers: dict[int, _Speller] = {}
    wanting = [(n, d.misspelt) for n, d in enumerate(found) if d.misspelt]
    for index, (name, known) in wanting[:MAX_SUGGESTIONS]:
        if id(known) not in spellers:
            spellers[id(known)] = _Speller(known)
        if guess := spellers[id(known)].closest(name):
            found[index] = replace(found[index], hint=f"did you mean '{guess}'?")
    return found


def closest(name: str, known: Collection[str]) -> str:
    return _Speller(known).closest(name)


class _Speller:
    """A typo leaves a name's start or its end intact, so only its neighbours are compared."""

    def __init__(self, known: Collection[str]) -> None:
        self.spellings = {name.lower(): name for name in known}
        self.orders = [(sorted(name[::step] for name in self.spellings), step) for step in (1, -1)]

    def closest(self, name: str) -> str:
        from difflib import get_close_matches

        name = name.lower()[:100]
        near: set[str] = set()
        for names, step in self.orders:
            at = bisect_left(names, name[::step])
            near.update(n[::step] for n in names[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS])
        return next((self.spellings[n] for n in get_close_matches(name, near, 1, 0.7)), "")


def _excerpt(span: Span) -> list[str]:
    line, column = span.begins
    lead = column - 1 if column < _EXCERPT_WIDTH - 20 else _EXCERPT_WIDTH // 2
    shown = span.source.text[span.start - lead : span.start - lead + _EXCERPT_WIDTH]
    shown = "".join(c if c.isprintable() else " " for c in shown.partition("\n")[0])
    if not span.source.text:
        return []
    carets = "^" * max(1, min(span.end - span.start, len(shown) - lead))
    return [f"  {line} | {shown}".rstrip(), f"  {' ' * len(str(line))} | {' ' * lead}{carets}"]
