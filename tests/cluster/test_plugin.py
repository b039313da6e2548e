"""A programmer hosts bots in their own worker, beside their own `workflows` and `activities`."""

import sys

from harness import until
from small_bots import WHERE

ACTIVITIES = """
    from temporalio import activity

    @activity.defn
    async def greet(name: str) -> str:
        return f"Hello, {name}"
"""

WORKFLOWS = """
    from datetime import timedelta
    from temporalio import workflow

    @workflow.defn
    class Greeting:
        @workflow.run
        async def run(self, name: str) -> str:
            minute = timedelta(minutes=1)
            return await workflow.execute_activity("greet", name, start_to_close_timeout=minute)
"""

HOST = """
    import asyncio, os
    from activities import greet
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfig
    from temporalio.worker import Worker
    from workflows import Greeting

    from iterion_temporal.worker import IterionPlugin

    async def main():
        config, queue = ClientConfig.load_client_connect_config(), os.environ["ITERION_TASK_QUEUE"]
        client = await Client.connect(**config, plugins=[IterionPlugin()])
        async with Worker(client, task_queue=queue, workflows=[Greeting], activities=[greet]):
            own = await client.execute_workflow(Greeting.run, "Ada", id="own", task_queue=queue)
            print(own, flush=True)
            await asyncio.Future()

    asyncio.run(main())
"""


def test_bots_run_beside_the_programmer_s_own_workflows(iterion):
    for name, source in {"activities": ACTIVITIES, "workflows": WORKFLOWS, "host": HOST}.items():
        iterion.write(f"app/{name}.py", source)
    host = iterion.spawn([sys.executable, "host.py"], cwd="app", env={"WHO": "the host"})
    until(lambda: host.out or host.poll() is not None)
    assert host.out == "Hello, Ada\n", host.err

    # Larger than any payload that the server accepts, so the two converters must agree.
    padding = "".join(f"\n    prompt p{n}:\n      {str(n) * 500_000}\n" for n in range(5))
    iterion.write("where.bot", WHERE + padding)
    seen = iterion.json("run", "where.bot")["outputs"]["where"]
    assert (seen["folder"], seen["name"]) == (str(iterion.project / "app"), "the host")
