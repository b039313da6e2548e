"""`iterion mcp`, driven by the official SDK's client."""

import asyncio
import json
import re
from contextlib import asynccontextmanager

import mcp
from harness import ITERION
from judging import FRUIT, tournament

GENERATE = 'generate:\n    prompt: "Name some fruit"\n    count: 8'


@asynccontextmanager
async def host(iterion):
    program = mcp.StdioServerParameters(
        command=str(ITERION), args=["mcp"], env=iterion.env, cwd=iterion.project
    )
    async with mcp.Client(program) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert len(result.content[0].text) < 50_000
            return result.content[0].text if result.is_error else result.structured_content

        yield call


async def open_tasks(call, run, count):
    """Large prompts are put together by activities, so their tasks do not all open at once."""
    while len(tasks := (await call("inspect_run", **run))["tasks"]) < count:
        await asyncio.sleep(0.05)
    return sorted(tasks, key=lambda task: task["task"])


def verdict_on(prompt):
    match = json.loads(re.search(r'^\{"A":.*', prompt, re.MULTILINE)[0])
    return {"winner": "A" if match["A"] > match["B"] else "B", "margin": 80, "reasoning": "Riper."}


async def test_a_host_completes_a_handed_back_tournament(iterion, models):
    iterion.write("pick.bot", tournament(GENERATE, "swap_mode: all", candidates=None))
    async with host(iterion) as call:
        started = await call("start_run", path="pick.bot", hand_back=True)
        run_id, views, asked = started["run_id"], [], []

        async def work_on(task):
            asked.append(task["task"])
            is_match = "Name some fruit" not in task["prompt"]
            reply = verdict_on(task["prompt"]) if is_match else {"candidates": FRUIT}
            view = await call("advance_round_robin", run_id=run_id, results={task["id"]: reply})
            views.append(view)
            await asyncio.gather(*map(work_on, view["tasks"]))

        await work_on(*started["tasks"])
        page = await call("read_value", run_id=run_id, name="pick")
    assert len(asked) == len(set(asked)) == 57
    assert len(views[0]["outstanding"]) == 56
    last = next(view for view in views if view["status"] == "finished")
    assert last["outputs"]["pick"]["winner"]["text"] == "honeydew"
    assert len(json.loads(page["text"])["matches"]) == 56
    assert models.requests == []


async def test_a_host_with_no_key_sees_a_run_through(iterion):
    big = "x" * 30_000
    before = "vars:\n  big: string\nschema go:\n  ok: bool\nhuman approve:\n  output: go"
    edges = "pick -> approve\n  approve -> done"
    iterion.write(
        "pick.bot", tournament(candidates=["a", "b", "{{vars.big}}"], before=before, workflow=edges)
    )
    iterion.write("bad.yaml", "states:\n  a: {type: consensus}")
    async with host(iterion) as call:
        assert (
            "bad.yaml:2:13" in (await call("validate_workflow", path="bad.yaml"))["diagnostics"][0]
        )
        assert list((await call("validate_workflow", path="pick.bot"))["vars"]) == ["big"]
        assert "unsupported type" in await call("start_run", path="bad.yaml")
        assert "no run 'nothing'" in await call("inspect_run", run_id="nothing")
        view = await call("start_run", path="pick.bot", vars={"big": big}, hand_back=True)
        run = {"run_id": view["run_id"]}
        task = (await open_tasks(call, run, 3))[0]
        first, reply = task["id"], verdict_on(task["prompt"])
        assert "'C' is not one of" in await call(
            "advance_round_robin", **run, results={first: reply | {"winner": "C"}}
        )
        view = await call("advance_round_robin", **run, results={first: reply, "other": reply})
        assert (list(view["refused"]), len(view["outstanding"])) == (["other"], 2)
        assert "not open" in await call("advance_round_robin", **run, results={first: reply})
        cancelled = await call("cancel_run", **run)
        assert cancelled["outputs"]["pick"]["outcome"] == cancelled["status"] == "cancelled"
    async with host(iterion) as call:
        results = {}
        assert (await call("resume_run", **run))["tasks"]
        for task in await open_tasks(call, run, 2):
            assert "read_value" in task["prompt"]["too_long"]
            start = await call("read_value", **run, name=task["id"])
            rest = await call("read_value", **run, name=task["id"], offset=start["next_offset"])
            results[task["id"]] = verdict_on(start["text"] + rest["text"])
        [gate] = (await call("advance_round_robin", **run, results=results))["gates"]
        assert "not open" in await call(
            "advance_round_robin", **run, results={gate["id"]: {"ok": True}}
        )
        view = await call("answer_gate", **run, gate=gate["id"], answers={"ok": True})
    assert (len(results), view["status"]) == (2, "finished")
    assert view["outputs"]["pick"]["tables"][0][0] == "Standings: #2 wins"
