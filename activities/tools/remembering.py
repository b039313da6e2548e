"""The tools of an agent's `memory:`."""

from pathlib import Path

from ..memory import memory_folder
from .bench import Bench, ToolError
from .definitions import tool
from .writing import commit

_LARGEST = 2 * 2**20


@tool("Read a file of your memory.")
def memory_read(bench: Bench, path: str) -> str:
    return bench.read_text(_place(bench, path))


@tool("List the files of your memory.")
def memory_list(bench: Bench, path: str = ".") -> str:
    files = (file for file in sorted(_place(bench, path).rglob("*")) if file.is_file())
    folder = _place(bench, ".")
    return "\n".join(str(file.relative_to(folder)) for file in files) or "There are none."


@tool("Write a Markdown file (*.md) of your memory, for later runs. It is replaced.", writes=True)
def memory_write(bench: Bench, path: str, content: str) -> str:
    if len(content.encode()) > _LARGEST:
        raise ToolError(f"a memory file holds at most {_LARGEST >> 20} MiB")
    commit(bench, lambda: {_place(bench, path): content})
    return f"Wrote {path}"


def _place(bench: Bench, path: str) -> Path:
    assert bench.speaker and bench.speaker.memory  # only then are these tools offered
    folder = memory_folder(bench.plan, bench.speaker.memory)
    if not (place := (folder / path).resolve()).is_relative_to(folder):
        raise ToolError(f"{path} is outside your memory")
    return place
