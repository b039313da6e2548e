"""Large values, addressed by their SHA-256. Every call here blocks."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from .errors import NodeError
from .files import write_durably

DIGEST = re.compile(r"[0-9a-f]{64}")


class Blobs(ABC):
    def put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        try:
            self._write(digest, data)
        except OSError as error:
            raise NodeError(f"cannot store {len(data):,} bytes in {self}: {error}") from error
        return digest

    def get(self, digest: str) -> bytes:
        try:
            if not DIGEST.fullmatch(digest):
                raise FileNotFoundError(digest)
            data = self._read(digest)
        except FileNotFoundError:
            raise NodeError(f"the blob {digest[:64]} is missing from {self}") from None
        except OSError as error:
            raise NodeError(f"cannot read the blob {digest} from {self}: {error}") from error
        if hashlib.sha256(data).hexdigest() != digest:
            raise NodeError(f"the blob {digest} in {self} is damaged")
        return data

    @abstractmethod
    def listing(self) -> Iterator[tuple[str, float]]:
        """Each digest, and when it was last put."""

    @abstractmethod
    def delete(self, digest: str) -> None: ...

    @abstractmethod
    def _write(self, digest: str, data: bytes) -> None: ...

    @abstractmethod
    def _read(self, digest: str) -> bytes: ...


class FolderBlobs(Blobs):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __str__(self) -> str:
        return str(self.folder)

    def listing(self) -> Iterator[tuple[str, float]]:
        for path in self.folder.glob("*"):
            if DIGEST.fullmatch(path.name):
                yield path.name, path.stat().st_mtime

    def delete(self, digest: str) -> None:
        (self.folder / digest).unlink(missing_ok=True)

    def _write(self, digest: str, data: bytes) -> None:
        path = self.folder / digest
        if path.is_file() and path.read_bytes() == data:  # else it mends a damaged one
            path.touch()  # `prune` spares what was put lately
        else:
            write_durably(path, data)

    def _read(self, digest: str) -> bytes:
        return (self.folder / digest).read_bytes()


def open_blobs(location: str | Path) -> Blobs:
    if str(location).startswith("s3://"):
        from .s3 import S3Blobs

        return S3Blobs(str(location))
    return FolderBlobs(Path(location).absolute())
