"""Choose the edge that leaves a finished node, and keep the loop counters."""

from ..errors import NodeError
from ..lang.ir import Edge, JsonObject
from . import budget
from .here import Here
from .operators import is_number, truthy
from .run import Run
from .scope import loop_cap
from .state import TRUNK, Branch, LoopState, Visit

NO_OUTGOING_EDGE = "NO_OUTGOING_EDGE"
_STALLED_AFTER = 3  # crossings with the same output; the fourth such output ends the loop
_FATES = {"liveness_stall": "has stalled", "loop_budget_guard": "cannot afford another pass"}


def is_spent(here: Here, index: int) -> bool:
    loop = here.run.program.edges[index].loop
    return bool(loop) and here.run.loop(here.branch, loop).count >= loop_cap(here, loop)


def choose_edge(here: Here) -> int:
    """The first `when` that holds, else an unconditional loop edge, else the default edge."""
    edges, output = here.run.program.edges, here.visit.output or {}
    ranked = sorted(
        here.run.program.edges_from[here.visit.node],
        key=lambda index: 0 if edges[index].conditional else 1 if edges[index].loop else 2,
    )
    for index in ranked:
        is_wanted = not is_spent(here, index) and _holds(here, edges[index], output)
        if is_wanted and not _is_set_aside(here, edges[index], output):
            return index
    raise no_edge(here)


def no_edge(here: Here) -> NodeError:
    program, why = here.run.program, ""
    for index in reversed(program.edges_from[here.visit.node]):
        loop = program.edges[index].loop
        if fate := "is spent" if is_spent(here, index) else _set_aside(here).get(loop):
            why = f"; loop '{loop}' {fate} and has no exit"
    return NodeError(f"no edge out of '{here.visit.node}' matches{why}", NO_OUTGOING_EDGE)


def _set_aside(here: Here) -> dict[str, str]:
    """The loops that this visit has left early, and why."""
    found: dict[str, str] = here.visit.progress.setdefault("set aside", {})
    return found


def _holds(here: Here, edge: Edge, output: JsonObject) -> bool:
    if edge.when_expression:
        return truthy(here.query("expression", edge.when_expression, input=output, tag="when"))
    if not edge.when_field:
        return True
    value = here.query("mapping", f"{{{{input.{edge.when_field}}}}}", input=output, tag="when")
    return (False if value is None else value) is (not edge.negated)


def _is_set_aside(here: Here, edge: Edge, output: JsonObject) -> bool:
    if not edge.loop:
        return False
    run, loop = here.run, here.run.program.loops[edge.loop]
    state, warning = run.loop(here.branch, edge.loop), None
    if loop.unbounded and state.repeats >= _STALLED_AFTER and _repeats(state, output):
        warning = {"reason": "liveness_stall"}
    elif run.program.loop_budget_guard and loop.guard and not loop.each and here.branch.id == TRUNK:
        size = loop.sized_by and here.query("expression", loop.sized_by, input=output, tag="when")
        here.visit.progress["size"] = size = size if is_number(size) else 0
        scale = size / state.size if size and state.size else 1
        if limit := budget.unaffordable(run, state.mark, scale):
            warning = {"reason": "loop_budget_guard", **limit}
    if warning and edge.loop not in _set_aside(here):
        _set_aside(here)[edge.loop] = _FATES[warning["reason"]]
        here.emit("budget_warning", loop=edge.loop, **warning)
    return warning is not None


def _repeats(state: LoopState, output: JsonObject) -> bool:
    def unstamped(fields: JsonObject) -> JsonObject:
        return {key: value for key, value in fields.items() if not key.startswith("_")}

    previous = state.previous_output
    return previous is not None and unstamped(previous) == unstamped(output)


def cross(run: Run, branch: Branch, index: int, source: Visit) -> JsonObject:
    """Count the edge against its loop, or enter loops by it. Returns what to say about it."""
    edge, loops = run.program.edges[index], branch.results.loops
    said: JsonObject = {"from": edge.source, "to": edge.target}
    if edge.when_field:
        said |= {"condition": edge.when_field, "negated": edge.negated}
    if edge.when_expression:
        said["expression"] = edge.when_expression
    mark = budget.used(run) if run.program.loop_budget_guard else {}
    if edge.loop:
        state, output = run.loop(branch, edge.loop), source.output or {}
        loops[edge.loop] = LoopState(
            count=state.count + 1,
            previous_output=output,
            repeats=state.repeats + 1 if _repeats(state, output) else 1,
            mark=mark,
            size=source.progress.get("size", 0),
        )
        return said | {"loop": edge.loop, "iteration": state.count + 1}
    around = run.graph.loops_around
    for name in around[edge.target]:
        if name not in around[edge.source]:
            resets = edge.target in run.graph.loop_entries[name]
            state = LoopState() if resets else run.loop(branch, name)
            loops[name] = state.model_copy(update={"mark": mark})
    return said


def take_edge(here: Here, index: int) -> None:
    said = cross(here.run, here.branch, index, here.visit)
    if (turn := here.visit.progress.get("turn")) is not None:
        said["round_robin_index"] = turn
    here.run.emit("edge_selected", here.branch.id, **said)
    here.branch.previous = here.visit.afresh()
    here.branch.visit = Visit(node=said["to"], edges=[index])
