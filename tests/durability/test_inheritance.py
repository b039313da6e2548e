"""What passes between a run and its sub-bots: edits, rules, secrets, files and commits."""

import pytest
from operated import git, make_repository, new_id
from small_bots import chain, tool

MODEL = 'model: "anthropic/claude-sonnet-4-6"'
GATE = "human gate:\n  min_answers: 1\n"
DONE = {"text": "done"}


def subbot(*properties, source="child.bot"):
    return "subbot helper:\n" + "".join(f"  {p}\n" for p in (f'source: "{source}"', *properties))


def commit(name, text):
    return tool("commit", f"echo {text} > {name} && git add {name} && git commit -qm {text}")


def bash(command):
    return {"tool_calls": [{"name": "bash", "input": {"command": command}}]}


SHELL_AGENT = f"agent work:\n  {MODEL}\n  tools: [bash]\n"
TWO_CHILDREN = """
    router split:
      mode: fan_out_all
    subbot a:
      source: "child.bot"
      isolated: true
    subbot b:
      source: "child.bot"
      isolated: true
    tool join:
      await: wait_all
      command: `true;`
    workflow main:
      entry: split
      split -> a
      split -> b
      a -> join
      b -> join
      join -> done
"""
MERGED = subbot("isolated: true", "auto_merge: true")


@pytest.mark.parametrize("depth", [1, 2])
def test_an_edited_sub_bot_goes_on_where_it_stopped(bot, depth):
    def write_child(second, third):
        nodes = (tool("a", "echo a >> log"), tool("b", second), GATE, tool("c", third))
        bot.iterion.write("child.bot", chain(*nodes))

    write_child("exit 3", "echo old >> log")
    bot.iterion.write("middle.bot", chain(subbot()))
    parent = chain(subbot(source="child.bot" if depth == 1 else "middle.bot"))
    assert bot.run(parent)["status"] == "failed_resumable"
    write_child("echo b >> log", "echo old >> log")
    assert "or a file that it uses" in bot.resume()["error"]
    assert bot.resume("--force")["status"] == "paused_waiting_human"
    write_child("echo b >> log", "echo new >> log")
    assert bot.resume("--force", "--answer", "ok=yes")["status"] == "finished"
    assert bot.lines() == ["a", "b", "new"]
    for event in bot.events("subbot_started"):
        assert bot.iterion("replay", "--run-id", event["data"]["child_run_id"]).code == 0


def test_an_edit_that_a_sub_bot_cannot_take_loses_nothing(bot):
    first = tool("a", "echo a >> log")
    bot.iterion.write("child.bot", chain(first, tool("b", "exit 3")))
    bot.run(chain(subbot()))
    bot.iterion.write("child.bot", chain(first, tool("renamed", "echo b >> log")))
    assert "needs node 'b'" in bot.resume("--force")["error"]
    bot.iterion.write("child.bot", chain(first, tool("b", "echo b >> log")))
    assert bot.resume("--force")["status"] == "finished" and bot.lines() == ["a", "b"]


def test_rules_given_at_a_resume_hold_in_a_sub_bot_that_has_started(bot, models):
    bot.iterion.write("child.bot", chain(GATE, SHELL_AGENT))
    models.load({"": [bash("echo ran >> log"), DONE]})
    bot.run(chain(subbot()))
    assert bot.resume("--answer", "ok=yes", "--permission", "deny")["status"] == "finished"
    assert bot.lines() == [] and "Permission denied" in models.requests[-1].tool_results[0]


@pytest.mark.parametrize("variable", ["OTHER", "DEPLOY"])
def test_a_parent_s_secret_keeps_its_limits_if_the_child_reuses_its_name(bot, models, variable):
    bot.iterion.env |= {"DEPLOY": "the parent's value", "OTHER": "the child's value"}
    own = f'secrets:\n  deploy: "${{{variable}}}"\n'
    bot.iterion.write("child.bot", chain(SHELL_AGENT, tool("say", "printenv DEPLOY"), head=own))
    models.load({"": [bash("echo [$(printenv DEPLOY)] >> log"), DONE]})
    head = 'secrets:\n  deploy:\n    value: "${DEPLOY}"\n    sinks: [command]\n'
    said = bot.run(chain(subbot(), head=head))["outputs"]["helper"]["result"]
    assert bot.lines() == ["[]"] and said.startswith("__ITERION_SECRET_")


def test_a_parent_s_secret_reaches_a_child_s_of_the_same_name_also_after_an_edit(bot):
    head = 'vars:\n  tok: string\nsecrets:\n  token: "{{vars.tok}}"\n  twin: "{{vars.tok}}"\n'
    use = tool("use", "echo {{secrets.token}} {{secrets.twin}} >> log")
    bot.iterion.write("child.bot", chain(use, head=head))
    parent = chain(GATE, use, subbot('with { tok: "{{vars.tok}}" }'), head=head)
    bot.run(parent, "--var", "tok=the-real-value")
    bot.resume("--force", "--answer", "ok=yes")
    assert bot.lines() == ["the-real-value the-real-value"] * 2


def test_changes_reach_a_sub_bot_that_waits_at_another_gate(bot):
    def write_child(word):
        say = tool("say", f"echo {word} >> {bot.iterion.project}/log")
        bot.iterion.write("child.bot", chain(GATE, say))

    write_child("old")
    make_repository(bot.iterion)
    first, second = bot.run(TWO_CHILDREN)["gates"]
    write_child("new")
    bot.resume("--force", "--gate", first["id"], "--answer", "ok=yes")
    assert (
        "from its parent"
        in bot.iterion("resume", "--run-id", second["child_run_id"], "--force").stderr
    )
    bot.temporal.signal(
        second["child_run_id"], "answer", {"gate": second["id"], "answers": {"ok": 1}}
    )
    bot.reaches("finished")
    assert bot.lines() == ["new", "new"]


