"""Kill processes at seeded random moments while runs of a mixed bot are going, and count the harm.

python tests/chaos.py --kills 200 --seed 1
"""

import argparse
import itertools
import random
import re
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from fake_models import FakeModels
from harness import Iterion, Machine, kill, until

PASSES, RUNS_AT_ONCE = 2, 3
EFFECTS = ("build", "edit", "left", "item0", "item1", "child", "ship")
VICTIMS = (
    ("cli",),
    ("worker",),
    ("worker",),
    ("server",),
    ("server",),
    ("supervisor",),
    ("server", "worker"),
    ("cli", "supervisor", "server", "worker"),
    ("cli", "supervisor", "server", "worker", "commands"),
)
# A reply is safe once its receipt is written. A worker killed sooner than this may ask again.
RECEIPT_SECONDS = 1.0
MODEL_SECONDS = 0.15
PASS = "{{loop.again.iteration}}"
BOT = f"""
    prompt work:
      work on {{{{run.id}}}} {PASS}
    prompt judge:
      judge {{{{run.id}}}} {PASS}
    tool build:
      command: `echo build {PASS} >> {{{{run.id}}}}.log; sleep 0.2; echo '{{"items": [0, 1]}}'`
    agent edit:
      model: "anthropic/claude-sonnet-4-6"
      user: work
      tools: [bash, glob]
    router split:
      mode: fan_out_all
    tool left:
      command: `echo left {PASS} >> {{{{run.id}}}}.log; sleep 0.2`
    judge right:
      model: "openai/gpt-5.4-mini"
      user: judge
    human approve:
      min_answers: 1
    router each:
      mode: fan_out_each
      over: "{{{{outputs.build.items}}}}"
    tool item:
      command: `echo item{{{{outputs.each.item}}}} {PASS} >> {{{{run.id}}}}.log; sleep 0.1`
      parallel_safe: true
    subbot child:
      source: "child.bot"
      await: wait_all
      with {{ log: "{{{{run.id}}}}.log", pass: "{PASS}" }}
    tool ship:
      await: wait_all
      command: `echo ship {PASS} >> {{{{run.id}}}}.log`
    workflow mixed:
      entry: build
      worktree: none
      build -> edit
      edit -> split
      split -> left
      split -> right
      left -> each
      each -> item
      item -> child
      right -> approve
      child -> ship
      approve -> ship
      ship -> build as again({PASSES - 1})
      ship -> done
"""
CHILD = """
    vars:
      log: string
      pass: int
    tool note:
      command: `echo child {{vars.pass}} >> {{vars.log}}; sleep 0.1`
    workflow child:
      entry: note
      note -> done
"""


class StatelessModels(FakeModels):
    """The same request always gets the same reply."""

    def __init__(self):
        super().__init__()
        self.asked = defaultdict(list)

    def answer(self, request):
        verb, run_id, number = re.search(r"(work on|judge) (\S+) (\d+)", request.user).groups()
        turn = len(request.tool_results)
        self.asked[verb, run_id, number, turn].append(time.time())
        time.sleep(MODEL_SECONDS)
        command = f"echo edit {number} >> {run_id}.log; sleep 0.1"
        calls = [{"name": "glob", "input": {"pattern": "*.bot"}}]
        calls.append({"name": "bash", "input": {"command": command}})
        return {"tool_calls": [calls[turn]]} if verb != "judge" and turn < 2 else {"text": "fine"}


@dataclass
class Report:
    runs: int = 0
    effects: int = 0
    unknown_outcomes: int = 0
    calls_cut_off: int = 0
    slowest_recovery: float = 0
    faults: list = field(default_factory=list)


