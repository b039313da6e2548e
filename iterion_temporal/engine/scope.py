"""Collect the values that some paths can read, as one branch sees them, and nothing more."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import NodeError
from ..lang.ir import Json, JsonObject
from ..lang.templates import Path
from .operators import display, is_whole
from .values import narrow

if TYPE_CHECKING:
    from .here import Here

TREE_NOISE = (":(exclude).iterion", ":(exclude).claude/skills")


def gather(here: "Here", paths: list[Path], input: JsonObject) -> JsonObject:
    below: dict[str, list[Path]] = {}
    for path in paths:
        below.setdefault(path[0], []).append(path[1:])
    return {
        root: narrow(input if root == "input" else _ROOTS[root](here, rest), rest)
        for root, rest in below.items()
    }


def loop_cap(here: "Here", name: str) -> int:
    """How many times the loop's edges may be taken."""
    loop = here.run.program.loops[name]
    if loop.each:
        return max(0, int(here.query("count", loop.each)) - 1)
    if isinstance(loop.cap, int):
        return loop.cap or (here.run.limits.max_iterations if loop.unbounded else 0)
    if f"loop.{name}.max" in loop.cap:
        raise NodeError(f"the cap of loop '{name}' refers to itself")
    form = "mapping" if "{{" in loop.cap else "expression"
    value = here.query(form, loop.cap, input=here.run.setup.inputs, tag="cap")
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 19:
        return int(value)
    if not is_whole(value) or value < 0:
        shown = "missing" if value is None else display(value)[:80]
        raise NodeError(
            f"the cap of loop '{name}' ({loop.cap}) is {shown}, not a whole number >= 0"
        )
    return int(value)


def _outputs(here: "Here", paths: list[Path]) -> JsonObject:
    run, found = here.run, dict[str, Json]()
    for name in _nodes_named(run.program.nodes, paths):
        output = run.output(here.branch, name)
        wanted = (*name.split("."), "history")
        if any(path[: len(wanted)] == wanted for path in paths) and "history" not in (output or {}):
            lineage = reversed(list(run.lineage(here.branch)))
            past = [item for member in lineage for item in member.results.history.get(name, ())]
            output = {**(output or {}), "history": past}
        if output is not None:
            *groups, last = name.split(".")
            holder = found
            for group in groups:
                holder[group] = holder = dict(holder.get(group, {}))
            holder[last] = output
    return found


def _nodes_named(nodes: JsonObject, paths: list[Path]) -> list[str]:
    """A group's copy has a dot in its name, and the longest name that fits a path wins."""
    if () in paths:
        return sorted(nodes)
    names = set[str]()
    for path in paths:
        prefixes = (".".join(path[:length]) for length in range(min(len(path), 8), 0, -1))
        names.add(next((name for name in prefixes if name in nodes), ""))
    return sorted(names - {""})


def _artifacts(here: "Here", paths: list[Path]) -> JsonObject:
    lineage = reversed(list(here.run.lineage(here.branch)))
    return {name: value for member in lineage for name, value in member.results.artifacts.items()}


def _loops(here: "Here", paths: list[Path]) -> JsonObject:
    found: JsonObject = {}
    for name in sorted({path[0] for path in paths if path}):
        state = here.run.loop(here.branch, name)
        found[name] = {"iteration": state.count, "previous_output": state.previous_output}
        if name in here.run.program.loops and ((name,) in paths or (name, "max") in paths):
            try:
                found[name]["max"] = loop_cap(here, name)
            except (NodeError, RecursionError):  # only the edge itself needs a sound cap
                found[name]["max"] = None
    return found


def _each(here: "Here", paths: list[Path]) -> JsonObject:
    loops = here.run.program.loops
    return {
        name: here.query(
            "each", loops[name].each, tag=name, given=here.run.loop(here.branch, name).count
        )
        for name in sorted({path[0] for path in paths if path})
        if name in loops and loops[name].each
    }


def _run(here: "Here", paths: list[Path]) -> JsonObject:
    run, spend = here.run, here.run.state.spend
    return {
        "id": run.id,
        "url": run.setup.url,
        "elapsed_seconds": round(run.elapsed, 3),
        "cost_usd": spend.usage.cost_usd,
        "tokens": spend.usage.tokens,
        "iterations": spend.iterations,
        "max_duration_seconds": run.setup.max_duration,
        "max_cost_usd": run.limits.max_cost_usd,
        "max_tokens": run.limits.max_tokens,
        "max_iterations": run.limits.max_iterations,
        "tree_noise": " ".join(f"'{pathspec}'" for pathspec in TREE_NOISE),
    }


_ROOTS: dict[str, Callable[["Here", list[Path]], JsonObject]] = {
    "vars": lambda here, _: here.run.setup.vars,
    "attachments": lambda here, _: here.run.setup.attachments,
    "secrets": lambda here, _: here.run.setup.secrets,
    "outputs": _outputs,
    "artifacts": _artifacts,
    "loop": _loops,
    "each": _each,
    "run": _run,
}