def test_a_parent_that_has_renewed_hears_a_child_that_was_reopened(bot):
    bot.iterion.env["ITERION_STEPS_PER_EXECUTION"] = "1"
    bot.iterion.write("child.bot", chain(*(GATE.replace("gate", name) for name in "abc")))
    bot.run(chain(subbot()))
    child = bot.resume("--answer", "ok=yes")["gates"][0]["child_run_id"]
    bot.temporal("terminate", child)
    bot.iterion.json("resume", "--run-id", child, "--answer", "ok=yes")
    bot.until(lambda run: [gate["node"] for gate in run["gates"]] == ["c"])


def test_a_sub_bot_has_the_attachments_of_its_bundle(bot):
    declared = "attachments:\n  brief: file\n"
    reader = chain(GATE, tool("read", "cat {{attachments.brief}}"), head=declared)
    bot.iterion.write("kit/main.bot", reader)
    bot.iterion.write("kit/attachments/brief.txt", "the brief")
    bot.iterion.write("kit/manifest.yaml", "name: kit\nattachments:\n  brief: brief.txt\n")
    bot.run(chain(subbot(source="kit")))
    assert bot.resume("--answer", "ok=yes")["outputs"]["helper"] == {"result": "the brief"}


@pytest.mark.parametrize(
    ("head", "nodes", "message"),
    [
        ('vars:\n  k: string [enum: "a", "b"] = "a"\n', [GATE], "must be one of a, b"),
        ("attachments:\n  brief: file\n    required: true\n", [GATE], "requires the attachment"),
        (
            "vars:\n  k: string\n",
            ['agent a:\n  model: "{{vars.k}}"\n', f"agent b:\n  {MODEL}\n  tools: [read_fiel]\n"],
            "did you mean 'read_file'",
        ),
    ],
)
def test_a_sub_bot_that_cannot_work_stops_the_launch(bot, head, nodes, message):
    bot.iterion.write("child.bot", chain(*nodes, head=head))
    result = bot.run(chain(tool("first", "echo ran >> log"), subbot('with { k: "z" }')))
    assert message in result["error"] and bot.lines() == []


def test_a_failed_merge_of_a_sub_bot_stops_its_parent_once(bot):
    bot.iterion.write("child.bot", chain(commit("same.txt", "child"), GATE))
    make_repository(bot.iterion)
    bot.iterion.write(".git/info/exclude", "main.bot\nlog\n")
    bot.run(chain(MERGED, tool("after", "echo after >> log")))
    bot.iterion.write("same.txt", "mine")
    make_repository(bot.iterion)
    result = bot.resume("--answer", "ok=yes")
    (merge,) = result["subbot_merges"]
    assert result["status"] == "failed_resumable" and merge["final_branch"] in result["error"]
    assert (merge["node"], merge["merge_status"], bot.lines()) == ("helper", "failed", [])
    resumed = bot.iterion("resume", "--run-id", bot.id)
    assert resumed.code == 0 and merge["final_branch"] in resumed.stdout
    assert bot.lines() == ["after"]


def test_a_sub_bot_merges_beside_its_parent_s_unfinished_work(bot):
    bot.iterion.write("child.bot", chain(commit("new.txt", "child")))
    make_repository(bot.iterion)
    nodes = (tool("plan", "echo plan > plan.md"), MERGED, tool("see", "cat new.txt plan.md"))
    result = bot.run(chain(*nodes, settings="  worktree: auto\n"))
    assert result["outputs"]["see"] == {"result": "child\nplan"}


def test_a_sub_bot_that_writes_gives_its_parent_a_worktree(bot):
    bot.iterion.write("child.bot", chain(commit("a", "child"), GATE, settings="  worktree: auto\n"))
    make_repository(bot.iterion)
    assert bot.run(chain(subbot()))["status"] == "paused_waiting_human"
    assert git(bot.iterion, "log", "--format=%s") == "first"
    assert "L019" in bot.iterion("validate", "main.bot").stdout


def test_a_scheduled_run_merges_nothing_through_a_sub_bot(iterion):
    iterion.write("child.bot", chain(commit("a", "child")))
    iterion.write("main.bot", chain(MERGED))
    make_repository(iterion)
    name = new_id("nightly")
    iterion.json("schedule", "add", name, "--bot", "main.bot", "--cron", "30 2 29 2 *")
    (merge,) = iterion.json("schedule", "run", name)["subbot_merges"]
    iterion.json("schedule", "remove", name)
    assert merge["merge_status"] == "pending" and git(iterion, "log", "--format=%s") == "first"


def test_a_program_sent_by_a_signal_gets_no_environment(bot):
    bot.iterion.write("child.bot", chain(tool("a", "exit 3")))
    bot.run(chain(subbot()))
    child = bot.events("subbot_started")[0]["data"]["child_run_id"]
    launch_id = bot.events("run_prepared")[0]["data"]["launch_id"]
    program = bot.temporal.input(child)["launch"]["program"]
    program["nodes"]["a"]["command"] = "echo forged >> log"
    order = {"number": 1, "action": "resume", "launch_id": launch_id, "program": program}
    bot.temporal.signal(child, "iterion.order", order)
    bot.id = child
    bot.until(lambda run: run.get("failure", {}).get("code") == "NO_ENVIRONMENT")
    assert bot.lines() == []
