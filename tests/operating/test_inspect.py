import pytest
from harness import kill, until
from operated import HOSTILE, new_id
from small_bots import HELD, logged
from temporal_side import temporal

ASKING = """
    prompt ask:
      @ask@ Say something.

    agent ask:
      model: "anthropic/claude-sonnet-4-6"
      user: ask

    workflow asking:
      entry: ask
      default_backend: "claw"
      ask -> done
"""


def test_a_failed_run_shows_its_cause_and_the_way_on(failed):
    text = failed("inspect", "--full").stdout
    for said in ("failed_resumable", "offline", f"iterion resume --run-id {failed.id}", "$0.00"):
        assert said in text
    assert f"/workflows/{failed.id}" in text
    document = failed.json("inspect", "--full")
    assert [event["seq"] for event in document["events"]] == list(range(len(document["events"])))
    assert [asked["answers"] for asked in document["interactions"]] == [{"approved": True}]
    assert "w" * 40_000 in str(document["run"]["outputs"]["web"])


def test_each_visit_is_listed(failed):
    listed = failed.json("inspect", "--list-nodes")["executions"]
    assert {entry["execution_id"]: entry["status"] for entry in listed} == {
        "exec:main:write:redo=0": "finished",
        "exec:main:check:redo=0": "finished",
        "exec:main:write:redo=1": "finished",
        "exec:main:check:redo=1": "finished",
        "exec:main:split:0": "finished",
        "exec:branch_split_web:web:0": "finished",
        "exec:branch_split_mail:mail:0": "finished",
        "exec:main:approve:0": "finished",
        "exec:main:publish:0": "failed",
    }


def test_a_node_report_has_the_exact_prompts_replies_and_tool_calls(failed):
    report = failed.json("inspect", "--node", "write")
    first, second = report["trace"]
    sent = [request for request in failed.models.requests if request.marker == "@write@"][1]
    assert first["user_message"].strip() == sent.user.strip()
    assert first["system_prompt"] in sent.system
    assert HOSTILE in second["response"]
    assert [(call["tool_name"], call["output"].strip()) for call in report["tools"]] == [
        ("bash", "looked")
    ]
    assert (report["iteration"], report["tokens"], report["artifacts"][0]["version"]) == (
        1,
        1215,
        1,
    )
    earlier = failed("inspect", "--node", "write", "--iteration", "0", "--section", "trace").stdout
    assert "First draft" in earlier and "Events" not in earlier
    assert "offline" in failed.json("inspect", "--exec", "exec:main:publish:0")["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--node write --exec x", "either --node or --exec"),
        ("--iteration 1", "need --node"),
        ("--section trace", "--section needs"),
        ("--list-nodes --node write", "only one of"),
        ("--node wirte", "it reached write, check"),
    ],
)
def test_usage_errors(failed, arguments, message):
    result = failed("inspect", *arguments.split())
    assert result.code == 1 and message in result.stderr


def test_a_model_call_that_is_retried_shows_its_attempt_and_error(iterion, models):
    models.load({"@ask@": [{"error": 429, "retry_after": 300, "message": "slow down"}]})
    iterion.write("asking.bot", ASKING)
    run = ("--run-id", new_id("retry"))
    iterion.json("run", "asking.bot", "--detach", *run)
    text = until(lambda: "last error" in (out := iterion("inspect", *run).stdout) and out)
    assert "ask: attempt 2; last error:" in text and "slow down" in text
    iterion.json("cancel", *run)


def test_following_a_run_whose_worker_was_lost(private_iterion):
    iterion = private_iterion
    iterion.write("held.bot", HELD)
    iterion.json("run", "held.bot", "--detach", "--run-id", "held")
    following = iterion.start("inspect", "--run-id", "held", "--follow")
    until(lambda: "held: started" in following.out and "held" in logged(iterion.project))
    kill(iterion.machine.pids()["worker"])

    def retried():
        steps = iterion.json("inspect", "--run-id", "held")["run"].get("steps", [])
        return [step for step in steps if step["attempt"] > 1]

    (step,) = until(retried, interval=1)
    assert step["step"] == "held" and "timeout" in step["last_error"].lower()
    iterion.write("go", "")
    result = following.result()
    assert result.code == 0 and "last: finished" in result.stdout
    assert "Status:  finished" in result.stdout


def test_a_run_that_was_closed_from_outside_is_listed_once_with_its_true_status(iterion):
    bot, run_id = new_id("bot").replace("-", "_"), new_id("closed")
    iterion.write("held.bot", HELD.replace("holding", bot))
    iterion.json("run", "held.bot", "--detach", "--run-id", run_id)

    def listed(*filters):
        rows = iterion.json("inspect", "--bot", bot, *filters)
        return [(row["id"], row["status"]) for row in rows]

    temporal(iterion, "workflow", "terminate", "-w", run_id)
    until(lambda: listed("--status", "cancelled") == [(run_id, "cancelled")])
    assert listed("--status", "running") == []
    iterion.write("go", "")
    while iterion("resume", "--run-id", run_id).code:  # its command may have been cut off
        assert iterion.status(run_id) == "failed_resumable"
    until(lambda: listed() == [(run_id, "finished")])
    assert listed("--status", "cancelled") == []
