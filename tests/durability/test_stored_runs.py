"""What earlier releases stored still opens whole, replays, and can go on."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory

from iterion_temporal.engine.run import Perform
from iterion_temporal.engine.values import restore
from iterion_temporal.operations.exporting import read_export
from iterion_temporal.rewind import replay_execution

STORED = sorted(Path(__file__).parents[1].glob("histories/*/*"))
REPLAY_ALL = """
import asyncio, sys
from pathlib import Path
from iterion_temporal.operations.exporting import read_export
from iterion_temporal.operations.replaying import replay

for folder in sys.argv[1:]:
    result = asyncio.run(replay(*asyncio.run(read_export(Path(folder)))))
    print(result.divergence or result.status)
"""


def recorded(folder):
    return json.loads((folder / "run.json").read_text())


def name_of(folder):
    return f"{folder.parent.name}/{folder.name}"


@pytest.mark.parametrize("folder", STORED, ids=name_of)
async def test_it_opens_whole(folder):
    executions, blobs = await read_export(folder)
    summary, run = executions[-1].summary, recorded(folder)
    events = restore([event for execution in executions for event in execution.events], blobs.get)
    assert [event["seq"] for event in events] == list(range(run["events"]))
    assert restore(summary.outputs, blobs.get) == run["outputs"]
    assert (summary.gates, summary.error) == (run["gates"], run.get("error", ""))


@pytest.mark.parametrize("seed", ["0", "1", "4242"])
def test_each_replays_in_a_fresh_process_under_any_hash_seed(seed):
    command, env = (
        [sys.executable, "-c", REPLAY_ALL, *STORED],
        {**os.environ, "PYTHONHASHSEED": seed},
    )
    replayed = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    statuses = replayed.stdout.splitlines()
    assert statuses == [recorded(folder)["status"] for folder in STORED] and len(set(statuses)) == 6


@pytest.mark.parametrize(
    "folder",
    [f for f in STORED if recorded(f)["status"] not in ("finished", "failed")],
    ids=name_of,
)
async def test_a_stopped_one_goes_on(folder):
    last = (await read_export(folder))[0][-1]
    machine, _ = await replay_execution(WorkflowHistory(last.run_id, last.history), last.converter)
    machine.mint, machine.limits = (
        lambda: "f" * 32,
        machine.limits.model_copy(update={"max_iterations": 0}),
    )
    if [gate for gate in machine.state.gates.values() if gate.kind == "human"]:
        machine.answer(next(iter(machine.state.gates)), {"ok": True})
    else:
        machine.resume()
    machine.prepared(machine.setup)
    machine.settle()
    started = any(isinstance(effect, Perform) for effect in machine.take()[0])
    assert started or machine.state.status == "finished"
