"""Drive `converse` step by step, as the engine does, against the scripted server."""

import os
import uuid
from dataclasses import dataclass, field

import pytest
from iterion_temporal.activities.agents import converse
from iterion_temporal.activities.context import Plan, StepContext

from iterion_temporal.engine.setup import Launch, Setup
from iterion_temporal.engine.steps import Brief, Converse, Step, Usage
from iterion_temporal.lang.ir import Agent, Program
from iterion_temporal.secrets import Secrets
from iterion_temporal.store import Store

# Settings that lead to each of the three APIs.
APIS = {
    "messages": {"model": "anthropic/claude-sonnet-4-6"},
    "chat/completions": {"model": "openai/gpt-5.4-mini"},
    "responses": {"model": "openai/gpt-5.5", "reasoning_effort": "low", "tools": ("tree",)},
}


@dataclass
class Talk:
    plan: Plan
    brief: Brief
    turn: object = None
    output: dict | None = None
    context: StepContext | None = None
    steps: list = field(default_factory=list)  # each one's `next`
    notes: list = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)

    def prepare(self, **given):
        start = {"conversation": self.turn.conversation} if self.turn else {"brief": self.brief}
        work = Converse(kind="converse", **start, **given)
        return Step(key=uuid.uuid4().hex, node="work", work=work)

    async def attempt(self, step):
        """What one attempt at the step returns, without moving on."""
        self.context = context = StepContext(self.plan, step)
        try:
            return await converse(context, step.work)
        finally:
            self.notes += context.notes
            self.usage = self.usage.plus(context.usage)

    async def step(self, **given):
        outcome = await self.attempt(self.prepare(**given))
        self.turn, self.output = outcome.turn, outcome.output
        self.steps.append(self.turn.next)
        return self.turn

    async def run(self, **given):
        """Go on until the end, or until a person is needed."""
        await self.step(**given)
        while self.turn.next in ("model", "tool"):
            await self.step()
        return self

    @property
    def fields(self):
        return {key: value for key, value in self.output.items() if key[0] != "_"}

    def noted(self, *types):
        return [note.data for note in self.notes if note.type in types]


@pytest.fixture
def work_dir(tmp_path):
    (folder := tmp_path / "work").mkdir()
    return folder


@pytest.fixture
def talk(tmp_path, work_dir, models, monkeypatch):
    """Makes a conversation of the node `work`, whose settings are the keyword arguments."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr("iterion_temporal.activities.direct.calling._refused", {})
    store = Store(work_dir / ".iterion")
    store.create()

    def make(*, brief=None, program=None, launch=None, setup=None, env=None, **settings):
        node = Agent(kind="agent", name="work", **{**APIS["messages"], **settings})
        bot = Program(name="main", entry="work", nodes={"work": node}, **(program or {}))
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **models.env(), **(env or {})}
        folders = {
            name: str(tmp_path / name) for name in ("PROJECT_SCRATCH_DIR", "PROJECT_MEMORY_DIR")
        }
        plan = Plan(
            store=store,
            run_id="run",
            launch=Launch(program=bot, folder=str(work_dir), **(launch or {})),
            setup=Setup(plan="plan", work_dir=str(work_dir), **(setup or {})),
            env=env,
            secrets=Secrets.of(bot, env, {}),
            vars={},
            folders=folders,
        )
        return Talk(plan, Brief(**{"message": "Do the task.", **(brief or {})}))

    return make


@pytest.fixture(params=APIS)
def api(request, models):
    yield APIS[request.param]
    assert {sent.api for sent in models.requests} == {request.param}


@pytest.fixture
def use(talk, models):
    """Has an agent make these (name, arguments) calls in one reply, and gives their results."""

    async def call(*calls, **settings):
        asked = [{"name": name, "input": arguments} for name, arguments in calls]
        models.load({"": [{"tool_calls": asked}, {"text": "done"}]})
        await talk(**{"tools": tuple(name for name, _ in calls), **settings}).run()
        results = models.requests[-1].body["messages"][-1]["content"]
        return [
            "Error: " * result["is_error"] + "".join(b.get("text", "") for b in result["content"])
            for result in results
        ]

    return call
