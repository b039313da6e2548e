"""Run another bot as a child, whose gates and spend show here."""

from ...errors import NodeError
from ...lang.ir import JsonObject, Subbot
from .. import budget
from ..children import tell_child
from ..here import Here
from ..lineage import launch_of_child
from ..run import StartChild, Waiting
from ..state import LISTED_MERGES, Child, Report, RunState, Spend
from ..steps import OUTCOME_UNKNOWN

MAX_DEPTH = 8
_CHECK_EVERY = 600  # a child that was terminated cannot say so


def run_subbot(here: Here, node: Subbot) -> JsonObject:
    run, visit = here.run, here.visit
    child = visit.child or _start(here, node)
    report = child.report
    if report.status == "finished":
        _mirror_gates(here, report)
        if report.approved is not None:
            run.state.approved = report.approved
        _take_in_merges(here, report)
        visit.child = None
        return {k: v for k, v in report.output.items() if k not in ("_tokens", "_cost_usd")}
    if visit.progress.get("resume"):
        here.proceed()
        del visit.progress["resume"]
        if report.status == "failed":
            visit.child = None
            return run_subbot(here, node)
        stopped = report.status not in ("running", "paused_waiting_human")
        tell_child(run, here.branch, "resume" if stopped else "report")
    if report.status in ("running", "paused_waiting_human"):
        here.proceed()
        _mirror_gates(here, report)
        if report.status != "running":
            raise Waiting("person")
        if run.now >= child.check_at:
            child.check_at = run.now + _CHECK_EVERY
            tell_child(run, here.branch, "report")
        here.wake_at(child.check_at)
        raise Waiting("work")
    if not report.failure:
        here.proceed()  # a cancellation that came from here is no failure
        raise NodeError(f"sub-bot run {report.run_id} was cancelled")
    if report.failure.code == OUTCOME_UNKNOWN:
        visit.cut_off = report.run_id
    if report.failure.code == budget.BUDGET_EXCEEDED:
        budget.check(run, here.branch)
        # The cap is the child's own: it fails this node only, and no flag of this run raises it.
        raise NodeError(
            f"sub-bot run {report.run_id} is stopped by its own {report.failure.message}, "
            "giving that run's id; then resume this run"
        )
    raise NodeError(f"sub-bot run {report.run_id}: {report.failure.message}", report.failure.code)


def _start(here: Here, node: Subbot) -> Child:
    run = here.run
    if run.state.depth >= MAX_DEPTH:
        raise NodeError(f"sub-bots are nested more than {MAX_DEPTH} deep")
    inputs = here.mapped(node.mapping, here.input)
    inputs |= {key: value for key, value in here.input.items() if key.startswith("_lease_")}
    here.proceed()
    budget.check(run, here.branch)
    if run.child_room <= 0:
        run.awaiting_room.append(here.branch.id)
        raise Waiting("work")
    run.child_room -= 1
    launch = launch_of_child(run.launch, run.setup, node, inputs)
    ceilings = budget.ceilings_for_child(run, Spend())
    run_id = f"{run.id}.{node.name}-{run.mint()[-8:]}"
    run.effects.append(
        StartChild(run_id, launch, RunState(depth=run.state.depth + 1, ceilings=ceilings))
    )
    run.state.nodes_without_effect = 0
    here.emit("subbot_started", child_run_id=run_id)
    here.visit.progress.pop("resume", None)
    here.visit.child = Child(
        report=Report(run_id=run_id), ceilings=ceilings, check_at=run.now + _CHECK_EVERY
    )
    return here.visit.child


def _take_in_merges(here: Here, report: Report) -> None:
    """The nodes that follow expect the child's commits, so a failed merge stops the run once."""
    merges, state = report.merges, here.run.state
    report.merges = []
    for merge in merges:
        here.emit("subbot_merge", **merge)
    if state.depth:
        state.subbot_merges = [*state.subbot_merges, *merges][-LISTED_MERGES:]
    for merge in merges:
        if merge["child_run_id"] == report.run_id and merge["merge_status"] == "failed":
            raise NodeError(
                f"sub-bot run {report.run_id} has finished; {merge['error']}. Merge them yourself "
                "if you want them: a resume goes on from here, and merges nothing"
            )


def _mirror_gates(here: Here, report: Report) -> None:
    run, open_ids = here.run, {gate.id for gate in report.gates}
    run.withdraw_gates(lambda gate: gate.child == report.run_id and gate.id not in open_ids)
    for gate in report.gates:
        if gate.id not in run.state.gates:
            place = {"branch": here.branch.id, "child": report.run_id}
            run.open_gate(gate.model_copy(update=place), subbot=here.visit.node)
