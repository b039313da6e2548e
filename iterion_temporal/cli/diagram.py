"""`iterion diagram`."""

from typing import Annotated

from typer import Option

from ..diagram import View, mermaid
from ..lang.compiler import load_program
from .flags import BotFile
from .output import emit


def diagram(
    file: BotFile,
    view: Annotated[View, Option(help="How much each node and edge says.")] = "compact",
    detailed: Annotated[bool, Option("--detailed", help="Short for --view detailed.")] = False,
    full: Annotated[bool, Option("--full", help="Short for --view full.")] = False,
) -> None:
    """Draw a bot as a Mermaid flowchart."""
    bot = load_program(file)
    assert bot.program
    view = "full" if full else "detailed" if detailed else view
    name, source = bot.program.name, mermaid(bot.program, view)
    header = f"%% ── Diagram of {' '.join(name.split())} ({view}) ──\n"  # a comment, to Mermaid
    document = {"file": bot.file, "workflow_name": name, "view": view, "mermaid": source}
    emit(document, header + source.rstrip())
