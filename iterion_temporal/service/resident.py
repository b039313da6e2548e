"""The service's worker process."""

import asyncio
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

from ..connection import connect_locally
from ..errors import IterionError
from ..store import Store
from .control import TASK_QUEUE, WORKER_GRACE, Service
from .daemon import announce_ready


async def _work(service: Service) -> None:
    gc.set_threshold(200_000)  # imports make no garbage; `serve` lowers it again
    from ..telemetry import worker_runtime
    from ..worker import serve

    watching = asyncio.create_task(_watch_supervisor(service))
    while not service.server.ready:
        await asyncio.sleep(0.01)
    client = await connect_locally(service.store, service.record(), runtime=worker_runtime())
    await serve(
        client, service.store, TASK_QUEUE, cluster=False, grace=WORKER_GRACE, ready=announce_ready
    )
    watching.cancel()


async def _watch_supervisor(service: Service) -> None:
    """Nobody else would notice its death while every run is detached."""
    while True:
        await asyncio.sleep(1)
        if not service.supervisor.alive and service.supervisor.pid_file.exists():
            with suppress(IterionError):  # a full disk may pass
                await asyncio.to_thread(service.revive)


def main() -> None:
    # The lock on the standard input says that this process lives. No command may inherit it.
    os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    asyncio.new_event_loop().run_until_complete(_work(Service(Store(Path(sys.argv[1])))))
    # An orderly exit would cancel the tasks that watch commands, and wait for every thread.
    os._exit(0)


if __name__ == "__main__":
    main()
