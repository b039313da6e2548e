"""`iterion lsp` as a process, driven over stdio by pygls's client."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
import pytest_asyncio
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from iterion_temporal.lang.compiler import compile_source
from iterion_temporal.lsp.documents import Document
from iterion_temporal.lsp.names import names_at
from iterion_temporal.lsp.places import place_at

COMMAND = str(Path(sys.executable).with_name("iterion"))
pytestmark = pytest.mark.asyncio(loop_scope="module")
BOT = """\
dsl: 2
vars:
  topic: string = "tides"
schema brief:
  subject: string
schema verdict:
  ok: bool
  notes: string[]
prompt ask:
  Write about {{input.subject}} for {{vars.topic}}.
group probe(host):
  tool ping:
    command: "ping {{params.host}}"
    output: verdict
use probe as eu with { host: "eu" }
judge review:
  model: "openai/gpt-5"
  user: ask
  input: brief
  output: verdict
  publish: report
compute tally:
  expr:
    count: "length(outputs.review.notes)"
workflow main:
  entry: eu.ping
  eu.ping -> review with {
    subject: "😀 {{outputs.eu.ping.ok}}"
  }
  review -> review when not ok as again(2)
  review -> tally
  tally -> done
"""


class Editor(LanguageClient):
    def __init__(self):
        super().__init__("test", "1")
        self.shown, self.news = {}, asyncio.Event()

        @self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            self.shown[params.uri] = list(params.diagnostics)
            self.news.set()

    def open(self, uri, text):
        item = types.TextDocumentItem(uri, "bot", 1, text)
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, uri, text):
        document = types.VersionedTextDocumentIdentifier(2, uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def close(self, uri):
        document = types.TextDocumentIdentifier(uri)
        self.text_document_did_close(types.DidCloseTextDocumentParams(document))

    async def shows(self, uri, *codes):
        async with asyncio.timeout(60):
            while uri not in self.shown or tuple(d.code for d in self.shown[uri]) != codes:
                self.news.clear()
                await self.news.wait()
        return self.shown[uri]

    async def ask(self, what, marked, uri="untitled:1"):
        """A request at the `¦` of the text."""
        self.open(uri, marked.replace("¦", ""))
        *above, line = marked.partition("¦")[0].split("\n")
        position = types.Position(len(above), len(line.encode("utf-16-le")) // 2)
        params = getattr(types, f"{what.title()}Params")
        request = getattr(self, f"text_document_{what}_async")
        return await request(
            params(text_document=types.TextDocumentIdentifier(uri), position=position)
        )


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def editor():
    client = Editor()
    await client.start_io(COMMAND, "lsp", "--stdio")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    client.initialized(types.InitializedParams())
    yield client
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


def edited(marked, written=None):
    """BOT with `marked` in place of `written`, which is by default the same text."""
    written = written or marked.replace("¦", "")
    assert written in BOT
    return BOT.replace(written, marked, 1)


async def test_diagnostics_follow_the_text_and_count_in_utf16(editor, tmp_path):
    uri = (tmp_path / "a b.bot").as_uri()
    editor.open(uri, edited("eu.ping.oc", "eu.ping.ok").replace("\n", "\r\n"))
    [found] = await editor.shows(uri, "C031")
    assert (found.range.start, found.range.end) == (types.Position(27, 17), types.Position(27, 39))
    assert found.severity == types.DiagnosticSeverity.Error
    editor.type(uri, edited("", "  tally -> done\n"))
    [found] = await editor.shows(uri, "L001")
    assert "hint: add 'tally -> done'" in found.message
    editor.close(uri)
    await editor.shows(uri)


async def test_an_unsaved_fragment_is_checked_through_its_main_file(editor, tmp_path):
    main, fragment = tmp_path / "review.bot", tmp_path / "lib/steps.bot"
    fragment.parent.mkdir()
    main.write_text('import "lib/steps.bot"\nvars:\n  x: int\nworkflow w:\n  entry: a\n  a -> done')
    fragment.write_text(sound := 'tool a:\n  command: "echo {{vars.x}}"\n')
    editor.open(fragment.as_uri(), sound.replace("vars.x", "vars.y"))
    await editor.shows(fragment.as_uri(), "C033")
    editor.type(fragment.as_uri(), sound.replace("tool a", "tool b"))
    await editor.shows(main.as_uri(), "C008", "C001")
    found = await editor.ask("definition", sound.replace("vars.x", "vars.¦x"), fragment.as_uri())
    assert (found.uri, found.range.start) == (main.as_uri(), types.Position(2, 2))
    await editor.shows(main.as_uri())
    found = await editor.ask("definition", 'import "lib/st¦eps.bot"', main.as_uri())
    assert found.uri == fragment.as_uri()


async def test_an_open_subbot_is_not_judged_by_its_saved_text(editor, tmp_path):
    child, parent = tmp_path / "child.bot", (tmp_path / "parent.bot").as_uri()
    child.write_text("workflow w:\n  entry: ghost")
    editor.open(parent, 'subbot s:\n  source: "child.bot"\nworkflow w:\n  entry: s\n  s -> done')
    await editor.shows(child.as_uri(), "C008")
    editor.open(child.as_uri(), "workflow w:\n  entry: done")
    await editor.shows(child.as_uri())


@pytest.mark.parametrize(
    ("marked", "declaration"),
    [
        ("user: a¦sk", "prompt ask:"),
        ("input: brief¦", "schema brief:"),
        ("{{input.¦subject}}", "  subject: string"),
        ("{{vars.top¦ic}}", '  topic: string = "tides"'),
        ("{{params.h¦ost}}", "group probe(host):"),
        ("use pr¦obe", "group probe(host):"),
        ("outputs.rev¦iew.notes", "judge review:"),
        ("outputs.review.no¦tes", "  notes: string[]"),
        ("😀 {{outputs.eu.ping.¦ok}}", "  ok: bool"),
        ("entry: eu.pi¦ng", "  tool ping:"),
        ("  ¦tally -> done", "compute tally:"),
        ("review -> ta¦lly", "compute tally:"),
        ("when not o¦k", "  ok: bool"),
        ('    sub¦ject: "😀', "  subject: string"),
    ],
)
async def test_definition(editor, marked, declaration):
    found = await editor.ask("definition", edited(marked))
    assert BOT.split("\n")[found.range.start.line] == declaration


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("  pub¦lish:", "The artifact under which the output is stored."),
        ("ju¦dge review", "An agent that gives a verdict."),
        ("input: br¦ief", "schema `brief`\n\n    schema brief:\n      subject: string"),
        ("wh¦en not", "`when field`"),
        ("len¦gth(", "A function of 1 argument."),
    ],
)
async def test_hover(editor, marked, expected):
    assert expected in (await editor.ask("hover", edited(marked))).contents.value


@pytest.mark.parametrize(
    ("written", "typing", "offered", "withheld"),
    [
        ("dsl: 2\n", "dsl: 2\n¦\n", "agent vars workflow import", "model"),
        ("  publish: report", "  too¦", "tools session fallbacks", "script entry"),
        ("  publish: report", "  session: ¦", "fresh persist", "tools"),
        ("  publish: report", '  backend: "¦', "claw codex", "fresh"),
        ("  publish: report", "  tools: [bash, ¦", "read_file grep", "fresh"),
        ("  publish: report", "  tools:\n    - ¦", "read_file grep", "fresh"),
        ("  publish: report", "  memory:\n    ¦", "scope enabled", "model"),
        ("  publish: report", "  output: ¦", "brief verdict", "ask"),
        ("  publish: report", "  # output: ¦", "", "brief tools"),
        ("{{vars.topic}}.", "{{¦", "vars outputs secrets", "length"),
        ("{{vars.topic}}.", "{{artifacts.report.¦", "ok notes", "subject"),
        ("{{vars.topic}}.", "{{loop.again.¦", "iteration max", "ok"),
        ("{{vars.topic}}.", "plain ¦", "", "vars model"),
        ('length(outputs.review.notes)"', "1 + ¦", "length outputs", "secrets"),
        ("  tally -> done", "  tally -> ¦", "done fail review eu", "ask ping"),
        ("  tally -> done", "  tally -> done ¦", "when else as with", "review"),
        ("  tally -> done", '  tally -> done when "¦"', "count vars", "ok"),
        ("  tally -> done", "  budget:\n    ¦", "max_tokens", "review"),
        ("    output: verdict", "    ¦", "script language", "model"),
        (BOT[BOT.index("workflow") :], "tool t:\n  output: ¦", "verdict", "ask"),
    ],
)
async def test_completion_while_the_line_is_unfinished(editor, written, typing, offered, withheld):
    labels = {item.label for item in await editor.ask("completion", edited(typing, written))}
    assert labels >= set(offered.split())
    assert labels.isdisjoint(withheld.split())


async def test_every_position_of_every_beginning_has_an_answer():
    offered = 0
    for text in (BOT[:end] for end in (*range(0, len(BOT), 23), len(BOT))):
        document, compilation = Document(None, text), compile_source(text)
        for offset in range(0 if text == BOT else max(0, len(text) - 23), len(text) + 1):
            if place := place_at(document, offset):
                assert place.word.start <= offset <= place.word.end
                offered += bool(names_at(place, compilation))
    assert offered > len(BOT) / 2


async def test_without_the_extra_it_says_what_to_install():
    code = "import sys; sys.modules['pygls'] = None; from iterion_temporal.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", code, "lsp"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "pip install 'iterion-temporal[lsp]'" in result.stderr
