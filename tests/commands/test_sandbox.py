import pytest
from iterion_temporal.activities.commands import run_shell

from iterion_temporal.engine.setup import Launch
from iterion_temporal.errors import IterionError
from iterion_temporal.lang.ir import Program, Sandbox, Secret
from iterion_temporal.sandboxing import check_sandbox, sandbox_for

AUTO, NONE = Sandbox(mode="auto"), Sandbox(mode="none")
IMAGE = Sandbox(mode="inline", demands=("image",))


def launch(flag="", written=None):
    return Launch(program=Program(name="bot", entry="", nodes={}, sandbox=written), sandbox=flag)


@pytest.mark.parametrize(
    ("flag", "workflow", "node", "default", "expected"),
    [
        ("", None, None, "", None),
        ("", None, None, "auto", AUTO),
        ("", NONE, None, "auto", None),
        ("", AUTO, NONE, "", None),
        ("", NONE, AUTO, "", AUTO),
        ("none", IMAGE, AUTO, "auto", None),
        ("auto", IMAGE, NONE, "", AUTO),
    ],
)
def test_who_decides(flag, workflow, node, default, expected):
    env = {"ITERION_SANDBOX_DEFAULT": default}
    assert sandbox_for(launch(flag, workflow), node, env) == expected


@pytest.mark.parametrize(("written", "cause"), [(IMAGE, "image"), (AUTO, "bwrap")])
def test_what_cannot_be_enforced_is_refused(written, cause):
    with pytest.raises(IterionError, match=rf"{cause}.*--sandbox auto\|none"):
        check_sandbox(launch(written=written), {"PATH": ""})
    check_sandbox(launch("none", written), {"PATH": ""})


async def test_what_a_command_can_see_and_change(bench, bubblewrap):
    (bench.home / "diary").write_text("private")
    (bench.home / "bundle").mkdir()
    (bench.home / "bundle" / "skill").write_text("shared")
    bench.store.create()
    bench.folders = {
        "BUNDLE_DIR": str(bench.home / "bundle"),
        "PROJECT_SCRATCH_DIR": str(bench.home / "scratch"),
    }
    bench.program = {
        "sandbox": Sandbox(mode="inline", env={"WHERE": "${localEnv:LANG}"}),
        "secrets": {
            "a": Secret(value="first", as_file=True, env="A_FILE"),
            "b": Secret(value="second", as_file=True, mount_path="/etc/iterion-test/b"),
        },
    }
    script = f"""
        echo {{{{input.x}}}} > made; echo kept > ~/scratch/note; echo own > /tmp/note
        cat ~/bundle/skill $A_FILE {{{{secrets.b}}}}; echo " $WHERE"
        for path in ~/diary .iterion/.gitignore {bench.store.private}/runs/run/sandbox; do
            test -e $path && echo sees $path
        done
        for path in / /usr /etc ~/bundle; do test -w $path && echo writes $path; done; true
    """
    assert await bench.result("it's", script=script) == "sharedfirstsecond C.UTF-8"
    assert (bench.work / "made").read_text() == "it's\n"
    assert (bench.home / "scratch" / "note").exists()
    assert await bench.result(command="cat /tmp/note") == "own"


async def test_commit_in_a_worktree_carries_the_users_name(bench, bubblewrap):
    (bench.home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.invalid\n")
    await bench.run(
        command="git init -q; git commit -q --allow-empty -m a; git worktree add -q .iterion/w"
    )
    bench.work /= ".iterion/w"
    command = "git commit -q --allow-empty -m b && git log -1 --format='%an %s'"
    assert await bench.result(command=command, sandbox=AUTO) == "Ada b"


async def test_git_cannot_be_told_to_run_something_outside(bench, bubblewrap):
    await bench.run(command="git init -q")
    command = (
        "git config core.pager evil 2>/dev/null || echo locked; test -w .git/hooks || echo too"
    )
    assert await bench.result(command=command, sandbox=AUTO) == "locked\ntoo"


async def test_timeout_reaches_into_the_sandbox(bench, bubblewrap):
    finished = await run_shell(bench.context(), "sleep 60", sandbox=AUTO, timeout=0.1)
    assert finished.timed_out
