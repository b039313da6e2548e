"""`iterion init`."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument

from .output import emit, titled

_BOT = "hello.bot"
_ENV_EXAMPLE = """\
# Copy this file to .env and fill in what your bots use. hello.bot needs none of it.
# ANTHROPIC_API_KEY=
# OPENAI_API_KEY=

# Any OpenAI-compatible server, such as Ollama:
# OPENAI_BASE_URL=http://localhost:11434/v1
"""


def init(
    dir: Annotated[Path, Argument(help="Made if it is missing.")] = Path("."),
) -> None:
    """Start a project with a small bot that needs no key. Existing files are kept."""
    contents = {
        _BOT: (files(__package__) / _BOT).read_text("utf-8"),
        ".env.example": _ENV_EXAMPLE,
        ".gitignore": ".iterion/\n.env\n",
    }
    dir.mkdir(parents=True, exist_ok=True)
    created, skipped = [], []
    for name, text in contents.items():
        try:
            with open(dir / name, "x", encoding="utf-8") as file:
                file.write(text)
            created.append(name)
        except FileExistsError:
            skipped.append(name)
    rows = {"Created": ", ".join(created), "Kept": ", ".join(skipped)}
    parts = [titled(f"Project in {dir.resolve()}", rows)]
    if ".gitignore" in skipped:
        parts.append("Make sure that .gitignore lists .env, which will hold your keys.")
    parts.append(f"Next:\n  {shlex.join(['iterion', 'run', str(dir / _BOT)])}")
    document = {"dir": str(dir.resolve()), "files_created": created, "files_skipped": skipped}
    emit(document, "\n\n".join(parts))
