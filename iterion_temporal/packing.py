"""Start a bundle, and pack one into a `.botz`: the same files always give the same bytes."""

import gzip
import hashlib
import io
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import yaml

from .errors import BadInput, IterionError
from .files import write_durably

MOST_BYTES, MOST_ENTRIES = 256 * 2**20, 10_000
_SKIPPED = (".git", ".iterion", ".env", ".DS_Store", "__pycache__", "*.botz", "*.swp", "*~")

_MAIN = """\
vars:
  topic: string = "durable workflows"

agent write:
  model: "${MODEL:-anthropic/claude-sonnet-4-6}"
  user: brief

workflow main:
  entry: write
  write -> done
"""
_PRESET = """\
---
description: A short text on tides
vars:
  topic: tides
---
Keep to three sentences.
"""
_README = """\
# {name}

    iterion run . --preset example
    iterion bundle pack .

| Entry | Holds |
|---|---|
| `main.bot` | the workflow |
| `prompts/NAME.md` | the prompt `NAME` |
| `presets/NAME.md` | values and a focus for `--preset NAME` |
| `skills/` | skills, copied to `.claude/skills/` for each run |
| `attachments/` | files that `manifest.yaml` names under `attachments:` |
"""


@dataclass(frozen=True)
class Packed:
    output: str
    hash: str  # of the uncompressed archive
    entries: int
    bytes_in: int
    bytes_out: int


def starter_files(name: str) -> dict[str, str]:
    manifest = {"name": name, "version": "0.1.0", "schema_version": 1}
    return {
        "main.bot": _MAIN,
        "manifest.yaml": yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True),
        "README.md": _README.format(name=name),
        **{f"{part}/.gitkeep": "" for part in ("skills", "prompts", "attachments", "presets")},
        "prompts/brief.md": "Write a paragraph about {{vars.topic}}.\n",
        "presets/example.md": _PRESET,
        ".gitignore": ".iterion/\n.env\n*.botz\n",
    }


def pack_bundle(folder: Path, output: Path) -> Packed:
    if not (folder / "main.bot").is_file():
        raise BadInput(f"{folder} is not a bundle: it has no main.bot")
    paths, size = {}, 0
    for path in _contents(folder):
        if path.resolve() != output.resolve():
            paths[path.relative_to(folder).as_posix()] = path
            size += path.stat().st_size if path.is_file() else 0
        if size > MOST_BYTES or len(paths) > MOST_ENTRIES:
            raise IterionError(
                f"a bundle holds at most {MOST_BYTES >> 20} MiB and {MOST_ENTRIES:,} entries"
            )
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name in sorted(paths):
            _add(archive, name, paths[name])
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as compressor:
        compressor.write(plain.getbuffer())
    write_durably(output, packed.getvalue())
    output.chmod(0o644)
    digest = hashlib.sha256(plain.getbuffer()).hexdigest()
    return Packed(str(output), digest, len(paths), size, packed.tell())


def _contents(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if any(fnmatchcase(path.name, pattern) for pattern in _SKIPPED):
            continue
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise IterionError(f"{path} is a link or a special file, which a bundle cannot hold")
        yield path
        if path.is_dir():
            yield from _contents(path)


def _add(archive: tarfile.TarFile, name: str, path: Path) -> None:
    entry = tarfile.TarInfo(name)  # its time and owner are zero
    if path.is_dir():
        entry.type, entry.mode = tarfile.DIRTYPE, 0o755
        archive.addfile(entry)
    else:
        status = path.stat()
        entry.size, entry.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
        with path.open("rb") as file:
            archive.addfile(entry, file)
