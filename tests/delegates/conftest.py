import uuid

import pytest
from agent_clis import CLAUDE, CODEX, using


@pytest.fixture(params=[CLAUDE, CODEX], ids=lambda backend: backend.name)
def cli(request, iterion, models):
    with using(request.param, iterion) as backend:
        yield backend


class Bot:
    """One run of a bot whose node `work` is given the prompt `@work@`."""

    def __init__(self, iterion):
        self.iterion, self.id = iterion, uuid.uuid4().hex[:12]

    def write(self, node="", more="", workflow="work -> done"):
        def indented(text):
            return "".join(f"  {line.strip()}\n" for line in text.strip().splitlines())

        self.iterion.write(
            "main.bot",
            "schema verdict:\n  ok: bool\n\nprompt task:\n  @work@ Do it.\n\n"
            f'agent work:\n  model: "${{MODEL}}"\n  user: task\n{indented(node)}\n{more}\n\n'
            'workflow main:\n  entry: work\n  worktree: none\n  default_backend: "${BACKEND}"\n'
            + indented(workflow),
        )
        return self

    def start(self, *arguments, **options):
        return self.iterion.start(
            "run", "main.bot", "--run-id", self.id, "--json", *arguments, **options
        )

    def run(self, *arguments, **options):
        result = self.start(*arguments, **options).result()
        print(result.json)  # shown if the test fails
        return result.json

    def resume(self, answer=None, *arguments):
        answers = ["--answer", f"ask_user_response={answer}"] if answer else []
        return self.iterion("resume", "--run-id", self.id, "--json", *answers, *arguments).json

    def events(self, type):
        found = self.iterion.json("inspect", "--run-id", self.id, "--events")["events"]
        return [event.get("data", {}) for event in found if event["type"] == type]

    def file(self, name):
        path = self.iterion.project / name
        return path.read_text() if path.exists() else None


@pytest.fixture
def bot(iterion):
    return Bot(iterion)
