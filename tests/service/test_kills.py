"""`kill -9` of the service's own processes."""

import pytest
from harness import alive, kill, until
from small_bots import HELD, WHERE, logged


@pytest.fixture
def iterion(private_iterion):
    private_iterion.write("held.bot", HELD)
    return private_iterion


def kill_mid_command(iterion, names):
    until(lambda: "held" in logged(iterion.project))
    before = iterion.machine.pids()
    kill(*(before[name] for name in names))
    iterion.write("go", "")
    return before


@pytest.mark.parametrize("victims", [("server", "worker"), ("supervisor", "server")], ids="+".join)
def test_a_detached_run_goes_on_with_no_command_given(iterion, victims):
    iterion.json("run", "held.bot", "--detach")
    record = iterion.machine.service.record()
    before = kill_mid_command(iterion, victims)

    until(lambda: "last" in logged(iterion.project))
    assert iterion.machine.service.record() == record
    assert logged(iterion.project) == ["first", "held", "last"]
    after = iterion.machine.pids()
    assert {name for name in before if after[name] != before[name]} == set(victims)


@pytest.mark.parametrize(
    "victims", [("supervisor", "worker"), ("supervisor", "server", "worker")], ids="+".join
)
def test_a_command_that_follows_a_run_revives_the_service(iterion, victims):
    following = iterion.start("run", "held.bot", "--json")
    before = kill_mid_command(iterion, victims)

    assert following.result().json["status"] == "finished"
    assert logged(iterion.project) == ["first", "held", "last"]
    after = iterion.machine.pids()
    assert {name for name in before if after[name] != before[name]} == set(victims)


def test_down_ends_the_survivors_of_a_killed_supervisor(iterion):
    iterion.json("up")
    pids = iterion.machine.pids()
    kill(pids["supervisor"], pids["worker"])

    assert iterion.json("down") == {"stopped": True}
    assert not alive(pids["server"])


def test_a_kill_while_the_database_is_being_created_does_no_harm(iterion):
    service = iterion.machine.service
    starting = iterion.start("up")
    until(lambda: service.setup.alive and service.setup.last_pid, interval=0.002)
    setup = service.setup.last_pid
    kill(starting.pid, service.supervisor.last_pid)

    iterion.write("where.bot", WHERE)
    assert iterion.json("run", "where.bot")["status"] == "finished"
    assert not alive(setup)
