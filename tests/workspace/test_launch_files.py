"""Recipes, attachments and bundles."""

import json
import os
import subprocess
import tarfile

import pytest
from iterion_temporal.activities.furnishing import furnish

from iterion_temporal.attachments import LARGEST_FILE, attach
from iterion_temporal.engine.setup import Launch
from iterion_temporal.errors import IterionError
from iterion_temporal.lang.ir import Attachment, Budget, Program, Var
from iterion_temporal.recipes import apply_recipe
from iterion_temporal.store import Store

PROGRAM = Program(
    name="main",
    entry="a",
    nodes={},
    vars={"topic": Var(type="string"), "rounds": Var(type="int", default=1)},
    prompts={"brief": "old"},
    budget=Budget(max_tokens=5, max_iterations=9),
)
RECIPE = {"name": "poème", "workflow_ref": {"name": "main"}}
PNG = b"\x89PNG\r\n\x1a\n\0\0"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_recipe_overrides_only_what_it_names(tmp_path, encoding):
    recipe = RECIPE | {
        "$schema": "recipe.json",
        "description": "Short",
        "evaluation_policy": {"primary_metric": "ok"},
        "preset_vars": {"rounds": 3},
        "prompt_pack": {"brief": "On {{vars.topic}}"},
        "budget": {"max_cost_usd": None, "max_tokens": 100, "max_iterations": 0},
    }
    text = json.dumps(recipe, indent=1, ensure_ascii=False)
    (tmp_path / "r.json").write_text(text, encoding=encoding, newline="\r\n")
    program, label = apply_recipe(PROGRAM, tmp_path / "r.json")
    assert (label, program.vars["rounds"].default) == ("poème", "3")
    assert program.prompts == {"brief": "On {{vars.topic}}"}
    assert program.budget == Budget(max_tokens=100, max_iterations=9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "is not JSON"),
        ("[]", "must hold a JSON object"),
        ({"name": ""}, "name: "),
        ({"preset_var": {}}, "preset_var: "),
        ({"max_cost_usd": 1}, "max_cost_usd: "),
        ({"workflow_ref": {"name": "other"}}, "for the workflow 'other', not 'main'"),
        ({"preset_vars": {"topc": "x"}}, "no var 'topc'"),
        ({"prompt_pack": {"nope": "x"}}, "no prompt 'nope'"),
        ({"prompt_pack": {"brief": "{{vars.nope}}"}}, "prompt 'brief': the bot has no var 'nope'"),
        ({"prompt_pack": {"brief": "{{vars.topic"}}, "never closed"),
        ({"budget": {"max_duration": "soon"}}, "not a duration"),
        ({"budget": {"max_cost_usd": -1}}, "cannot be negative"),
    ],
)
def test_bad_recipe_names_its_fault(tmp_path, content, message):
    path = tmp_path / "r.json"
    path.write_text(content if isinstance(content, str) else json.dumps(RECIPE | content))
    with pytest.raises(IterionError, match=message):
        apply_recipe(PROGRAM, path)


def attached(tmp_path, declared, filename, data):
    (tmp_path / filename).write_bytes(data)
    program = PROGRAM.model_copy(update={"attachments": {"x": Attachment(**declared)}})
    return attach(program, {"x": tmp_path / filename}, Store(tmp_path).blobs)["x"]


@pytest.mark.parametrize(
    ("declared", "filename", "data", "mime"),
    [
        ({"type": "image"}, "shot", PNG, "image/png"),
        ({"type": "file", "accept_mime": ["image/*"]}, "a.png", PNG, "image/png"),
        ({"type": "file", "accept_mime": ["text/markdown"]}, "é.md", b"# A", "text/plain"),
        ({"type": "file", "accept_mime": ["application/json"]}, "a.json", b"{}", "text/plain"),
    ],
)
def test_attachment_is_typed_by_its_content(tmp_path, declared, filename, data, mime):
    assert attached(tmp_path, declared, filename, data).mime.startswith(mime)


@pytest.mark.parametrize(
    ("declared", "filename", "size", "message"),
    [
        ({"type": "image"}, "a.png", 3, "is not a PNG"),
        ({"type": "file", "accept_mime": ["application/pdf"]}, "a.pdf", 3, "is text/plain"),
        ({"type": "file"}, "big.txt", LARGEST_FILE + 1, "exceeds 50 MiB"),
    ],
)
def test_unfit_attachment_is_refused(tmp_path, declared, filename, size, message):
    with pytest.raises(IterionError, match=message):
        attached(tmp_path, declared, filename, b"a" * size)


async def test_skills_are_refreshed_unless_edited_and_stay_out_of_git(tmp_path):
    skills, work = tmp_path / "bundle/skills", tmp_path / "work"
    (skills / "review").mkdir(parents=True)
    names = ["review/SKILL.md", "style.md", "[draft] notes.md"]
    subprocess.run(["git", "init", "-q", work], check=True)
    program = PROGRAM.model_copy(update={"bundle": True, "folder": str(skills.parent)})
    copies, notes = work / ".claude/skills", []
    for version in ("first", "second"):
        for name in names:
            (skills / name).write_text(version)
        await furnish(Store(tmp_path), "r", Launch(program=program), work, {}, notes)
        (copies / "style.md").write_text("edited")
    assert [(copies / name).read_text() for name in names] == ["second", "edited", "second"]
    assert len(notes) == 1 and "style.md differs" in notes[0].data["message"]
    (copies / "mine.md").write_text("the user's own")
    status = subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=work, text=True)
    assert status == "?? .claude/skills/mine.md\n"


def test_new_bundle_is_valid_and_packs_reproducibly(iterion):
    assert "main.bot" in iterion.json("bundle", "init", "essay")["files_created"]
    folder = iterion.project / "essay"
    (folder / ".env").write_text("API_KEY=private")
    (folder / "skills" / f"{'é' * 80}.md").write_text("a long name")
    first = iterion.json("bundle", "pack", "essay")
    packed = (iterion.project / "essay.botz").read_bytes()
    with tarfile.open(first["output"]) as archive:
        assert ".env" not in archive.getnames() and len(archive.getnames()) == first["entries"]
    assert iterion.json("validate", "essay.botz")["valid"]

    assert "--force" in iterion("bundle", "pack", "essay").stderr
    os.utime(folder / "main.bot", (1, 1))
    (folder / "main.bot").chmod(0o600)
    assert iterion.json("bundle", "pack", "essay", "--force") == first
    assert (iterion.project / "essay.botz").read_bytes() == packed

    (folder / "link").symlink_to("main.bot")
    assert "is a link" in iterion("bundle", "pack", "essay", "-o", "other.botz").stderr
    assert iterion.json("bundle", "init", "essay")["files_created"] == []
