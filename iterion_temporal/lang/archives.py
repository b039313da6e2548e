"""Open a `.botz` archive into the user's cache."""

import gzip
import hashlib
import os
import shutil
import tarfile
import tempfile
import zlib
from pathlib import Path, PurePosixPath

from platformdirs import user_cache_path

from ..errors import BadInput
from .source import Unreadable

_LIMITS = {"ITERION_BUNDLE_MAX_BYTES": 256 * 2**20, "ITERION_BUNDLE_MAX_ENTRIES": 10_000}
_ENTRY_OVERHEAD = 4096  # headers and padding


def extract(archive: Path) -> Path:
    """The folder that holds the archive's content, named by the hash of the uncompressed tar."""
    max_bytes, max_entries = map(_limit, _LIMITS)
    try:
        digest = _hash(archive, max_bytes + (max_entries + 8) * _ENTRY_OVERHEAD)
        folder = user_cache_path("iterion-temporal") / "bundles" / digest[:2] / digest
        if not (folder / "main.bot").is_file():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _unpack(archive, Path(scratch, "bundle"), max_bytes, max_entries)
                _publish(Path(scratch, "bundle"), folder)
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as fault:
        raise Unreadable(f"it cannot be opened as a gzipped tar: {fault}") from None
    return folder


def _limit(name: str) -> int:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise BadInput(f"{name} must be a whole number, not '{text}'")
    return int(text or _LIMITS[name])


def _hash(archive: Path, limit: int) -> str:
    digest = hashlib.sha256()
    with gzip.open(archive) as tar:
        while chunk := tar.read(2**20):
            digest.update(chunk)
            if tar.tell() > limit:
                raise Unreadable("it unpacks to more than ITERION_BUNDLE_MAX_BYTES allows")
    return digest.hexdigest()


def _unpack(archive: Path, folder: Path, max_bytes: int, max_entries: int) -> None:
    with tarfile.open(archive, "r:gz") as tar:
        for count, entry in enumerate(tar, 1):
            name = PurePosixPath(entry.name)
            max_bytes -= entry.size
            if name.is_absolute() or ".." in name.parts:
                raise Unreadable(f"its entry '{entry.name}' leads outside the bundle")
            if not (entry.isfile() or entry.isdir()):
                raise Unreadable(f"its entry '{entry.name}' is neither a file nor a folder")
            if max_bytes < 0:
                raise Unreadable("it unpacks to more than ITERION_BUNDLE_MAX_BYTES allows")
            if count > max_entries:
                raise Unreadable("it has more entries than ITERION_BUNDLE_MAX_ENTRIES allows")
            target = folder / name
            (target.parent if entry.isfile() else target).mkdir(parents=True, exist_ok=True)
            if content := tar.extractfile(entry):
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
                target.chmod(0o755 if entry.mode & 0o100 else 0o644)
    if not (folder / "main.bot").is_file():
        raise Unreadable("it has no main.bot at its root")


def _publish(unpacked: Path, folder: Path) -> None:
    try:
        unpacked.rename(folder)
    except OSError:
        # Another process was first, or a cache cleaner took some of the files.
        shutil.copytree(unpacked, folder, dirs_exist_ok=True, copy_function=os.replace)
