import termios

from harness import until

GATE = """
    schema form:
      ship: bool
      channel: string [enum: "stable", "beta"]
      percent: int
      tags: string[]
      note: string
    human approve:
      instructions: "Ship it?"
      output: form
      min_answers: 2
    workflow w:
      entry: approve
      approve -> done
"""
BESIDE_WORK = """
    schema form:
      ok: bool
    router split:
      mode: fan_out_all
    human first:
      output: form
    human second:
      output: form
    tool busy:
      command: "until [ -e go ]; do sleep 0.1; done"
    workflow w:
      entry: split
      split -> first -> done
      split -> second -> done
      split -> busy -> done
"""


def outputs(iterion, run_id):
    return iterion.json("inspect", "--run-id", run_id)["run"]["outputs"]


def test_fields_are_asked_in_order_checked_and_asked_again(iterion, terminal, run_id):
    path = iterion.write("a.bot", GATE)
    screen = terminal("run", "a.bot", "--run-id", run_id)
    screen.answer("ship (y or n)", "perhaps")
    screen.shows("'perhaps' is not y or n")
    path.write_text("edited meanwhile")
    screen.answer("ship (y or n)", "y")
    rest = ["channel (stable, beta)", "percent (a whole number)", "tags (a list, with commas)"]
    for label in [*rest, "note"]:
        screen.answer(label, "")
    screen.shows("needs at least 2 answers")
    for label, text in zip(["ship (y or n)", *rest], ["n", "b", "25", "x, é"], strict=True):
        screen.answer(label, text)
    screen.answer("note", "")
    assert screen.exit_code() == 0
    answers = {"ship": False, "channel": "beta", "percent": 25, "tags": ["x", "é"]}
    assert outputs(iterion, run_id)["approve"] == answers


def test_ctrl_d_leaves_a_gate_that_resume_asks_again_and_ctrl_c_cancels(iterion, terminal, run_id):
    iterion.write("a.bot", GATE)
    screen = terminal("run", "a.bot", "--run-id", run_id)
    screen.asks("ship (y or n)")
    screen.type("\x04")
    assert screen.exit_code() == 0
    assert "paused_waiting_human" in screen.text and "iterion resume --run-id" in screen.text
    screen = terminal("resume", "--run-id", run_id)
    screen.asks("ship (y or n)")
    screen.type("\x03")
    assert screen.exit_code() == 1
    assert iterion.status(run_id) == "cancelled"
    assert not screen.screen.cursor.hidden
    assert termios.tcgetattr(screen.fd)[3] & termios.ECHO


def test_several_gates_beside_work_and_an_answer_from_elsewhere(iterion, terminal, run_id):
    iterion.write("a.bot", BESIDE_WORK)
    screen = terminal("run", "a.bot", "--run-id", run_id)
    screen.shows("first waits for you")
    screen.shows("meanwhile: busy")
    screen.answer("ok (y or n)", "")
    screen.shows("second waits for you")
    screen.asks("ok (y or n)")
    screen.type("y")  # half an answer, which must not carry over to the other gate
    iterion.json("resume", "--run-id", run_id, "--gate=second", "--answer=ok=true", "--detach")
    screen.shows("second no longer needs an answer")
    screen.answer("ok (y or n)", "n")
    (iterion.project / "go").touch()
    assert screen.exit_code() == 0
    found = outputs(iterion, run_id)
    assert (found["first"], found["second"]) == ({"ok": False}, {"ok": True})


def test_a_permission_and_a_review(iterion, terminal, models, run_id):
    call = {"name": "bash", "input": {"command": "touch made && git add made && git commit -m x"}}
    verdict = {"decision": "approved", "needs_human_input": True, "message": "Try it out."}
    models.load({"@work@": [{"tool_calls": [call]}, {"text": "ok"}], "": [{"object": verdict}]})
    iterion.write(
        "a.bot",
        """
        schema verdict:
          decision: string
        agent work:
          model: "anthropic/claude-sonnet-4-6"
          user: "@work@"
          tools: [bash]
          permission: ask
        human review:
          interaction: review
          model: "anthropic/claude-sonnet-4-6"
          output: verdict
        workflow w:
          entry: work
          work -> review -> done
        """,
    )
    assert (
        iterion.spawn(["sh", "-c", "git init && git add . && git commit -m a"]).result().code == 0
    )
    screen = terminal("run", "a.bot", "--run-id", run_id)
    screen.shows("touch made && git add made")
    screen.answer("answer (allow, always, deny)", "al")
    screen.shows("'al' is not one of allow, always, deny")
    screen.answer("answer (allow, always, deny)", "allow")
    action = "action (approve_merge, request_changes, reply)"
    screen.answer(action, "reply")
    screen.answer("reply", "works for me")
    until(lambda: "works for me" in models.requests[-1].text)
    screen.answer(action, "a")
    assert screen.exit_code() == 0
    assert "merged into main" in screen.text and (iterion.project / "made").exists()
