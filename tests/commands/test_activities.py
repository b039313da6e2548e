"""What the activities promise, with each `Activities` object standing for a worker."""

import asyncio
import json
import shutil

import pytest
from harness import alive, until
from iterion_temporal.activities import effects, host, leases, receipts
from iterion_temporal.activities.commands import process
from iterion_temporal.activities.receipts import Records
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from iterion_temporal import contracts
from iterion_temporal.engine.steps import Brief, Converse, Evaluate, Outcome, Turn, Usage
from iterion_temporal.engine.values import restore, size_of, stub_for

WAITS = "echo ran >> trace; until [ -e go ]; do sleep 0.02; done; echo done"
CONVERSE = Converse(kind="converse", brief=Brief())
KEY = "sk-marker-0123456789"


class Worker:
    def __init__(self, bench, cluster=False):
        definitions = host.Activities(bench.store, cluster).definitions()
        self._step, self._prepare, self._stop = definitions[0], *definitions[-2:]
        self.heartbeats = asyncio.Queue()

    def _run(self, definition, argument):
        environment = ActivityEnvironment()
        environment.on_heartbeat = self.heartbeats.put_nowait
        return environment.run(definition, argument)

    def attempt(self, call):
        async def outcome():
            try:
                return await self._run(self._step, call)
            except ApplicationError as error:
                if not error.non_retryable:
                    raise
                assert error.message == error.details[0]["failure"]["message"]
                return error.details[0]

        return asyncio.create_task(outcome())

    def stop(self, call):
        return self._run(self._stop, {"plan": call["plan"], "keys": [call["step"]["key"]]})

    def prepare(self):
        return self._run(self._prepare, {})


@pytest.fixture(autouse=True)
def quick_timers(monkeypatch):
    monkeypatch.setattr(host, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.3)
    for module in (leases, effects):
        monkeypatch.setattr(module, "RENEW_SECONDS", 0.02)


@pytest.fixture
def handle_with(monkeypatch):
    return lambda handler: monkeypatch.setattr(host, "_handle", handler)


def ran(bench):
    return (bench.work / "trace").read_text().count("ran")


def records_of(bench, call):
    return Records(bench.store, "run", call["step"]["key"])


async def test_attempts_share_one_effect_and_then_its_receipt(bench):
    worker, call = Worker(bench), bench.call(command=WAITS)
    first = worker.attempt(call)
    await bench.until("trace")
    first.cancel()
    others = [worker.attempt(call), worker.attempt(call)]
    (bench.work / "go").touch()
    outcomes = [*await asyncio.gather(*others), await Worker(bench).attempt(call)]
    assert outcomes[0]["output"] == {"result": "done"}
    assert outcomes == [outcomes[0]] * 3
    assert ran(bench) == 1
    assert not records_of(bench, call).scratch.exists()


async def test_stop_ends_the_whole_group_even_if_it_ignores_term(bench):
    worker = Worker(bench)
    call = bench.call(
        command="(trap '' TERM; echo $BASHPID > child; exec sleep 60) >&- 2>&- & wait"
    )
    attempt = worker.attempt(call)
    child = int(await bench.until("child"))
    await worker.stop(call)
    assert (await attempt)["failure"]["code"] == "INTERRUPTED"
    await asyncio.to_thread(until, lambda: not alive(child), 5)


async def test_stop_before_the_start_runs_nothing(bench):
    call = bench.call(command=WAITS)
    await Worker(bench).stop(call)
    assert (await Worker(bench).attempt(call))["failure"]["code"] == "INTERRUPTED"
    assert not (bench.work / "trace").exists()


async def test_stop_after_the_command_ended_keeps_its_result(bench):
    assert await bench.result(key="k", command="echo ran >> trace; echo done") == "done"
    worker, call = Worker(bench), bench.call(key="k", command="echo ran >> trace; echo done")
    await worker.stop(call)
    assert (await worker.attempt(call))["output"] == {"result": "done"}
    assert ran(bench) == 1


async def test_stop_cancels_a_model_call_and_counts_its_usage(bench, handle_with):
    async def call_model(context):
        context.spend(Usage(calls=1))
        context.progress = f"using {KEY}"
        await asyncio.Event().wait()

    handle_with(call_model)
    bench.env["API_KEY"] = KEY
    worker, call = Worker(bench), bench.call(work=CONVERSE)
    attempt = worker.attempt(call)
    while not (progress := await worker.heartbeats.get()):
        pass
    assert progress == "using __ITERION_SECRET_env_API_KEY__"
    await worker.stop(call)
    outcome = await attempt
    assert (outcome["failure"]["code"], outcome["usage"]) == ("INTERRUPTED", {"calls": 1})


