"""The built-in tools, called by a scripted model."""

import json
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from iterion_temporal.activities.context import StepContext
from iterion_temporal.activities.tools import call_named_tool
from iterion_temporal.activities.tools.web import is_public

from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Memory, Permissions, Sandbox, Secret
from iterion_temporal.lang.tools import BUILTIN_TOOLS


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def edit(path, old, new):
    return ("file_edit", {"file_path": path, "old_string": old, "new_string": new})


async def test_every_tool_of_the_language_is_offered(talk, models):
    models.load({"": [{"text": "ok"}]})
    await talk(tools=tuple(BUILTIN_TOOLS)).run()
    assert set(models.requests[0].tools) == BUILTIN_TOOLS


async def test_file_tools_stay_in_the_workspace(use, work_dir, tmp_path):
    lay_out(tmp_path, {"beside/note.txt": "next door"})
    (work_dir / "door").symlink_to(tmp_path / "beside")
    (work_dir / "note.txt").symlink_to(tmp_path / "beside/note.txt")
    results = await use(
        ("read_file", {"path": "../beside/note.txt"}),
        ("read_file", {"path": "note.txt"}),
        ("read_file", {"path": ".iterion/.gitignore"}),
        ("list_files", {"path": "door"}),
        ("glob", {"pattern": "../beside/*"}),
        ("git_diff", {"revision": "door/note.txt"}),
        ("write_file", {"path": "door/new.txt", "content": "x"}),
        edit("note.txt", "next", "x"),
        ("patch", {"patch": "--- /dev/null\n+++ b/../beside/new.txt\n@@\n+x\n"}),
        ("write_file", {"path": ".git/hooks/pre-commit", "content": "x"}),
        ("grep", {"pattern": "next"}),
        ("write_file", {"path": str(tmp_path / "PROJECT_SCRATCH_DIR/x"), "content": "x"}),
    )
    assert all("outside the workspace" in result for result in results[:-3])
    assert results[-3].startswith("Error") and results[-2] == "Nothing matches."
    assert results[-1].startswith("Wrote") and os.listdir(tmp_path / "beside") == ["note.txt"]


async def test_reading_is_bounded_and_says_how_to_go_on(use, work_dir):
    lay_out(work_dir, {"long": "".join(f"{n:099}\n" for n in range(1, 1501)), "binary": "a\0b"})
    os.mkfifo(work_dir / "pipe")
    first, rest, *refused = await use(
        ("read_file", {"path": "long"}),
        ("read_file", {"path": "long", "offset": 1000}),
        *(("read_file", {"path": name}) for name in ("binary", "pipe", "absent", "a\0")),
    )
    assert first.endswith("0999\n[There is more: read on with offset=1000]")
    assert [int(line) for line in rest.split()] == list(range(1000, 1501))
    assert all(result.startswith("Error") for result in refused)


async def test_searching(use, work_dir):
    files = {"a.py": "\ufeffone\r\nTwo é\r\n", "src/deep/b.py": "two\ntwo", "src/c.ts": "two"}
    lay_out(work_dir, {**files, ".github/ci.yml": "two", ".env": "two"})
    results = await use(
        ("glob", {"pattern": "**/*.py"}),
        ("glob", {"pattern": "*.{ts,js}", "path": "src"}),
        ("glob", {"pattern": f"{work_dir}/.github/**"}),
        ("grep", {"pattern": "^one$|^two", "glob": "*.py"}),
        ("search_codebase", {"query": "TWO É"}),
        ("grep", {"pattern": "two", "glob": ".env"}),
        ("list_files", {"path": "src"}),
        ("tree", {"path": "src"}),
        ("grep", {"pattern": "("}),
        permissions=Permissions(mode="deny", allow=("*",), deny=("Read(.env)",)),
    )
    assert results[:-1] == [
        "a.py\nsrc/deep/b.py",
        "src/c.ts",
        ".github/ci.yml",
        "a.py:1:one\nsrc/deep/b.py:1:two\nsrc/deep/b.py:2:two",
        "a.py:2:Two é",
        "Nothing matches.",
        "src/c.ts\nsrc/deep/",
        "c.ts\ndeep/\n  b.py",
    ]
    assert results[-1].startswith("Error: cannot use the pattern")


async def test_an_edit_keeps_line_ends_mode_and_odd_bytes(use, work_dir):
    (script := work_dir / "run.sh").write_bytes(b"\xef\xbb\xbfa\r\nb\r\nb\r\n\xff")
    script.chmod(0o751)
    results = await use(
        edit("run.sh", "b", "x"), edit("run.sh", "z", "x"), edit("run.sh", "a\nb", "c\nd")
    )
    assert "2 times" in results[0] and "is not in" in results[1]
    assert script.read_bytes() == b"\xef\xbb\xbfc\r\nd\r\nb\r\n\xff"
    assert script.stat().st_mode & 0o777 == 0o751
    assert sorted(os.listdir(work_dir)) == [".iterion", "run.sh"]


