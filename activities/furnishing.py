"""Put in place the files that a run brings with it: attachments, and its bundle's skills."""

import asyncio
import hashlib
import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from iterion_temporal.engine.setup import Attached, Launch
from iterion_temporal.engine.steps import Note
from iterion_temporal.errors import NodeError
from iterion_temporal.files import write_durably
from iterion_temporal.lang.ir import JsonObject
from iterion_temporal.store import Store

_IGNORE_HEADER = "# Copied from a bundle by iterion.\n"
_HASHES = ".iterion-managed.json"


async def furnish(
    store: Store,
    run_id: str,
    launch: Launch,
    work_dir: Path,
    folders: Mapping[str, str],
    notes: list[Note] | None = None,
) -> JsonObject:
    """Returns `Setup.attachments`. Warnings are added to `notes`."""
    try:
        skills = Path(launch.program.folder, "skills")
        if launch.program.bundle and skills.is_dir():
            warnings = await asyncio.to_thread(_copy_skills, skills, work_dir / ".claude/skills")
            if notes is not None:
                notes += [Note(type="warning", data={"message": text}) for text in warnings]
        return {
            name: await asyncio.to_thread(
                _lay_out, store, attached, Path(folders["ATTACHMENTS_DIR"], name)
            )
            for name, attached in launch.attachments.items()
        }
    except OSError as error:
        raise NodeError(f"cannot put the files of run {run_id} in place: {error}") from error


def _lay_out(store: Store, attached: Attached, folder: Path) -> JsonObject:
    path = folder / Path(attached.filename).name
    if not path.is_file():
        write_durably(path, store.blobs.get(attached.blob))
    return {
        "path": str(path),
        "url": path.as_uri(),
        "mime": attached.mime,
        "size": attached.size,
        "sha256": attached.blob,
    }


def _copy_skills(source: Path, target: Path) -> list[str]:
    """A skill is refreshed only while it is still as it was copied. Returns warnings."""
    skills = [entry for entry in sorted(source.iterdir()) if not entry.name.startswith(".")]
    if not skills or source.resolve() == target.resolve():
        return []
    record = target / _HASHES
    copied: dict[str, str] = json.loads(record.read_bytes()) if record.exists() else {}
    warnings, due = [], []
    for skill in skills:
        copy, wanted = target / skill.name, _digest(skill)
        found = _digest(copy) if copy.exists() else ""
        if found == wanted:
            continue
        if found and found != copied.get(skill.name):
            warnings.append(f"{copy} differs from the bundle's skill, and is left as it is")
        else:
            copied[skill.name] = wanted
            due.append(skill)
    if due:
        target.mkdir(parents=True, exist_ok=True)
        warnings += _hide_from_git(target, list(copied))
        for skill in due:
            if skill.is_dir():
                shutil.rmtree(target / skill.name, ignore_errors=True)
                shutil.copytree(skill, target / skill.name)
            else:
                shutil.copy(skill, target)
        write_durably(record, json.dumps(copied).encode())
    return warnings


def _hide_from_git(folder: Path, names: list[str]) -> list[str]:
    ignore = folder / ".gitignore"
    if ignore.exists() and not ignore.read_bytes().startswith(_IGNORE_HEADER.encode()):
        return [f"{ignore} is the project's own, so it may not hide the bundle's skills from git"]
    patterns = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", name) for name in (ignore.name, _HASHES, *names))
    ignore.write_text(_IGNORE_HEADER + "".join(f"/{pattern}\n" for pattern in patterns))
    return []


def _digest(skill: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(skill.rglob("*")) if skill.is_dir() else [skill]:
        if file.is_file() and "__pycache__" not in file.parts:
            digest.update(bytes(file.relative_to(skill)) + b"\0" + file.read_bytes())
    return digest.hexdigest()
