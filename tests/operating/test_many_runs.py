"""Filters, paging and `resume --all`."""

import sys

from harness import until
from operated import new_id

FLAKY = """
    vars:
      mode: string = "flaky"

    schema plan:
      asks: bool

    compute plan:
      output: plan
      expr:
        asks: "vars.mode == 'gate'"

    human ask:
      output: plan

    tool call:
      command: `test -e online || test {{vars.mode}} = fine || { test {{vars.mode}} = cut && kill -9 0; exit 1; }`

    workflow NAME:
      entry: plan
      plan -> ask when asks
      plan -> call when not asks
      ask -> done
      call -> done
"""
START = """
import asyncio, sys
from iterion_temporal import Client, Options

async def main():
    client = await Client.connect()
    for run_id in sys.argv[1:]:
        options = Options(vars={"mode": run_id.split("-")[0]})
        await (await client.start("flaky.bot", options, run_id=run_id)).wait()

asyncio.run(main())
"""


def start(iterion, *modes):
    bot, ids = new_id("flaky").replace("-", "_"), [new_id(mode) for mode in modes]
    iterion.write("flaky.bot", FLAKY.replace("NAME", bot))
    assert iterion.spawn([sys.executable, "-c", START, *ids]).result().code == 0

    def settled():
        return [row for row in iterion.json("inspect", "--bot", bot) if row["status"] != "running"]

    until(lambda: len(settled()) == len(ids))
    return bot, ids


def test_runs_are_filtered_and_paged(iterion):
    bot, (fine, also_fine, flaky, gate) = start(iterion, "fine", "fine", "flaky", "gate")

    def listed(*arguments):
        return [row["id"] for row in iterion.json("inspect", "--bot", bot, *arguments)]

    assert listed("--since", "1d") == [gate, flaky, also_fine, fine]
    assert listed("--older-than", "1h") == []
    assert listed("--status", "finished,failed_resumable") == [flaky, also_fine, fine]
    first = iterion("inspect", "--bot", bot, "--limit", "1")
    assert gate in first.stdout and flaky not in first.stdout and f"--after {gate}" in first.stderr
    assert listed("--after", gate, "--limit", "2") == [flaky, also_fine]
    assert listed("--after", also_fine) == [fine]
    assert iterion.json("inspect", "--bot", 'x" OR "1" = "1\\') == []
    assert "not an age" in iterion("inspect", "--since", "yesterday").stderr


def test_resume_all_restarts_failures_but_repeats_no_unknown_effect(iterion):
    bot, (_, one, two, cut, gate) = start(iterion, "fine", "flaky", "flaky", "cut", "gate")
    iterion.write("online", "")
    done = iterion.json("resume", "--all", "--bot", bot, "--since", "1h")
    assert done["resumed"] == sorted([one, two])
    assert list(done["skipped"]) == [cut] and "OUTCOME_UNKNOWN" in done["skipped"][cut]

    def statuses():
        return {row["id"]: row["status"] for row in iterion.json("inspect", "--bot", bot)}

    now = until(lambda: (now := statuses())[one] == now[two] == "finished" and now)
    assert (now[cut], now[gate]) == ("failed_resumable", "paused_waiting_human")
