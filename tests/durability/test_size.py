"""Long runs and large values."""

import hashlib
import os
import subprocess

import pytest
from temporal_side import size_of_history

LONG = int(os.environ.get("LONG_RUN_STEPS", 700))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_long_run_continues_as_new_with_its_counters_intact(bot):
    passes = LONG // 3
    source = f"""
        router turn:
          mode: round_robin
        tool even:
          command: `echo even {{{{loop.again.iteration}}}} >> log`
        tool odd:
          command: `echo odd {{{{loop.again.iteration}}}} >> log`
        router split:
          mode: fan_out_all
        tool left:
          command: "echo left"
          parallel_safe: true
        tool right:
          command: "echo right"
          parallel_safe: true
        compute join:
          await: wait_all
          expr:
            steps: "run.iterations"
        workflow long:
          entry: turn
          turn -> even
          turn -> odd
          even -> split
          odd -> split
          split -> left
          split -> right
          left -> join
          right -> join
          join -> turn as again({passes - 1})
          join -> done
    """
    assert bot.run(source, timeout=3000)["outputs"]["join"] == {"steps": 3 * passes}
    assert bot.lines() == [f"{('even', 'odd')[n % 2]} {n}" for n in range(passes)]
    sizes = [size_of_history(history) for history in bot.temporal.histories(bot.id)]
    assert len(sizes) >= 3 and max(sizes) < 1.1 * sizes[0]
    events = bot.events()
    assert [event["seq"] for event in events] == list(range(len(events)))
    assert sum(event["type"] == "tool_called" for event in events) == 3 * passes


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_drafts_of_100_kb_add_little_history_on_each_of_300_turns(bot, models):
    drafts = [{"text": f"draft {n} " + "x" * 100_000} for n in range(150)]
    models.load({"@write@": drafts, "@judge@": [{"object": {"ready": False}}]})
    result = bot.run(
        """
        schema verdict:
          ready: bool
        prompt write:
          @write@ {{outputs.writer.text}}
        prompt criticise:
          @judge@ {{outputs.writer.text}}
        agent writer:
          model: "anthropic/claude-sonnet-4-6"
          user: write
        judge critic:
          model: "anthropic/claude-sonnet-4-6"
          user: criticise
          output: verdict
        workflow refining:
          entry: writer
          writer -> critic
          critic -> writer as refine(150)
          critic -> done
    """,
        timeout=800,
    )
    assert result["outputs"]["writer"]["text"] == drafts[-1]["text"]
    assert result["usage"]["calls"] == 302 and models.requests[3].user.endswith(drafts[1]["text"])
    histories = bot.temporal.histories(bot.id)
    assert len(histories) == 2 and sum(map(size_of_history, histories)) < 302 * 8000


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_an_agent_of_300_turns_keeps_its_conversation_and_its_spend(bot, models):
    turns = [
        {"tool_calls": [{"name": "read_file", "input": {"path": "note.txt"}}], "times": 299},
        {"tool_calls": [{"name": "bash", "input": {"command": "echo once >> log"}}]},
        {"text": "enough"},
    ]
    models.load({"@dig@": turns})
    bot.iterion.write("note.txt", "a note")
    result = bot.run(
        """
        prompt dig:
          @dig@
        agent dig:
          model: "anthropic/claude-sonnet-4-6"
          user: dig
          tools: [read_file, bash]
          tool_max_steps: 400
        workflow digging:
          entry: dig
          dig -> done
    """,
        timeout=800,
    )
    assert result["outputs"]["dig"]["_tokens"] == 301 * 15 and bot.lines() == ["once"]
    assert len(models.requests[-1].tool_results) == 300
    assert len(bot.temporal.histories(bot.id)) == 2


BIG = """
    prompt read:
      @read@ {{input.text}}
    tool make:
      command: `head -c 20000000 /dev/zero | tr '\\0' x; echo made >> log`
    human pause:
      min_answers: 1
    tool count:
      command: `printf %s {{outputs.make.result}} | wc -c`
    tool measure:
      language: python
      script: `print(len({{outputs.make.result}}))`
    compute sized:
      expr:
        bytes: "length(outputs.make.result)"
    agent reader:
      model: "anthropic/claude-sonnet-4-6"
      user: read
    workflow big:
      entry: make
      make -> pause
      pause -> count
      count -> measure
      measure -> sized
      sized -> reader when "bytes > 0" with { text: "<{{outputs.make.result}}>" }
      sized -> fail
      reader -> done
"""


