"""Every other feature, as a whole command, on a usual input and on one ten times its size."""

import asyncio
import json
import subprocess
import time

import bots
from bench import row, seconds
from harness import ITERION
from temporalio.client import Client as TemporalClient

from iterion_temporal.runs import search_attributes


async def features(bench):
    async def both(work, sizes, arguments):
        usual, large = [await seconds(bench.command(*arguments(size))) for size in sizes]
        row(f"{work}: {sizes[0]:,} and {sizes[1]:,}", f"{usual:.2f} s and {large:.2f} s")

    def run(source, *more):
        return ("run", bench.cli.write("feature.bot", source), *more)

    steps, lines = (150, 1500), (500, 5000)
    await both("`run`, shell steps", steps, lambda n: run(bots.shell_steps(n), "--run-id", f"r{n}"))
    for verb, *more in (
        ("inspect",),
        ("inspect", "--events", "--json"),
        ("report",),
        ("replay",),
        ("fork", "--node", "step"),
    ):
        command = " ".join([verb, *more[:1]])
        await both(
            f"`{command}`, steps", steps, lambda n, v=verb, m=more: (v, "--run-id", f"r{n}", *m)
        )
    await both(
        "`export`, steps", steps, lambda n: ("export", "--run-id", f"r{n}", "--output", f"e{n}")
    )
    await both("`fan_out_each`, items", (200, 2000), lambda n: run(bots.items(n)))
    await both("A value between commands, MB", (2, 20), lambda n: run(bots.large_value(n * 10**6)))
    await both("`run --dry-run`, lines", lines, lambda n: run(bots.long_source(n), "--dry-run"))
    await listing(bench)
    usual, large = (time_diagnostics(bench, bots.long_source(n)) for n in lines)
    row(
        "`lsp`, from an edit to its diagnostics, lines: 500 and 5,000",
        f"{usual:.2f} s and {large:.2f} s",
    )


async def listing(bench):
    """The runs are left queued, which is the quickest way to have that many."""
    client, times = await TemporalClient.connect(bench.service["address"]), []
    attributes = search_attributes("many", "queued")
    for first, last in (0, 1000), (1000, 10_000):
        for batch in range(first, last, 50):
            starts = (
                client.start_workflow(
                    "many", id=f"many-{n}", task_queue="nobody", search_attributes=attributes
                )
                for n in range(batch, batch + 50)
            )
            await asyncio.gather(*starts)
        while (await client.count_workflows("IterionBot = 'many'")).count < last:
            await asyncio.sleep(0.2)
        started = time.perf_counter()
        rows = (await bench.command("inspect", "--bot", "many", "--json")).json
        times.append(time.perf_counter() - started)
        assert len({row["id"] for row in rows}) == last
    row("`inspect --json`, runs listed: 1,000 and 10,000", f"{times[0]:.2f} s and {times[1]:.2f} s")


def time_diagnostics(bench, source):
    document = {"uri": bench.cli.write("edited.bot", source).as_uri(), "version": 1}
    with subprocess.Popen([ITERION, "lsp"], stdin=-1, stdout=-1, env=bench.cli.env) as server:

        def send(method, params, **more):
            body = json.dumps(
                {"jsonrpc": "2.0", "method": method, "params": params, **more}
            ).encode()
            server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            server.stdin.flush()

        def await_text(text):
            while True:
                length = int(server.stdout.readline().split(b":")[1])
                while server.stdout.readline().strip():
                    pass
                if text in server.stdout.read(length):
                    return

        send("initialize", {"capabilities": {}}, id=1)
        await_text(b"capabilities")
        send(
            "textDocument/didOpen",
            {"textDocument": {**document, "languageId": "bot", "text": source}},
        )
        await_text(b"publishDiagnostics")
        started, edit = (
            time.perf_counter(),
            {"text": source.replace("entry: work0", "entry: wrok0")},
        )
        send(
            "textDocument/didChange",
            {"textDocument": {**document, "version": 2}, "contentChanges": [edit]},
        )
        await_text(b"wrok0")
        took = time.perf_counter() - started
        server.kill()
        return took
