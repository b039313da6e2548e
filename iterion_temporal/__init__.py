"""Run iterion `.bot` workflows durably on Temporal. The names here load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .client import Client as Client
    from .errors import IterionError as IterionError
    from .lang.compiler import compile_path as compile_path
    from .lang.compiler import compile_source as compile_source
    from .lang.ir import Budget as Budget
    from .launching import Options as Options
    from .resuming import ResumeOptions as ResumeOptions
    from .run_info import RunInfo as RunInfo
    from .runs import Run as Run
    from .worker import IterionPlugin as IterionPlugin

_MODULES = {
    "Budget": "lang.ir",
    "Client": "client",
    "IterionError": "errors",
    "IterionPlugin": "worker",
    "Options": "launching",
    "ResumeOptions": "resuming",
    "Run": "runs",
    "RunInfo": "run_info",
    "compile_path": "lang.compiler",
    "compile_source": "lang.compiler",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
