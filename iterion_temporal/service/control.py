"""Start, find and stop a store's service. Every call here blocks."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

from ..errors import IterionError
from ..files import write_durably
from ..store import Store
from .daemon import Daemon, locked, within

HOST, NAMESPACE, TASK_QUEUE = "127.0.0.1", "default", "iterion"
DATABASE = "temporal.db"  # relative, as the server puts it into a URI without quoting it
# The names are those of `contracts`, which is too heavy an import for the supervisor.
SEARCH_ATTRIBUTES = {"IterionBot": "Keyword", "IterionStatus": "Keyword", "IterionGates": "Int"}
WORKER_GRACE = 2  # seconds that running steps get when the service stops

_START_LIMIT = 90
_MOST_ATTEMPTS = 4
_LEAST_ROOM = 100_000  # bytes

# The service outlives the command that started it and serves every other, so it keeps only what
# locates programs and folders. A run brings its own environment.
_INHERITED = {
    "HOME", "USER", "LOGNAME", "PATH", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE",
    "XDG_CACHE_HOME", "XDG_STATE_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH",
    "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONDONTWRITEBYTECODE",
}  # fmt: skip


@dataclass(frozen=True)
class Record:
    """What the supervisor last started. It outlives the service, so that links stay valid."""

    port: int = 0
    ui_port: int = 0
    temporal: str = ""
    installation: str = ""

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def ui(self) -> str:
        return f"http://{HOST}:{self.ui_port}" if self.ui_port else ""


class Service:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.folder = store.root / "service"
        self.supervisor = Daemon(self.folder, "supervisor")
        self.server = Daemon(self.folder, "server")
        self.worker = Daemon(self.folder, "worker")
        self.setup = Daemon(self.folder, "setup")  # the server that creates the database
        self.database = self.folder / DATABASE
        self.lock = self.folder / "lock"  # held to start or stop the supervisor
        self.used = self.folder / "used"  # touched by every command, and while a run is open
        self._stopped = self.folder / "stopped"
        self._record = self.folder / "service.json"

    def record(self) -> Record:
        try:
            return Record(**json.loads(self._record.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):  # it can all be chosen again
            return Record()

    def remember(self, record: Record) -> None:
        if record != self.record():
            write_durably(self._record, json.dumps(asdict(record), indent=2).encode())

    def start(self) -> Record:
        """Return once the server answers, on a service of this installation."""
        self.store.create()
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with locked(self.lock):
            self._stopped.unlink(missing_ok=True)
            if self.supervisor.ready and self.record().installation != self._installation():
                self._stop_all()
            return self._bring_up()

    def revive(self) -> Record:
        """Like `start`, but respects `stop`, a deleted store and another installation's service."""
        if not self.folder.is_dir():
            raise IterionError(f"the store {self.store.root} was deleted")
        if shutil.disk_usage(self.folder).free < _LEAST_ROOM:
            raise IterionError(
                f"the disk of {self.store.root} is full, so no step can be recorded\n"
                "  hint: make room; the runs then go on by themselves"
            )
        with locked(self.lock):
            if self._stopped.exists():
                raise IterionError(
                    "the service was stopped by `iterion down`; its runs go on after `iterion up`"
                )
            return self._bring_up()

    def stop(self) -> bool:
        """Say whether anything was running."""
        if not self.folder.is_dir():
            return False
        with locked(self.lock):
            was_running = self._stop_all()
            self._stopped.touch()  # last, so that a full disk cannot prevent stopping
            return was_running

    def wait_for_worker(self) -> None:
        self._wait_for(self.worker, self.revive)

    def stop_children(self) -> bool:
        # The server is killed: SQLite has synced every commit, and a polite stop takes 2 s more.
        return any([self.worker.stop(WORKER_GRACE + 3), self.server.stop(), self.setup.stop()])

    def _stop_all(self) -> bool:
        return any([self.supervisor.stop(WORKER_GRACE + 6), self.stop_children()])

    def _bring_up(self) -> Record:
        self.used.touch()
        try:
            self._wait_for(self.server, self._start_supervisor)
        except IterionError:
            self._stop_all()  # the next command starts afresh, perhaps with the cause removed
            raise
        return self.record()

    def _wait_for(self, daemon: Daemon, start_supervisor: Callable[[], object]) -> None:
        pids: dict[Daemon, set[int]] = {self.supervisor: set(), daemon: set()}

        def settled() -> bool:
            if self.supervisor.ready and daemon.ready:
                return True
            for each, seen in pids.items():
                seen.add(each.last_pid)
                if len(seen - {0}) > _MOST_ATTEMPTS:
                    raise _did_not_start(each)
            if not self.supervisor.alive:
                start_supervisor()
            return False

        if not within(_START_LIMIT, settled):
            raise _did_not_start(daemon)

    def _start_supervisor(self) -> None:
        from .programs import find_temporal

        # The server does not migrate its database, so a store stays with the program that made it.
        temporal = self.record().temporal
        if not (self.database.exists() and os.access(temporal, os.X_OK)):
            temporal = find_temporal()
        blobs = str(self.store.blobs)
        env = {
            name: value
            for name, value in os.environ.items()
            if name in _INHERITED or (blobs.startswith("s3://") and name.startswith("AWS_"))
        }
        command = self.module_command("supervisor", temporal, self._installation())
        self.supervisor.start(command, env | {"ITERION_BLOBS": blobs})

    def module_command(self, module: str, *arguments: str) -> list[str]:
        return [sys.executable, "-m", f"{__package__}.{module}", str(self.store.root), *arguments]

    def _installation(self) -> str:
        """Equal for two commands if the worker that either would start can serve the other."""
        code = Path(__file__)
        version = f"{metadata.version('iterion-temporal')} ({code.stat().st_mtime_ns})"
        return f"{version} {sys.prefix} {code.parents[1]} {self.store.private} {self.store.blobs}"


def _did_not_start(daemon: Daemon) -> IterionError:
    return IterionError(
        f"the local service's {daemon.name} does not start; {daemon.log} ends with:\n"
        f"{daemon.last_words()}"
    )
