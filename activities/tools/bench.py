"""What a tool call works with: the folders that it may touch, and the bounds of its output."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from iterion_temporal.lang.ir import Agent, Json, Sandbox
from iterion_temporal.sandboxing import sandbox_for
from iterion_temporal.secrets import Secrets

from ..context import Plan, StepContext
from ..memory import memory_folder
from ..messages import well_formed

MODEL_LIMIT = 100_000
_LARGEST_FILE = 64 * 2**20
_Access = Literal["none", "read", "write"]


class ToolError(Exception):
    """The call failed. An agent is told why and goes on."""


@dataclass(frozen=True)
class Bench:
    context: StepContext
    speaker: Agent | None = None  # None for a tool node
    limit: int = MODEL_LIMIT  # characters of output
    conceals: Callable[[Path], bool] = lambda _: False

    @property
    def plan(self) -> Plan:
        return self.context.plan

    @cached_property
    def root(self) -> Path:
        return self.plan.work_dir.resolve()

    @property
    def sandbox(self) -> Sandbox | None:
        node = self.speaker or self.context.node
        return sandbox_for(self.plan.launch, getattr(node, "sandbox", None), self.plan.env)

    def path(self, given: str, *, writing: bool = False) -> Path:
        """Where `given` really leads, links followed. The innermost known folder decides."""
        path = Path(os.path.realpath(self.root / given))
        folders = (folder for folder in (path, *path.parents) if folder in self._access)
        folder = next(folders, None)
        if folder is None or self._access[folder] == "none":
            raise ToolError(f"{given} is outside the workspace, {self.root}")
        # git runs what its own folder tells it to, so writing there would be running commands.
        in_git = ".git" in map(str.lower, path.relative_to(folder).parts)
        if writing and (self._access[folder] == "read" or in_git):
            raise ToolError(f"{given} can be read but not changed")
        return path

    def shown(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def read_bytes(self, path: Path) -> bytes:
        if not path.is_file():
            raise ToolError(
                f"{self.shown(path)} {'is no file' if path.exists() else 'does not exist'}"
            )
        if path.stat().st_size > _LARGEST_FILE:
            raise ToolError(f"{self.shown(path)} is larger than {_LARGEST_FILE >> 20} MiB")
        return path.read_bytes()

    def read_text(self, path: Path) -> str:
        """Secrets are hidden in the whole, as a part of one would not be recognised."""
        if b"\0" in (data := self.read_bytes(path))[:8192]:
            raise ToolError(f"{self.shown(path)} is not a text file")
        return self.hidden(data.decode("utf-8-sig", "replace"))

    def hidden(self, text: str) -> str:
        return well_formed(self.plan.secrets.hide(text))

    def clipped(self, text: str, limit: int = 0) -> str:
        """Without secrets, and without its middle if it is too long."""
        text, limit = self.hidden(text), limit or self.limit
        if len(text) <= limit:
            return text
        note = f"\n[… {len(text) - limit:,} characters left out …]\n"
        return text[: limit // 2] + note + text[-(limit // 2) :]

    def revealed_for(self, host: str, value: Json) -> Json:
        """What leaves the machine gets only declared secrets, and only those meant for `host`."""
        known = self.plan.secrets.values
        permitted = {
            name: known.get(name, "")
            for name, secret in self.plan.program.secrets.items()
            if not secret.hosts
            or any(f".{host}".endswith(f".{h.lstrip('*.')}") for h in secret.hosts)
        }
        self.plan.secrets.reveal(value)  # refuses a secret whose sinks exclude agents
        return Secrets(permitted).reveal(value)

    @cached_property
    def _access(self) -> dict[Path, _Access]:
        """A later entry for the same folder wins."""
        plan, worktree = self.plan, self.plan.setup.worktree
        places: list[tuple[str | Path | None, _Access]] = [
            (plan.store.root, "none"),
            (plan.store.private.parent, "none"),
            (plan.folders.get("ATTACHMENTS_DIR"), "read"),
            (plan.folders.get("PROJECT_SCRATCH_DIR"), "write"),
            (plan.folders.get("PROJECT_MEMORY_DIR"), "write"),
            (worktree.path if worktree else None, "write"),
        ]
        if plan.program.bundle and not Path(plan.program.folder).is_relative_to(self.root):
            places.append((plan.program.folder, "read"))
        if self.speaker and (memory := self.speaker.memory):
            places.append((memory_folder(plan, memory), "write" if memory.write else "read"))
        places.append((self.root, "write"))
        return {Path(folder).resolve(): allowed for folder, allowed in places if folder}
