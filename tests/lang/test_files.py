"""Bots of several files: imports, includes, sub-bots, bundles, archives and `.mcp.json`."""

import io
import json
import os
import tarfile
from pathlib import Path

import pytest

from iterion_temporal.errors import BadInput, IterionError
from iterion_temporal.lang.compiler import compile_path, compile_source, load_program

WORKFLOW = "workflow w:\n  entry: a\n  a -> done\n"
TOOL = f'tool a:\n  command: "echo a"\n{WORKFLOW}'
AGENT = f'{WORKFLOW}agent a:\n  model: "x/y"\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("ITERION_MCP_AUTOLOAD", raising=False)


def compiled(files, path="main.bot"):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return compile_path(path)


def places(compilation):
    return [f"{d.code} {os.path.relpath(str(d.span))}" for d in compilation.diagnostics]


def test_fragments_share_names_and_keep_their_own_profile():
    imports = 'import "lib/a.bot"\nimport "lib/b.bot"\n'
    result = compiled({
        "main.bot": f'dsl: 1\n{imports}vars:\n  x: string = "\\t"\n{WORKFLOW}',
        "lib/a.bot": 'dsl: 2\nimport "b.bot"\ntool a:\n  command: "echo\\t{{vars.x}}{{vars.y}}"',
        "lib/b.bot": "vars:\n  y: int",
    })  # fmt: skip
    assert result.program.nodes["a"].command == "echo\t{{vars.x}}{{vars.y}}"
    assert result.program.vars["x"].default == "\\t"
    assert compiled({"lib/b.bot": "vars:\n  y: bool"}).source_hash != result.source_hash


@pytest.mark.parametrize(
    ("main", "fragment", "expected"),
    [
        ('import "other.bot"\n', "", "E045 main.bot:1:8"),
        ('import "lib/../lib/x.bot"\n', "", "E045 main.bot:1:8"),
        ('import "lib/link.bot"\n', "", "E045 main.bot:1:8"),
        ('import "lib/ghost.bot"\n', "", "E046 main.bot:1:8"),
        ('import "lib/x.bot"\n', 'import "x.bot"', "E047 lib/x.bot:1:8"),
        ('vars:\n  x: int\nimport "lib/x.bot"\n', "", "E044 main.bot:3:1"),
        ('import "lib/x.bot"\n', 'tool a:\n  command: "echo x"', "E010 lib/x.bot:1:6"),
        ('import "lib/x.bot"\nvars:\n  v: int\n', "vars:\n  v: int", "E010 lib/x.bot:2:3"),
        ('import "lib/x.bot"\n', "workflow v:\n  entry: a", "C007 lib/x.bot:1:10"),
    ],
)
def test_bad_imports(main, fragment, expected):
    Path("lib").mkdir()
    Path("lib/link.bot").symlink_to("x.bot")
    result = compiled({"main.bot": main + TOOL, "lib/x.bot": fragment})
    assert (places(result), result.valid) == ([expected], False)


def test_unsaved_text_finds_its_files_from_its_path():
    compiled({"main.bot": "", "lib/x.bot": 'tool a:\n  command: "echo x"'})
    text = f'import "lib/x.bot"\n{WORKFLOW}'
    assert compile_source(text, "main.bot").valid
    assert [found.code for found in compile_source(text).diagnostics] == ["C030"]


def test_includes_nest_and_report_in_their_own_file():
    main = AGENT + '  user: `A {{include "parts/b.md"}} E`'
    files = {"main.bot": main, "parts/b.md": 'B {{include "c.md"}} D', "parts/c.md": "C"}
    assert list(compiled(files).program.prompts.values()) == ["A B C D E"]
    assert places(compiled({"parts/c.md": "\n  {{vars.x}}"})) == ["C033 parts/c.md:2:3"]


@pytest.mark.parametrize("name", ["../outside.md", "link.md", "ghost.md", "large.md", "self.md"])
def test_bad_includes(name):
    files = {"outside.md": "x", "b/large.md": "x" * 300_000, "b/self.md": '{{include "self.md"}}'}
    Path("b").mkdir()
    Path("b/link.md").symlink_to("../outside.md")
    result = compiled({**files, "b/main.bot": AGENT + f'  user: `{{{{include "{name}"}}}}`'}, "b")
    assert [found.code for found in result.diagnostics] == ["C055"]


