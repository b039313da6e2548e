"""Tools that read one file."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from ..messages import Image, Parts
from .bench import Bench, ToolError
from .definitions import tool

_SKILL_FOLDERS = (".claude/skills", ".agents/skills", ".codex/skills", "skills")


@tool("Read a text file. A long one comes in parts.")
def read_file(
    bench: Bench,
    path: str,
    offset: Annotated[int, Field(ge=0, description="The first line, counted from 1")] = 1,
    limit: Annotated[int, Field(ge=0, description="How many lines; 0 for all")] = 0,
) -> str:
    text, first = bench.read_text(bench.path(path)), max(offset, 1)
    if first > 1 or limit:
        lines = text.split("\n")
        if first > len(lines):
            raise ToolError(f"{path} ends before line {first}")
        text = "\n".join(lines[first - 1 :][: limit or None])
    room = bench.limit - 100
    if len(text) <= room:
        return text
    part = text[: text.rfind("\n", 0, room) + 1] or f"{text[:room]} [… the line goes on]\n"
    following = first + part.count("\n")
    return f"{part}[There is more: read on with offset={following}]"


@tool("Look at a PNG, JPEG, GIF or WebP image.")
def read_image(bench: Bench, path: str) -> Parts:
    if not (file := bench.path(path)).is_file():
        raise ToolError(f"{path} is no file")
    return (path, Image.read(file))


@tool("Load a skill: written instructions for a kind of task. An empty name lists the skills.")
def skill(bench: Bench, skill: str = "", args: str = "") -> str:
    found: dict[str, Path] = {}
    for folder in reversed(_SKILL_FOLDERS):
        found |= {file.stem: file for file in (bench.root / folder).glob("*.md")}
        found |= {file.parent.name: file for file in (bench.root / folder).glob("*/SKILL.md")}
    listing = f"The skills are: {', '.join(sorted(found)) or 'none'}"
    if not skill:
        return listing
    if not (file := found.get(skill.lstrip("/"))):
        raise ToolError(f"there is no skill '{skill}'. {listing}")
    if bench.conceals(file):
        raise ToolError(f"a permission rule withholds {bench.shown(file)}")
    text = f"From {bench.shown(file)}:\n\n{bench.read_text(bench.path(str(file)))}"
    return f"{text}\n\nArguments: {args}" if args else text


@tool("Write down your plan as a list of tasks, each with its status, to keep track of the work.")
def todo_write(bench: Bench, todos: list[dict[str, str] | str]) -> str:
    return f"Noted {len(todos)} tasks."
