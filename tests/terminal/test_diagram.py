import re

from iterion_temporal.diagram import mermaid
from iterion_temporal.lang.compiler import compile_source
from iterion_temporal.lang.ir import Agent, Edge, Program, Router

SOURCE = """
vars:
  topic: string = "tea"
schema verdict:
  approved: bool
agent a:
  model: "acme/small"
  publish: draft
judge j:
  model: "acme/small"
  output: verdict
human h:
  output: verdict
workflow w:
  entry: a
  a -> j with { topic: "{{vars.topic}}" }
  j -> a when not approved as redo(2)
  j -> h -> done
"""


def test_the_three_views(iterion):
    iterion.write("a.bot", SOURCE)
    document = iterion.json("diagram", "a.bot")
    lines = [line.strip() for line in document.pop("mermaid").splitlines()]
    assert document == {"file": "a.bot", "workflow_name": "w", "view": "compact"}
    assert lines[:8] == [
        "flowchart TD",
        'a["🤖 a"]',
        'done(["✅ done"])',
        'fail(["❌ fail"])',
        'h>"👤 h"]',
        'j["⚖️ j"]',
        "a --> j",
        'j -->|"NOT approved / loop:redo(2)"| a',
    ]
    program = compile_source(SOURCE).program
    detailed, full = mermaid(program, "detailed"), mermaid(program, "full")
    assert "<br/>model: acme/small<br/>publish: draft" in detailed
    assert "with: topic={{vars.topic}}" in detailed and "workflow_meta" not in detailed
    assert "approved: bool" in full and "var topic: string = tea" in full


def test_each_router_mode_has_its_own_shape():
    modes = ("fan_out_all", "fan_out_each", "condition", "round_robin", "llm")
    nodes = {mode: Router(kind="router", name=mode, mode=mode) for mode in modes}
    source = mermaid(Program(name="w", entry="llm", nodes=nodes))
    assert len(set(re.findall(r'^ +\w+(\W+?)"', source, re.MULTILINE))) == len(modes)


def test_names_and_labels_stay_text():
    hostile = 'x"] --> y["<img src=z> `**b**` %%{init}%% $$a$$ |\nend'
    names = ("end", "class", "group.step", "group_step", "é", "_0", "constructor")
    nodes = {name: Agent(kind="agent", name=name, model=hostile) for name in names}
    edges = (Edge(source="end", target="group.step", when_expression=hostile),)
    source = mermaid(Program(name="w", entry="end", nodes=nodes, edges=edges), "detailed")
    declared = dict(re.findall(r'^ +(\w+)\["([^"]*)"\]$', source, re.MULTILINE | re.ASCII))
    assert len(declared) == len(names) and set(declared) & set(names) <= {"group_step", "_0"}
    labels = re.findall('"([^"]*)"', source.replace("<br/>", ""))
    assert len(labels) == len(names) + 1 and not set("".join(labels)) & set("<>`*%$|\n")
