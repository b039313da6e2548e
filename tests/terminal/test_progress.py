import shlex
import signal

from harness import until

from iterion_temporal.cli.lines import line_for

HOLD = """
    tool hold:
      command: "touch began; until [ -e go ]; do sleep 0.1; done"
    workflow w:
      entry: hold
      hold -> done
"""


def test_the_panel_shows_what_is_going_on(iterion, terminal, models, run_id):
    hostile = "[bold]x[/bold] \x1b]0;title\x07"
    models.load({"": [{"text": hostile}, {"text": hostile, "delay": 25}]})
    iterion.write(
        "a.bot",
        """
        agent write:
          model: "anthropic/claude-sonnet-4-6"
        workflow w:
          entry: write
          write -> write as redo(1)
          write -> done
        """,
    )
    screen = terminal("run", "a.bot", "--run-id", run_id)
    for wanted in ("15 tokens, $0.0001 · redo pass 2", "waiting for claude", f"workflows/{run_id}"):
        screen.shows(wanted)
    assert r"[bold]x[/bold] \x1b]0;title\x07" in screen.text and not screen.screen.title
    screen.type("\x03")
    assert screen.exit_code() == 1
    assert "Status:  cancelled" in screen.text and "redo pass 2" not in screen.text
    assert f"iterion resume --run-id {run_id}" in screen.text


def test_a_wide_fan_out_does_not_flood_the_screen(iterion, terminal):
    iterion.write(
        "a.bot",
        """
        vars:
          items: json
        router each:
          mode: fan_out_each
          over: "{{vars.items}}"
        compute one:
          expr:
            n: "outputs.each.item"
        compute total:
          await: wait_all
          expr:
            sum: "sum(map(outputs.each.results, r => r.n))"
        workflow w:
          entry: each
          each -> one -> total -> done
        """,
    )
    screen = terminal("run", "a.bot", "--var", f"items={list(range(400))}")
    assert screen.exit_code() == 0
    assert "lines left out" in screen.text and "sum: 79800" in screen.text
    assert screen.text.count("\n") < 150


def test_closing_the_terminal_stops_nothing(iterion, terminal, run_id):
    iterion.write("a.bot", HOLD)
    screen = terminal("run", "a.bot", "--run-id", run_id)
    until((iterion.project / "began").exists)
    screen.close()
    assert screen.process.wait(30) != 0
    assert iterion.json("resume", "--run-id", run_id, "--detach")["status"] == "running"
    (iterion.project / "go").touch()
    until(lambda: iterion.status(run_id) == "finished", interval=0.3)


def test_json_is_one_document_even_after_a_signal(iterion):
    iterion.write("a.bot", HOLD)
    running = iterion.start("run", "a.bot", "--json")
    until(lambda: "hold: started" in running.err)
    running.send_signal(signal.SIGTERM)
    result = running.result()
    assert (result.code, result.json["status"]) == (1, "cancelled")


def test_piped_output_ends_with_a_command_that_works(iterion):
    iterion.write(
        "a.bot",
        """
        schema form:
          ok: bool
        tool long:
          command: "seq 100000"
        human approve:
          instructions: "Read this first."
          output: form
        tool check:
          command: "test -e fixed || { echo broken pipe dream >&2; exit 3; }; echo mended"
        workflow w:
          entry: long
          long -> approve with { numbers: "{{outputs.long.result}}" }
          approve -> check when ok
          approve -> fail
          check -> done
        """,
    )

    def go_on(result):
        return iterion(*shlex.split(result.stdout.splitlines()[-1])[1:])

    paused = iterion("run", "a.bot")
    assert paused.code == 0 and "warning [C032]" in paused.stderr
    assert "Read this first." in paused.stdout and "more characters" in paused.stdout
    assert len(paused.stdout) < 5000 and "\x1b" not in paused.stdout
    failed = go_on(paused)
    assert failed.code == 1 and "broken pipe dream" in failed.stdout.partition("── Cause ──")[2]
    (iterion.project / "fixed").touch()
    finished = go_on(failed)
    assert finished.code == 0 and finished.stdout.endswith("── Output of check ──\nmended\n")


def test_a_line_is_one_line_at_its_level():
    def event(type, **data):
        return {"type": type, "timestamp": "2026-01-01T00:00:00Z", "node_id": "a", "data": data}

    warning = event("warning", message="two\nlines \x1b[2J" + "x" * 9999)
    assert line_for(warning, "error") is None
    assert line_for(warning, "warn")[9:].startswith(r"a: warning: two lines \x1b[2J")
    assert len(line_for(warning)) < 500
    novel = event("something_new", detail=[1])
    assert line_for(novel) is None
    assert line_for(novel, "debug").endswith("a: something_new: detail=[1]")
