"""The `iterion` command."""

import atexit
import gc


def main() -> None:
    # Imports make no garbage, and searching them for it, also on exit, takes a third of a command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from .app import run_command

    run_command()
