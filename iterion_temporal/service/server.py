"""How Temporal's own server is set up and run for one store."""

import json
import os
import random
import socket
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psutil

from ..errors import IterionError
from ..files import write_durably
from .control import DATABASE, HOST, NAMESPACE, SEARCH_ATTRIBUTES
from .daemon import Daemon, within

RETENTION_DAYS = 36_500

_SETTINGS = {
    # A step is handed to the worker in the reply to its workflow task, and no queue is throttled.
    "system.enableActivityEagerExecution": True,
    "history.transferProcessorMaxPollRPS": 10_000,
    # One worker gains nothing from partitions, and a task could wait in one that nobody polls.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    "history.timerProcessorMaxTimeShift": "100ms",  # else no timer is shorter than a second
    "history.longPollExpirationInterval": "5s",  # then a follower checks that the worker lives
    # A run is deleted only once its last tasks are acknowledged, by default after up to 30 s.
    "history.transferProcessorUpdateAckInterval": "1s",
    "history.visibilityProcessorUpdateAckInterval": "1s",
    # The development server would read the list of search attributes anew for each page of history.
    "system.forceSearchAttributesCacheRefreshOnRead": False,
    "frontend.enableServerVersionCheck": False,
}
_ENVIRONMENT = {
    # SQLite has one writer, so more threads only hand work to each other. With one, the checksum
    # that the server takes of its program would hold up the first run by half a second.
    "GOMAXPROCS": "2",
    "GOGC": "200",
    "TEMPORAL_VERSION_CHECK_DISABLED": "1",
    "TEMPORAL_CONFIG_FILE": os.devnull,  # the user's profiles are for other servers
}


def usable_port(remembered: int = 0, other_than: int = 0) -> int:
    """New ports lie below the range from which the system numbers outgoing connections."""
    # A server that was just killed lets go of its lock a moment before its ports.
    if remembered and within(1, lambda: _is_free(remembered)):
        return remembered
    for port in random.sample(range(20_000, 32_000), 100):
        if port != other_than and _is_free(port):
            return port
    raise IterionError(f"cannot listen on any port of {HOST}")


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def start_server(daemon: Daemon, temporal: str, port: int, ui_port: int) -> None:
    options = [f"--db-filename={DATABASE}", f"--ui-port={ui_port}"]
    options += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"]
    options += [f"--dynamic-config-value={key}={json.dumps(v)}" for key, v in _SETTINGS.items()]
    _start(daemon, temporal, port, options)


def create_database(daemon: Daemon, temporal: str, folder: Path) -> None:
    """Let a server that nobody else knows of set up a draft, then put that in place whole.

    A server killed while it creates its tables never starts again on that file. And a change of
    retention takes seconds to reach a live server: a run that closed meanwhile would be deleted
    a day later.
    """
    daemon.stop()
    for leftover in [*folder.glob("draft.db*"), *folder.glob(f"{DATABASE}-*")]:
        leftover.unlink()
    port = usable_port()
    options = ["--db-filename=draft.db", "--headless", "--sqlite-pragma=synchronous=OFF"]
    options += [f"--search-attribute={name}={kind}" for name, kind in SEARCH_ATTRIBUTES.items()]
    _start(daemon, temporal, port, options)
    try:
        within(60, lambda: daemon.ready or not daemon.alive)
        if not daemon.ready:
            raise IterionError(f"{temporal} did not start: {daemon.last_words()}")
        ask(temporal, port, "operator", "namespace", "update", f"--retention={RETENTION_DAYS}d")
    finally:
        daemon.stop()
    with closing(sqlite3.connect(folder / "draft.db")) as draft:
        write_durably(folder / DATABASE, draft.serialize())
    for leftover in folder.glob("draft.db*"):
        leftover.unlink()


def ask(temporal: str, port: int, *command: str) -> str:
    """Run a client command of the server's program, which spares importing the SDK."""
    done = subprocess.run(
        [temporal, *command, f"--address={HOST}:{port}", f"--namespace={NAMESPACE}"],
        env=os.environ | _ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=10,
    )
    if done.returncode:
        raise IterionError(f"temporal {' '.join(command)}: {done.stderr.strip()}")
    return done.stdout


def _start(daemon: Daemon, temporal: str, port: int, options: list[str]) -> None:
    command = [temporal, "server", "start-dev", f"--ip={HOST}", f"--port={port}"]
    daemon.start([*command, "--log-level=error", *options], os.environ | _ENVIRONMENT)
    # It serves most of a second before it says so, as it first takes a checksum of its program.
    within(5, lambda: _listens(daemon, port) or daemon.ready or not daemon.alive)
    if _listens(daemon, port):
        daemon.declare_ready()


def _listens(daemon: Daemon, port: int) -> bool:
    """Whether this very process does: another store's server may have been quicker."""
    with socket.socket() as probe, suppress(psutil.Error):
        if probe.connect_ex((HOST, port)) == 0 and (pid := daemon.pid):
            sockets = psutil.Process(pid).net_connections("tcp4")
            return any(each.laddr == (HOST, port) for each in sockets)
    return False
