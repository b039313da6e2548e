"""A program as a Mermaid flowchart."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from .engine.values import as_text
from .lang.ir import Edge, Loop, Node, Program, Router

View = Literal["compact", "detailed", "full"]

# Each kind of node, and each mode of router: its icon, its shape's two ends, and its colour.
_LOOKS = {
    "agent": ("🤖", "[", "]", "#dbeafe"),
    "judge": ("⚖️", "[", "]", "#ede9fe"),
    "human": ("👤", ">", "]", "#fef3c7"),
    "tool": ("🔧", "[[", "]]", "#e5e7eb"),
    "compute": ("🧮", "(", ")", "#ccfbf1"),
    "subbot": ("📦", "[[", "]]", "#c7d2fe"),
    "emit": ("📣", "[/", "/]", "#fce7f3"),
    "wait": ("⏳", "[\\", "\\]", "#fbcfe8"),
    "await_answers": ("📬", "[\\", "\\]", "#fde68a"),
    "tournament": ("🏆", "[(", ")]", "#f5d0fe"),
    "done": ("✅", "([", "])", "#bbf7d0"),
    "fail": ("❌", "([", "])", "#fecaca"),
    "fan_out_all": ("🔀", "[/", "\\]", "#ffedd5"),
    "fan_out_each": ("🗂️", "[\\", "/]", "#fed7aa"),
    "condition": ("❓", "{", "}", "#fef9c3"),
    "round_robin": ("🔄", "((", "))", "#cffafe"),
    "llm": ("🧠", "{{", "}}", "#e9d5ff"),
}
# A label's key, and the node's field.
_DETAILS = {"model": "model", "in": "input", "out": "output", "publish": "publish"}
_DETAILS |= {name: name for name in ("interaction", "source", "event", "over")}
_MORE = ("session", "system", "user", "instructions", "tools", "reasoning_effort")
# Mermaid's own words, and the members of every JavaScript object, which break its layout.
_KEYWORDS = (
    "end graph flowchart subgraph direction style linkstyle class classdef click call href "
    "default interpolate acctitle accdescr workflow_meta constructor tostring tolocalestring "
    "valueof hasownproperty isprototypeof propertyisenumerable"
)
_LONGEST = 120


def mermaid(program: Program, view: View = "compact") -> str:
    names = sorted(program.nodes)
    ids = {name: _id(name, number) for number, name in enumerate(names)}
    looks = {name: _look(program.nodes[name]) for name in names}
    lines = []
    for name in names:
        icon, opening, closing, _ = _LOOKS[looks[name]]
        label = _label([f"{icon} {name}", *_details(program.nodes[name], program, view)])
        lines.append(f"{ids[name]}{opening}{label}{closing}")
    for index, edge in enumerate(program.edges):
        said = list(_edge_words(index, program, view))
        label = f"|{_label([' / '.join(said)], 4 * _LONGEST)}|" if said else ""
        lines.append(f"{ids[edge.source]} -->{label} {ids[edge.target]}")
    if view == "full" and (facts := list(_workflow_facts(program))):
        title = _label([f"workflow {program.name}"])
        lines += [f"subgraph workflow_meta[{title}]", f"    _facts[{_label(facts)}]", "end"]
    for look in sorted(set(looks.values())):
        lines.append(f"classDef {look} fill:{_LOOKS[look][3]},stroke:#475569,color:#0f172a")
    lines += [f"class {ids[name]} {looks[name]}" for name in names]
    lines.append(f"style {ids[program.entry]} stroke-width:3px")
    return "\n    ".join(["flowchart TD", *lines]) + "\n"


def _id(name: str, number: int) -> str:
    """The name where Mermaid can take it. Only made-up ids start with an underscore."""
    plain = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and name.lower() not in _KEYWORDS.split()
    return name if plain and not name.endswith("direction") else f"_{number}"


def _look(node: Node) -> str:
    return node.mode if isinstance(node, Router) else node.kind


def _label(lines: Iterable[str], longest: int = _LONGEST) -> str:
    """Marks that mean something to Mermaid, HTML or Markdown are written as entities."""

    def escaped(line: str) -> str:
        line = " ".join(line.split()).replace("$$", "$\u200b$\u200b")  # or it is set as a formula
        line = line if len(line) <= longest else line[: longest - 1] + "…"
        marks = (
            r"""["#&<>`|\\$%*;\x00-\x1f\x7f-\x9f]|\b_|(?<=fa):|(?<=fa[bklrs]):|(?<=direction) """
        )
        return re.sub(marks, lambda mark: f"#{ord(mark[0])};", line)

    return '"' + "<br/>".join(map(escaped, lines)) + '"'


def _details(node: Node, program: Program, view: View) -> Iterator[str]:
    if isinstance(node, Router):
        yield node.mode + ", multi" * node.multi
    if node.awaits:
        yield f"await: {node.awaits}"
    shown = {"compact": {}, "detailed": _DETAILS, "full": _DETAILS | {key: key for key in _MORE}}
    for key, field in shown[view].items():
        if (value := getattr(node, field, "")) and value != "none":
            yield f"{key}: {value if isinstance(value, str) else ', '.join(value)}"
            if view == "full" and key in ("in", "out"):
                yield from (f"· {f.name}: {f.type}" for f in program.schemas.get(value, ()))


def _edge_words(index: int, program: Program, view: View) -> Iterator[str]:
    edge = program.edges[index]
    if _look(program.nodes[edge.source]) == "round_robin":
        yield f"turn {program.edges_from[edge.source].index(index) + 1}"
    if condition := _condition(edge):
        yield condition
    if edge.loop:
        yield _loop(edge.loop, program.loops[edge.loop])
    if edge.mapping and view != "compact":
        yield "with: " + ", ".join(f"{key}={text}" for key, text in edge.mapping)


def _condition(edge: Edge) -> str:
    return "NOT " * edge.negated + (edge.when_field or edge.when_expression) + "else" * edge.is_else


def _loop(name: str, loop: Loop) -> str:
    if loop.each:
        return f"foreach:{name}({loop.each})"
    return f"loop:{name}({'unbounded' if loop.unbounded else loop.cap})"


def _workflow_facts(program: Program) -> Iterator[str]:
    for name, var in program.vars.items():
        default = "" if var.default is None else f" = {as_text(var.default)}"
        yield f"var {name}: {var.type}{default}"
    yield from (_loop(name, loop) for name, loop in program.loops.items())
