"""Speak the protocol: diagnostics as the text changes, definitions, hover and completion."""

import asyncio
import os
from collections import defaultdict
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from ..lang.bundles import is_yaml_form
from ..lang.diagnostics import Diagnostic
from ..lang.source import Span
from .documents import Document, Documents
from .names import Meaning, Names, names_at
from .places import Place, place_at

_TYPING_PAUSE = 0.05  # seconds
_HOVER_LINES = 25
_Kind = types.CompletionItemKind
_KINDS = {
    "property": _Kind.Property, "keyword": _Kind.Keyword, "value": _Kind.EnumMember,
    "function": _Kind.Function, "field": _Kind.Field, "namespace": _Kind.Module,
    "var": _Kind.Variable, "schema": _Kind.Struct, "prompt": _Kind.Text,
}  # fmt: skip


class BotServer(LanguageServer):
    def __init__(self) -> None:
        # Whole texts: pygls applies a partial change by Python's lines, which also end at U+2028.
        super().__init__("iterion", version("iterion-temporal"), types.TextDocumentSyncKind.Full)
        self.documents = Documents()
        self.published: set[str] = set()
        self.pending: asyncio.TimerHandle | None = None

    def changed(self, uri: str) -> None:
        path = to_fs_path(uri) if uri.startswith("file:") else None
        text = self.workspace.get_text_document(uri).source
        self.documents.put(uri, Document(Path(path) if path else None, text))
        self.check_soon()

    def check_soon(self) -> None:
        if self.pending:
            self.pending.cancel()
        self.pending = asyncio.get_running_loop().call_later(_TYPING_PAUSE, self.publish)

    def publish(self) -> None:
        by_uri: dict[str, list[types.Diagnostic]] = defaultdict(list)
        for uri, found in self.documents.diagnostics():
            by_uri[self.uri_of(found.span) or uri].append(self.diagnostic(found))
        for uri in {*self.published, *self.documents.open, *by_uri}:
            params = types.PublishDiagnosticsParams(uri, by_uri.get(uri, []))
            self.text_document_publish_diagnostics(params)
        self.published = set(by_uri)

    def diagnostic(self, found: Diagnostic) -> types.Diagnostic:
        severity = types.DiagnosticSeverity[found.severity.title()]
        message = f"{found.message}\nhint: {found.hint}" if found.hint else found.message
        return types.Diagnostic(
            self.range_of(found.span), message, severity, found.code, source="iterion"
        )

    def uri_of(self, span: Span) -> str:
        """As the editor spells it, if it has the file open. Empty for a text never saved."""
        if not span.source.path:
            return ""
        path = Path(os.path.abspath(span.source.path))
        opened = (uri for uri, document in self.documents.open.items() if document.path == path)
        return next(opened, None) or path.as_uri()

    def range_of(self, span: Span) -> types.Range:
        def position(offset: int) -> types.Position:
            line, column = span.source.position(offset)
            before = span.source.text[offset - column + 1 : offset]
            return types.Position(line - 1, self.workspace.position_codec.client_num_units(before))

        return types.Range(position(span.start), position(span.end))

    def look(self, uri: str, position: types.Position) -> tuple[Place | None, Names]:
        document = self.documents.open.get(uri)
        if not document or is_yaml_form(uri):
            return None, {}
        lines = [f"{line}\n" for line in document.source.text.split("\n")]
        found = self.workspace.position_codec.position_from_client_units(lines, position)
        column = min(found.character, len(lines[found.line]) - 1)
        place = place_at(document, sum(map(len, lines[: found.line])) + column)
        return place, names_at(place, self.documents.compilation(document)) if place else {}


server = BotServer()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def opened(params: types.DidOpenTextDocumentParams) -> None:
    server.documents.forget_files()
    server.changed(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def changed(params: types.DidChangeTextDocumentParams) -> None:
    server.changed(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    server.documents.open.pop(params.text_document.uri, None)
    files_changed(params)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def files_changed(_: object) -> None:
    server.documents.forget_files()
    server.check_soon()


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> types.Location | None:
    uri = params.text_document.uri
    place, names = server.look(uri, params.position)
    if place and (path := _file_named(place)):
        return types.Location(path.as_uri(), types.Range(*[types.Position(0, 0)] * 2))
    meaning = names.get(place.word.text) if place else None
    if not (meaning and meaning.declared):
        return None
    return types.Location(server.uri_of(meaning.declared) or uri, server.range_of(meaning.declared))


def _file_named(place: Place) -> Path | None:
    """By an import, or by a sub-bot's `source`."""
    holder, keyword = place.word.source.path, place.before[0].data if place.before else ""
    if not (holder and place.string and place.string.kind == "string"):
        return None
    path = Path(os.path.abspath(holder.parent / place.string.data))
    return path if keyword in ("import", "source") and os.path.isfile(path) else None


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(params: types.HoverParams) -> types.Hover | None:
    place, names = server.look(params.text_document.uri, params.position)
    if not (place and (meaning := names.get(place.word.text))):
        return None
    parts = [f"{meaning.kind} `{place.word.text}`", _excerpt(meaning) or meaning.doc]
    content = types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(filter(None, parts)))
    return types.Hover(content, server.range_of(place.word))


def _excerpt(meaning: Meaning) -> str:
    """The declaration as it is written. An indented block is code whatever it holds."""
    if not (span := meaning.declared):
        return ""
    start = span.start - span.begins[1] + 1
    first, *rest = span.source.text[start : start + 5000].split("\n")[:_HOVER_LINES]
    margin = len(first) - len(first.lstrip())
    below = takewhile(lambda line: not line[: margin + 1].strip(), rest)
    return "\n".join(f"    {line[margin:]}" for line in (first, *below)).rstrip()


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions([".", "{"]))
def completion(params: types.CompletionParams) -> list[types.CompletionItem]:
    _, names = server.look(params.text_document.uri, params.position)
    return [
        types.CompletionItem(
            name,
            kind=_KINDS.get(meaning.kind, _Kind.Reference),
            detail=meaning.kind,
            documentation=meaning.doc or None,
        )
        for name, meaning in names.items()
    ]
