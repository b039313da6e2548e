"""Reach Temporal: the cluster that the environment names, or else the store's own service.

The SDK is imported on first use, so that `iterion down` does without it.
"""

from __future__ import annotations

import asyncio
import os
import time
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from .errors import BadInput, IterionError
from .service.control import NAMESPACE, SEARCH_ATTRIBUTES, TASK_QUEUE, Record, Service
from .store import Store

if TYPE_CHECKING:
    from temporalio.client import Client
    from temporalio.envconfig import ClientConnectConfig
    from temporalio.service import RPCError

_LONGEST_POLL = 90  # seconds; the server goes on listing a dead worker for five minutes


class Turns:
    """Spaces out the polls of all the runs that one connection follows."""

    _APART, _LEEWAY, _LONGEST = 0.04, 0.5, 2.0

    def __init__(self) -> None:
        self._last = 0.0

    def take(self) -> float:
        """The seconds to wait before polling."""
        now = time.monotonic()
        self._last = min(max(self._last + self._APART, now - self._LEEWAY), now + self._LONGEST)
        return max(0, self._last - now)


@dataclass
class Connection:
    client: Client  # `revive` may replace it
    store: Store
    task_queue: str
    local: bool
    turns: Turns = field(default_factory=Turns)

    @property
    def namespace(self) -> str:
        return self.client.namespace

    @property
    def address(self) -> str:
        return self.client.service_client.config.target_host

    def url(self, run_id: str) -> str:
        return run_url(self.store, not self.local, self.namespace, run_id)

    async def has_worker(self) -> bool:
        """Locally this brings the worker back if need be, and raises if it does not start."""
        from temporalio.api.enums.v1 import TaskQueueType
        from temporalio.api.taskqueue.v1 import TaskQueue
        from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

        if self.local:
            await asyncio.to_thread(Service(self.store).wait_for_worker)
            return True
        queue = await self.client.workflow_service.describe_task_queue(
            DescribeTaskQueueRequest(
                namespace=self.namespace,
                task_queue=TaskQueue(name=self.task_queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
            ),
            retry=True,
        )
        return any(time.time() - p.last_access_time.seconds < _LONGEST_POLL for p in queue.pollers)

    def no_worker(self) -> IterionError:
        return IterionError(
            f"no worker serves the task queue '{self.task_queue}' at {self.address}\n"
            "  hint: start `iterion worker` with the same TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE "
            "and ITERION_TASK_QUEUE"
        )

    async def revive(self) -> None:
        """Bring back a local service that was killed. It costs little if all is well.

        Raises if the service was stopped on purpose or its store is gone.
        """
        if self.local:
            record = await asyncio.to_thread(Service(self.store).revive)
            if record.address != self.address:
                self.client = await _connect_briefly(self.store, record)

    def explain(self, error: RPCError) -> IterionError:
        from temporalio.service import RPCStatusCode as Code

        message = error.message
        if error.status in (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED):
            hint = "check TEMPORAL_API_KEY, the TEMPORAL_TLS_* variables and TEMPORAL_NAMESPACE"
        elif error.status == Code.NOT_FOUND and message.lower().startswith("namespace"):
            hint = (
                "set TEMPORAL_NAMESPACE, or create it with "
                f"`temporal operator namespace create --namespace {self.namespace}`"
            )
        elif error.status == Code.INVALID_ARGUMENT and any(
            name in message for name in SEARCH_ATTRIBUTES
        ):
            options = " ".join(f"--name {n} --type {kind}" for n, kind in SEARCH_ATTRIBUTES.items())
            hint = (
                "register iterion's search attributes once, with `temporal operator "
                f"search-attribute create --namespace {self.namespace} {options}`"
            )
        elif error.status in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.CANCELLED):
            return _unreachable(self.address, message, self.local)
        else:
            return IterionError(f"Temporal at {self.address} answered: {message}")
        return IterionError(f"Temporal at {self.address} answered: {message}\n  hint: {hint}")


def run_url(store: Store, cluster: bool, namespace: str, run_id: str) -> str:
    """The run's page in the Temporal UI, or "" if the UI's address is unknown."""
    ui = os.environ.get("ITERION_UI_URL", "").rstrip("/") if cluster else Service(store).record().ui
    return ui and f"{ui}/namespaces/{quote(namespace)}/workflows/{quote(run_id, safe='')}"


def cluster_config() -> ClientConnectConfig | None:
    """What TEMPORAL_* variables and the active profile say, if they name a server."""
    from temporalio.envconfig import ClientConfig

    try:
        config = ClientConfig.load_client_connect_config()
    except (RuntimeError, OSError) as error:
        raise BadInput(f"cannot read the Temporal settings: {error}") from error
    return config if config.get("target_host") else None


async def connect(store: Store) -> Connection:
    if config := cluster_config():
        from .telemetry import silent_runtime

        return await connect_to_cluster(store, config, runtime=silent_runtime())
    record = await asyncio.to_thread(Service(store).start)
    return Connection(await _connect_briefly(store, record), store, TASK_QUEUE, local=True)


async def connect_to_cluster(
    store: Store, config: ClientConnectConfig, **options: Any
) -> Connection:
    """Fails unless the namespace can run bots. `options` are those of `Client.connect`."""
    from temporalio.client import Client
    from temporalio.service import RPCError

    from .converter import data_converter

    try:
        client = await Client.connect(
            **config,
            **options,
            data_converter=data_converter(store.blobs),
            connect_timeout=timedelta(seconds=10),
        )
    except (RuntimeError, ValueError) as error:
        raise _unreachable(config["target_host"], str(error), local=False) from error
    queue = os.environ.get("ITERION_TASK_QUEUE") or TASK_QUEUE
    connection = Connection(client, store, queue, local=False)
    # A query needs no operator's rights, as listing the attributes would.
    tests = (f"{n} = {-1 if kind == 'Int' else repr('')}" for n, kind in SEARCH_ATTRIBUTES.items())
    try:
        await client.count_workflows(" AND ".join(["WorkflowId = 'none'", *tests]))
    except RPCError as error:
        raise connection.explain(error) from error
    return connection


async def connect_locally(store: Store, record: Record, **options: Any) -> Client:
    from temporalio.client import Client
    from temporalio.service import GrpcCompression

    from .converter import data_converter

    return await Client.connect(
        record.address,
        namespace=NAMESPACE,
        data_converter=data_converter(store.blobs),
        grpc_compression=GrpcCompression.NONE,
        **options,
    )


async def _connect_briefly(store: Store, record: Record) -> Client:
    """A command's client retries only for as long as a supervisor needs to restart the server."""
    from temporalio.service import RetryConfig

    from .telemetry import silent_runtime

    retries = RetryConfig(max_interval_millis=500, max_elapsed_time_millis=3000, max_retries=20)
    options = {"retry_config": retries, "runtime": silent_runtime()}
    try:
        return await connect_locally(store, record, **options)
    except RuntimeError:  # the server died a moment ago
        record = await asyncio.to_thread(Service(store).revive)
        return await connect_locally(store, record, **options, lazy=True)


def _unreachable(address: str, cause: str, local: bool) -> IterionError:
    hint = (
        "run `iterion up`; the service's logs are in the store's service/ folder"
        if local
        else "check TEMPORAL_ADDRESS and the TLS settings, or unset it to use the local service"
    )
    return IterionError(f"cannot reach Temporal at {address}: {cause}\n  hint: {hint}")
