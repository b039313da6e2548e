import json
import sys
from datetime import datetime
from itertools import pairwise

import pytest
from harness import until
from operated import new_id
from small_bots import logged
from temporal_side import temporal

NIGHTLY = """
    vars:
      word: string = "none"

    tool job:
      command: `echo {{vars.word}}-$(printenv WHO) >> log; while test -e hold; do sleep 0.1; done; test -e online`

    workflow nightly:
      entry: job
      job -> done
"""
# Commands start too slowly to be sure of meeting in one second.
FIRE_THRICE = """
    import asyncio, sys
    from iterion_temporal.client import Client
    from iterion_temporal.operations.schedules import Schedules

    async def main():
        schedules = Schedules((await Client.connect()).connection)
        for _ in range(3):
            run = await schedules.fire(await schedules.get(sys.argv[1]))
            await run.wait()
            print(run.id)

    asyncio.run(main())
"""
YEARLY = ("--bot", "nightly.bot", "--cron", "30 2 29 2 *")


def listed(iterion, name):
    return [s for s in iterion.json("schedule", "list")["Schedules"] if s["Name"] == name]


def test_a_failed_firing_blocks_no_other_and_none_overlaps(iterion):
    name, folder = new_id("nightly"), iterion.project / "job"
    iterion.write("job/nightly.bot", NIGHTLY)
    options = ("--var", "word=hi", "--workdir", "job", "--tz", "Europe/Paris")
    iterion.json("schedule", "add", name, *YEARLY, *options, env={"WHO": "adder"})
    (entry,) = until(lambda: listed(iterion, name))
    assert (entry["Cron"], entry["Vars"]) == ("30 2 29 2 *", {"word": "hi"})
    assert "-02-29T01:30:00" in entry["Next"]

    first = iterion("schedule", "run", name, "--json").json
    assert first["status"] == "failed_resumable" and first["run_id"].startswith(name)
    iterion.write("job/online", "")
    hold = iterion.write("job/hold", "")
    second = iterion.json("schedule", "run", name, "--detach")["run_id"]
    assert f"{second} is still open" in iterion("schedule", "run", name).stderr
    hold.unlink()
    assert iterion.json("inspect", "--run-id", second, "--follow")["run"]["status"] == "finished"
    resumed = iterion.json("resume", "--run-id", first["run_id"], env={"WHO": "operator"})
    assert resumed["status"] == "finished"
    assert logged(folder) == ["hi-adder", "hi-adder", "hi-operator"]

    iterion.json("schedule", "add", name, *YEARLY, "--workdir", "job", "--disabled")
    assert iterion.json("schedule", "run", name) == {"skipped": name}
    iterion.json("schedule", "remove", name)
    assert listed(iterion, name) == []
    assert iterion("schedule", "remove", name).code == 1


def test_the_server_fires_it_at_the_times_of_its_cron(iterion):
    name = new_id("timed")
    iterion.write("nightly.bot", NIGHTLY)
    iterion.write("online", "")
    iterion.json("schedule", "add", name, *YEARLY, env={"WHO": "adder"})
    year = ("--start-time", "2024-01-01T00:00:00Z", "--end-time", "2025-01-01T00:00:00Z")
    temporal(iterion, "schedule", "backfill", "-s", name, *year)
    until(lambda: logged(iterion.project) == ["none-adder"])
    shown = iterion.json("inspect", "--run-id", f"{name}-2024-02-29T02:30:00Z", "--follow")
    assert shown["run"]["status"] == "finished"
    iterion.json("schedule", "remove", name)


@pytest.mark.parametrize(
    ("option", "message"),
    [("--cron=99 2 * * *", "Minute"), ("--cron=@daily", "5 fields"), ("--tz=Mars/Base", "Mars")],
)
def test_a_bad_timetable_is_refused_and_leaves_no_environment(iterion, option, message):
    iterion.write("nightly.bot", NIGHTLY)
    result = iterion("schedule", "add", name := new_id("bad"), *YEARLY, option)
    assert result.code == 2 and message in result.stderr, result
    assert not any(name in p.read_text() for p in iterion.machine.home.rglob("launches/*.json"))


def test_firings_within_one_second_do_not_share_an_id(iterion):
    name = new_id("quick")
    iterion.write("nightly.bot", NIGHTLY)
    iterion.json("schedule", "add", name, *YEARLY)
    iterion.write("fire.py", FIRE_THRICE)
    result = iterion.spawn([sys.executable, "fire.py", name]).result()
    fired = result.stdout.split()
    assert len(set(fired)) == 3, result
    assert [iterion.status(run_id) for run_id in fired] == ["failed_resumable"] * 3
    iterion.json("schedule", "remove", name)


def test_a_firing_that_is_resumed_overlaps_no_other(private_iterion):
    iterion = private_iterion
    iterion.write("nightly.bot", NIGHTLY)
    iterion.json("schedule", "add", "n", *YEARLY)
    earlier, later = (iterion("schedule", "run", "n", "--json").json["run_id"] for _ in range(2))
    until(lambda: len(iterion.json("inspect", "--status", "failed_resumable")) == 2)
    iterion.write("online", "")
    hold = iterion.write("hold", "")
    recovery = iterion.json("resume", "--all")
    assert (recovery["resumed"], list(recovery["skipped"])) == ([later], [earlier])
    until(lambda: iterion.json("inspect", "--status", "running"))
    refused = iterion("schedule", "run", "n", "--json").json
    assert refused["status"] == "failed" and f"{later} of this schedule is" in refused["error"]
    hold.unlink()
    assert iterion.json("inspect", "--run-id", later, "--follow")["run"]["status"] == "finished"
    assert len(logged(iterion.project)) == 3


def test_it_reads_days_as_crontab_does_and_the_env_file_of_its_folder(iterion):
    name = new_id("either")
    iterion.write("job/nightly.bot", NIGHTLY)
    iterion.write(".env", "WHO=outside")
    iterion.write("job/.env", "WHO=inside")
    options = ("--bot", "nightly.bot", "--workdir", "job", "--cron", "0 3 13 * 5")
    entry = iterion.json("schedule", "add", name, *options)
    iterion("schedule", "run", name)
    described = json.loads(temporal(iterion, "schedule", "describe", "-s", name, "-o", "json"))
    iterion.json("schedule", "remove", name)
    days = list(map(datetime.fromisoformat, described["info"]["futureActionTimes"]))
    assert {day.day == 13 or day.isoweekday() == 5 for day in days} == {True}
    assert max(b - a for a, b in pairwise(days)).days <= 7 and entry["Cron"] == "0 3 13 * 5"
    assert logged(iterion.project / "job") == ["none-inside"]
