"""Give commands the secrets that are declared `as: file`."""

import os
from pathlib import Path

from iterion_temporal.errors import NodeError
from iterion_temporal.files import write_durably
from iterion_temporal.sandboxing import secret_paths

from ..context import Plan


def provide_secret_files(plan: Plan, sandboxed: bool) -> dict[str, str]:
    """Bring the files up to date, and return the variables that name them. Blocks."""
    if not plan.program.secrets:
        return {}
    variables = {}
    seen_as = secret_paths(plan.program, plan.private, sandboxed)
    for name, path in secret_paths(plan.program, plan.private, sandboxed=False).items():
        secret, file = plan.program.secrets[name], Path(path)
        if data := os.fsencode(plan.secrets.values.get(name, "")):
            if not file.is_file() or file.read_bytes() != data:
                write_durably(file, data)
            if secret.env:
                variables[secret.env] = seen_as[name]
        elif secret.optional:
            file.unlink(missing_ok=True)
        else:
            raise NodeError(
                f"the file secret '{name}' has no value; give it one, or add `optional: true`"
            )
    return variables
