"""Read what a bot pulls in at compile time: imported fragments and included texts."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from .diagnostics import Diagnostic, error, quoted
from .parser import encoding_faults, parse
from .source import MAX_FILE_BYTES, Fingerprint, Source, Unreadable, read_source
from .syntax import File, Value, whole_text

MAX_INCLUDE_BYTES = 256 * 1024
MAX_DEPTH = 32  # of imports, and of includes

_INCLUDE = re.compile(r'\{\{\s*include\s+"([^"\n]*)"\s*\}\}')


class Loader:
    def __init__(
        self, diagnostics: list[Diagnostic], fingerprint: Fingerprint, unsaved: Mapping[Path, str]
    ) -> None:
        self.unsaved = unsaved
        self.diagnostics = diagnostics
        self.fingerprint = fingerprint
        self.complete = True  # false once an import has failed
        self._included: dict[Path, Value] = {}
        self._room = MAX_FILE_BYTES
        self._profile = 1

    def files(self, main: Source) -> list[File]:
        """The main file, then its fragments in the order reached."""
        found = {main.path: parse(main, self.diagnostics)}
        self._profile = main.profile

        def follow(file: File, chain: tuple[Path, ...]) -> None:
            for written in file.imports:
                try:
                    path = _fragment(written, main, chain)
                    if path not in found:
                        found[path] = parse(self._fragment_source(path), self.diagnostics)
                        follow(found[path], (*chain, path))
                except (_Refused, Unreadable) as reason:
                    code = reason.code if isinstance(reason, _Refused) else "E046"
                    message = f"cannot import {quoted(written.data)}: {reason}"
                    self.diagnostics.append(error(code, written.span, message))
                    self.complete &= code == "E047"

        follow(found[main.path], ())
        return list(found.values())

    def _fragment_source(self, path: Path) -> Source:
        if path in self.unsaved:
            return Source.of(str(path), self.unsaved[path].encode(errors="replace"), path)
        return self.fingerprint.add(read_source(path))

    def read(self, path: Path, limit: int = MAX_FILE_BYTES) -> Source:
        """A prompt, a preset or an included text. It follows the main file's profile."""
        source = self.fingerprint.add(read_source(path, limit))
        source.profile = self._profile
        self.diagnostics += encoding_faults(source)
        return source

    def with_includes(self, text: Value, chain: tuple[Path, ...] = ()) -> Value:
        changes = []
        for marker in _INCLUDE.finditer(text.data):
            where = text.place(marker.start(), len(marker[0]))
            try:
                content = self._include(where.source, marker[1], chain)
            except Unreadable as reason:
                message = f"cannot include {quoted(marker[1])}: {reason}"
                self.diagnostics.append(error("C055", where, message))
                content = Value("word", "", where)
            changes.append((*marker.span(), content))
        return text.spliced(changes) if changes else text

    def _include(self, holder: Source, written: str, chain: tuple[Path, ...]) -> Value:
        if not holder.path:
            raise Unreadable("the source is not a file")
        path = holder.path.parent / written
        real = None if "\0" in written else Path(os.path.realpath(path))
        if not real or not real.is_relative_to(holder.path.parent.resolve()):
            raise Unreadable("it lies outside the folder of the file that includes it")
        if real in chain:
            raise Unreadable("it includes itself")
        if len(chain) >= MAX_DEPTH:
            raise Unreadable(f"includes are nested more than {MAX_DEPTH} deep")
        if real not in self._included:
            text = whole_text(self.read(path, MAX_INCLUDE_BYTES))
            self._included[real] = self.with_includes(text, (*chain, real))
        self._room -= len(self._included[real].data)
        if self._room < 0:
            raise Unreadable(f"the included texts add up to more than {MAX_FILE_BYTES >> 20} MiB")
        return self._included[real]


class _Refused(Exception):
    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def _fragment(written: Value, main: Source, chain: tuple[Path, ...]) -> Path:
    if not main.path:
        raise _Refused("C030", "the source is not a file")
    library, relative = main.path.parent / "lib", Path(written.data)
    path = (chain[-1] if chain else main.path).parent / relative
    if relative.is_absolute() or ".." in relative.parts or not path.is_relative_to(library):
        raise _Refused("E045", "a fragment lies under lib/, and its path is relative, with no '..'")
    if any(os.path.islink(p) for p in (path, *path.parents) if p.is_relative_to(library)):
        raise _Refused("E045", "its path goes through a symbolic link")
    if path in chain:
        cycle = " -> ".join(step.name for step in (*chain[chain.index(path) :], path))
        raise _Refused("E047", f"the imports form a cycle: {cycle}")
    if len(chain) >= MAX_DEPTH:
        raise _Refused("E045", f"imports are nested more than {MAX_DEPTH} deep")
    return path