def test_includes_cannot_multiply_without_limit():
    files = {f"{n}.md": f'{{{{include "{n + 1}.md"}}}}' * 50 for n in range(9)} | {"9.md": "text"}
    result = compiled({**files, "main.bot": AGENT + '  user: `{{include "0.md"}}`'})
    assert "more than 10 MiB" in result.errors[0].message


def subbot(source, more=""):
    return f'subbot a:\n  source: "{source}"\n{more}{WORKFLOW}'


def test_subbots_form_one_flat_table_and_may_name_their_parent():
    files = {
        "main.bot": subbot("kids/kid.bot"),
        "kids/kid.bot": subbot("../main.bot") + "  rtk: on",
    }
    result = compiled(files)
    bots = result.program.subbots
    assert {key: bot.nodes["a"].source for key, bot in bots.items()} == {
        "kids/kid.bot": "main.bot",
        "main.bot": "kids/kid.bot",
    }
    assert not any(bot.subbots for bot in bots.values())
    assert result.program.ignored == ("'rtk' on workflow 'w' in kids/kid.bot",)
    assert compiled({"kids/kid.bot": TOOL}).source_hash != result.source_hash


def test_subbot_mistakes():
    broken = {"main.bot": subbot("kid.bot"), "kid.bot": TOOL + "  done -> ghost"}
    assert places(compiled(broken)) == ["C001 kid.bot:6:11"]
    assert places(compiled({"main.bot": subbot("ghost.bot")})) == ["C119 main.bot:2:11"]
    assert places(compiled({"main.bot": subbot("kid.bot.yaml")})) == ["C305 main.bot:2:11"]


def test_contract_gives_the_outputs_and_is_compared_with_the_parent():
    contract = "contract c:\n  inputs:\n    x: int\n  outputs:\n    all: json\n      from: a\n"
    kid = f"vars:\n  x: int\n{contract}{TOOL}  contract: c"
    result = compiled({"main.bot": subbot("kid.bot", '  with { y: "1" }\n'), "kid.bot": kid})
    assert places(result) == ["C255 main.bot:1:8", "C255 main.bot:3:10"]
    assert result.program.subbots["kid.bot"].contract_outputs == {"all": "a"}


BUNDLE = {
    "main.bot": "attachments:\n  logo: image\nprompt own:\n  Declared\n" + AGENT + "  user: brief",
    "prompts/brief.md": "From a file\n\n",
    "prompts/own.md": "Loses",
    "presets/fast.md": "---\nvars:\n  country: no\nskills: [tidy]\n---\nBe quick.\n",
    "manifest.yaml": "name: w\nversion: 1.10\nauthor:\nattachments: {logo: logo.png}\n",
}


def test_bundle():
    result = compiled(BUNDLE)
    program = result.program
    assert program.prompts == {"brief": "From a file\n\n", "own": "Declared"}
    assert program.presets["fast"].model_dump() == {
        "values": {"country": "no"},
        "focus": "Be quick.",
        "skills": ("tidy",),
    }
    assert (program.bundle, result.bundle.manifest.version) == (True, "1.10")
    assert program.attachments["logo"].bundled == "attachments/logo.png"
    assert compiled({"skills/x.md": "x"}, ".").source_hash == result.source_hash
    assert compiled({"presets/fast.md": "Slow."}).source_hash != result.source_hash


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"manifest.yaml": "name: w\nverison: 1"}, "B001 manifest.yaml:2:1"),
        ({"manifest.yaml": "name: w\n- x"}, "B001 manifest.yaml:2:1"),
        ({"manifest.yaml": "schema_version: 2"}, "B001 manifest.yaml:1:1"),
        ({"manifest.yaml": "attachments: {logo: ../../x}"}, "B001 manifest.yaml:1:21"),
        ({"manifest.yaml": "attachments: {icon: x}"}, "B003 manifest.yaml:1:15"),
        ({"presets/fast.md": "---\ncolour: red\n---\n"}, "B002 presets/fast.md:2:1"),
        ({"presets/fast.md": "Use {{oops"}, "B002 presets/fast.md:1:5"),
        ({"prompts/brief.md": "x\n {{vars.x}}"}, "C033 prompts/brief.md:2:2"),
    ],
)
def test_bundle_mistakes(files, expected):
    assert places(compiled(BUNDLE | files)) == [expected]


