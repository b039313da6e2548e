"""Decide whether a node runs in the sandbox, and what it is told about file secrets."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from .engine.setup import Launch
from .errors import IterionError
from .lang.ir import Agent, Program, Sandbox, Tool

DEFAULT_VARIABLE = "ITERION_SANDBOX_DEFAULT"


def sandbox_for(
    launch: Launch, node_sandbox: Sandbox | None, env: Mapping[str, str]
) -> Sandbox | None:
    """None means the host. `--sandbox` decides, else the node, the workflow or the environment."""
    written = node_sandbox or launch.program.sandbox
    if launch.sandbox == "auto":
        return Sandbox(mode="auto", env=written.env if written else {})
    if launch.sandbox == "none":
        return None
    if written:
        return None if written.mode == "none" else written
    default = env.get(DEFAULT_VARIABLE, "").strip().lower()
    if default not in ("", "none", "auto"):
        raise IterionError(f"{DEFAULT_VARIABLE} must be auto or none, not {default!r}")
    return Sandbox(mode="auto") if default == "auto" else None


def check_sandbox(launch: Launch, env: Mapping[str, str]) -> None:
    """Refuse a run that would get less isolation than it asks for."""
    for bot in (launch.program, *launch.program.subbots.values()):
        asked = {f"workflow '{bot.name}'": bot.sandbox}
        for node in bot.nodes.values():
            if isinstance(node, Agent | Tool) and node.sandbox:
                asked[f"node '{node.name}'"] = node.sandbox
        for owner, written in asked.items():
            if (sandbox := sandbox_for(launch, written, env)) is None:
                continue
            if sandbox.demands:
                raise IterionError(
                    f"the sandbox of {owner} asks for {', '.join(sandbox.demands)}, which only a "
                    "container can give. Choose with --sandbox auto|none: auto isolates commands "
                    "with bubblewrap and ignores those settings, none runs them on this machine"
                )
            find_bubblewrap(env)


def find_bubblewrap(env: Mapping[str, str]) -> str:
    if found := shutil.which("bwrap", path=env.get("PATH")):
        return found
    raise IterionError(
        "the sandbox needs bubblewrap (Linux only), and `bwrap` is not on PATH. Choose with "
        "--sandbox auto|none: install it for auto, or pass none to run commands on this machine"
    )


def secret_paths(program: Program, private_folder: Path, sandboxed: bool) -> dict[str, str]:
    """Where commands find each file secret."""
    return {
        name: (secret.mount_path or f"/run/iterion/secrets/{name}")
        if sandboxed
        else str(private_folder / "secrets" / name)
        for name, secret in program.secrets.items()
        if secret.as_file
    }
