"""A real server, and workers that are killed or frozen in the middle of a command."""

import asyncio
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import pytest_asyncio
from harness import alive, temporal_program, until
from iterion_temporal.activities.receipts import Records
from temporalio.client import WorkflowFailureError
from temporalio.testing import WorkflowEnvironment

from iterion_temporal.contracts import STEP_ACTIVITIES
from iterion_temporal.lang.ir import Sandbox

pytestmark = pytest.mark.asyncio(loop_scope="module")
WAITS = "echo ran >> trace; until [ -e go ]; do sleep 0.02; done; echo done"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client():
    starting = WorkflowEnvironment.start_local(dev_server_existing_path=temporal_program())
    async with await starting as server:
        yield server.client


class Scene:
    def __init__(self, bench, client):
        self.bench, self.client, self.id, self.workers = bench, client, uuid.uuid4().hex, []
        self.records = Records(bench.store, self.id, "key")

    def start_worker(self):
        script = Path(__file__).with_name("step_worker.py")
        address = self.client.service_client.config.target_host
        command = [sys.executable, script, address, self.id, self.bench.store.root]
        env = {"XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
        self.workers.append(subprocess.Popen(command, env=env))

    def kill_worker(self):
        self.workers[-1].kill()
        self.workers[-1].wait()

    async def start_command(self, **node):
        self.start_worker()
        call = self.bench.call(self.id, key="key", command=WAITS, **node)
        self.run = await self.client.start_workflow(
            "call", args=[STEP_ACTIVITIES["command"], call], id=self.id, task_queue=self.id
        )
        await self.bench.until("trace")
        self.group = int((self.records.scratch / "main.pid").read_text())

    def release(self):
        (self.bench.work / "go").touch()

    async def assert_finished_once(self):
        assert (await self.run.result())["output"] == {"result": "done"}
        assert (self.bench.work / "trace").read_text() == "ran\n"

    async def until_attempt(self, number):
        """Until the server has given up on the attempts before it."""
        while (await self.run.describe()).raw_description.pending_activities[0].attempt < number:
            await asyncio.sleep(0.05)


@pytest.fixture
def scene(bench, client):
    yield (scene := Scene(bench, client))
    scene.release()
    for worker in scene.workers:
        worker.kill()
        worker.wait()


async def test_new_worker_joins_a_running_command(scene):
    await scene.start_command()
    scene.kill_worker()
    scene.start_worker()
    await scene.until_attempt(2)
    scene.release()
    await scene.assert_finished_once()


async def test_sandboxed_command_finishes_with_no_worker_and_syncs_its_result(scene, bubblewrap):
    await scene.start_command(sandbox=Sandbox(mode="auto"))
    scene.kill_worker()
    scene.release()
    until((scene.records.scratch / "main.synced").exists)
    scene.start_worker()
    await scene.assert_finished_once()


async def test_command_killed_with_its_worker_is_not_repeated(scene):
    await scene.start_command()
    scene.kill_worker()
    os.killpg(scene.group, signal.SIGKILL)
    scene.start_worker()
    with pytest.raises(WorkflowFailureError) as raised:
        await scene.run.result()
    assert raised.value.cause.cause.type == "OUTCOME_UNKNOWN"
    assert (scene.bench.work / "trace").read_text() == "ran\n"


async def test_freeze_past_the_heartbeat_timeout_repeats_nothing(scene):
    await scene.start_command()
    scene.workers[0].send_signal(signal.SIGSTOP)
    os.killpg(scene.group, signal.SIGSTOP)
    await scene.until_attempt(2)
    scene.workers[0].send_signal(signal.SIGCONT)
    os.killpg(scene.group, signal.SIGCONT)
    scene.release()
    await scene.assert_finished_once()


@pytest.mark.parametrize("same_worker", [True, False])
async def test_terminating_the_run_ends_its_command(scene, same_worker):
    await scene.start_command()
    if not same_worker:
        scene.kill_worker()
        scene.start_worker()
    await scene.run.terminate()
    until(lambda: not alive(scene.group), timeout=20)
