"""Each lint names a fault that the engine or the launch really has, and spares its sound twin."""

import re

import pytest
from simulation import Simulation, reply

from iterion_temporal.engine.setup import Launch
from iterion_temporal.errors import IterionError
from iterion_temporal.lang.compiler import compile_source
from iterion_temporal.lang.lints import with_lints
from iterion_temporal.preflight import preflight

HEAD = """\
vars:
  word: string = "w"
  cfg: json = `{"port": 1}`
schema result:
  ok: bool n: int tags: string[]
schema job:
  goal: string
"""
TOOL = 'tool a:\n  command: "echo a"\n  output: result\n'
AGENT = 'agent a:\n  model: "openai/gpt-5"\n'
OUTPUT = {"ok": False, "n": 1, "tags": []}
FORK = "workflow w:\n  entry: a\n  a -> done when ok\n  a -> done when not ok"
TURNS = (
    f'{TOOL}router r:\n  mode: round_robin\ntool b:\n  command: "echo b"\n  input: job\n'
    "workflow w:\n  entry: a\n  r -> done\n  b -> done\n"
)


def edges(*lines):
    return "\n  ".join(["workflow w:\n  entry: a", *lines])


def when(condition):
    return TOOL + edges(f'a -> done when "{condition}"', "a -> fail")


def compute(expression, more=""):
    return f'compute a:\n  expr:\n    x: "{expression}"\n{more}'


def twins(code, text):
    """`«faulty|sound»` in the text gives two bots. Only the first has the lint, and no other."""
    text = HEAD + text + ("" if "workflow w" in text else "\n" + edges("a -> done"))
    bots = [compile_source(re.sub("(?s)«(.*?)\\|(.*?)»", side, text)) for side in (r"\1", r"\2")]
    for compiled, expected in zip(bots, ({code}, set()), strict=True):
        found = with_lints(compiled)
        assert compiled.valid, compiled.errors
        assert {d.code for d in found if d.code[0] == "L"} == expected, found
        assert all(d.hint and d.severity == "warning" for d in found)
    return [compiled.program for compiled in bots]


def status(program):
    run = Simulation(program)
    while run.status in ("running", "paused_waiting_human") and len(run.started) < 50:
        if run.gates:
            run.answer("a", ok="true")
        elif program.nodes["a"].kind == "agent":
            run.deliver("a", reply(**OUTPUT) if program.nodes["a"].output else reply(text="t"))
        else:
            run.deliver(run.running[0], OUTPUT if program.nodes["a"].output else {"ok": "yes"})
    return run.status


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("L001", TOOL + edges("«|a -> done»")),
        ("L002", TOOL + edges("a -> a as l(2)", 'a -> done when "«n > 5|loop.l.iteration == 2»"')),
        ("L003", 'tool a:\n  command: "echo a"\n«|  output: result\n»' + FORK),
        ("L003", 'human a:\n  «description: "d"|output: result»\n' + FORK),
        ("L003", "compute a:\n  expr:\n    ok: \"«'true'|true»\"\n" + FORK),
        (
            "L003",
            AGENT + "«|  output: result\n»" + edges("a -> done when «ok|not ok»", "a -> fail"),
        ),
        ("L005", TOOL + edges("a -> done when ok as l(1)", "a -> «a|done»")),
        ("L007", when("vars.«wrod|word»")),
        ("L007", when("outputs.«b|a».n")),
        ("L007", when("«m|n» == 1 && vars.cfg.x == null")),
        ("L007", when("loop.l.«count|iteration» == 0") + "\n  a -> a when ok as l(1)"),
        ("L008", when("vars.«word|cfg».port")),
        ("L009", compute("1", '    y: "«x|1» + 1"')),
        ("L010", when("«n > 'a'|n > 0»")),
        ("L010", compute("contains(«vars.word|[vars.word]», 'a')")),
        ("L010", compute("length(«3|'3'»)")),
        ("L010", compute("1 / «0|2»")),
        ("L010", compute("«1.5|4.0» % 2")),
        ("L010", compute("'a' + «true|1»")),
        ("L010", compute("1 + 2 - «'a'|3»")),
        ("L011", "compute a:\n  output: job\n  expr:\n    goal: \"if(true, «1|'b' + 1», 'a')\""),
    ],
)
def test_faults_that_keep_a_run_from_finishing(code, text):
    faulty, sound = twins(code, text)
    assert (status(faulty) != "finished", status(sound)) == (True, "finished")


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("L013", AGENT + '  backend: "«clow|claw»"'),
        ("L013", AGENT + '  fallbacks:\n    b:\n      backend: "«clow|${B:-claw}»"'),
        ("L014", 'agent a:\n  backend: "claw"\n  model: "«llama-3|gpt-5»"'),
        ("L014", 'agent a:\n  model: "«acme|openai»/small"'),
        ("L015", AGENT + "  tools: [«reed_file|Read»]"),
        ("L015", AGENT + "  tools: [«WebSearch|web_fetch»]"),
        (
            "L015",
            'mcp_server files:\n  transport: stdio\n  command: "x"\n'
            f"{AGENT}  tools: [mcp.files.*]«|\n  mcp:\n    servers: [files]»",
        ),
        ("L018", TOOL + edges("a -> done", 'budget:\n    max_duration: "«2 hours|${T:-2h}»"')),
    ],
)
def test_faults_that_a_launch_refuses(code, text):
    faulty, sound = twins(code, text)
    preflight(Launch(program=sound), {}, {}, first=True)
    with pytest.raises(IterionError):
        preflight(Launch(program=faulty), {}, {}, first=True)


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("L004", "router a:\n  mode: fan_out_all\n" + edges("a -> done« when ok|»")),
        (
            "L004",
            "router a:\n  mode: round_robin\n" + edges(*["a -> done"] * 2, "a -> fail« when ok|»"),
        ),
        ("L006", TURNS + '  a -> r«| with { goal: "g" }»\n  r -> b'),
        ("L006", TURNS + '  a -> r\n  r -> b with { goal: "g"«, gaol: "g"|» }'),
        ("L006", TURNS + '  a -> r\n  r -> b with { goal: "{{«outputs.a.n|vars.word»}}" }'),
        ("L007", TOOL + '  postcondition: "test -f {{vars.«ghost|word»}}"'),
        ("L008", AGENT + '  user: "{{vars.«word|cfg».port}}"'),
        ("L011", "compute a:\n  output: job\n  expr:\n    «gaol|goal»: \"'g'\""),
        ("L012", TOOL + 'schema s:\n  n: «int|string» [enum: "1"]'),
        ("L016", 'tool a:\n  command: "«true|true;»"'),
        ("L016", 'tool a:\n  command: "«mcp.ghost.read|read_file»"'),
        ("L017", AGENT + '  memory:\n    enabled: true\n    scope: "«../..|team»/notes"'),
    ],
)
def test_other_faults(code, text):
    twins(code, text)
