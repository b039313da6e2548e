"""The texts that an editor has open, and the compilation that each one belongs to."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..lang.compiler import Compilation, compile_source
from ..lang.diagnostics import Diagnostic, Mistake
from ..lang.lexer import tokenize
from ..lang.lints import with_lints
from ..lang.source import Source, Unreadable, read_source
from ..lang.syntax import Value


@dataclass(eq=False)
class Document:
    path: Path | None  # None if it was never saved
    text: str

    @cached_property
    def source(self) -> Source:
        return Source.of("", self.text.encode(errors="replace"), self.path)

    @cached_property
    def tokens(self) -> list[Value]:
        try:
            return tokenize(self.source, [])
        except Mistake:
            return []


class Documents:
    def __init__(self) -> None:
        self.open: dict[str, Document] = {}  # by URI
        self._compiled: dict[Document | Path, Compilation] = {}

    def put(self, uri: str, document: Document) -> None:
        earlier = self.open.get(uri)
        self.open[uri] = document
        self._compiled = {
            main: compiled
            for main, compiled in self._compiled.items()
            if main is not earlier and not (document.path and _reads(compiled, document.path))
        }

    def forget_files(self) -> None:
        """After something may have changed on disk."""
        self._compiled.clear()

    def compilation(self, document: Document) -> Compilation:
        """A fragment is compiled through the first file beside its `lib/` that imports it."""
        for main in _possible_mains(document.path):
            with suppress(Unreadable):
                opened = next((other for other in self.open.values() if other.path == main), None)
                if _reads(compiled := self._compile(opened or main), document.path):
                    return compiled
        return self._compile(document)

    def diagnostics(self) -> list[tuple[str, Diagnostic]]:
        """Each with the URI of the document that it was found through."""
        own = {document.path: self.compilation(document) for document in self.open.values()}
        uris = {self.compilation(document): uri for uri, document in self.open.items()}
        return [
            (uri, found)
            for compilation, uri in uris.items()
            for found in with_lints(compilation)
            # An open sub-bot speaks for itself: its parent has only read what is on disk.
            if not (path := found.span.source.path) or own.get(path, compilation) is compilation
            # A fragment that nothing imports yet is not meant to have a workflow.
            if not (found.code == "C006" and _possible_mains(path))
        ]

    def _compile(self, main: Document | Path) -> Compilation:
        if main not in self._compiled:
            saved = main if isinstance(main, Document) else read_source(main)
            unsaved = {other.path: other.text for other in self.open.values() if other.path}
            self._compiled[main] = compile_source(saved.text, saved.path, unsaved)
        return self._compiled[main]


def _reads(compilation: Compilation, path: Path | None) -> bool:
    return any(file.source.path == path for file in compilation.files)


def _possible_mains(path: Path | None) -> list[Path]:
    homes = [folder.parent for folder in (path.parents if path else ()) if folder.name == "lib"]
    found = (main for home in homes for main in sorted(home.glob("*.bot")))
    return sorted(found, key=lambda main: main.name != "main.bot")
