"""`iterion lsp`."""

import gc
from importlib.util import find_spec
from typing import Annotated

import typer

from ..errors import IterionError


def lsp(
    # Editors pass it to any server that they start.
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,
) -> None:
    """Serve an editor over stdin and stdout, by the Language Server Protocol."""
    if not find_spec("pygls"):
        raise IterionError("the language server is an extra: pip install 'iterion-temporal[lsp]'")
    from ..lsp.server import server

    gc.freeze()  # so that no keystroke waits for a search of the modules
    server.start_io()
