"""Read a unified diff and apply it to text. Hunks are placed by their lines, not their numbers."""

import re
from dataclasses import dataclass, field

from .bench import ToolError

_HUNK = re.compile(r"@@(?: -(\d+)(?:,(\d+))?)?")
_GAP = re.compile(r"\n{1,3}(?=\n(?:diff |@@|--- .*\n\+\+\+ ))")  # models space out the parts


@dataclass
class Hunk:
    line: int  # where it claims to start, counted from 0
    old: list[str] = field(default_factory=list)  # each with its line end
    new: list[str] = field(default_factory=list)


@dataclass
class FileDiff:
    source: str | None  # None if the file is new
    target: str | None  # None if it is deleted
    hunks: list[Hunk] = field(default_factory=list)


def parse_diff(text: str) -> list[FileDiff]:
    lines = _GAP.sub("", text.replace("\r\n", "\n")).rstrip("\n").split("\n")
    diffs: list[FileDiff] = []
    sides: list[list[str]] = []
    hunk, index = None, 0
    while index < len(lines):
        line, following = lines[index], [*lines[index + 1 : index + 3], "", ""]
        if line[:4] == "--- " and following[0][:4] == "+++ " and following[1][:2] == "@@":
            diffs.append(FileDiff(_path(line, "a/"), _path(following[0], "b/")))
            index += 1
        elif diffs and (header := _HUNK.match(line)):
            hunk = Hunk(int(header[1] or 1) - (header[2] != "0"))
            diffs[-1].hunks.append(hunk)
        elif line.startswith(
            ("rename from ", "copy from ", "Binary files ", "GIT binary", "old mode")
        ):
            raise ToolError(f"patch changes only text, and cannot do this: {line}")
        elif line.startswith("diff "):
            hunk = None
        elif hunk and line[:1] == "\\":  # "No newline at end of file"
            for side in sides:
                side[-1] = side[-1].removesuffix("\n")
        elif hunk and line[:1] in " -+":
            sides = {"-": [hunk.old], "+": [hunk.new]}.get(line[:1], [hunk.old, hunk.new])
            for side in sides:
                side.append(f"{line[1:]}\n")
        elif hunk:
            raise ToolError(f"line {index + 1} of the patch starts with none of ' ', '-' and '+'")
        index += 1
    if not diffs:
        raise ToolError("this is no unified diff: it needs '--- a/path', '+++ b/path' and '@@'")
    return diffs


def apply_hunks(text: str, hunks: list[Hunk], name: str) -> str:
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    bare = [line.rstrip("\r\n") for line in lines]
    ending = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    result, position = [], 0
    for number, hunk in enumerate(hunks, 1):
        old = [line.rstrip("\n") for line in hunk.old]
        starts = range(position, len(lines) - len(old) + 1)
        places = [
            i for i in starts if not old or (bare[i] == old[0] and bare[i : i + len(old)] == old)
        ]
        if not places:
            raise ToolError(f"hunk {number} does not match {name}; nothing was changed")
        if len(places) > 1 and hunk.line not in places:
            raise ToolError(f"hunk {number} matches {name} in several places; give more context")
        start = hunk.line if hunk.line in places else places[0]
        result += lines[position:start] + [line.replace("\n", ending) for line in hunk.new]
        position = start + len(old)
    result += lines[position:]
    return "".join(
        [line if line[-1:] == "\n" else line + ending for line in result[:-1]] + result[-1:]
    )


def _path(header: str, prefix: str) -> str | None:
    path = header[4:].partition("\t")[0].strip().strip('"')
    return None if path == "/dev/null" else path.removeprefix(prefix)
