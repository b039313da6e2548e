"""Fixtures for tests that go through the installed command. See harness.py."""

from contextlib import closing

import pytest
from fake_models import FakeModels
from harness import Iterion, Machine


@pytest.fixture(scope="session")
def shared_machine(tmp_path_factory):
    """One store and service for all the tests of this process, so run ids must differ."""
    with closing(Machine(tmp_path_factory.mktemp("shared"))) as machine:
        yield machine


@pytest.fixture
def iterion(shared_machine, tmp_path):
    """The command on the shared service, in a new project folder."""
    with closing(Iterion(shared_machine, tmp_path / "project")) as command:
        yield command


@pytest.fixture
def private_iterion(tmp_path_factory, tmp_path):
    """The command on a new store, for a test that kills, stops, prunes or lists."""
    with (
        closing(Machine(tmp_path_factory.mktemp("private"))) as machine,
        closing(Iterion(machine, tmp_path / "project")) as command,
    ):
        yield command


@pytest.fixture
def models(request):
    """Scripted providers, to which the test's commands are pointed. Give it a script by `load`."""
    with FakeModels() as server:
        for name in {"iterion", "private_iterion"} & set(request.fixturenames):
            request.getfixturevalue(name).env.update(server.env())
        yield server
