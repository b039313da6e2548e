"""Agents on the direct backend, through the command."""

import json
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import until
from small_bots import chain

CLAUDE, GPT = "anthropic/claude-sonnet-4-6", "openai/gpt-5.4-mini"
DONE = {"text": "done"}


def write_bot(iterion, *properties, model=CLAUDE):
    lines = "".join(f"  {line}\n" for line in (f'model: "{model}"', "user: task", *properties))
    flow = "workflow main:\n  entry: work\n  worktree: none\n  work -> done\n"
    iterion.write("main.bot", f"prompt task:\n  Do the task.\n\nagent work:\n{lines}\n{flow}")


def call(name, **arguments):
    return {"tool_calls": [{"name": name, "input": arguments}]}


@pytest.fixture
def site(iterion):
    handler = partial(SimpleHTTPRequestHandler, directory=iterion.project)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_the_tools_for_a_repository(iterion, models, site, model):
    patch = "--- a/src/a.txt\n+++ b/src/a.txt\n@@ -1 +1 @@\n-old\n+new\n"
    expected = [
        (call("list_files", path="src"), "a.txt"),
        (call("tree"), "src"),
        (call("search_codebase", query="OLD"), "src/a.txt"),
        (call("patch", patch=patch), "src/a.txt"),
        (call("git_status"), "src/a.txt"),
        (call("git_diff"), "+new"),
        (call("git_log"), "first"),
        (call("run_command", command="cat src/a.txt; exit 3"), "new"),
        (call("skill", skill="tidy"), "Sweep first."),
        (call("web_fetch", url=f"http://{site}/page.html"), "a & b"),
        (call("read_file", path="../outside"), "outside the workspace"),
    ]
    names = ", ".join(reply["tool_calls"][0]["name"] for reply, _ in expected)
    write_bot(iterion, f"tools: [{names}]", model=model)
    iterion.write("src/a.txt", "old\n")
    iterion.write("skills/tidy.md", "Sweep first.")
    iterion.write("page.html", "<p>a &amp; b</p>")
    commit = "git init -q && git add -A && git commit -qm first"
    subprocess.run(commit, shell=True, check=True, cwd=iterion.project, env=iterion.env)
    models.load({"": [*(reply for reply, _ in expected), DONE]})
    iterion.json("run", "main.bot", env={"ITERION_WEB_FETCH_HOSTS": site})
    for (reply, part), result in zip(expected, models.requests[-1].tool_results, strict=True):
        assert part in result, reply


def test_a_long_conversation_is_cached_and_compacted(iterion, models):
    write_bot(iterion, "tools: [read_file]")
    iterion.write("a.txt", "word " * 2000)
    read = call("read_file", path="a.txt")
    models.load({"": [{**read, "times": 6}, {**read, "usage": {"input": 900_000}}, DONE]})
    run = iterion.json("run", "main.bot")
    *_, longest, last = models.requests
    assert "cache_control" in json.dumps(longest.body)
    assert len(longest.tool_results) == 6 and len(last.tool_results) < 4
    assert "Do the task." in last.user
    events = iterion.json("inspect", "--run-id", run["run_id"], "--events")["events"]
    assert [event["type"] for event in events].count("llm_compacted") == 1


@pytest.mark.parametrize(
    ("model", "stop"),
    [(CLAUDE, "max_tokens"), (CLAUDE, "refusal"), (GPT, "length"), (GPT, "content_filter")],
)
def test_a_reply_that_was_cut_off_is_never_the_result(iterion, models, model, stop):
    write_bot(iterion, model=model)
    models.load({"": [{"text": "half of it", "stop": stop}]})
    run = iterion("run", "main.bot", "--json").json
    assert run["status"] == "failed_resumable" and "work" not in run["outputs"]
    models.load({"": [DONE]})
    assert iterion.json("resume", "--run-id", run["run_id"])["outputs"]["work"]["text"] == "done"


def test_memory_outlives_a_run(iterion, models):
    write_bot(iterion, "memory:", "  enabled: true", '  scope: "notes"')
    models.load({"": [call("memory_write", path="port.md", content="It is 8443."), DONE]})
    iterion.json("run", "main.bot")
    models.load({"": [call("memory_read", path="port.md"), DONE]})
    iterion.json("run", "main.bot")
    assert "It is 8443." in models.requests[-1].tool_results[0]


def test_personal_data_is_kept_from_the_model_and_put_back(iterion, models):
    iterion.write(
        "main.bot",
        f"""
        vars:
          text: string

        prompt task:
          Repeat: {{{{outputs.hide.redacted}}}}

        tool hide:
          command: "privacy_filter"

        agent work:
          model: "{CLAUDE}"
          user: task

        tool show:
          command: "privacy_unfilter"

        workflow main:
          entry: hide
          hide -> work
          work -> show with {{ text: "{{{{outputs.hide.redacted}}}}" }}
          show -> done
        """,
    )
    models.load({"": [DONE]})
    run = iterion.json("run", "main.bot", "--var", "text=Write to zoé@example.org")
    assert "Write to" in models.requests[0].user and "example.org" not in models.requests[0].user
    assert run["outputs"]["show"]["text"] == "Write to zoé@example.org"


@pytest.mark.parametrize("file", ["main.bot", "child.bot"])
def test_a_question_can_be_answered_after_the_wait_for_it_has_timed_out(iterion, models, file):
    asking = f'agent work:\n  model: "{CLAUDE}"\n  interaction: async\n'
    iterion.write("main.bot", chain('subbot replies:\n  source: "child.bot"\n'))
    iterion.write(file, chain(asking, 'await_answers replies:\n  timeout: "1s"\n'))
    models.load({"": [call("ask_user_async", question="Colour?"), DONE]})
    run_id = iterion("run", "main.bot", "--json").json["run_id"]
    until(lambda: iterion.status(run_id) == "failed_resumable")
    result = iterion.json("resume", "--run-id", run_id, "--answer", "ask_user_response=teal")
    assert result["outputs"]["replies"]["answers"][0]["answer"] == "teal"
