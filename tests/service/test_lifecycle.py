"""Starting, stopping and replacing a store's service."""

import json
import os
import select
import shutil
import socket
import sqlite3
import time
import urllib.request
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from harness import alive, until
from small_bots import FAILING, GATE, HELD, WHERE, logged

from iterion_temporal import contracts
from iterion_temporal.service.daemon import LOG_LIMIT
from iterion_temporal.service.server import ask


@pytest.fixture
def iterion(private_iterion):
    return private_iterion


def port_of(up):
    return int(up["address"].rpartition(":")[2])


def temporal(up, *command):
    return json.loads(ask(up["temporal"], port_of(up), *command, "--output=json"))


def test_up_is_repeatable_and_down_leaves_nothing(iterion):
    assert iterion.json("down") == {"stopped": False}
    assert not iterion.store.root.exists()

    up = iterion.json("up")
    pids = iterion.machine.pids()
    assert set(up) == {
        "address", "namespace", "task_queue", "ui", "temporal", "server_pid", "worker_pid"
    }  # fmt: skip
    assert (up["server_pid"], up["worker_pid"]) == (pids["server"], pids["worker"])
    assert iterion.json("up") == up
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert b"<html" in direct.open(up["ui"]).read()

    assert iterion.json("down") == {"stopped": True}
    assert not any(map(psutil.pid_exists, (up["server_pid"], up["worker_pid"])))
    assert not alive(pids["supervisor"])
    again = iterion.json("up")
    assert (again["address"], again["ui"]) == (up["address"], up["ui"])


def test_the_server_is_private_durable_and_keeps_runs(iterion):
    iterion.write("where.bot", WHERE)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        secrets = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], url)
        secrets["ANTHROPIC_API_KEY"] = "not-for-the-service"
        iterion.json("run", "where.bot", "--run-id", "the-first", env=secrets)
        assert not select.select([proxy], [], [], 0)[0], "something called the proxy"
    up = iterion.json("up")

    for pid in iterion.machine.pids().values():
        process = psutil.Process(pid)
        assert not set(secrets) & set(process.environ())
        assert {c.laddr.ip for c in process.net_connections()} <= {"127.0.0.1"}
    assert iterion.store.root.stat().st_mode & 0o777 == 0o700

    namespace = temporal(up, "operator", "namespace", "describe")
    assert namespace["config"]["workflowExecutionRetentionTtl"] == f"{36500 * 86400}s"
    attributes = temporal(up, "operator", "search-attribute", "list")["customAttributes"]
    assert attributes == {
        contracts.BOT: "INDEXED_VALUE_TYPE_KEYWORD",
        contracts.STATUS: "INDEXED_VALUE_TYPE_KEYWORD",
        contracts.GATES: "INDEXED_VALUE_TYPE_INT",
    }

    with closing(sqlite3.connect(iterion.machine.service.database)) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        # The server sets no timer at all for a deletion so far off.
        timers = "SELECT visibility_timestamp FROM timer_tasks WHERE instr(data, ?)"
        due = [datetime.fromisoformat(at) for (at,) in database.execute(timers, [b"the-first"])]
    assert due
    assert max(due) < datetime.now(UTC) + timedelta(hours=12)


def test_ten_first_commands_share_one_service_but_not_their_surroundings(iterion):
    names = [f"user{number}" for number in range(10)]
    for name in names:
        iterion.write(f"{name}/where.bot", WHERE)
    commands = [iterion.start("run", "where.bot", "--json", cwd=n, env={"WHO": n}) for n in names]

    for name, command in zip(names, commands, strict=True):
        seen = command.result().json["outputs"]["where"]
        assert (seen["folder"], seen["name"]) == (str(iterion.project / name), name)
    log = iterion.machine.service.supervisor.log.read_text()
    assert log.count("starting the server") == log.count("starting the worker") == 1


def test_a_store_may_have_an_awkward_path(iterion):
    iterion.write("where.bot", WHERE)
    store = iterion.project / "my stöfy? #1 100%"
    try:
        assert iterion.json("run", "where.bot", "--store-dir", store)["status"] == "finished"
    finally:
        assert iterion.json("down", "--store-dir", store) == {"stopped": True}


def test_a_command_outlives_down_and_is_reattached(iterion):
    iterion.write("held.bot", HELD)
    following = iterion.start("run", "held.bot", "--run-id", "r", "--json")
    until(lambda: "held" in logged(iterion.project))

    iterion.json("down")
    assert "iterion down" in following.result().json["error"]
    assert iterion.machine.pids() == {}

    iterion.write("go", "")
    assert iterion.json("resume", "--run-id", "r")["status"] == "finished"
    assert logged(iterion.project) == ["first", "held", "last"]


