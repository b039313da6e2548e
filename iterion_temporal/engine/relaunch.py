"""Carry a run's state over to new options, or to an edited program, matching nodes by name."""

from ..lang.ir import Node, Program
from .children import is_running, tell_child
from .run import Refused, Run
from .setup import Launch
from .state import Branch, Gate, Visit


def relaunch(run: Run, launch: Launch, keep: Gate | None = None) -> None:
    """`keep` is a gate that is being answered, which stays open whatever became of its node."""
    old, new = run.program, launch.program
    if new != old:
        for branch in run.state.branches.values():
            _check(branch, old, new)
        for branch in run.state.branches.values():
            _carry(run, branch, new, keep)
        run.state.leases = {}
    concerns_children = new != old or launch.permissions != run.launch.permissions
    run.load(launch)
    for branch in run.state.branches.values() if concerns_children else ():
        # A child that is stopped, or is being answered, hears of it with the order to go on.
        child, answered = branch.visit.child, keep and keep.branch == branch.id
        if child and child.report.status in ("running", "paused_waiting_human") and not answered:
            tell_child(run, branch, "report")


def _twin(index: int, old: Program, new: Program) -> int | None:
    edge = old.edges[index]
    alike = [i for i in new.edges_from.get(edge.source, ()) if new.edges[i].target == edge.target]
    ranked = sorted(alike, key=lambda i: (new.edges[i] != edge, new.edges[i].loop != edge.loop))
    return ranked[0] if ranked else None


def _check(branch: Branch, old: Program, new: Program) -> None:
    visit, fan_out = branch.visit, branch.fan_out
    for name in [visit.node, *branch.ends_at, *([fan_out.join] if fan_out else [])]:
        if name not in new.nodes:
            raise Refused(f"the run needs node '{name}' to go on, and the new program has none")
    if visit.steps or is_running(branch):
        raise Refused(f"node '{visit.node}' is at work; cancel the run before changing its program")
    for lane in fan_out.lanes if fan_out else ():
        if _twin(lane.edge, old, new) is None:
            edge = old.edges[lane.edge]
            raise Refused(f"a fan-out under way needs the edge {edge.source} -> {edge.target}")


def _carry(run: Run, branch: Branch, new: Program, keep: Gate | None) -> None:
    old, visit = run.program, branch.visit

    def twins(indexes: list[int]) -> list[int]:
        return [twin for index in indexes if (twin := _twin(index, old, new)) is not None]

    def carried(visit: Visit) -> Visit:
        return visit.model_copy(update={"edges": twins(visit.edges), "absent": twins(visit.absent)})

    changed = _meaning(old.nodes[visit.node], old) != _meaning(new.nodes[visit.node], new)
    if changed and visit.output is None and not (keep and keep.branch == branch.id):
        run.withdraw_gates(lambda gate: gate.branch == branch.id and gate.kind != "async")
        if visit.child:
            tell_child(run, branch, "close")
        visit = visit.afresh()
    elif visit.child:
        visit.child.edited = True
    if new.nodes[visit.node].needs and visit.output is None:
        visit.announced, visit.input = False, None
    branch.visit = carried(visit)
    previous = branch.previous
    branch.previous = carried(previous) if previous and previous.node in new.nodes else None
    for lane in branch.fan_out.lanes if branch.fan_out else ():
        (lane.edge,), lane.arrived_by = twins([lane.edge]), twins(lane.arrived_by)


def _meaning(node: Node, program: Program) -> tuple[object, ...]:
    """What a half-done visit depends on. If that is unchanged, what it has paid for is kept."""
    prompts = [getattr(node, field, "") for field in ("system", "user", "instructions")]
    return (
        node.model_dump(exclude={"description", "timeout"}),
        [program.prompts.get(name) for name in prompts],
        program.schemas.get(node.output),
    )
