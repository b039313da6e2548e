"""A conversation over many steps: tools, questions, permissions, sessions and compaction."""

import pytest
from iterion_temporal.activities.direct import conversation

from iterion_temporal.engine.steps import Reply
from iterion_temporal.engine.values import stub_for
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Permissions, Secret

DONE = {"text": "done"}
READ = ("read_file", {"path": "a.txt"})


def calls(*pairs, **more):
    return {"tool_calls": [{"name": name, "input": given} for name, given in pairs], **more}


def bash(command):
    return ("bash", {"command": command})


def answer(text):
    return {"answers": {"ask_user_response": text}}


@pytest.fixture(autouse=True)
def a_file(work_dir):
    (work_dir / "a.txt").write_text("old")


async def test_reads_ride_along_and_keep_their_order_around_writes(talk, models, api):
    write = ("write_file", {"path": "a.txt", "content": "new"})
    models.load({"": [calls(READ, READ), calls(READ, write, READ), DONE]})
    done = await talk(**{**api, "tools": ("read_file", "write_file")}).run()
    assert done.steps == ["model", "tool", "model", "end"]
    assert models.requests[-1].tool_results == ["old", "old", "old", "Wrote a.txt", "new"]
    assert [note["output"] for note in done.noted("tool_called")] == models.requests[
        -1
    ].tool_results


async def test_a_step_taken_again_after_a_crash_changes_nothing_twice(talk, models, work_dir):
    edit = ("file_edit", {"file_path": "a.txt", "old_string": "old", "new_string": "old and new"})
    models.load({"": [calls(READ, edit, bash("echo once >> log")), DONE]})
    running = talk(tools=("read_file", "file_edit", "bash"))
    await running.step()
    for _ in range(2):
        step = running.prepare()
        first, second = await running.attempt(step), await running.attempt(step)
        assert first == second
        running.turn = second.turn
    await running.run()
    assert (work_dir / "a.txt").read_text() == "old and new"
    assert (work_dir / "log").read_text() == "once\n"
    assert models.requests[-1].tool_results[0] == "old"


async def test_bad_calls_go_back_to_the_model(talk, models, api):
    bad = [
        ("nope", {}),
        ("read_file", '{"path": '),
        ("read_file", {}),
        ("write_file", {}),
        bash("ls"),
    ]
    models.load({"": [calls(*bad), DONE]})
    limits = {
        "tools": ("Read", "write_file", "bash"),
        "readonly": True,
        "tool_policy": ("read_file",),
    }
    done = await talk(**{**api, **limits}).run()
    assert done.steps == ["model", "end"] and models.requests[0].tools == ["read_file", "bash"]
    reasons = ["no tool", "not a JSON object", "path: Field required", "no tool", "tool_policy"]
    assert all(map(str.__contains__, models.requests[1].tool_results, reasons))
    assert len(done.noted("tool_error")) == 5


async def test_the_step_cap_ends_with_a_call_that_cannot_use_tools(talk, models, api):
    models.load({"": [calls(READ, times=3), DONE]})
    done = await talk(**{**api, "tools": ("read_file",)}, tool_max_steps=2).run()
    last = models.requests[2]
    assert not last.tools or last.body["tool_choice"] in ("none", {"type": "none"})
    assert done.fields == DONE and len(done.noted("tool_called")) == 2


async def test_reasoning_goes_back_only_within_the_conversation_that_made_it(talk, models, api):
    models.load({"": [calls(READ, thinking="deep thought"), DONE]})
    first = await talk(**{**api, "tools": ("read_file",)}).run()
    assert "deep thought" in str(models.requests[1].body)
    conversation._recent.clear()
    brief = {"session": first.output["_session_id"], "instruction": "Another system prompt."}
    await talk(**{**api, "tools": ("read_file",)}, brief=brief).run()
    assert "deep thought" not in str(models.requests[2].body)
    assert models.requests[2].tool_results == ["old"]


