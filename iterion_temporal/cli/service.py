"""`iterion up`, `down` and `worker`."""

import asyncio
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..connection import cluster_config, connect_to_cluster
from ..errors import IterionError
from ..service.control import NAMESPACE, TASK_QUEUE, Service
from ..store import Store
from .output import StoreDir, emit, note, titled

if TYPE_CHECKING:
    from temporalio.envconfig import ClientConnectConfig


def up(store_dir: StoreDir = None) -> None:
    """Start the store's Temporal server and worker in the background, unless they are running."""
    if config := cluster_config():
        raise IterionError(
            f"commands go to the Temporal server at {config['target_host']}, so there is no local "
            "service to start\n  hint: unset TEMPORAL_ADDRESS or the profile, or run "
            "`iterion worker`"
        )
    service = Service(Store.locate(store_dir))
    service.start()
    service.wait_for_worker()
    record = service.record()
    document = {
        "address": record.address,
        "namespace": NAMESPACE,
        "task_queue": TASK_QUEUE,
        "ui": record.ui,
        "temporal": record.temporal,
        "server_pid": service.server.last_pid,
        "worker_pid": service.worker.last_pid,
    }
    rows = {"Temporal UI": record.ui, "Address": record.address, "Store": service.store.root}
    emit(document, titled("The service is up", rows))


def down(store_dir: StoreDir = None) -> None:
    """Stop the store's service. Its runs go on when the next command starts it again."""
    stopped = Service(Store.locate(store_dir)).stop()
    emit({"stopped": stopped}, "The service is down." if stopped else "No service was running.")


def worker(
    workspace: Annotated[
        Path, typer.Option(exists=True, file_okay=False, help="The folder in which bots work.")
    ] = Path("."),
    grace: Annotated[
        float, typer.Option(min=0, max=86_400, help="Seconds that steps get to end after SIGTERM.")
    ] = 60,
    metrics_address: Annotated[
        str | None, typer.Option(help="Serve Prometheus metrics on this IP:PORT.")
    ] = None,
    store_dir: StoreDir = None,
) -> None:
    """Run the bots of $ITERION_TASK_QUEUE on the Temporal cluster at $TEMPORAL_ADDRESS."""
    if not (config := cluster_config()):
        raise IterionError(
            "no Temporal cluster is configured\n  hint: set TEMPORAL_ADDRESS or TEMPORAL_PROFILE; "
            "for runs on this machine alone, `iterion up` starts a server and a worker"
        )
    store_dir = store_dir or Path(os.environ.get("ITERION_STORE_DIR") or workspace / ".iterion")
    store = Store.locate(store_dir)
    os.chdir(workspace)
    os.environ["PWD"] = os.getcwd()
    asyncio.new_event_loop().run_until_complete(_work(store, config, grace, metrics_address))
    emit({"stopped": True}, "The worker has stopped.")
    sys.stdout.flush()
    os._exit(0)  # commands that are still running stay, for the next worker to re-attach


async def _work(
    store: Store, config: "ClientConnectConfig", grace: float, metrics_address: str | None
) -> None:
    from ..telemetry import tracing, worker_runtime
    from ..worker import serve

    runtime = worker_runtime(metrics_address)
    with tracing() as plugins:
        link = await connect_to_cluster(store, config, runtime=runtime, plugins=plugins)
        where = f"'{link.task_queue}' in '{link.namespace}' at {link.address}"
        await serve(
            link.client,
            store,
            link.task_queue,
            cluster=True,
            grace=grace,
            ready=lambda: note(f"Serving the task queue {where}, in {Path.cwd()}"),
        )