def test_manifest_is_compared_with_the_bot():
    manifest = """
name: other
capabilities: [board.read]
dispatch_vars: {d: x}
forge: {events: [push], webhook: {launch_vars: {l: x}}}
invocations:
  - {args_var: g, context_vars: {c: x}, schedule: {default_vars: {s: x}}}
"""
    memory = '  memory:\n    enabled: true scope: "s" visibility: "bot"\n'
    main = f"## ---\n## capabilities: [board.move]\n## ---\n{AGENT}{memory}"
    codes = sorted(
        d.code for d in compiled({"main.bot": main, "manifest.yml": manifest}).diagnostics
    )
    assert " ".join(codes) == "C200 C201 C202 C203 C204 C210 C220 C221 C230"
    result = compiled({"main.bot": f"{TOOL}secrets:\n  forge_token:"})
    assert "C211" in [found.code for found in result.diagnostics]


def archive(files, **extra):
    with tarfile.open("b.botz", "w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            for key, value in extra.items():
                setattr(entry, key, value)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return "b.botz"


def test_archive_compiles_like_its_folder():
    packed, plain = compile_path(archive(BUNDLE)), compiled(BUNDLE)
    assert (packed.source_hash, packed.program.prompts) == (
        plain.source_hash,
        plain.program.prompts,
    )
    assert Path(packed.program.folder).is_relative_to(Path("cache").resolve())
    Path(packed.file).unlink()
    assert compile_path("b.botz").valid


@pytest.mark.parametrize(
    ("files", "extra", "reason"),
    [
        ({"../x": "x"}, {}, "leads outside"),
        ({"/x": "x"}, {}, "leads outside"),
        ({"main.bot": ""}, {"type": tarfile.SYMTYPE, "linkname": "x"}, "neither a file"),
        ({"other.bot": ""}, {}, "no main.bot"),
        ({"main.bot": "x" * 2000}, {}, "MAX_BYTES"),
        (dict.fromkeys("abcd", ""), {}, "MAX_ENTRIES"),
    ],
)
def test_bad_archives(files, extra, reason, monkeypatch):
    monkeypatch.setenv("ITERION_BUNDLE_MAX_BYTES", "1000")
    monkeypatch.setenv("ITERION_BUNDLE_MAX_ENTRIES", "3")
    with pytest.raises(IterionError, match=reason):
        compile_path(archive(files, **extra))
    assert not [path for path in Path("cache").rglob("*") if path.is_file()]


def test_project_mcp_servers(monkeypatch):
    servers = {"web": {"type": "streamable-http", "url": "u"}, "own": {"command": "lost"}}
    main = 'mcp_server own:\n  transport: stdio\n  command: "wins"\n' + AGENT
    program = compiled({"main.bot": main, ".mcp.json": json.dumps({"mcpServers": servers})}).program
    assert program.nodes["a"].mcp_servers == ("web", "own")
    assert (program.mcp_servers["web"].transport, program.mcp_servers["own"].command) == (
        "http",
        "wins",
    )
    for text in ("{", "[]", '{"mcpServers": {"x": {}}}', '{"mcpServers": {"x": {"args": 1}}}'):
        assert [found.code for found in compiled({".mcp.json": text}).errors] == ["M002"]
    monkeypatch.setenv("ITERION_MCP_AUTOLOAD", "0")
    assert compile_path("main.bot").program.nodes["a"].mcp_servers == ()


@pytest.mark.parametrize(
    ("text", "encoding", "valid"),
    [
        (f"# é\n{TOOL}", "latin-1", True),
        (f"dsl: 2 # é\n{TOOL}", "latin-1", False),
        (TOOL, "utf-16", False),
    ],
)
def test_other_encodings_are_named(text, encoding, valid):
    Path("main.bot").write_text(text, encoding)
    result = compile_path("main.bot")
    assert ([found.code for found in result.diagnostics], result.valid) == (["E006"], valid)


def test_load_program_shows_every_error():
    with pytest.raises(BadInput, match="does not exist"):
        load_program("main.bot")
    Path("main.bot").write_text(AGENT + "  user: one\n  output: two")
    with pytest.raises(IterionError, match=r"(?s)2 errors.*main\.bot:6:9.*main\.bot:7:11"):
        load_program("main.bot")


def test_old_mac_line_ends_are_named():
    [found] = compile_source(f"# note\n{TOOL}".replace("\n", "\r")).diagnostics
    assert "carriage return" in found.message