async def test_outcome_is_small_and_has_no_secret(bench, handle_with):
    long = f"{KEY} " * 5000

    async def talk(context):
        for _ in range(3000):
            context.note("said", text=KEY * 5)
        turn = Turn(conversation="c", next="question", questions={"q": long})
        fields = {f"f{number}": number for number in range(9000)}
        return Outcome(output={"text": long, **fields, "_session_id": "s" * 64}, turn=turn)

    handle_with(talk)
    bench.env["API_KEY"] = KEY
    outcome = await Worker(bench).attempt(bench.call(work=CONVERSE))
    assert size_of(outcome) < 300_000
    assert outcome["output"]["_session_id"] == "s" * 64
    whole = restore(outcome, bench.store.blobs.get)
    assert whole["output"]["text"] == whole["turn"]["questions"]["q"] != long
    assert len(whole["notes"]) - 1 + len(whole["notes"][-1]["data"]["events"]) == 3000
    for file in bench.store.root.rglob("*"):
        assert file.is_dir() or "sk-marker" not in file.read_text()


async def test_any_exception_is_a_bounded_failure(bench, handle_with):
    async def crash(context):
        raise KeyError(KEY * 10_000)

    handle_with(crash)
    bench.env["API_KEY"] = KEY
    failure = (await Worker(bench).attempt(bench.call(work=CONVERSE)))["failure"]
    assert failure["code"] == "EXECUTION_FAILED" and failure["message"].startswith("KeyError")
    assert len(failure["message"]) < 10_000 and "marker" not in failure["message"]


async def test_evaluate_reads_blobs_and_shrinks_each_item(bench):
    items = stub_for(["small", "x" * 50_000], bench.store.blobs.put)
    scope = {"input": {"all": items}, "given": ["", ""]}
    call = bench.call(
        work=Evaluate(kind="evaluate", form="items", source="{{input.all}}", scope=scope)
    )
    small, large = (await Worker(bench).attempt(call))["output"]["value"]
    assert small == {"item": "small"} and "$blob" in large["item"]
    shutil.rmtree(bench.store.root / "blobs")
    assert "is missing" in (await Worker(bench).attempt(call))["failure"]["message"]


async def test_output_that_cannot_be_stored_is_a_failure(bench):
    call = bench.call(command="seq 99999")
    (bench.store.root / "blobs").touch()
    assert "cannot store" in (await Worker(bench).attempt(call))["failure"]["message"]


async def test_outcome_is_returned_without_a_receipt(bench, monkeypatch):
    def disk_full(path, data):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(receipts, "write_durably", disk_full)
    call = bench.call(command="echo ran >> trace; echo done")
    for _ in range(2):
        assert (await Worker(bench).attempt(call))["output"] == {"result": "done"}
    assert ran(bench) == 1


async def test_call_from_a_newer_release_is_left_for_a_newer_worker(bench):
    call = bench.call(command=WAITS)
    for newer in ({**call, "format": contracts.FORMAT + 1}, {**call, "novelty": 1}):
        with pytest.raises(ApplicationError, match="newer worker"):
            await Worker(bench).attempt(newer)


async def test_prepare_is_refused_outside_a_workflow_task(bench):
    with pytest.raises(ApplicationError, match="only a run"):
        await Worker(bench).prepare()


async def test_cluster_worker_waits_for_a_live_owner(bench, handle_with, monkeypatch):
    monkeypatch.setattr(leases, "LOOKS_BEFORE_TAKING_OVER", 50)
    calls, release = asyncio.Queue(), asyncio.Event()

    async def call_model(context):
        calls.put_nowait(context)
        await release.wait()
        return Outcome(output={"text": "once"})

    handle_with(call_model)
    call, second = bench.call(work=CONVERSE), Worker(bench, cluster=True)
    owning = Worker(bench, cluster=True).attempt(call)
    await calls.get()
    waiting = second.attempt(call)
    for _ in range(70):  # longer than a lease that is not renewed would last
        await second.heartbeats.get()
    release.set()
    assert await waiting == await owning == {"output": {"text": "once"}}
    assert calls.empty()


async def test_cluster_owner_sees_a_stop_sent_to_another_worker(bench, handle_with):
    handle_with(lambda context: asyncio.Event().wait())
    owner, call = Worker(bench, cluster=True), bench.call(work=CONVERSE)
    attempt = owner.attempt(call)
    await owner.heartbeats.get()
    await Worker(bench, cluster=True).stop(call)
    assert (await attempt)["failure"]["code"] == "INTERRUPTED"


async def test_command_of_a_lost_host_has_an_unknown_outcome(bench):
    call = bench.call(command=WAITS)
    records = records_of(bench, call)
    records.declare_intent("main")
    records.path("0.lease").write_text("another-host 1 1")
    outcome = await Worker(bench, cluster=True).attempt(call)
    assert outcome["failure"]["code"] == "OUTCOME_UNKNOWN"
    assert json.loads(records.path("json").read_text()) == outcome
    assert not (bench.work / "trace").exists()
