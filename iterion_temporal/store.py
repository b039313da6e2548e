"""Where a project's runs keep what does not belong in Temporal's history."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import platformdirs

from .blobs import Blobs, open_blobs


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def locate(cls, given: Path | None = None) -> "Store":
        if chosen := given or os.environ.get("ITERION_STORE_DIR"):
            return cls(Path(chosen).expanduser().resolve())
        here = Path.cwd()
        # ~/.iterion belongs to iterion itself.
        projects = [folder for folder in (here, *here.parents) if folder != Path.home()]
        for marker in (".iterion", ".git"):
            for folder in projects:
                if (folder / marker).exists():
                    return cls(folder / ".iterion")
        return cls(here / (".iterion-temporal" if here == Path.home() else ".iterion"))

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (ignore := self.root / ".gitignore").exists():
            self.root.chmod(0o700)
            ignore.write_text("*\n")

    @cached_property
    def blobs(self) -> Blobs:
        return open_blobs(os.environ.get("ITERION_BLOBS") or self.root / "blobs")

    @property
    def receipts(self) -> Path:
        return self.root / "receipts"

    @property
    def worktrees(self) -> Path:
        return self.root / "worktrees"

    @cached_property
    def private(self) -> Path:
        """For whatever may hold a secret: in the user's state folder, outside any project."""
        name = hashlib.sha256(bytes(self.root)).hexdigest()[:16]
        return platformdirs.user_state_path("iterion-temporal") / name


@lru_cache(maxsize=1024)
def run_folder_name(run_id: str) -> str:
    """A run id as one safe path component. Scheduled runs have ids with colons in them."""
    safe = "".join(c if c.isascii() and (c.isalnum() or c in "-_") else "_" for c in run_id)
    if safe == run_id and len(safe) <= 100:
        return safe
    return f"{safe[:80]}-{hashlib.sha256(run_id.encode()).hexdigest()[:12]}"