class Chaos:
    def __init__(self, root, seed):
        self.root, self.random, self.report = Path(root), random.Random(seed), Report()
        self.mark = uuid.uuid4().hex  # in the environment of the commands that are ours to kill
        self.commands, self.worker_deaths = [], []
        self.commands_were_killed = False
        self.calm = threading.Event()
        self.numbers = itertools.count()

    def play(self, kills):
        with (
            closing(Machine(self.root)) as self.machine,
            closing(Iterion(self.machine, self.root / "project")) as self.iterion,
            StatelessModels() as self.models,
            ThreadPoolExecutor(RUNS_AT_ONCE) as pool,
        ):
            tuning = {"ITERION_STEPS_PER_EXECUTION": "4", "CHAOS_MARK": self.mark}
            self.iterion.env |= self.models.env() | tuning
            self.iterion.write("main.bot", BOT)
            self.iterion.write("child.bot", CHILD)
            users = [pool.submit(self.use) for _ in range(RUNS_AT_ONCE)]
            try:
                for _ in range(kills):
                    self.await_a_moment()
                    self.strike(self.random.choice(VICTIMS))
            finally:
                self.calm.set()
            for user in users:
                user.result()
            self.check_model_calls()
        return self.report

    def progress(self):
        logs = sum(path.stat().st_size for path in self.iterion.project.glob("*.log"))
        return logs + len(self.models.asked)

    def await_a_moment(self):
        """Mostly while work is going on, and now and then during a recovery."""
        patient, pause = self.random.random() < 0.75, self.random.random()
        if patient:
            until(lambda: len(self.machine.pids()) == 3, timeout=90)
            back, before = time.monotonic(), self.progress()
            until(lambda: self.progress() != before, timeout=90)
            took = round(time.monotonic() - back, 1)
            self.report.slowest_recovery = max(self.report.slowest_recovery, took)
        time.sleep(pause)

    def strike(self, victims):
        clients = [command.pid for command in self.commands if command.poll() is None]
        pids = [pid for name, pid in self.machine.pids().items() if name in victims]
        pids += clients * ("cli" in victims)
        if "commands" in victims:
            self.commands_were_killed = True
            pids += self.running_commands()
        for pid in dict.fromkeys(pids):
            with suppress(ProcessLookupError):
                kill(pid)
        if "worker" in victims:
            self.worker_deaths.append(time.time())

    def running_commands(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.name() in ("sh", "bash", "dash", "sleep"):
                    found += [process.pid] * (process.environ().get("CHAOS_MARK") == self.mark)
        return found

    def use(self):
        while not self.calm.is_set():
            run_id = f"run-{next(self.numbers)}"
            self.check_effects(run_id, self.see_through(run_id))

    def command(self, *arguments):
        self.commands.append(running := self.iterion.start(*arguments, "--json"))
        result = running.result(timeout=600)
        self.commands.remove(running)
        return result.json if result.code in (0, 1) and result.stdout else {}

    def see_through(self, run_id):
        """Act as a stubborn user. Returns the repeats that this user allowed."""
        allowed, errors = 0, 0
        while errors < 50:
            looked = self.command("inspect", "--run-id", run_id)
            run = looked.get("run", {})
            if run.get("status") == "finished":
                return allowed
            if "there is no run" in looked.get("error", ""):
                result = self.command("run", "main.bot", "--run-id", run_id)
            elif run.get("gates"):
                gate = ("--gate", run["gates"][0]["id"], "--answer", "ok=yes")
                result = self.command("resume", "--run-id", run_id, *gate)
            elif run.get("status") in ("running", "queued"):
                result = self.command("inspect", "--run-id", run_id, "--follow")
            elif (
                run.get("failure", {}).get("code") == "OUTCOME_UNKNOWN"
                and self.commands_were_killed
            ):
                allowed += 2  # the two items can be cut off together
                self.report.unknown_outcomes += 1
                result = self.command("resume", "--run-id", run_id)
            elif run:
                break
            else:
                result = looked
            errors = errors + 1 if set(result) == {"error"} else 0
        self.report.faults.append(f"{run_id} is lost: {looked}")
        return allowed

    def check_effects(self, run_id, allowed):
        log = self.iterion.project / f"{run_id}.log"
        done = Counter(log.read_text().splitlines() if log.exists() else [])
        wanted = Counter(f"{name} {number}" for name in EFFECTS for number in range(PASSES))
        if wanted - done or (done - wanted).total() > allowed:
            self.report.faults.append(
                f"{run_id}: missing {wanted - done}, repeated {done - wanted}"
            )
        self.report.runs += 1
        self.report.effects += done.total()

    def check_model_calls(self):
        for call, times in self.models.asked.items():
            for asked in times[:-1]:
                safe = asked + MODEL_SECONDS + RECEIPT_SECONDS
                if any(asked - RECEIPT_SECONDS < death < safe for death in self.worker_deaths):
                    self.report.calls_cut_off += 1
                else:
                    self.report.faults.append(f"the finished model call {call} was made again")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report = Chaos(folder, options.seed).play(options.kills)
    print(f"{options.kills} kills, seed {options.seed}: {report}")
    sys.exit(bool(report.faults))
