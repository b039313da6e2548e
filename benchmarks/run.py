"""Measure iterion-temporal beside stock Temporal, and print a Markdown table.

make bench [ONLY="loop agent"]
"""

import asyncio
import statistics
import sys
import tempfile
import time
from datetime import datetime

import bots
import psutil
from bench import HERE, Bench, medians, row, seconds
from features import features

IMPORT = (sys.executable, "-c", "import temporalio.client")
RIVALS = HERE.parent / ".venv/rivals/bin/python"


async def loop(bench):
    def contenders(steps):
        return (
            lambda: bench.run(bots.shell_steps(steps)),
            lambda: bench.stock("Steps", steps),
            lambda: bench.floor("Steps", steps),
        )

    await medians(1, *contenders(10))
    ours, stock, floor = await medians(3, *contenders(200))
    steps = f"{ours * 5:.1f} ms a step; stock {stock * 5:.1f} ms"
    row(
        "200 shell steps",
        f"{steps}: **{stock / ours:.2f}x** as fast",
        "≥ 2.5x",
        stock / ours >= 2.5,
    )
    row(
        "… against the floor",
        f"{floor * 5:.1f} ms: **{ours / floor:.2f}x**",
        "≤ 1.3x",
        ours / floor <= 1.3,
    )
    for name in ("temporalio-langgraph", "langgraph", "dbos") * RIVALS.exists():
        took = float(
            (await bench.program(RIVALS, HERE / "rivals.py", name, 200, bench.stock_address)).stdout
        )
        row(f"… on {name}", f"{took * 5:.1f} ms a step: we take {ours / took:.2f}x its time")


async def throughput(bench):
    def fifty(start):
        return lambda: asyncio.gather(*(start() for _ in range(50)))

    starts = (
        lambda: bench.run(bots.shell_steps(10)),
        lambda: bench.stock("Steps", 10),
        lambda: bench.floor("Steps", 10),
    )
    await medians(1, *starts)
    ours, stock, floor = await medians(3, *map(fifty, starts))
    rates = f"{500 / ours:.0f} steps/s; stock {500 / stock:.0f}, floor {500 / floor:.0f}"
    row(
        "50 runs of 10 steps at once",
        f"{rates}: **{stock / ours:.2f}x**",
        "≥ 2x",
        stock / ours >= 2,
    )


async def profile(bench):
    """Where the processor's time goes in the two benchmarks above."""
    await bench.run(bots.shell_steps(10))
    await bench.floor("Steps", 10)
    await asyncio.sleep(5)  # the worker loads the providers' SDKs meanwhile
    server = psutil.Process(bench.service["server_pid"])
    contenders = (
        ("ours", bench.service["worker_pid"], lambda n: bench.run(bots.shell_steps(n))),
        ("the floor", bench.stock_worker_pid, lambda n: bench.floor("Steps", n)),
    )

    def spent(worker):
        times = psutil.Process(worker).cpu_times()
        return sum(server.cpu_times()[:2]), sum(times[:2]), sum(times[2:4]), time.process_time()

    for runs, steps in (1, 200), (50, 10):
        for name, worker, start in contenders:
            before = spent(worker)
            await asyncio.gather(*(start(steps) for _ in range(runs)))
            parts = zip(("server", "worker", "shell", "client"), before, spent(worker), strict=True)
            each = (f"{part} {(b - a) * 1000 / runs / steps:.1f}" for part, a, b in parts)
            row(f"Processor ms a step, {runs} x {steps} steps, {name}", ", ".join(each))


async def agent(bench):
    for number in range(160):
        bench.cli.write(f"notes/{number}.txt", f"{number:>7}\n" * 1024)
    reads = [{"name": "read_file", "input": {"path": f"notes/{n}.txt"}} for n in range(160)]
    script = [*({"tool_calls": reads[n : n + 4]} for n in range(0, 160, 4)), {"text": "read"}]
    runs = {}

    async def scripted(name, start):
        bench.models.load({"@read@": script})
        runs[name] = await start

    contenders = (
        lambda: scripted("ours", bench.run(bots.READER)),
        lambda: scripted("stock", bench.stock("Agent", "@read@")),
    )
    await medians(1, *contenders)
    ours, stock = await medians(3, *contenders)
    times = f"{ours:.1f} s; stock {stock:.1f} s: **{stock / ours:.2f}x** as fast"
    row("An agent of 40 turns, each reading four 8 KB files", times, "≥ 3x", stock / ours >= 3)
    handles = (runs["ours"].connection.client.get_workflow_handle(runs["ours"].id), runs["stock"])
    ours, stock = [(await h.describe()).raw_info.history_size_bytes / 1e6 for h in handles]
    sizes = f"{ours:.2f} MB; stock {stock:.1f} MB: **{stock / ours:.0f}x** smaller"
    row("… its history", sizes, "≥ 20x", stock / ours >= 20)


