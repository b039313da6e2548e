"""Find the blobs that histories name, and those that these blobs name in turn."""

import re
from collections.abc import Container, Iterable

from google.protobuf.message import Message

from ..blobs import Blobs

_DIGEST = re.compile(rb"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")


def digests_in(data: bytes) -> set[str]:
    return {found.decode() for found in _DIGEST.findall(data)}


def named_by(messages: Iterable[Message]) -> set[str]:
    """Whatever looks like a digest, so some of these name no blob."""
    return digests_in(b"\0".join(message.SerializeToString() for message in messages))


def reach(blobs: Blobs, named: set[str], stored: Container[str], found: set[str]) -> None:
    """Add to `found` each of `named` that is `stored`, and all that it leads to. Blocks."""
    pending = list(named)
    while pending:
        if (digest := pending.pop()) in stored and digest not in found:
            found.add(digest)
            pending += digests_in(blobs.get(digest))
