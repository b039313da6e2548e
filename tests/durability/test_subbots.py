"""A sub-bot is a child workflow that its parent can lose neither by renewing nor by closing."""

from harness import alive, until
from operated import make_repository

PARENT = """
    subbot helper:
      source: "child.bot"
      with { topic: "tides" }
    tool after:
      command: `echo after {{outputs.helper.ok}} >> log`
    workflow parent:
      entry: helper
      helper -> after
      after -> done
"""
CHILD = """
    vars:
      topic: string
    prompt think:
      @think@ {{vars.topic}}
    agent think:
      model: "anthropic/claude-sonnet-4-6"
      user: think
    tool work:
      command: `echo $$ > pid; echo work >> log; for i in $(seq 1200); do [ -e go ] && break; sleep 0.1; done`
    human approve:
      min_answers: 1
    workflow child:
      entry: think
      think -> think as again(2)
      think -> work
      work -> approve
      approve -> done
"""


def prepare(bot, models, go=True):
    models.load({"@think@": [{"text": "thought", "usage": {"input": 90, "output": 10}}]})
    bot.iterion.write("child.bot", CHILD)
    if go:
        bot.iterion.write("go", "")


def test_the_parents_budget_stops_the_child_and_a_higher_one_lets_it_go_on(bot, models):
    prepare(bot, models)
    bot.iterion.env["ITERION_STEPS_PER_EXECUTION"] = "1"
    result = bot.run(PARENT, "--max-tokens", "200")
    assert result["error"].startswith("[BUDGET_EXCEEDED]") and len(models.requests) == 2

    assert bot.resume("--max-tokens", "1000")["gates"][0]["node"] == "approve"
    result = bot.resume("--answer", "ok=yes")
    assert result["usage"]["input_tokens"] == 270 and bot.lines() == ["work", "after yes"]


def test_cancelling_the_parent_stops_the_child_where_it_is(bot, models):
    prepare(bot, models, go=False)
    following = bot.start(PARENT)
    until(bot.lines)
    bot.iterion.json("cancel", "--run-id", bot.id)
    assert following.result().json["status"] == "cancelled"
    assert not alive(int(bot.lines("pid")[0]))
    bot.iterion.write("go", "")
    assert bot.resume()["status"] == "paused_waiting_human" and len(models.requests) == 3


def test_a_terminated_parent_takes_up_its_child_again(bot, models):
    prepare(bot, models)
    bot.run(PARENT)
    bot.temporal("terminate", bot.id)
    assert bot.resume("--answer", "ok=yes")["status"] == "finished"
    assert bot.lines() == ["work", "after yes"]


def test_a_terminated_child_fails_its_node_and_goes_on_where_it_stopped(bot, models):
    prepare(bot, models)
    (gate,) = bot.run(PARENT)["gates"]
    bot.temporal("terminate", gate["child_run_id"])
    assert "has closed" in bot.reaches("failed_resumable")["error"]
    assert f"iterion resume --run-id {gate['child_run_id']}" in bot.resume()["error"]
    bot.iterion.json("resume", "--run-id", gate["child_run_id"])
    assert bot.resume()["gates"][0]["node"] == "approve"
    assert bot.resume("--answer", "ok=yes")["status"] == "finished"
    assert bot.lines() == ["work", "after yes"]


def test_many_large_sub_bots_start_a_few_at_a_time(bot):
    """Together they outgrow a workflow task, for which the server terminates a run."""
    padding = "\n".join(["  " + "x" * 98] * 2000)
    child = 'compute c:\n  expr:\n    n: "1"\nworkflow child:\n  entry: c\n  c -> done\n'
    bot.iterion.write("child.bot", f"prompt padding:\n{padding}\n{child}")
    make_repository(bot.iterion)
    result = bot.run("""
        tool plan:
          language: python
          script: `print('{"jobs": %s}' % list(range(25)))`
        router each:
          mode: fan_out_each
          over: "{{outputs.plan.jobs}}"
        subbot helper:
          source: "child.bot"
          isolated: true
        compute gather:
          await: wait_all
          expr:
            count: "length(outputs.each.results)"
        workflow wide:
          entry: plan
          plan -> each
          each -> helper
          helper -> gather
          gather -> done
    """)
    assert result["outputs"].get("gather") == {"count": 25}, result
    (history,) = bot.temporal.histories(bot.id)
    tasks = [
        event.start_child_workflow_execution_initiated_event_attributes.workflow_task_completed_event_id
        for event in history.events
    ]
    assert max(tasks.count(task) for task in tasks if task) == 2