async def overhead(bench):
    bench.models.load({"@warm@": [{"text": "ok"}], "@second@": [{"text": "ok", "delay": 1}]})
    await bench.run(bots.model_calls(2, "@warm@"))
    bench.cli.write("calls.bot", bots.model_calls(20, "@second@"))
    ratio = await seconds(bench.command("run", "calls.bot")) / 20
    row(
        "`run` of 20 model calls of 1 s",
        f"**{ratio:.3f}x** the models' time",
        "≤ 1.10x",
        ratio <= 1.1,
    )


async def tournament(bench):
    verdict = {"winner": "A", "margin": 80, "reasoning": "first"}
    bench.models.load({"@match@": [{"object": verdict}]})
    await bench.run(bots.TOURNAMENT)
    bench.models.load({"@match@": [{"object": verdict, "delay": 2}]})
    (took,) = await medians(3, lambda: bench.run(bots.TOURNAMENT))
    row(
        "A tournament of 8, both ways, 2 s a call",
        f"**{took / 2:.2f}** model latencies",
        "≤ 1.5",
        took <= 3,
    )


async def validate(bench):
    for lines in (5000, 50_000):
        bench.cli.write(f"{lines}.bot", bots.long_source(lines))
    base, usual, tenfold = await medians(
        15,
        lambda: bench.program(*IMPORT),
        lambda: bench.command("validate", "5000.bot"),
        lambda: bench.command("validate", "50000.bot"),
    )
    times = f"{usual:.2f} s; importing the SDK {base:.2f} s: **{usual / base:.2f}x**"
    row("`validate` of 5,000 lines", times, "≤ 1x", usual <= base)
    row("… of 50,000 lines", f"**{tenfold / usual:.1f}x** that", "≤ 12x", tenfold <= 12 * usual)


async def startup(bench):
    bench.cli.write("one.bot", bots.shell_steps(1))
    await bench.command("run", "one.bot", "--run-id", "one")
    base, run, inspect = await medians(
        15,
        lambda: bench.program(*IMPORT),
        lambda: bench.command("run", "one.bot"),
        lambda: bench.command("inspect", "--run-id", "one"),
    )
    colds = []
    for _ in range(6):  # the first also creates the store
        colds.append(await seconds(bench.command("run", "one.bot", "--store-dir", "cold")))
        await bench.command("down", "--store-dir", "cold")
    for work, took, most in (
        ("`run` of one node, warm", run, 2.5),
        ("`inspect`, warm", inspect, 2.5),
        ("`run` of one node, cold", statistics.median(colds[1:]), 6),
        ("… on a new store", colds[0], 6),
    ):
        row(
            work,
            f"{took:.2f} s: **{took / base:.2f}x** that import",
            f"≤ {most}x",
            took <= most * base,
        )


async def long_run(bench):
    worker, memory = psutil.Process(bench.service["worker_pid"]), {}
    run = await bench.start(bots.shell_steps(5050))
    times = []
    async for event in run.follow():
        if event["type"] == "node_started":
            times.append(datetime.fromisoformat(event["timestamp"]).timestamp())
            if len(times) in (1000, 5000):
                memory[len(times)] = worker.memory_info().rss / 1e6
    early, late = ((times[step + 50] - times[step - 50]) * 10 for step in (100, 5000))
    measured = f"{late:.1f} ms against {early:.1f} ms: **{late / early:.2f}x**"
    row("Step 5,000 against step 100", measured, "≤ 1.2x", late <= 1.2 * early)
    row(
        "… the worker's memory",
        f"{memory[1000]:.0f} MB at step 1,000; {memory[5000]:.0f} MB at 5,000",
    )


async def waiting(bench):
    worker = psutil.Process(bench.service["worker_pid"])
    await bench.run(bots.GATE, "paused_waiting_human")
    await asyncio.sleep(5)  # the worker loads the providers' SDKs meanwhile
    before, runs = worker.memory_info().rss, []
    for _ in range(50):
        runs += await asyncio.gather(
            *(bench.run(bots.GATE, "paused_waiting_human") for _ in range(20))
        )
    await asyncio.sleep(5)
    cpu, started = sum(worker.cpu_times()[:2]), time.monotonic()
    await asyncio.sleep(20)
    idle = 100 * (sum(worker.cpu_times()[:2]) - cpu) / (time.monotonic() - started)
    more = (worker.memory_info().rss - before) / 1e6

    async def approve(run):
        await run.answer({"ok": True})
        assert (await run.wait()).status == "finished"

    slowest = max([await seconds(approve(run)) for run in runs[::100]])
    row(
        "1,000 runs waiting at gates",
        f"**{more:.0f} MB** more in the worker",
        "≤ 100 MB",
        more <= 100,
    )
    row("… idle", f"**{idle:.1f}%** of a core", "< 2%", idle < 2)
    row(
        "… the slowest of ten answers",
        f"**{slowest:.2f} s** to the run's end",
        "≤ 1 s",
        slowest <= 1,
    )


BENCHMARKS = (
    loop,
    throughput,
    profile,
    agent,
    overhead,
    tournament,
    validate,
    startup,
    long_run,
    waiting,
    features,
)


async def main(wanted):
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    for benchmark in BENCHMARKS:
        if not wanted or benchmark.__name__ in wanted:
            with tempfile.TemporaryDirectory() as folder, Bench(folder) as bench:
                await benchmark(bench)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
