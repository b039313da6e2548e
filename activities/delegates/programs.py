"""Choose an agent CLI's program, and sort its failures."""

import re
import shutil
import subprocess

from ..direct.failures import failure


def installed_program(name: str, oldest: tuple[int, ...], path: str | None = None) -> str | None:
    """The user's own, unless it is so old that it might ignore the hooks that enforce our rules."""
    if not (program := shutil.which(name, path=path)):
        return None
    try:
        said = subprocess.run([program, "--version"], capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.search(rb"(\d+)\.(\d+)\.(\d+)", said)
    return program if version and tuple(map(int, version.groups())) >= oldest else None


def code_for(status: int | None, message: str) -> str:
    """A provider's error means the same whichever backend met it. None: no reply came."""
    return failure("", status, message).code
