"""Tools that change files. A crash at any moment leaves a change either undone or sure to be done.

New contents are first staged beside their files. A journal then records the renames that remain,
so that another attempt at the step finishes those instead of editing a second time.
"""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from iterion_temporal.files import sync_folder
from iterion_temporal.lang.ir import JsonObject

from .bench import Bench, ToolError
from .definitions import tool
from .diffs import apply_hunks, parse_diff
from .journal import Journal

Changes = dict[Path, str | None]  # None deletes the file


@tool("Write a whole file, making its folders if need be.", writes=True)
def write_file(bench: Bench, path: str, content: str) -> str:
    return commit(bench, lambda: {bench.path(path, writing=True): _revealed(bench, content)})


@tool("Replace old_string, which must occur exactly once unless replace_all is set.", writes=True)
def file_edit(
    bench: Bench, file_path: str, old_string: str, new_string: str, replace_all: bool = False
) -> str:
    def edit() -> Changes:
        path = bench.path(file_path, writing=True)
        text, old, new = (
            _exact(bench, path),
            _revealed(bench, old_string),
            _revealed(bench, new_string),
        )
        if "\r\n" in text and (old not in text or text.count("\n") == text.count("\r\n")):
            old, new = (each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new))
        if not old or not (count := text.count(old)):
            raise ToolError(f"old_string is not in {file_path}; nothing was changed")
        if count > 1 and not replace_all:
            raise ToolError(f"old_string occurs {count} times in {file_path}; give more context")
        return {path: text.replace(old, new)}

    return commit(bench, edit)


@tool("Apply a unified diff to one or more files: all of it, or none.", writes=True)
def patch(bench: Bench, patch: str) -> str:
    def edit() -> Changes:
        changes: Changes = {}
        for diff in parse_diff(_revealed(bench, patch)):
            name = diff.target or diff.source or ""
            path = bench.path(name, writing=True)
            if not diff.source and path.exists():
                raise ToolError(f"{name} already exists; nothing was changed")
            before = changes.get(path) or (_exact(bench, path) if diff.source else "")
            mark = "\ufeff" * before.startswith("\ufeff")
            after = apply_hunks(before.removeprefix(mark), diff.hunks, name)
            if after and not diff.target:
                raise ToolError(f"the patch deletes {name} but not all its lines")
            changes[path] = mark + after if diff.target else None
        return changes

    return commit(bench, edit)


def patched_paths(arguments: JsonObject) -> list[str]:
    return [diff.target or diff.source or "" for diff in parse_diff(arguments["patch"])]


def commit(bench: Bench, work_out: Callable[[], Changes]) -> str:
    journal = Journal(bench.context, "files")
    if (moves := journal.read()) is None:
        moves = _stage(bench, work_out())
        journal.write(moves)
    for name, staged in moves.items():
        if not staged:
            Path(name).unlink(missing_ok=True)
        elif os.path.exists(staged):
            os.replace(staged, name)
        sync_folder(Path(name).parent)
    said = (f"{'Wrote' if moves[name] else 'Deleted'} {bench.shown(Path(name))}" for name in moves)
    return "\n".join(said)


def _stage(bench: Bench, changes: Changes) -> dict[str, str]:
    """Each file, and where its new content lies."""
    moves = dict.fromkeys(map(str, changes), "")
    try:
        for path, text in changes.items():
            if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
                raise ToolError(f"{bench.shown(path)} is not a file that can be written")
            if text is None:
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            tag = hashlib.sha256(bench.context.step.key.encode() + bytes(path)).hexdigest()[:16]
            moves[str(path)] = staged = str(path.with_name(f".iterion-{tag}"))
            Path(staged).unlink(missing_ok=True)
            with open(staged, "xb") as file:
                if path.exists():
                    shutil.copymode(path, staged)
                file.write(text.encode("utf-8", "surrogateescape"))
                file.flush()
                os.fsync(file.fileno())
            sync_folder(path.parent)
    except BaseException:
        for staged in filter(None, moves.values()):
            Path(staged).unlink(missing_ok=True)
        raise
    return moves


def _exact(bench: Bench, path: Path) -> str:
    return bench.read_bytes(path).decode("utf-8", "surrogateescape")


def _revealed(bench: Bench, text: str) -> str:
    return str(bench.plan.secrets.reveal(text))
