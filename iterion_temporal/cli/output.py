"""How commands speak: one JSON document or plain text on stdout, everything else on stderr."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

StoreDir = Annotated[
    Path | None,
    typer.Option(help="The store. Default: $ITERION_STORE_DIR, else .iterion/ in the project."),
]
RunId = Annotated[str, typer.Option(help="The run's id.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass
class Mode:
    json: bool = False


mode = Mode()


def printable(text: str) -> str:
    """Text from a model or a command must not be able to drive the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text.replace("\r\n", "\n"))


def emit(document: Any, text: str) -> None:
    """Print a command's result. A command calls this once."""
    print(json.dumps(document, indent=2, ensure_ascii=False) if mode.json else printable(text))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def titled(title: str, rows: Mapping[str, object]) -> str:
    """A heading over aligned `Key: value` lines. Empty values are left out."""
    shown = {f"{key}:": value for key, value in rows.items() if value not in (None, "")}
    width = max(map(len, shown), default=0)
    return "\n".join([f"── {title} ──", *(f"{k:<{width}} {v}" for k, v in shown.items())])


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
