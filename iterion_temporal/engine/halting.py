"""Fail a branch, stop what is in flight, and make it all ready to go on."""

from ..lang.ir import Subbot
from .budget import BUDGET_EXCEEDED
from .children import is_running, tell_child
from .here import Here
from .run import Run
from .state import TRUNK, Branch, Halt, Status
from .steps import NO_ENVIRONMENT, OUTCOME_UNKNOWN, Failure

# No join tolerates these.
_STOP_THE_RUN = (BUDGET_EXCEEDED, OUTCOME_UNKNOWN, NO_ENVIRONMENT)


def fail(run: Run, branch: Branch, failure: Failure, node: str) -> None:
    branch.failure = failure
    if branch.id != TRUNK and not branch.fan_out:
        run.emit("node_finished", branch.id, node, error=failure.message)
    run.withdraw_gates(lambda gate: gate.branch == branch.id and gate.kind != "async")
    run.wake(branch.id)
    if branch.id != TRUNK and failure.code not in _STOP_THE_RUN:
        return
    pauses = failure.code == BUDGET_EXCEEDED and run.limits.pause_when_exceeded
    status: Status = "paused_operator" if pauses else "failed_resumable"
    step = branch.visit.cut_off if failure.code == OUTCOME_UNKNOWN else ""
    halt(run, Halt(status=status, failure=failure, node=node, step=step))


def halt(run: Run, reason: Halt) -> None:
    """Start nothing more. What is in flight, and paid for, may finish unless it is interrupted.

    The first reason stands, except that a cancellation and an unknown outcome must be seen.
    """
    earlier = run.state.halt
    if earlier and earlier.status == "cancelled":
        reason = earlier.model_copy(update={"step": earlier.step or reason.step})
    elif earlier and reason.status == "cancelled":
        reason.step = earlier.step
    elif earlier and (earlier.step or not reason.step):
        reason = earlier
    run.state.halt = reason
    run.withdraw_gates(lambda gate: gate.kind != "async")
    for branch in run.state.branches.values():
        if is_running(branch) and reason.failure and reason.failure.code == BUDGET_EXCEEDED:
            tell_child(run, branch, "report")  # brings its view of the budget up to date
    run.wake_all()


def interrupt(run: Run, root: Branch) -> None:
    members = run.subtree(root)
    ids = {member.id for member in members}
    run.withdraw_gates(lambda gate: gate.branch in ids and gate.kind != "async")
    for member in members:
        Here(run, member).stop(*member.visit.steps)
        if is_running(member):
            tell_child(run, member, "cancel")
        run.wake(member.id)


def is_quiet(run: Run, root: Branch) -> bool:
    return not any(member.visit.steps or is_running(member) for member in run.subtree(root))


def discard(run: Run, root: Branch) -> None:
    members = run.subtree(root)
    ids = {member.id for member in members}
    run.withdraw_gates(lambda gate: gate.branch in ids and gate.kind != "async")
    for member in members:
        if member.visit.child:
            tell_child(run, member, "close")
        run.release(member)
        del run.state.branches[member.id]


def revive(run: Run) -> None:
    """Each unfinished node starts again, with whatever its finished steps have brought."""
    run.state.halt, run.state.nodes_without_effect, run.state.leases = None, 0, {}
    for branch in run.state.branches.values():
        visit, branch.failure = branch.visit, None
        for loop in branch.results.loops.values():
            loop.repeats = 0
        if branch.fan_out:
            branch.fan_out.failure = None
        if visit.output is not None:
            continue
        visit.announced, visit.input, visit.time_left, visit.cut_off = False, None, 0, ""
        visit.results = {
            tag: outcome
            for tag, outcome in visit.results.items()
            if not outcome.failure and not tag.startswith("?")
        }
        visit.forget_last_check()
        visit.progress.pop("repeats", None)
        visit.progress.pop("calls", None)
        for talk in visit.talks.values():
            talk.attempts, talk.retry_at, talk.blocked_by, talk.resumed = 0, 0, None, True
            talk.automatic_answers = 0
            talk.route = talk.route if talk.turn or talk.output else 0
        if isinstance(run.program.nodes[visit.node], Subbot):
            visit.progress["resume"] = True
    run.wake_all()
