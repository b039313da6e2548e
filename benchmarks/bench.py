"""The servers, workers and clocks that the benchmarks share."""

import asyncio
import os
import statistics
import sys
import time
import uuid
from contextlib import ExitStack, closing
from functools import cache, cached_property
from pathlib import Path

from fake_models import FakeModels
from harness import Iterion, Machine, temporal_program, until
from temporalio.client import Client as TemporalClient

from iterion_temporal import Client, compile_source
from iterion_temporal.service.server import usable_port

HERE = Path(__file__).resolve().parent
_compiled = cache(compile_source)


def row(work, measured, target="", met=None):
    verdict = "" if met is None else "met" if met else "**missed**"
    print(f"| {work} | {measured} | {target} | {verdict} |", flush=True)


async def seconds(awaitable):
    started = time.perf_counter()
    await awaitable
    return time.perf_counter() - started


async def medians(repeats, *contenders):
    """They take turns, so that a change in the machine's load falls on all of them alike."""
    times = [[await seconds(start()) for start in contenders] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


class Bench(ExitStack):
    """A store of its own with a warm service, scripted models, and stock Temporal on demand."""

    def __init__(self, root):
        super().__init__()
        machine = self.enter_context(closing(Machine(root)))
        self.cli = self.enter_context(closing(Iterion(machine, machine.root / "project")))
        self.models = self.enter_context(FakeModels())
        self.cli.env |= self.models.env()
        self.service = self.cli.json("up")
        # Runs that this process starts through the API take its environment and folder.
        os.environ.clear()
        os.environ.update(self.cli.env)
        os.chdir(self.cli.project)

    async def start(self, source):
        client = await self._client
        return await client.start(_compiled(source, "bench.bot"))

    async def run(self, source, status="finished"):
        run = await self.start(source)
        info = await run.wait()
        assert info.status == status, info
        return run

    async def command(self, *arguments):
        result = await asyncio.to_thread(self.cli, *arguments, timeout=900)
        assert result.code == 0, result
        return result

    async def program(self, *command):
        result = await asyncio.to_thread(self.cli.spawn(command).result, 900)
        assert result.code == 0, result
        return result

    async def stock(self, workflow, argument):
        return await self._hand_written(await self._stock, workflow, argument)

    async def floor(self, workflow, argument):
        return await self._hand_written(await self._floor, workflow, argument)

    async def _hand_written(self, client, workflow, argument):
        handle = await client.start_workflow(
            workflow, argument, id=uuid.uuid4().hex, task_queue="stock"
        )
        await handle.result()
        return handle

    @cached_property
    def stock_address(self):
        port = usable_port()
        options = ["--db-filename", self.cli.machine.root / "stock.db", "--port", port]
        options += ["--ip", "127.0.0.1", "--ui-port", usable_port(other_than=port)]
        quiet = {"TEMPORAL_VERSION_CHECK_DISABLED": 1}
        server = self.cli.spawn([temporal_program(), "server", "start-dev", *options], env=quiet)
        until(lambda: f":{port}" in server.out)
        return f"127.0.0.1:{port}"

    @cached_property
    def _client(self):
        return asyncio.ensure_future(Client.connect())

    @cached_property
    def _stock(self):
        return self._stock_worker(self.stock_address)

    @cached_property
    def _floor(self):
        return self._stock_worker(self.service["address"])

    def _stock_worker(self, address):
        self.stock_worker_pid = self.cli.spawn([sys.executable, HERE / "stock.py", address]).pid
        return asyncio.ensure_future(TemporalClient.connect(address))