def test_20_mb_reach_a_command_a_script_an_expression_and_a_model_whole(bot, models):
    models.load({"@read@": [{"text": "read"}]})
    bot.run(BIG)
    digest = hashlib.sha256(b'"' + b"x" * 20_000_000 + b'"').hexdigest()
    blob = bot.iterion.store.root / "blobs" / digest
    blob.rename(aside := blob.with_name("aside"))
    assert f"{blob.name} is missing" in bot.resume("--answer", "go=yes")["error"]
    aside.rename(blob)

    outputs = bot.resume()["outputs"]
    assert outputs["count"] == outputs["measure"] == {"result": "20000000"}
    assert outputs["sized"] == {"bytes": 20_000_000} and bot.lines() == ["made"]
    assert models.requests[0].user == f"@read@ <{'x' * 20_000_000}>"
    assert sum(map(size_of_history, bot.temporal.histories(bot.id))) < 100_000


def test_a_wide_fan_out_of_large_inputs_is_spread_over_workflow_tasks(bot):
    items = int(os.environ.get("FAN_OUT_ITEMS", 120))
    result = bot.run(
        f"""
        tool plan:
          language: python
          script: `import json; print(json.dumps({{"jobs": list(range({items})), "brief": "x" * 20000}}))`
        router each:
          mode: fan_out_each
          over: "{{{{outputs.plan.jobs}}}}"
        tool work:
          command: `brief={{{{outputs.plan.brief}}}}; echo {{{{outputs.each.item}}}} ${{#brief}}`
          parallel_safe: true
        compute gather:
          await: wait_all
          expr:
            all: "map(outputs.each.results, r => r.result)"
        workflow wide:
          entry: plan
          plan -> each
          each -> work
          work -> gather
          gather -> done
    """,
        timeout=1000,
    )
    assert result["outputs"]["gather"]["all"] == [f"{n} 20000" for n in range(items)]


def test_a_missing_blob_fails_its_step_and_an_export_until_it_is_back(bot):
    source = f"""
        tool make:
          command: `echo {bot.id}; seq 20000`
        human wait:
          min_answers: 1
        tool use:
          command: `printf %s {{{{outputs.make.result}}}} | tail -n 1`
        workflow w:
          entry: make
          make -> wait
          wait -> use
          use -> done
    """
    bot.run(source)
    paths = bot.iterion.store.root.glob("blobs/[!.]*")
    lost = {path: data for path in paths if bot.id.encode() in (data := path.read_bytes())}
    for path in lost:
        path.unlink()
    failed = bot.resume("--answer", "go=on")
    assert failed["status"] == "failed_resumable" and "is missing from" in failed["error"]
    assert "is missing from" in bot.iterion("export", "--run-id", bot.id, "-o", "out").stderr
    for path, data in lost.items():
        path.write_bytes(data)
    assert bot.resume()["outputs"]["use"] == {"result": "20000"}


def test_a_full_store_is_named_and_the_run_goes_on_once_there_is_room(private_bot):
    bot, disk = private_bot, private_bot.iterion.store.root
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "small", disk]).returncode:
        pytest.skip("a small disk can only be mounted by root")
    try:
        stuck = bot.run(f"""
            tool fill:
              command: `echo fill >> log; cat /dev/zero > {disk}/junk; true`
            tool step:
              command: `echo step >> log`
            workflow w:
              entry: fill
              fill -> step
              step -> step as again(49)
              step -> done
        """)
        assert "is full" in stuck["error"]
        (disk / "junk").unlink()
        bot.reaches("finished")
        assert bot.lines() == ["fill"] + ["step"] * 50
    finally:
        bot.iterion("down")
        subprocess.run(["umount", "--lazy", disk], check=True)


def _one_command(command):
    return f"tool say:\n  command: `{command}`\n\nworkflow main:\n  entry: say\n  say -> done\n"


def test_output_that_is_not_text_still_gives_a_result(bot):
    said = bot.run(_one_command(r"printf 'caf\351 a\0b'"))["outputs"]["say"]["result"]
    assert said == "caf\ufffd a\0b"


def test_a_command_that_never_stops_printing_is_ended_resumably(bot):
    run = bot.run(_one_command("test -e enough || yes"))
    assert run["status"] == "failed_resumable" and "printed 256 MiB" in run["error"]
    bot.iterion.write("enough", "")
    assert bot.resume()["status"] == "finished"
