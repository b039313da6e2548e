"""Keep a store's server and worker alive for as long as they are needed.

Either may outlive a supervisor that was killed; the next one carries on with them as they are.
"""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import IterionError
from ..store import Store
from .control import Service
from .daemon import Daemon, announce_ready, locked, within
from .server import ask, create_database, start_server, usable_port

TICK = 0.2
MINUTE = 60
IDLE_LIMIT = 15 * MINUTE
STOPPED_RUNS_LIMIT = 24 * 60 * MINUTE

_OPEN = "ExecutionStatus='Running'"
_STOPPED = f"{_OPEN} AND IterionStatus IN ('failed_resumable', 'cancelled')"

log = logging.getLogger("supervisor")


class Supervisor:
    def __init__(self, service: Service, temporal: str, installation: str) -> None:
        self.service = service
        self.temporal = temporal
        self.installation = installation
        self.stopping = False
        self._children = (service.server, service.worker)
        self._failures = dict.fromkeys(self._children, 0)
        self._not_before = dict.fromkeys(self._children, 0.0)
        self._last_look = (0.0, 0.0)
        # Files tell nothing once the store is deleted, so this much is also kept here.
        self._pids: set[int] = set()

    def run(self) -> None:
        service = self.service
        for child in self._children:
            child.pid_file.touch()
        if service.record().installation != self.installation:
            service.stop_children()
        service.remember(
            replace(service.record(), temporal=self.temporal, installation=self.installation)
        )
        announce_ready()
        while not self.stopping and self._store_is_there():
            try:
                self._tend()
                self._stop_if_idle()
            except OSError as error:  # a full disk may pass; a deleted store ends the loop
                log.error("%s", error)
            time.sleep(TICK)

    def stop(self) -> None:
        store = self.service.store
        if self._store_is_there():
            self.service.stop_children()
        else:
            # At once, before they write into a new store of the same name.
            for pid in self._pids:
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
            # The standard input is our pid file, which still has a name if the store only moved.
            if within(2, lambda: not store.root.exists()) and os.fstat(0).st_nlink == 0:
                shutil.rmtree(store.private, ignore_errors=True)
        within(1, _has_no_children)

    def _store_is_there(self) -> bool:
        """False from the moment that a deletion takes one of the pid files."""
        try:
            is_ours = os.path.samestat(self.service.supervisor.pid_file.stat(), os.fstat(0))
        except FileNotFoundError:
            return False
        return is_ours and all(child.pid_file.exists() for child in self._children)

    def _tend(self) -> None:
        service = self.service
        # The worker first: it imports its code while the server starts.
        if self._needs_starting(service.worker):
            service.worker.start(service.module_command("resident"), os.environ)
        self._note_pids()
        if self._needs_starting(service.server):
            self._start_server()
            self._note_pids()
        for daemon in (service.supervisor, *self._children):
            daemon.trim_log()

    def _note_pids(self) -> None:
        pids = {child.pid for child in self._children} - {0}
        if self._store_is_there():
            self._pids = pids

    def _needs_starting(self, daemon: Daemon) -> bool:
        """At once, unless it keeps dying before it is ready."""
        if daemon.ready:
            self._failures[daemon] = 0
        too_soon = time.monotonic() < self._not_before[daemon]
        if daemon.alive or too_soon or not self._store_is_there():
            return False
        log.info("starting the %s", daemon.name)
        self._failures[daemon] += 1
        self._not_before[daemon] = time.monotonic() + min(self._failures[daemon] - 5, 5)
        return True

    def _start_server(self) -> None:
        service = self.service
        if not service.database.exists():
            create_database(service.setup, self.temporal, service.folder)
        before = service.record()
        port = usable_port(before.port, other_than=before.ui_port)
        ui_port = usable_port(before.ui_port, other_than=port)
        service.remember(replace(before, port=port, ui_port=ui_port))
        if before.port not in (0, port):
            service.worker.stop()  # it would go on calling whoever has the old port now
        start_server(service.server, self.temporal, port, ui_port)

    def _stop_if_idle(self) -> None:
        """Looks at the runs once a minute, unless a command came within that minute."""
        service = self.service
        used = service.used.stat().st_mtime
        unused_for = time.time() - used
        look = (used, unused_for // MINUTE)
        if unused_for < MINUTE or look == self._last_look or not service.server.ready:
            return
        self._last_look = look
        try:
            limit = self._idle_limit()
        except (IterionError, subprocess.TimeoutExpired) as error:
            log.warning("%s", error)
            return
        idle = f"idle for {unused_for / MINUTE:.0f} minutes"
        if limit is None:
            service.used.touch()
        elif unused_for <= limit:
            log.info("%s of %d", idle, limit / MINUTE)
        else:
            with suppress(BlockingIOError), locked(service.lock, wait=False):
                if service.used.stat().st_mtime == used:
                    log.info("%s: stopping", idle)
                    service.stop_children()
                    self.stopping = True

    def _idle_limit(self) -> int | None:
        """None while a run is going or waits for an answer, or a schedule exists."""
        port = self.service.record().port

        def count(query: str) -> int:
            reply = ask(self.temporal, port, "workflow", "count", "--output=json", "-q", query)
            return int(json.loads(reply).get("count", 0))

        stopped = count(_STOPPED)
        if count(_OPEN) > stopped or ask(self.temporal, port, "schedule", "list", "-o", "jsonl"):
            return None
        return STOPPED_RUNS_LIMIT if stopped else IDLE_LIMIT


def _has_no_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return True
    return False


def main() -> None:
    root, temporal, installation = sys.argv[1:]
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    supervisor = Supervisor(Service(Store(Path(root))), temporal, installation)
    signal.signal(signal.SIGTERM, lambda *_: setattr(supervisor, "stopping", True))
    try:
        supervisor.run()
    except (IterionError, subprocess.TimeoutExpired) as error:
        log.error("%s", error)
    supervisor.stop()  # not after a crash: runs go on, and the worker starts another supervisor


if __name__ == "__main__":
    main()
