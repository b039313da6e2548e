"""examples/fix_tests on each backend, with the worker killed in the middle of the edit."""

import shutil
import subprocess
from pathlib import Path

import pytest
from agent_clis import CLAUDE, CLAW, CODEX, using
from harness import kill, until

EXAMPLE = Path(__file__).parents[2] / "examples/fix_tests"
FIX = "sed -i 's/% 4 == 0/& and (year % 100 != 0 or year % 400 == 0)/' calendar_math.py"


@pytest.mark.parametrize("backend", [CLAW, CLAUDE, CODEX], ids=lambda backend: backend.name)
def test_example_fixes_and_merges_although_the_worker_is_killed(backend, private_iterion, models):
    iterion = private_iterion
    shutil.copytree(EXAMPLE / "project", iterion.project, dirs_exist_ok=True)

    def shell(command):
        options = {"cwd": iterion.project, "env": iterion.env, "text": True}
        return subprocess.check_output(command, shell=True, **options)

    shell("git init -q && git add -A && git commit -qm Start")
    held = f"{FIX}; touch begun; until [ -e go ]; do sleep 0.1; done; rm begun go"
    models.load(
        {
            "Plan the fix": [{"object": {"cause": "centuries", "steps": ["add the rule"]}}],
            "Make the fix": [backend.shell(held), {"object": {"summary": "Mind the centuries"}}],
            "Review the fix": [{"object": {"approved": True, "feedback": ""}}],
        }
    )
    worktree = iterion.store.worktrees / "leap"
    with using(backend, iterion):
        running = iterion.start("run", EXAMPLE / "main.bot", "--run-id", "leap", "--json")
        until(lambda: (worktree / "begun").exists() or running.poll() is not None)
        assert running.poll() is None, running.result()
        kill(iterion.machine.pids()["worker"])
        (worktree / "go").touch()
        assert running.result().json["status"] == "paused_waiting_human"
        assert shell("git log --format=%s") == "Start\n"
        result = iterion.json("resume", "--run-id", "leap", "--answer", "approved=true")

    assert result["merge"]["merge_status"] == "merged" and not worktree.exists()
    assert shell("git log --format=%s") == "Mind the centuries\nStart\n"
    assert shell("python3 -B -m unittest 2>&1").endswith("OK\n")
    assert (iterion.project / "calendar_math.py").read_text().count("400") == 1
    assert len(models.requests) == 4 and result["outputs"]["edit"]["_tokens"] == 30
    assert "FAIL: test_only_every_fourth_century" in models.requests[0].user
    assert "year % 400" in models.requests[3].user
