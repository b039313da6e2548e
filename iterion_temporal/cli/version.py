"""`iterion version`."""

from importlib import metadata

from .output import emit


def version() -> None:
    """Print the installed version."""
    number = metadata.version("iterion-temporal")
    emit({"version": number}, number)
