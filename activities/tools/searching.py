"""Tools that look through folders. They never follow a link out of the workspace."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated, Any

import re2
from pydantic import Field

from .bench import Bench, ToolError
from .definitions import tool

_MOST_LINES, _LONGEST_LINE, _SECONDS = 1000, 500, 30
_BULKY = ("node_modules", "__pycache__")
_WILDCARD = re.compile(r"[*?\[{]")
_GLOB_TOKEN = re.compile(r"\*\*/|\*\*|\[[^\]]+\]|\{[^{}]*\}|.", re.DOTALL)
_GLOB_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_QUIET = re2.Options()
_QUIET.log_errors = False


@tool("Find files by a pattern such as src/**/*.{ts,tsx}. Hidden folders must be named in it.")
def glob(bench: Bench, pattern: str, path: str = ".") -> str:
    segments = Path(path, pattern).parts or ("*",)
    fixed = list(takewhile(lambda segment: not _WILDCARD.search(segment), segments[:-1]))
    start, rest = bench.path(str(Path(*fixed))), "/".join(segments[len(fixed) :])
    matcher = _compiled(_translated(rest))
    depth = 0 if "**" in rest else rest.count("/") + 1
    entries = _walk(bench, start, depth, hidden="/." in f"/{rest}")
    found = (each for each in entries if matcher.fullmatch(os.fsencode(each.relative_to(start))))
    return _listed((_label(bench.shown(each), each) for each in found), "No file matches.")


@tool("Search files for a regular expression (RE2 syntax). Gives file:line:text.")
def grep(
    bench: Bench,
    pattern: str,
    path: str = ".",
    glob: Annotated[str, Field(description="Only files that match this, such as *.py")] = "",
) -> str:
    return _search(bench, pattern, path, glob)


@tool("Search files for a piece of text, ignoring case. Gives file:line:text.")
def search_codebase(bench: Bench, query: str, path: str = ".", glob: str = "") -> str:
    return _search(bench, f"(?i){re2.escape(query)}", path, glob)


@tool("List what a folder holds.")
def list_files(bench: Bench, path: str = ".", recursive: bool = False) -> str:
    entries = _walk(bench, _folder(bench, path), 0 if recursive else 1)
    return _listed((_label(bench.shown(each), each) for each in entries), "The folder is empty.")


@tool("Show a folder and those below it as a tree.")
def tree(bench: Bench, path: str = ".", depth: Annotated[int, Field(ge=1)] = 3) -> str:
    start = _folder(bench, path)
    lines = (
        "  " * (len(each.parts) - len(start.parts) - 1) + _label(each.name, each)
        for each in _walk(bench, start, depth)
    )
    return _listed(lines, "The folder is empty.")


def _search(bench: Bench, pattern: str, path: str, only: str) -> str:
    start, expression = bench.path(path), _compiled(f"(?m){pattern}")
    wanted = _compiled(_translated(f"**/{only or '*'}"))
    files = [start] if start.is_file() else _walk(bench, _folder(bench, path), 0)

    def hits() -> Iterator[str]:
        for file in files:
            with suppress(ToolError, OSError):  # a folder, a binary file, a link that leads out
                real = bench.path(str(file)) if file.is_symlink() else file
                if not wanted.fullmatch(os.fsencode(file)) or not real.is_file():
                    continue
                data = bench.read_bytes(real).removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
                if expression.search(data) and not bench.conceals(real):
                    for number, line in _matching_lines(expression, bench.read_text(real)):
                        yield f"{bench.shown(file)}:{number}:{line[:_LONGEST_LINE]}"

    return _listed(hits(), "Nothing matches.")


def _matching_lines(expression: Any, text: str) -> Iterator[tuple[int, str]]:
    data, position, number = text.replace("\r\n", "\n").encode(), 0, 1
    while position < len(data) and (found := expression.search(data, position)):
        start = data.rfind(b"\n", 0, found.start()) + 1
        end = data.find(b"\n", found.start()) % (len(data) + 1)
        number += data.count(b"\n", position, start)
        yield number, data[start:end].decode()
        position, number = end + 1, number + 1


def _folder(bench: Bench, path: str) -> Path:
    if not (folder := bench.path(path)).is_dir():
        raise ToolError(f"{path} is no folder")
    return folder


def _walk(bench: Bench, start: Path, depth: int, hidden: bool = False) -> Iterator[Path]:
    """Files and folders, depth first and by name. A `depth` of 0 has no limit."""
    deadline, pending = time.monotonic() + _SECONDS, [(start, 0)]
    while pending:
        if time.monotonic() > deadline:
            raise TimeoutError
        path, level = pending.pop()
        if level:
            yield path
            skipped = path.name in (".git", *_BULKY) or (path.name[0] == "." and not hidden)
            if level == depth or skipped or path.is_symlink() or not path.is_dir():
                continue
        with suppress(ToolError, OSError):
            names = sorted(os.listdir(bench.path(str(path))), reverse=True)
            pending += [(path / name, level + 1) for name in names]


def _listed(lines: Iterable[str], if_none: str) -> str:
    found: list[str] = []
    try:
        found.extend(islice(lines, _MOST_LINES + 1))
    except TimeoutError:
        found.append(f"[Stopped after {_SECONDS} s; narrow the search]")
    if len(found) > _MOST_LINES:
        found[-1] = f"[Stopped at {_MOST_LINES} lines; narrow the search]"
    return "\n".join(found) or if_none


def _label(name: str, path: Path) -> str:
    return f"{name}/" if path.is_dir() else name


def _translated(pattern: str) -> str:
    def meaning(token: re.Match[str]) -> str:
        text = token[0]
        if text[0] == "{" and text[1:]:
            return f"(?:{'|'.join(map(_translated, text[1:-1].split(',')))})"
        if text[0] == "[" and text[1:]:
            return text.replace("[!", "[^", 1)
        return _GLOB_MEANINGS.get(text) or str(re2.escape(text))

    return _GLOB_TOKEN.sub(meaning, pattern)


def _compiled(pattern: str) -> Any:
    try:
        return re2.compile(pattern.encode(), _QUIET)
    except re2.error as error:
        raise ToolError(f"cannot use the pattern: {os.fsdecode(error.args[0])}") from None
