"""A worker with our activities, and a workflow that only calls one of them."""

import asyncio
import sys
from datetime import timedelta
from pathlib import Path

from iterion_temporal.activities import janitor
from iterion_temporal.activities.host import Activities
from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from iterion_temporal.store import Store


@workflow.defn(name="call")
class CallActivity:
    @workflow.run
    async def run(self, name, argument):
        return await workflow.execute_activity(
            name,
            argument,
            start_to_close_timeout=timedelta(minutes=5),
            heartbeat_timeout=timedelta(seconds=2),
            retry_policy=RetryPolicy(timedelta(milliseconds=100)),
        )


async def main(address, queue, store):
    janitor.PATROL_SECONDS = 0.2
    client, activities = await Client.connect(address), Activities(Store(Path(store)), False)
    async with Worker(
        client,
        task_queue=queue,
        workflows=[CallActivity],
        activities=activities.definitions(),
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=0,
        build_id="test",
    ):
        await activities.janitor(client)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