def test_a_taken_port_is_given_up(iterion):
    before = iterion.json("up")
    iterion.json("down")
    iterion.write("where.bot", WHERE)
    with socket.create_server(("127.0.0.1", port_of(before))):
        assert iterion.json("run", "where.bot")["status"] == "finished"
        after = iterion.json("up")
    assert after["address"] != before["address"]
    assert after["ui"] == before["ui"]


def test_another_installation_takes_over_a_waiting_run(iterion, tmp_path):
    iterion.write("gate.bot", GATE)
    assert iterion.json("run", "gate.bot", "--run-id", "r")["status"] == "paused_waiting_human"
    old = iterion.machine.pids()

    release = tmp_path / "next" / "iterion_temporal-99.0.dist-info"
    release.mkdir(parents=True)
    (release / "METADATA").write_text("Name: iterion-temporal\nVersion: 99.0\n")
    iterion.env["PYTHONPATH"] = release.parent
    assert iterion.json("resume", "--run-id", "r", "--answer", "ok=true")["status"] == "finished"

    assert not any(map(alive, old.values()))
    assert iterion.machine.service.record().installation.startswith("99.0 ")


def test_the_service_ends_with_its_store(iterion):
    iterion.write("gate.bot", GATE)
    iterion.json("run", "gate.bot")
    pids = iterion.machine.pids()
    assert list(iterion.machine.home.rglob("launches/*.json"))

    shutil.rmtree(iterion.store.root)
    until(lambda: not any(map(alive, pids.values())))
    assert not iterion.store.root.exists()
    assert not list(iterion.machine.home.rglob("launches/*.json"))


def test_a_store_made_anew_gets_a_service_of_its_own(iterion):
    iterion.write("where.bot", WHERE)
    iterion.json("run", "where.bot", "--run-id", "r")
    pids = iterion.machine.pids()

    shutil.rmtree(iterion.store.root)
    assert iterion.json("run", "where.bot", "--run-id", "r")["status"] == "finished"
    until(lambda: not any(map(alive, pids.values())))


def test_the_service_ends_when_it_is_idle(iterion):
    service = iterion.machine.service

    def stays_after(minutes):
        """Pretend that the last command came so long ago, and wait for the supervisor's look."""
        looks = service.supervisor.log.read_text().count("idle for")
        then = time.time() - minutes * 60
        os.utime(service.used, (then, then))

        def has_looked():
            looked = service.supervisor.log.read_text().count("idle for") > looks
            return looked or service.used.stat().st_mtime > then + 1

        until(has_looked)
        if "stopping" not in service.supervisor.log.read_text().splitlines()[-1]:
            return True
        until(lambda: not iterion.machine.pids())
        return False

    def listed(query):
        return int(temporal(up, "workflow", "count", "--query", query).get("count", 0))

    up = iterion.json("up")
    assert stays_after(14)
    schedule = ("--schedule-id=s", "--interval=8760h", "--type=t", "--task-queue=q")
    ask(up["temporal"], port_of(up), "schedule", "create", *schedule)
    until(lambda: temporal(up, "schedule", "list"))
    assert stays_after(3000)
    ask(up["temporal"], port_of(up), "schedule", "delete", "--schedule-id=s")
    until(lambda: not temporal(up, "schedule", "list"))
    assert not stays_after(16)

    iterion.write("gate.bot", GATE)
    iterion.write("failing.bot", FAILING)
    assert iterion("run", "failing.bot", "--json").json["status"] == "failed_resumable"
    iterion.json("run", "gate.bot", "--run-id", "waiting")
    until(lambda: listed("IterionGates > 0"))
    assert stays_after(3000)
    iterion("cancel", "--run-id", "waiting")
    until(lambda: listed("IterionStatus IN ('cancelled', 'failed_resumable')") == 2)
    assert stays_after(23 * 60)
    assert not stays_after(25 * 60)


def test_logs_are_bounded(iterion):
    iterion.json("up")
    log = iterion.machine.service.worker.log
    with log.open("a") as file:
        file.write("x" * 2 * LOG_LIMIT + "the end")
    older = log.with_suffix(".log.1")
    until(lambda: older.exists() and older.read_text().endswith("the end"))
    assert log.stat().st_size + older.stat().st_size <= 2 * LOG_LIMIT


def test_a_server_that_cannot_start_is_reported_and_leaves_no_trace(iterion):
    broken = iterion.write("bin/temporal", "#!/bin/sh\necho 'no such command: server' >&2; exit 1")
    broken.chmod(0o755)

    result = iterion("up", env={"PATH": f"{broken.parent}:{iterion.env['PATH']}"})
    assert result.code == 1
    assert "no such command: server" in result.stderr
    assert "Traceback" not in result.stderr
    assert iterion.machine.pids() == {}
    assert alive(iterion.json("up")["server_pid"])
