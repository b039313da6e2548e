"""examples/fix_tests on each backend, with the worker killed in the middle of the edit."""

import shutil
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

from agent_clis import CLAUDE, CLAW, CODEX, using
from fake_models import FakeModels
from harness import Iterion, kill, until

EXAMPLE = Path(__file__).parents[2] / "examples/fix_tests"
FIX = "sed -i 's/% 4 == 0/& and (year % 100 != 0 or year % 400 == 0)/' calendar_math.py"
HELD = f"{FIX}; touch begun; until [ -e go ]; do sleep 0.1; done; rm begun go"


class Example:
    """One backend's run of it, in a repository of its own."""

    def __init__(self, backend, machine, folder, stack):
        self.id = f"leap-{backend.name}"
        self.iterion = stack.enter_context(closing(Iterion(machine, folder / backend.name)))
        self.worktree = machine.store.worktrees / self.id
        script = {
            "Plan the fix": [{"object": {"cause": "centuries", "steps": ["add the rule"]}}],
            "Make the fix": [backend.shell(HELD), {"object": {"summary": "Mind the centuries"}}],
            "Review the fix": [{"object": {"approved": True, "feedback": ""}}],
        }
        self.models = stack.enter_context(FakeModels(script))
        self.iterion.env |= self.models.env()
        stack.enter_context(using(backend, self.iterion))
        shutil.copytree(EXAMPLE / "project", self.iterion.project, dirs_exist_ok=True)
        self.shell("git init -q && git add -A && git commit -qm Start")
        self.running = self.iterion.start(
            "run", EXAMPLE / "main.bot", "--run-id", self.id, "--json"
        )

    def shell(self, command):
        options = {"cwd": self.iterion.project, "env": self.iterion.env, "text": True}
        return subprocess.check_output(command, shell=True, **options)

    def wait_for_the_edit(self):
        until(lambda: (self.worktree / "begun").exists() or self.running.poll() is not None)
        assert self.running.poll() is None, self.running.result()

    def approve_and_check(self):
        assert self.running.result().json["status"] == "paused_waiting_human"
        assert self.shell("git log --format=%s") == "Start\n"
        result = self.iterion.json("resume", "--run-id", self.id, "--answer", "approved=true")
        assert result["merge"]["merge_status"] == "merged" and not self.worktree.exists()
        assert self.shell("git log --format=%s") == "Mind the centuries\nStart\n"
        assert self.shell("python3 -B -m unittest 2>&1").endswith("OK\n")
        assert (self.iterion.project / "calendar_math.py").read_text().count("400") == 1
        requests = self.models.requests
        assert len(requests) == 4 and result["outputs"]["edit"]["_tokens"] == 30
        assert "FAIL: test_only_every_fourth_century" in requests[0].user
        assert "year % 400" in requests[3].user


def test_example_fixes_and_merges_although_the_worker_is_killed(shared_machine, tmp_path):
    with ExitStack() as stack:
        runs = [Example(each, shared_machine, tmp_path, stack) for each in (CLAW, CLAUDE, CODEX)]
        for run in runs:
            run.wait_for_the_edit()
        kill(shared_machine.pids()["worker"])
        for run in runs:
            (run.worktree / "go").touch()
        for run in runs:
            run.approve_and_check()