async def test_the_growing_conversation_is_marked_for_the_cache(talk, models):
    models.load({"": [calls(READ, times=2), DONE]})
    await talk(tools=("read_file",)).run()
    body = models.requests[2].body
    assert (
        "cache_control" in body["system"][0]
        and "cache_control" in body["messages"][-1]["content"][-1]
    )
    assert str(body).count("cache_control") == 2


async def test_a_session_forks_also_to_a_model_without_tools(talk, models):
    models.load({"": [calls(READ), DONE]})
    session = (await talk(tools=("read_file",)).run()).output["_session_id"]
    await talk(brief={"session": session, "message": "Left."}).run()
    await talk(model="openai/gpt-5.5", brief={"session": session, "message": "Right."}).run()
    left, right = models.requests[2:]
    assert "tool_use" not in str(left.body) and "old" in left.user
    assert "Do the task." in right.user and "Right." in right.user and "Left." not in right.user


@pytest.mark.parametrize("session", ["0" * 64, "a-session-of-an-agent-cli"])
async def test_an_unusable_session_starts_afresh(talk, models, session):
    models.load({"": [DONE]})
    done = await talk(brief={"session": session}).run()
    assert done.output["_session_degraded"] and "afresh" in done.noted("warning")[0]["message"]


async def test_a_failed_step_is_taken_again_from_the_same_place(talk, models):
    models.load({"": [calls(READ), {"error": 500}, DONE]})
    running = talk(tools=("read_file",))
    with pytest.raises(NodeError):
        await running.run()
    await running.run()
    assert models.requests[1].body == models.requests[2].body


async def test_a_question_waits_between_the_calls_around_it(talk, models, work_dir):
    question = ("ask_user", {"question": "Port?", "options": [{"id": "a", "label": "80"}]})
    models.load({"": [calls(bash("echo 1 >> log"), question, READ), DONE]})
    running = await talk(tools=("bash", "read_file"), interaction="human").run()
    assert running.turn.questions == {"ask_user_response": "Port?\n- a: 80"}
    await running.run(**answer("8443"))
    assert models.requests[1].tool_results == ["(no output)", "8443", "old"]
    assert (work_dir / "log").read_text() == "1\n"


async def test_a_reply_can_ask_by_itself(talk, models):
    asking = {"_needs_interaction": True, "_interaction_questions": {"port": "Which?"}}
    models.load({"": [{"object": asking}, DONE]})
    running = await talk(interaction="human").run()
    assert (running.turn.next, running.turn.questions) == ("question", {"port": "Which?"})
    await running.run(answers={"port": "8443"})
    assert "8443" in models.requests[1].user and running.fields == DONE


async def test_questions_posted_without_waiting(talk, models):
    post = [("ask_user_async", {"question": text}) for text in ("Colour?", "Size?")]
    script = [calls(*post), calls(("await_answers", {})), calls(post[0]), DONE, {"text": "amended"}]
    models.load({"": script})
    running = talk(interaction="async")
    colour, size = (await running.step()).posted

    def reply(question, text):
        return {"replies": (Reply(id=question.id, question=question.question, answer=text),)}

    assert (await running.step(**reply(colour, "red"))).next == "replies"
    [late] = (await running.step(**reply(size, "large"))).posted
    assert "red" in models.requests[1].user and "large" in models.requests[2].user
    assert (await running.run()).fields == DONE
    assert (await running.run(**reply(late, "blue"))).fields == {"text": "amended"}
    assert "blue" in models.requests[4].user


@pytest.mark.parametrize(
    ("said", "steps", "log"),
    [
        ("yes", ["permission", "permission"], "1\n"),
        ("Always", ["permission", "tool", "model", "end"], "1\n2\n"),
        ("no, not always", ["permission", "permission"], ""),
    ],
)
async def test_permission_is_asked_before_any_effect(talk, models, work_dir, said, steps, log):
    (work_dir / "log").touch()
    models.load({"": [calls(bash("echo 1 >> log"), bash("echo 2 >> log")), DONE]})
    running = await talk(tools=("bash",), permissions=Permissions(mode="ask")).run()
    assert running.turn.questions["_permission"]["input"] == {"command": "echo 1 >> log"}
    assert (work_dir / "log").read_text() == ""
    await running.run(**answer(said))
    assert running.steps == steps and (work_dir / "log").read_text() == log


