"""Commands and scripts: rendered so that values stay data, and run once, apart from the worker."""

from ..receipts import once_marker
from .detached import Finished, run_detached
from .interpreters import run_shell

__all__ = ["Finished", "once_marker", "run_detached", "run_shell"]
