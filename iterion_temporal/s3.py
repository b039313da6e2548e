"""Blobs in an S3 bucket. Credentials, region and endpoint come from the AWS_* variables."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from obstore.exceptions import BaseError
from obstore.store import S3Store

from .blobs import DIGEST, Blobs
from .errors import BadInput


class S3Blobs(Blobs):
    def __init__(self, url: str) -> None:
        self._url = url
        try:
            # The default of three minutes would hide an outage; a failed step can be resumed.
            self._bucket = S3Store.from_url(
                url, retry_config={"retry_timeout": timedelta(seconds=30)}
            )
        except (BaseError, ValueError) as error:
            raise BadInput(f"ITERION_BLOBS={url}: {_first_line(error)}") from error

    def __str__(self) -> str:
        return self._url

    def listing(self) -> Iterator[tuple[str, float]]:
        with _as_os_error():
            for page in self._bucket.list():
                for entry in page:
                    if DIGEST.fullmatch(entry["path"]):
                        yield entry["path"], entry["last_modified"].timestamp()

    def delete(self, digest: str) -> None:
        with _as_os_error():
            self._bucket.delete(digest)

    def _write(self, digest: str, data: bytes) -> None:
        with _as_os_error():
            self._bucket.put(digest, data)

    def _read(self, digest: str) -> bytes:
        with _as_os_error():
            return bytes(self._bucket.get(digest).bytes())


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
        raise kind(_first_line(error)) from error


def _first_line(error: Exception) -> str:
    """obstore appends a dump of its Rust error."""
    return str(error).partition("\n")[0]
