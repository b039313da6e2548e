"""Point the real agent CLIs, as their SDKs bundle them, at the scripted server and nowhere else."""

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass

import platformdirs
import psutil
import pytest

QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
}


@dataclass(frozen=True)
class Backend:
    """What a script has to say differently to each backend."""

    name: str
    model: str
    shell_tool: str
    shell_argument: str
    own_prefix: str = ""

    def shell(self, *commands):
        calls = [{"name": self.shell_tool, "input": {self.shell_argument: c}} for c in commands]
        return {"tool_calls": calls}

    def own(self, tool, **arguments):
        return {"tool_calls": [{"name": self.own_prefix + tool, "input": arguments}]}


CLAW = Backend("claw", "anthropic/claude-sonnet-4-6", "bash", "command")
CLAUDE = Backend("claude_code", "claude-sonnet-4-6", "Bash", "command", "mcp__iterion__")
CODEX = Backend("codex", "gpt-5.4-mini", "exec_command", "cmd")


def only(backend):
    """For a test of one CLI's feature, or of logic that both share."""
    return pytest.mark.parametrize("cli", [backend], ids=[backend.name], indirect=True)


@contextmanager
def using(backend, iterion):
    # Codex does not set up its sandbox for a home inside the temporary folder.
    cache = platformdirs.user_cache_path("iterion-temporal", ensure_exists=True)
    with tempfile.TemporaryDirectory(dir=cache, ignore_cleanup_errors=True) as home:
        iterion.env |= QUIET | {"BACKEND": backend.name, "MODEL": backend.model, "CODEX_HOME": home}
        yield backend


def agent_processes(folder):
    """The processes of the one agent that works in `folder`: its wrapper and all below that."""
    found = [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if (process.info["cwd"] or "").startswith(str(folder))
        and "delegates.child" in " ".join(process.info["cmdline"] or ())
    ]
    return {*found, *(child for process in found for child in process.children(recursive=True))}
