"""An answer reaches the gate that it was given for, once, or it changes nothing."""

import asyncio

import pytest
from temporalio.client import WorkflowUpdateFailedError

VERDICT = """
    schema verdict:
      approved: bool
"""
TWO_GATES = f"""{VERDICT}
    router split:
      mode: fan_out_all
    human legal:
      output: verdict
    human finance:
      output: verdict
    tool record:
      await: wait_all
      command: `echo {{{{outputs.legal.approved}}}} {{{{outputs.finance.approved}}}} >> log`
    workflow two:
      entry: split
      split -> legal
      split -> finance
      legal -> record
      finance -> record
      record -> done
"""
PUBLISH = f"""{VERDICT}
    prompt write:
      @draft@
    agent draft:
      model: "anthropic/claude-sonnet-4-6"
      user: write
    human approve:
      output: verdict
    tool publish:
      command: `echo {{{{outputs.draft.text}}}} >> log; test -e ready`
    workflow publishing:
      entry: draft
      draft -> approve with {{ text: "{{{{outputs.draft.text}}}}" }}
      approve -> publish
      publish -> done
"""


def answer(gate, approved):
    return {"gate": gate["id"], "answers": {"approved": approved}}


def test_two_open_gates_each_get_their_own_answer(bot):
    legal, finance = bot.run(TWO_GATES)["gates"]
    assert "--gate" in bot.resume("--answer", "approved=true")["error"]
    temporal = bot.temporal
    for payload in (
        answer(finance, False),
        answer(finance, True),
        {"answers": {"approved": False}},
    ):
        temporal.signal(bot.id, "answer", payload)
    assert bot.until(lambda run: "no gate" in run.get("refusal", ""))["gates"] == [legal]

    assert bot.resume("--answer", "approved=true")["status"] == "finished"
    assert bot.lines() == ["true false"]
    doubled, unaddressed = (event["data"]["reason"] for event in bot.events("signal_refused"))
    assert f"{finance['id']} is not open" in doubled and "names no gate" in unaddressed


def test_no_malformed_signal_wedges_the_run_or_passes_for_an_answer(bot, models):
    models.load({"@draft@": [{"text": "draft"}]})
    bot.iterion.write("ready", "")
    (gate,) = bot.run(PUBLISH)["gates"]
    temporal = bot.temporal
    for name, *payloads in (
        ("answer", "yes"),
        ("answer",),
        ("answer", answer(gate, True), 2),
        ("answer", {"gate": [gate["id"]], "answers": 1}),
        ("answer", {"gate": gate["id"], "answers": {"aproved": True}}),
        ("answer", {**answer(gate, True), "changes": 1}),
        ("anwser", answer(gate, True)),
        ("iterion.report", {"run_id": 1}),
        ("resume",),
        ("answer", answer(gate, "maybe")),
    ):
        temporal.signal(bot.id, name, *payloads)
    run = bot.until(lambda run: "maybe" in run.get("refusal", ""))
    assert "'approved'" in run["refusal"] and run["gates"] == [gate]
    assert len(bot.events("signal_refused")) == 10

    async def update(client):
        handle = client.get_workflow_handle(bot.id)
        with pytest.raises(WorkflowUpdateFailedError):
            await handle.execute_update("answer")
        await handle.execute_update("answer", answer(gate, True))
        return await handle.result()

    assert temporal.with_client(update)["outputs"]["approve"] == {"approved": True}


def test_answers_that_race_with_continue_as_new_are_each_applied_once(bot):
    looping = TWO_GATES.replace(
        "record -> done", "record -> split as again(5)\n      record -> done"
    )
    bot.run(looping, env={"ITERION_STEPS_PER_EXECUTION": 1})

    async def answer_at_once(client):
        from iterion_temporal.history import read_execution

        handle, answered = client.get_workflow_handle(bot.id), set()
        while (execution := await read_execution(client, bot.id)).status != "finished":
            fresh = [gate for gate in execution.summary.gates if gate["id"] not in answered]
            answered.update(gate["id"] for gate in fresh)
            payloads = [answer(gate, gate["node"] == "legal") for gate in fresh]
            await asyncio.gather(*(handle.signal("answer", payload) for payload in payloads))
        return answered

    temporal = bot.temporal
    assert len(temporal.with_client(answer_at_once)) == 12
    assert bot.lines() == ["true false"] * 6
    types = [event["type"] for event in bot.events()]
    assert types.count("human_input_requested") == types.count("human_answers_recorded") == 12
    assert "signal_refused" not in types and len(temporal.histories(bot.id)) > 10


def test_a_reset_does_not_let_an_old_approval_through_to_new_work(bot, models):
    models.load({"@draft@": [{"text": "first"}, {"text": "second"}]})
    bot.run(PUBLISH)
    assert bot.resume("--answer", "approved=true")["status"] == "failed_resumable"
    assert bot.resume()["status"] == "failed_resumable"
    bot.temporal("reset", bot.id, "--type", "FirstWorkflowTask", "--reason", "write it again")

    (gate,) = bot.reaches("paused_waiting_human")["gates"]
    assert gate["questions"] == {"text": "second"} and bot.lines() == ["first", "first"]
    bot.iterion.write("ready", "")
    assert bot.resume("--answer", "approved=true")["status"] == "finished"
    assert bot.lines()[-1] == "second"


def test_a_waiting_run_finishes_on_the_program_that_it_started_with(private_bot):
    bot = private_bot
    gates = bot.run(TWO_GATES)["gates"]
    bot.iterion.write("main.bot", TWO_GATES.replace("echo", "echo edited"))
    bot.iterion.json("down")
    temporal = bot.temporal
    for gate in gates:
        temporal.signal(bot.id, "answer", answer(gate, True))
    bot.reaches("finished")
    assert bot.lines() == ["true true"]


def test_an_event_from_outside_wakes_a_wait_node(bot):
    source = """
        wait hear:
          event: "built"
          timeout: "5m"
        workflow listening:
          entry: hear
          hear -> done
    """
    bot.run(source, "--detach")
    bot.temporal.signal(bot.id, "emit", {"event": "built", "payload": {"tag": "v2"}})
    assert bot.reaches("finished")["outputs"] == {"hear": {"tag": "v2"}}
