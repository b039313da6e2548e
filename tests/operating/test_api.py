"""A programmer's own script, on the local service."""

import json
import sys

COUNTS = """
    vars:
      ask: bool = false

    schema asked:
      ask: bool

    tool count:
      command: `echo '{"ask": {{vars.ask}}}'`
      output: asked

    human gate:
      min_answers: 1

    workflow main:
      entry: count
      count -> gate when ask
      count -> done when not ask
      gate -> done
"""
MANY = """
    import asyncio, json
    from iterion_temporal import Client, Options

    async def drive(client, ask):
        run = await client.start("counts.bot", Options(vars={"ask": ask}))
        events = [event async for event in run.follow()]
        statuses = [(await run.info()).status]
        if ask:
            await run.answer({"note": "go"})
            events += [event async for event in run.follow()]
            statuses.append((await run.info()).status)
        return statuses, [event["seq"] for event in events], len(await run.events())

    async def main():
        client = await Client.connect()
        print(json.dumps(await asyncio.gather(*(drive(client, n % 2 == 1) for n in range(30)))))

    asyncio.run(main())
"""


def test_one_client_follows_many_busy_runs_and_misses_no_event(iterion):
    iterion.write("counts.bot", COUNTS)
    iterion.write("many.py", MANY)
    result = iterion.spawn([sys.executable, "many.py"]).result()
    assert result.code == 0, result
    runs = json.loads(result.stdout)
    expected = [["finished"], ["paused_waiting_human", "finished"]] * 15
    assert [statuses for statuses, _, _ in runs] == expected
    assert all(seen == list(range(recorded)) for _, seen, recorded in runs)
