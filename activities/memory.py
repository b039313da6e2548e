"""An agent's memory: Markdown files that outlive the run. Every call here blocks."""

from contextlib import suppress
from pathlib import Path

import yaml

from iterion_temporal.engine.values import as_text
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Memory
from iterion_temporal.store import run_folder_name

from .context import Plan


def memory_folder(plan: Plan, memory: Memory) -> Path:
    space = Path(plan.folders["PROJECT_MEMORY_DIR"])
    if memory.visibility == "bot":
        space = space / "bots" / run_folder_name(plan.program.name)
    elif memory.visibility not in ("", "project"):
        space = plan.store.private.parent / "memory" / memory.visibility
    folder = (space / memory.scope).resolve()
    if not folder.is_relative_to(space.resolve()):
        raise NodeError(f"the memory scope '{memory.scope}' leaves the memory folder")
    return folder


def recall(plan: Plan, memory: Memory) -> str:
    """An index of the files, and the whole of those that match `autoload`."""
    folder = memory_folder(plan, memory)
    files = [path for path in sorted(folder.rglob("*.md")) if _is_inside(path, folder)]
    texts = {path: path.read_text("utf-8-sig", "replace") for path in files}
    index = [f"- {path.relative_to(folder)}: {_describe(text)}" for path, text in texts.items()]
    patterns = [pattern for pattern in memory.autoload if pattern.strip("./") and pattern[0] != "/"]
    loaded = {path for pattern in patterns for path in folder.glob(pattern)}
    sections = [
        f"### {path.relative_to(folder)}\n{texts[path]}" for path in files if path in loaded
    ]
    opening = "## Memory\nNotes kept from earlier runs, reached through the memory tools."
    return "\n\n".join([opening, "\n".join(index) or "There are none yet.", *sections])


def _is_inside(path: Path, folder: Path) -> bool:
    return path.is_file() and path.resolve().is_relative_to(folder)


def _describe(text: str) -> str:
    front: object = None
    if text.startswith("---\n"):
        with suppress(yaml.YAMLError):
            front = yaml.load(text[4:].partition("\n---")[0], yaml.BaseLoader)
    about = front if isinstance(front, dict) else {}
    heading = next((line[2:] for line in text.splitlines() if line.startswith("# ")), "")
    details = (about.get("title") or heading, about.get("tags"), about.get("description"))
    return " | ".join(as_text(detail)[:300] for detail in details if detail)