async def test_a_patch_made_by_git_applies_whole_or_not_at_all(use, work_dir):
    def git(*arguments):
        identity = ["-c", "user.name=T", "-c", "user.email=t@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=work_dir, text=True)

    lines = [f"line {n}\n" for n in range(30)]
    lay_out(work_dir, {"a": "".join(lines), "gone": "x\n", "sql": "-- note\nend"})
    git("init", "-q"), git("add", "."), git("commit", "-qm", "Start here")
    after = {"a": "".join(["top\n", *lines[:20], *lines[21:]]), "sub/new": "y", "sql": "end\n"}
    lay_out(work_dir, after)
    git("rm", "-q", "gone"), git("add", ".")
    diff = git("diff", "HEAD")
    git("reset", "-q", "--hard")
    broken, untouched, _, status, shown, log, option = await use(
        ("patch", {"patch": diff.replace("-- note", "-- other")}),
        ("git_diff", {}),
        ("patch", {"patch": diff}),
        ("git_status", {}),
        ("git_diff", {"path": "a"}),
        ("git_log", {}),
        ("git_diff", {"revision": "--output=written"}),
    )
    assert "does not match sql" in broken and untouched == "There are no changes."
    assert {name: (work_dir / name).read_text() for name in after} == after
    assert " D gone" in status and "+top" in shown and "sql" not in shown and "Start here" in log
    assert option.startswith("Error") and not (work_dir / "written").exists()


async def test_a_crash_between_the_files_of_a_patch_is_made_good(talk, work_dir, monkeypatch):
    lay_out(work_dir, {"a": "x\n", "b": "x\n"})
    diff = "".join(f"--- a/{name}\n+++ b/{name}\n@@ -1 +1,2 @@\n x\n+y\n" for name in "ab")
    running, rename = talk(), os.replace
    context = StepContext(running.plan, running.prepare())

    def crashing(source, target):
        if str(target).endswith("/b"):
            raise RuntimeError("the worker dies")
        rename(source, target)

    with monkeypatch.context() as patched, pytest.raises(RuntimeError):
        patched.setattr(os, "replace", crashing)
        await call_named_tool(context, "patch", {"patch": diff})
    await call_named_tool(context, "patch", {"patch": diff})
    assert [(work_dir / name).read_text() for name in "ab"] == ["x\ny\n", "x\ny\n"]


async def test_commands_are_bounded_in_time_and_output(use, work_dir):
    here, late, long = await use(
        ("run_command", {"command": "pwd; echo $GREETING >&2"}),
        ("bash", {"command": "echo started; sleep 60", "timeout": 2}),
        ("bash", {"command": "seq 200000"}),
        env={"GREETING": "hello"},
    )
    assert here == f"{work_dir}\nhello\n"
    assert "timeout of 2 s" in late and "started" in late
    assert len(long) < 31_000 and long.startswith("1\n") and long.endswith("200000\n")


async def test_skills_and_images(use, work_dir, models):
    lay_out(work_dir, {".claude/skills/lint/SKILL.md": "Run ruff.", "shot.png": "GIF89a pixels"})
    found, missing, _ = await use(
        ("skill", {"skill": "lint"}),
        ("skill", {"skill": "../x"}),
        ("read_image", {"path": "shot.png"}),
    )
    assert "Run ruff." in found and missing.endswith("The skills are: lint")
    assert "'media_type': 'image/gif'" in str(models.requests[-1].body)


async def test_an_image_that_the_provider_refuses_does_not_end_the_agent(talk, work_dir, models):
    lay_out(work_dir, {"big.gif": "GIF89a pixels"})
    look = {"tool_calls": [{"name": "read_image", "input": {"path": "big.gif"}}]}
    refusal = {"error": 400, "message": "image exceeds 5 MB maximum"}
    models.load({"": [look, refusal, {"tool_calls": [{"name": "tree"}]}, {"text": "done"}]})
    assert (await talk(tools=("read_image", "tree")).run()).fields == {"text": "done"}
    assert ["image/gif" in str(sent.body) for sent in models.requests] == [0, 1, 0, 0]
    assert "exceeds 5 MB" in models.requests[-1].tool_results[0]


async def test_a_file_that_may_not_be_read_is_in_no_diff_or_skill(use, work_dir):
    names = ("keys é*", "open", "skills/inner.md")
    lay_out(work_dir, dict.fromkeys(names, "old\n"))
    commit = "git init -q && git add . && git -c user.name=T -c user.email=t@t.invalid commit -qm a"
    subprocess.run(commit, shell=True, cwd=work_dir, check=True)
    lay_out(work_dir, dict.fromkeys(names, "hush\n") | {"open": "new\n"})
    rules = Permissions(mode="deny", allow=("*",), deny=("Read(keys*)",), ask=("Read(skills/*)",))
    results = await use(
        ("git_diff", {}),
        ("git_diff", {"path": names[0]}),
        ("skill", {"skill": "inner"}),
        permissions=rules,
    )
    assert "+new" in results[0]
    assert all("withholds" in result and "hush" not in result for result in results)


async def test_memory_outlives_the_conversation(use, models):
    note = "---\ntitle: Ports\ntags: [net]\n---\nUse 8443."
    memory = Memory(scope="notes", autoload=("*.md",))
    _, outside = await use(
        ("memory_write", {"path": "ports.md", "content": note}),
        ("memory_write", {"path": "../other.md", "content": "x"}),
        memory=memory,
    )
    results = await use(
        ("memory_list", {}),
        ("memory_read", {"path": "ports.md"}),
        ("memory_write", {"path": "ports.md", "content": ""}),
        memory=memory.model_copy(update={"write": False}),
    )
    assert "outside your memory" in outside and results[:2] == ["ports.md", note]
    assert "no tool 'memory_write'" in results[2]
    assert '- ports.md: Ports | ["net"]' in models.requests[-1].system
    assert "Use 8443." in models.requests[-1].system


async def test_a_tool_node_filters_personal_data_and_puts_it_back(talk):
    running = talk()
    context = StepContext(running.plan, running.prepare())
    text = "Zoé: zoé@example.org, +33 6 12 34 56 78, 4111 1111 1111 1111, zoé@example.org, token=a1b2c3d4"
    filtered = json.loads(await call_named_tool(context, "privacy_filter", {"text": text, "n": 1}))
    assert filtered["category_counts"] == {"email": 2, "phone": 1, "account_number": 1, "secret": 1}
    assert len(filtered["placeholders"]) == 4 and "example" not in filtered["redacted"]
    back = await call_named_tool(context, "privacy_unfilter", {"text": filtered["redacted"]})
    assert json.loads(back)["text"] == text
    with pytest.raises(NodeError, match="unknown tokens"):
        await call_named_tool(
            context, "privacy_unfilter", {"text": "PII_00000000", "missing_policy": "error"}
        )
    with pytest.raises(NodeError, match="did you mean 'read_file'"):
        await call_named_tool(context, "readfile", {})


@pytest.fixture
def site():
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            moved = {"/old": "/page", "/away": f"http://localhost:{server.server_port}/page"}
            self.send_response(302 if self.path in moved else 200)
            self.send_header("Location", moved.get(self.path, ""))
            self.send_header("Content-Type", "text/html; charset=latin-1")
            self.end_headers()
            self.wfile.write(b"<script>x()</script><h1>Caf\xe9</h1><p>a &amp; b</p>")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


async def test_web_fetch_reaches_a_local_host_only_if_it_is_listed(use, site):
    [refused] = await use(("web_fetch", {"url": site.url}))
    assert "local or private" in refused and not site.paths
    page, away, _ = await use(
        ("web_fetch", {"url": f"{site.url}/old"}),
        ("web_fetch", {"url": f"{site.url}/away"}),
        ("web_fetch", {"url": f"{site.url}/__ITERION_SECRET_env_A_KEY__/__ITERION_SECRET_here__"}),
        env={"ITERION_WEB_FETCH_HOSTS": "127.0.0.1", "A_KEY": "not-for-this-site"},
        program={"secrets": {"here": Secret(value="for-this-site", hosts=("127.0.0.1",))}},
    )
    assert page == "Café\na & b" and "has moved to" in away
    assert "/__ITERION_SECRET_env_A_KEY__/for-this-site" in site.paths


def test_which_addresses_count_as_public():
    """Only classified: nothing is contacted."""
    local = ["127.0.0.1", "10.0.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1"]
    assert not any(map(is_public, [*local, "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1"]))
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1"]))


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
async def test_commands_run_in_the_nodes_sandbox(use, work_dir, tmp_path):
    lay_out(tmp_path, {"private.txt": "at home"})
    [result] = await use(
        ("bash", {"command": "touch made; cat ../private.txt"}), sandbox=Sandbox(mode="auto")
    )
    assert "No such file" in result and (work_dir / "made").exists()
