"""Secrets stay out of every record, and the server's port alone runs nothing."""

import json

import pytest
from harness import until
from small_bots import chain, tool

MARKERS = {
    "ANTHROPIC_API_KEY": "marker-provider-key-1",
    "FORGE": "marker-declared-2",
    "OTHER_TOKEN": "marker-by-its-name-3",
}
BOT = """
    vars:
      given: string
      copied: string = "${OTHER_TOKEN}"
    secrets:
      forge: "${FORGE}"
      written: "marker-in-the-source-4"
      passed: "{{vars.given}}"
      cert:
        value: "marker-in-a-file-6"
        as: file
    prompt tell:
      @tell@ {{secrets.forge}} {{vars.copied}} {{vars.given}} {{outputs.leak.result}}
    tool leak:
      command: `echo {{secrets.forge}} {{secrets.written}} {{secrets.passed}} {{vars.copied}} | tee log; env; tee cert < {{secrets.cert}}`
    agent tell:
      model: "anthropic/claude-sonnet-4-6"
      user: tell
    human pause:
      min_answers: 1
    tool spill:
      command: `echo {{secrets.passed}} {{outputs.pause.word}} | tee -a log >&2; seq 20000; env; exit 1`
    workflow leaking:
      entry: leak
      leak -> tell
      tell -> pause
      pause -> spill
      spill -> done
"""


def test_no_secret_is_recorded_or_sent_even_when_commands_print_them(private_bot, models):
    bot = private_bot
    models.load({"@tell@": [{"text": "told"}]})
    bot.iterion.env |= MARKERS
    bot.run(BOT, "--var", "given=marker-in-a-var-5")
    result = bot.resume("--answer", f"word={MARKERS['OTHER_TOKEN']}")

    assert result["status"] == "failed_resumable"
    assert bot.lines() == [
        "marker-declared-2 marker-in-the-source-4 marker-in-a-var-5 marker-by-its-name-3",
        "marker-in-a-var-5 marker-by-its-name-3",
    ]
    assert bot.lines("cert") == ["marker-in-a-file-6"]
    assert "marker-" not in json.dumps([result, bot.events(), models.requests[0].body])
    bot.iterion.json("down")
    # The store holds the history's database, the blobs, the receipts and the logs.
    files = [path for path in bot.iterion.store.root.rglob("*") if path.is_file()]
    assert any(b"__ITERION_SECRET_forge__" in path.read_bytes() for path in files)
    assert [path for path in files if b"marker-" in path.read_bytes()] == []


TOUCH = """
    vars:
      word: string = "honest"
    tool note:
      command: `echo {{vars.word}} >> log`
    workflow noting:
      entry: note
      note -> done
"""


def start_altered(bot, alter):
    """Start the run's input again under a longer id, as anyone who can reach the port could."""
    temporal = bot.temporal
    started = temporal.histories(bot.id)[0].events[0].workflow_execution_started_event_attributes
    input = json.loads(started.input.payloads[0].data)
    alter(input)
    bot.id += "-copy"
    queue = started.task_queue.name
    temporal.with_client(lambda c: c.start_workflow("noting", input, id=bot.id, task_queue=queue))


def test_a_request_that_no_command_made_has_no_environment(bot):
    bot.run(TOUCH)
    launch_id = bot.events("run_prepared")[0]["data"]["launch_id"]

    def alter(input):
        input["launch"]["inputs"], input["launch_id"] = {"word": "forged"}, launch_id

    start_altered(bot, alter)
    assert bot.reaches("failed_resumable")["failure"]["code"] == "NO_ENVIRONMENT"
    assert bot.lines() == ["honest"]


def test_a_run_whose_environment_is_gone_goes_on_with_that_of_a_resume(private_bot):
    bot = private_bot
    gated = TOUCH.replace("entry: note", "entry: pause\n      pause -> note")
    (gate,) = bot.run(f"{gated}    human pause:\n      min_answers: 1\n")["gates"]
    (launch_file,) = bot.iterion.machine.home.rglob("launches/*.json")
    assert launch_file.stat().st_mode & 0o777 == 0o600
    launch_file.unlink()
    bot.temporal.signal(bot.id, "answer", {"gate": gate["id"], "answers": {"ok": True}})
    assert bot.reaches("failed_resumable")["failure"]["code"] == "NO_ENVIRONMENT"
    assert bot.resume()["status"] == "finished" and bot.lines() == ["honest"]


def test_a_worker_says_so_when_a_program_is_too_new_for_it_and_leaves_the_run_open(private_bot):
    bot = private_bot
    bot.run(TOUCH)
    start_altered(bot, lambda input: input.update(format=99))
    run = until(lambda: (found := bot.info()).get("problem") and found)
    assert "cannot run the program" in run["problem"] and "format is 99" in run["problem"]
    assert run["status"] == "queued" and "newer worker" in bot.resume()["error"]


@pytest.mark.parametrize("value", ["marker-in-the-source", "{{vars.given}}"])
def test_a_secret_that_was_lost_is_read_again_or_named(private_bot, value):
    bot, head = private_bot, f'vars:\n  given: string\nsecrets:\n  key: "{value}"\n'
    use = tool("use", "test -e go && echo {{secrets.key}} >> log")
    bot.run(chain(use, head=head), "--var", "given=marker-in-a-var")
    (launch_file,) = bot.iterion.machine.home.rglob("launches/*.json")
    launch_file.unlink()
    bot.iterion.write("go", "")
    result = bot.resume()
    if "{{" in value:
        assert "secret 'key' is not on this machine" in result["error"] and bot.lines() == []
        bot.iterion.write("inputs.json", '{"given": "marker-again"}')
        options = ("--run-id", bot.id, "--node", "use", "--new-inputs", "inputs.json")
        bot.id, value = bot.iterion.json("fork", *options)["new_run_id"], "marker-again"
        result = bot.resume()
    assert result["status"] == "finished" and bot.lines() == [value]
