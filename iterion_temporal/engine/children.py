"""A parent's side of a sub-bot: numbered orders go down, and reports come up."""

from typing import Literal

from ..lang.ir import JsonObject, Subbot
from . import budget
from .lineage import program_of_child
from .run import Run, TellChild
from .state import Branch, Report
from .steps import NO_ENVIRONMENT, Failure

_ENDING = ("cancel", "close")


def is_running(branch: Branch) -> bool:
    return branch.visit.child is not None and branch.visit.child.report.status == "running"


def tell_child(
    run: Run,
    branch: Branch,
    action: Literal["answer", "resume", "cancel", "close", "report"],
    gate: str = "",
    answers: JsonObject | None = None,
) -> None:
    child = branch.visit.child
    assert child
    if child.report.status in ("finished", "failed"):
        return
    child.orders += 1
    child.ceilings = budget.ceilings_for_child(run, child.report.spend)
    node, program = run.program.nodes[branch.visit.node], None
    # After Temporal's Reset of the parent, the child may hold a program from a future now undone.
    unvouched = child.report.failure and child.report.failure.code == NO_ENVIRONMENT
    if (child.edited or unvouched) and isinstance(node, Subbot) and action not in _ENDING:
        program = program_of_child(run.program, node)
    if action in ("answer", "resume"):
        if action == "resume" or child.report.status == "paused_waiting_human":
            child.report.status, child.report.failure = "running", None
        child.report.gates = [other for other in child.report.gates if other.id != gate]
    run.effects.append(
        TellChild(child.report.run_id, child.orders, action, child.ceilings, gate, answers, program)
    )


def receive(run: Run, report: Report) -> None:
    if not (branch := _waiting_for(run, report.run_id)) or not (child := branch.visit.child):
        return
    before, spend = child.report, run.state.spend
    if before.status == "finished":
        return
    added = report.spend.usage.plus(before.spend.usage, -1)
    if added.calls < 0 or report.spend.iterations < before.spend.iterations:
        return  # Temporal's Reset has sent an old one again
    spend.usage, branch.visit.usage = spend.usage.plus(added), branch.visit.usage.plus(added)
    spend.iterations += report.spend.iterations - before.spend.iterations
    if added.calls:
        run.emit("usage_recorded", branch.id, branch.visit.node, **added.model_dump())
    # One that crossed an order on its way says nothing about what the child does now.
    if report.heard >= child.orders or report.status in ("finished", "failed"):
        child.report = report
        child.edited &= report.status not in ("running", "paused_waiting_human")
    else:
        before.spend = report.spend
    if is_running(branch) and child.ceilings != budget.ceilings_for_child(run, report.spend):
        tell_child(run, branch, "report")
    run.wake(branch.id)


def lose(run: Run, run_id: str, why: str) -> None:
    """The child's execution has closed, or cannot be reached."""
    branch = _waiting_for(run, run_id)
    if (
        branch
        and (child := branch.visit.child)
        and child.report.status not in ("finished", "failed")
    ):
        child.report.status, child.report.gates = "cancelled", []
        message = (
            f"{why}. `iterion resume --run-id {run_id}` continues it where it stopped; then resume "
            f"this run. `iterion fork --node {branch.visit.node}` starts it anew"
        )
        child.report.failure = Failure(code="EXECUTION_FAILED", message=message)
        run.wake(branch.id)


def _waiting_for(run: Run, run_id: str) -> Branch | None:
    for branch in run.state.branches.values():
        if branch.visit.child and branch.visit.child.report.run_id == run_id:
            return branch
    return None
