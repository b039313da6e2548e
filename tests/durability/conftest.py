import uuid

import pytest
from harness import until
from temporal_side import Temporal


class BotRun:
    """One run, as its user and its operator see it."""

    def __init__(self, iterion):
        self.iterion, self.id = iterion, f"run-{uuid.uuid4().hex[:8]}"

    def command(self, source, *arguments):
        self.iterion.write("main.bot", source)
        return ("run", "main.bot", "--run-id", self.id, "--json", *arguments)

    def run(self, source, *arguments, **options):
        return self.iterion(*self.command(source, *arguments), **options).json

    def start(self, source, *arguments, **options):
        return self.iterion.start(*self.command(source, *arguments), **options)

    def resume(self, *arguments, **options):
        return self.iterion("resume", "--run-id", self.id, "--json", *arguments, **options).json

    def info(self):
        return self.iterion.json("inspect", "--run-id", self.id)["run"]

    def events(self, type=None):
        events = self.iterion.json("inspect", "--run-id", self.id, "--events")["events"]
        return [event for event in events if type in (None, event["type"])]

    def until(self, condition):
        """The run, once it meets the condition."""
        return until(lambda: condition(info := self.info()) and info, interval=0.2)

    def reaches(self, status):
        return self.until(lambda info: info["status"] == status)

    def lines(self, name="log"):
        path = self.iterion.project / name
        return path.read_text().splitlines() if path.exists() else []

    @property
    def temporal(self):
        return Temporal(self.iterion)


@pytest.fixture
def bot(iterion):
    return BotRun(iterion)


@pytest.fixture
def private_bot(private_iterion):
    """On a service of its own, which the test may kill."""
    return BotRun(private_iterion)
