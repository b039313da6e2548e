"""Check the files given to a run against what its bot declares, and store them."""

import mimetypes
import re
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path

from .blobs import Blobs
from .engine.setup import Attached
from .errors import BadInput, IterionError
from .lang.ir import Attachment, Program

LARGEST_FILE = 50 * 2**20
LARGEST_TOTAL = 250 * 2**20
_IMAGES = {
    rb"\x89PNG\r\n\x1a\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}
IMAGE_TYPES = tuple(_IMAGES.values())
_SIGNATURES = {
    **_IMAGES,
    rb"%PDF-": "application/pdf",
    rb"PK\x03\x04": "application/zip",
    rb"\x1f\x8b": "application/gzip",
    rb".{257}ustar": "application/x-tar",
    rb"\xff\xfe|\xfe\xff": "text/plain; charset=utf-16",
    rb"[^\x00-\x08\x0e-\x1a\x1c-\x1f]*\Z": "text/plain; charset=utf-8",
}
# Python's own table lacks these.
_BY_SUFFIX = {".md": "text/markdown", ".yaml": "application/yaml", ".yml": "application/yaml"}


def attach(program: Program, given: Mapping[str, Path], blobs: Blobs) -> dict[str, Attached]:
    """`given` wins over the files that a bundle's manifest names."""
    declared = program.attachments
    for name in given:
        if name not in declared:
            known = ", ".join(declared) or "none"
            raise IterionError(f"this bot declares no attachment '{name}' (it has: {known})")
    bundled = {name: Path(program.folder, a.bundled) for name, a in declared.items() if a.bundled}
    files = {**bundled, **given}
    for name, attachment in declared.items():
        if attachment.required and name not in files:
            raise IterionError(f"the attachment '{name}' is required: add --attach {name}=PATH")
    attached, total = {}, 0
    for name, path in files.items():
        data = _read(name, path)
        if (total := total + len(data)) > LARGEST_TOTAL:
            raise IterionError(f"the attachments exceed {LARGEST_TOTAL >> 20} MiB in all")
        mime = _checked_type(name, declared[name], path, data)
        attached[name] = Attached(
            blob=blobs.put(data), filename=path.name, mime=mime, size=len(data)
        )
    return attached


def _read(name: str, path: Path) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise BadInput(f"attachment '{name}': cannot read {path}: {error.strerror}") from None
    if len(data) > LARGEST_FILE:
        raise IterionError(f"attachment '{name}': {path} exceeds {LARGEST_FILE >> 20} MiB")
    return data


def type_of(data: bytes) -> str:
    matches = (mime for start, mime in _SIGNATURES.items() if re.match(start, data[:512], re.S))
    return next(matches, "application/octet-stream")


def _checked_type(name: str, attachment: Attachment, path: Path, data: bytes) -> str:
    mime = type_of(data)
    if attachment.type == "image" and mime not in IMAGE_TYPES:
        raise IterionError(f"attachment '{name}': {path} is not a PNG, JPEG, GIF or WebP image")
    # Content cannot tell CSV from JSON, or .docx from .zip, so the file's name counts for those.
    named = _BY_SUFFIX.get(path.suffix.lower()) or mimetypes.guess_type(path.name)[0] or ""
    types = [mime.partition(";")[0], *([named] if named not in _SIGNATURES.values() else [])]
    patterns = [pattern.partition(";")[0].strip().lower() for pattern in attachment.accept_mime]
    if patterns and not any(fnmatch(kind, pattern) for kind in types for pattern in patterns):
        raise IterionError(
            f"attachment '{name}': {path} is {types[0]}; the bot accepts {', '.join(patterns)}"
        )
    return mime
