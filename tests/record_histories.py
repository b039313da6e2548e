"""Add this release's runs to tests/histories/, for every later release to replay and read.

python tests/record_histories.py NAME
"""

import json
import shutil
import socket
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from fake_models import FakeModels
from harness import Iterion, Machine, until

MODEL = 'model: "anthropic/claude-haiku-4-5"'
EVERYTHING = f"""
    dsl: 2
    schema verdict:
      ok: bool
    tool plan:
      command: `printf '{{"jobs": [1, 2], "large": "%s"}}' $(seq -s. 9000)`
      publish: the_plan
    agent write:
      {MODEL}
      user: "@write@"
      interaction: async
    await_answers replies:
      timeout: "1h"
    router turn:
      mode: round_robin
    judge first:
      {MODEL}
      user: "@judge@"
      output: verdict
    tool second:
      command: "touch made"
      postcondition: "test -e made"
    router pick:
      mode: llm
      {MODEL}
      user: "@route@"
    router split:
      mode: fan_out_all
    wait hear:
      event: "sized"
      timeout: "1h"
    compute size:
      expr:
        bytes: "length(outputs.plan.large)"
    emit tell:
      event: "sized"
    router each:
      mode: fan_out_each
      over: "{{{{outputs.plan.jobs}}}}"
    tool item:
      command: "test {{{{outputs.each.item}}}} = 1"
      parallel_safe: true
    subbot helper:
      source: "child.bot"
      await: best_effort
    tournament best:
      {MODEL}
      criterion: "@match@"
      candidates: ["tea", "coffee"]
      await: wait_all
    human approve:
      output: verdict
    router decide:
      mode: condition
    workflow everything:
      entry: plan
      plan -> write
      write -> replies
      replies -> turn
      turn -> first
      turn -> second
      first -> turn as again(1)
      second -> pick
      pick -> split
      pick -> fail
      split -> hear
      split -> size
      size -> tell
      tell -> each
      each -> item
      item -> helper
      helper -> best
      hear -> best
      best -> approve
      approve -> decide
      decide -> done when ok
      decide -> fail else
"""
SCRIPT = {
    "@write@": [
        {"error": 529, "retry_after": 0},
        {"tool_calls": [{"name": "ask_user_async", "input": {"question": "Which tone?"}}]},
        {"text": "written"},
    ],
    "@judge@": [{"object": {"ok": "maybe"}}, {"object": {"ok": True}}],
    "@route@": [{"object": {"selected_route": "split", "reasoning": "go on"}}],
    "@match@": [{"object": {"winner": "A", "margin": 90, "reasoning": "warmer"}}],
    "@slow@": [{"text": "slow", "delay": 0.4}, {"text": "quick"}, {"text": "so so", "delay": 0.2}],
    "@denied@": [{"error": 401}],
}


def lone(node, more=""):
    return f"dsl: 2\n{node}\nworkflow lone:\n  entry: a\n  a -> done\n{more}"


def wide():
    names = [f"branch{n}" for n in range(8)]
    nodes = "".join(f'agent {name}:\n  {MODEL}\n  user: "@slow@"\n' for name in names)
    edges = "".join(
        f'  split -> {name}\n  {name} -> a with {{ {name}: "{{{{outputs.{name}.text}}}}" }}\n'
        for name in names
    )
    join = 'compute a:\n  await: wait_all\n  expr:\n    all: "values(input)"\nrouter split:\n  mode: fan_out_all'
    more = f"  budget:\n    max_parallel_branches: 3\n{edges}"
    return lone(nodes + join, more).replace("entry: a", "entry: split")


def play(iterion):
    """Yields each run's id when it stands as it is to be kept."""

    def run(run_id, source, *arguments, **options):
        iterion.write("main.bot", source)
        return iterion("run", "main.bot", "--run-id", run_id, "--json", *arguments, **options).json

    def resume(run_id, *arguments):
        return iterion("resume", "--run-id", run_id, "--json", *arguments).json

    iterion.write("child.bot", lone("human a:\n  min_answers: 1"))
    run("finished", EVERYTHING, env={"ITERION_STEPS_PER_EXECUTION": 8})
    child = resume("finished", "--answer", "ask_user_response=dry")["gates"][0]["child_run_id"]
    resume("finished", "--answer", "go=yes")
    resume("finished", "--answer", "ok=maybe")
    assert resume("finished", "--answer", "ok=true")["status"] == "finished"
    yield "finished", "finished"
    yield "sub_bot", child
    run("wide", wide())
    yield "wide", "wide"
    counted = 'tool a:\n  command: "echo a"'
    for name, source in {
        "paused_waiting_human": lone('human a:\n  timeout: "876000h"'),
        "paused_for_a_key": lone(f'agent a:\n  {MODEL}\n  user: "@denied@"'),
        "paused_operator": lone(
            counted,
            "  a -> a as again(3) guard: off\n  budget:\n    max_iterations: 1\n    on_exceeded: pause",
        ),
        "failed": lone(counted).replace("a -> done", "a -> fail"),
        "failed_resumable": lone('tool a:\n  command: "exit 3"'),
    }.items():
        run(name, source)
        yield name, name
    run("cancelled", lone('tool a:\n  command: "exit 3"'))
    iterion.write("main.bot", lone('tool a:\n  command: "touch held; sleep 60"'))
    resume("cancelled", "--force", "--detach")
    until((iterion.project / "held").exists)
    iterion.json("cancel", "--run-id", "cancelled")
    yield "cancelled", "cancelled"


def keep(export, target):
    """Only what Temporal and the blob store held, without this machine's name."""
    (target / "histories").mkdir(parents=True)
    if any((export / "blobs").iterdir()):
        shutil.copytree(export / "blobs", target / "blobs")
    run = json.loads((export / "run.json").read_text())
    run = {
        key: run[key]
        for key in ("id", "status", "outputs", "gates", "usage", "error")
        if key in run
    }
    run["events"] = len((export / "events.jsonl").read_text().splitlines())
    (target / "run.json").write_text(json.dumps(run) + "\n")
    for path in (export / "histories").iterdir():
        text = path.read_text().replace(f"@{socket.gethostname()}", "@host")
        (target / "histories" / path.name).write_text(text)


if __name__ == "__main__":
    release = Path(__file__).with_name("histories") / sys.argv[1]
    with (
        tempfile.TemporaryDirectory() as root,
        closing(Machine(root)) as machine,
        closing(Iterion(machine, Path(root, "project"))) as iterion,
        FakeModels(SCRIPT) as models,
    ):
        iterion.env |= models.env()
        for name, run_id in play(iterion):
            iterion.json(
                "export", "--run-id", run_id, "--output", export := Path(root, "exports", name)
            )
            keep(export, release / name)
