import asyncio
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from harness import until
from iterion_temporal.activities.commands.handler import run_command
from iterion_temporal.activities.context import Plan, StepContext
from iterion_temporal.activities.plans import Plans, Record

from iterion_temporal.contracts import FORMAT, Call, plain
from iterion_temporal.engine.setup import Launch, Setup
from iterion_temporal.engine.steps import RunCommand, Step
from iterion_temporal.lang.ir import Program, Tool
from iterion_temporal.launches import Environment, save_environment
from iterion_temporal.secrets import Secrets, placeholder
from iterion_temporal.store import Store


class Bench:
    """Steps of a run whose one node is a tool, without Temporal."""

    def __init__(self, root):
        self.root, self.home, self.work = root, root / "home", root / "home" / "project"
        self.work.mkdir(parents=True)
        self.store = Store(self.work / ".iterion")
        path = os.pathsep.join([str(Path(sys.executable).resolve().parent), os.defpath])
        self.env = {"PATH": path, "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.program = {}
        self.folders = {}

    def context(self, scope=None, key=None, work=None, **node):
        tool = Tool(kind="tool", name="step", **node)
        program = Program(name="bot", entry="step", nodes={"step": tool}, **self.program)
        plan = Plan(
            store=self.store,
            run_id="run",
            launch=Launch(program=program),
            setup=Setup(plan="plan", work_dir=str(self.work)),
            env=self.env,
            secrets=Secrets.of(program, self.env, {}),
            vars={},
            folders=self.folders,
        )
        scope = {"secrets": {name: placeholder(name) for name in program.secrets}, **(scope or {})}
        work = work or RunCommand(kind="command", scope=scope)
        return StepContext(plan, Step(key=key or uuid.uuid4().hex, node="step", work=work))

    def call(self, run_id="run", **options):
        """An activity's argument, for a run that any worker on this store can load."""
        context = self.context(**options)
        plan, environment = context.plan, Environment(run_id=run_id, variables=self.env)
        save_environment(self.store, run_id, environment.vouching_for(plan.program))
        record = Record(
            run_id=run_id, launch_id=run_id, launch=plan.launch, setup=plan.setup, folders={}
        )
        setup = Plans(self.store, cluster=False).save(record, environment).setup
        return plain(Call(format=FORMAT, plan=setup.plan, step=context.step))

    async def until(self, name):
        """The text of a file that a command writes."""
        file = self.work / name
        return await asyncio.to_thread(until, lambda: file.exists() and file.read_text(), 30, 0.01)

    async def run(self, x=None, **node):
        """The output of the tool, given `x` as {{input.x}}."""
        context = self.context({"input": {"x": x}}, **node)
        return (await run_command(context, context.step.work)).output

    async def result(self, x=None, **node):
        return (await self.run(x, **node))["result"]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return Bench(tmp_path)


@pytest.fixture(scope="session")
def bubblewrap():
    trial = ["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "true"]
    if not shutil.which("bwrap") or subprocess.run(trial).returncode:
        pytest.skip("bubblewrap does not work here")
