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
        self._folder = service.folder.stat()
        self._failures = {service.server: 0, service.worker: 0}
        self._not_before = {service.server: 0.0, service.worker: 0.0}
        self._last_look = (0.0, 0.0)
        # Files tell nothing once the store is deleted, so this much is also kept here.
        self._pids: set[int] = set()

    def run(self) -> None:
        service = self.service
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
        if self._store_is_there():
            self.service.stop_children()
        else:
            # At once, before they write into a new store of the same name.
            for pid in self._pids:
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
            if not self.service.store.root.exists() and os.stat(".").st_nlink == 0:
                shutil.rmtree(self.service.store.private, ignore_errors=True)
        within(1, _has_no_children)

    def _store_is_there(self) -> bool:
        try:
            return os.path.samestat(self.service.folder.stat(), self._folder)
        except FileNotFoundError:
            return False

    def _tend(self) -> None:
        service = self.service
        # The worker first: it imports its code while the server starts.
        if self._needs_starting(service.worker):
            service.worker.start(service.module_command("resident"), os.environ)
            self._note_pids()
        if self._needs_starting(service.server):
            self._start_server()
        self._note_pids()
        for daemon in (service.supervisor, service.server, service.worker):
            daemon.trim_log()

    def _note_pids(self) -> None:
        children = (self.service.server, self.service.worker)
        within(1, lambda: all(child.last_pid for child in children if child.alive))
        if all(child.alive for child in children):
            self._pids.clear()
        self._pids |= {child.last_pid for child in children if child.alive} - {0}

    def _needs_starting(self, daemon: Daemon) -> bool:
        """At once, unless it keeps dying before it is ready."""
        if daemon.ready:
            self._failures[daemon] = 0
        if daemon.alive or time.monotonic() < self._not_before[daemon]:
            return False
        if not self._store_is_there():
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
    except IterionError as error:
        sys.exit(str(error))
    finally:
        supervisor.stop()


if __name__ == "__main__":
    main()
