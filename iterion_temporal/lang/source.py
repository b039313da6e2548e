"""Source texts, places in them, and the reading of a bot's files."""

import hashlib
import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

MAX_FILE_BYTES = 10 * 2**20


@dataclass(eq=False)
class Source:
    name: str  # as shown to the user
    text: str
    path: Path | None = None
    profile: int = 1  # the file's `dsl:` header
    undecodable: bool = False

    @classmethod
    def of(cls, name: str, data: bytes, path: Path | None) -> "Source":
        text = data.decode("utf-8-sig", "replace")
        undecodable = text.count("\ufffd") > data.count("\ufffd".encode())
        return cls(name, text.replace("\r\n", "\n"), path, undecodable=undecodable)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column, both from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def find(self, text: str) -> "Span":
        """The first place where `text` stands, else the start of the file."""
        start = self.text.find(text)
        return Span(self, start, start + len(text)) if start >= 0 else Span(self, 0, 0)


class Span(NamedTuple):
    """`source.text[start:end]`."""

    source: Source
    start: int
    end: int

    @property
    def begins(self) -> tuple[int, int]:
        return self.source.position(self.start)

    @property
    def ends(self) -> tuple[int, int]:
        return self.source.position(self.end)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def __str__(self) -> str:
        line, column = self.begins
        return f"{self.source.name}:{line}:{column}"


class Unreadable(Exception):
    """A file cannot be used. The message gives the reason but not the path."""


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """At most `limit + 1` bytes, so that the caller can tell that there were too many."""
    try:
        if path.exists() and not path.is_file():
            raise Unreadable("it is not a regular file")
        with path.open("rb") as file:
            return file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from None


def read_source(path: Path, limit: int = MAX_FILE_BYTES) -> Source:
    data = read_bytes(path, limit)
    if len(data) > limit:
        raise Unreadable(f"it is larger than {limit // 1024:,} KiB")
    return Source.of(str(path), data, path)


class Fingerprint:
    """A hash of the sources that make up a program. Moving their folder does not change it."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._empty = True

    def add(self, source: Source) -> Source:
        if not self._empty:
            self._hash.update(f"\0{Path(source.name).name!a}\0".encode())
        self._hash.update(source.text.encode())
        self._empty = False
        return source

    def __str__(self) -> str:
        return self._hash.hexdigest()