async def test_the_step_after_a_permission_calls_no_model(talk, models):
    models.load({"": [calls(READ), DONE]})
    running = await talk(tools=("read_file",), permissions=Permissions(mode="ask")).run()
    assert (await running.step(**answer("use b.txt"))).next == "model" and len(models.requests) == 1
    await running.run()
    assert "use b.txt" in models.requests[1].tool_results[0]


async def test_secrets_reach_tools_but_no_model_and_no_stored_file(talk, models, work_dir):
    secret, mark = "plum-7431\norchard-line", "__ITERION_SECRET_deploy__"
    script = [
        calls(("write_file", {"path": "key", "content": mark}), bash("cat key; exit 3")),
        calls(("read_file", {"path": "key", "limit": 1}), ("grep", {"pattern": "plum|orchard"})),
        DONE,
    ]
    models.load({"": script})
    program = {"secrets": {"deploy": Secret(value=secret)}}
    tools = ("write_file", "bash", "read_file", "grep")
    await talk(tools=tools, program=program, brief={"message": f"Use {secret}"}).run()
    assert (work_dir / "key").read_text() == secret
    assert models.requests[-1].tool_results[1:] == [
        f"the command exited with status 3\n{mark}", mark, "Nothing matches."
    ]  # fmt: skip
    stored = [file.read_text() for file in (work_dir / ".iterion").rglob("*") if file.is_file()]
    assert "7431" not in str([stored, [sent.text for sent in models.requests]])


async def test_a_long_conversation_takes_linear_space_and_survives_a_restart(
    talk, models, work_dir
):
    (work_dir / "a.txt").write_text("x" * 2000)
    models.load({"": [calls(READ, times=60), DONE]})
    running = talk(tools=("read_file",), tool_max_steps=100)
    for _ in range(60):
        await running.step()
    conversation._recent.clear()
    await running.run()
    assert len(models.requests[-1].tool_results) == 60
    assert sum(blob.stat().st_size for blob in (work_dir / ".iterion/blobs").iterdir()) < 60 * 2700


async def test_a_huge_value_reaches_the_model_whole(talk, models):
    models.load({"": [DONE]})
    running, text = talk(), "é0123456789" * 2_000_000
    stub = stub_for(text, running.plan.store.blobs.put)
    running.brief = running.brief.model_copy(update={"message": stub})
    await running.run()
    assert models.requests[0].user == text


@pytest.mark.parametrize("cause", ["threshold", "error", "stop"])
async def test_compaction_keeps_the_task_the_answers_and_the_recent_turns(
    talk, models, work_dir, cause
):
    (work_dir / "a.txt").write_text("word " * 2000)
    full = {
        "threshold": calls(READ, usage={"input": 900_000}),
        "error": {"error": 400, "message": "prompt is too long: 1000001 tokens"},
        "stop": {"text": "half", "stop": "model_context_window_exceeded"},
    }[cause]
    asking = calls(("ask_user", {"question": "Port?"}))
    models.load({"": [asking, calls(READ, READ, times=5), full, DONE]})
    running = await talk(tools=("read_file",), interaction="human").run()
    await running.run(**answer("port 8443"))
    last = models.requests[-1]
    assert running.fields == DONE and len(running.noted("llm_compacted")) == 1
    assert "Do the task." in last.user and "port 8443" in last.user and len(last.tool_results) <= 4
    blocks = [block for turn in last.body["messages"] for block in turn["content"]]
    made = [block["id"] for block in blocks if block["type"] == "tool_use"]
    assert made == [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
    assert conversation.load(running.plan.store, running.turn.conversation).progress.task == 0
