"""Find the command that was asked for, import only that one, and report its errors."""

import os
import sys
from importlib import import_module

import typer

from ..errors import IterionError
from .dotenv_file import load_nearest
from .output import emit, mode, note

# Command name -> module. The module has a function, or a Typer group, of the same name.
COMMANDS = {
    "init": "scaffold",
    "validate": "validate",
    "diagram": "diagram",
    "run": "run",
    "resume": "resume",
    "cancel": "resume",
    "inspect": "inspect",
    "report": "report",
    "export": "export",
    "replay": "replay",
    "fork": "fork",
    "schedule": "schedule",
    "prune": "prune",
    "bundle": "bundle",
    "up": "service",
    "down": "service",
    "worker": "service",
    "mcp": "mcp",
    "lsp": "lsp",
    "version": "version",
}
_SPELLINGS = {"--version": "version", "--auto-merge": "--auto-merge=true"}


def build_app(wanted: str) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)

    @app.callback()
    def iterion() -> None:
        """Run .bot workflows durably on Temporal. Every command takes --json."""

    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        command = getattr(import_module(f".{COMMANDS[name]}", __package__), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def run_command() -> None:
    arguments = [argument for argument in sys.argv[1:] if argument != "--json"]
    mode.json = len(arguments) < len(sys.argv) - 1
    arguments = [_SPELLINGS.get(argument, argument) for argument in arguments]
    try:
        load_nearest()
        _validate_directly(arguments)
        app = build_app(arguments[0] if arguments else "")
        sys.exit(app(arguments or ["--help"], prog_name="iterion", standalone_mode=False))
    except IterionError as error:
        _fail(str(error), error.exit_code)
    except typer.TyperException as error:
        _fail(error.format_message(), 1)
    except typer.Abort:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)  # the reader has gone, so flushing at exit would only fail again
    except (OSError, UnicodeError) as error:
        _fail(str(error), 1)


def _validate_directly(arguments: list[str]) -> None:
    """Typer loads pydantic to read any argument, which takes as long as checking a large bot."""
    match [argument for argument in arguments if argument != "--strict"]:
        case ["validate", path] if not path.startswith("-"):
            from .validate import validate

            validate(path, strict="--strict" in arguments)
            sys.exit()


def _fail(message: str, exit_code: int) -> None:
    if mode.json:
        emit({"error": message}, "")
    else:
        note(f"error: {message}")
    sys.exit(exit_code)
