"""Run another bot as a child, whose gates and spend show here."""

from ...errors import NodeError
from ...lang.ir import JsonObject, Secret, Subbot
from .. import budget
from ..children import tell_child
from ..here import Here
from ..run import StartChild, Waiting
from ..setup import Launch, MergeOptions, Setup
from ..state import Child, Report, RunState, Spend
from ..steps import OUTCOME_UNKNOWN

MAX_DEPTH = 8
_CHECK_EVERY = 600  # a child that was terminated cannot say so


def run_subbot(here: Here, node: Subbot) -> JsonObject:
    run, visit = here.run, here.visit
    child = visit.child or _start(here, node)
    report = child.report
    if report.status == "finished":
        visit.child = None
        _mirror_gates(here, report)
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


def launch_of_child(parent: Launch, setup: Setup, node: Subbot, inputs: JsonObject) -> Launch:
    worktree = "auto" if node.isolated else "none"
    program = parent.program.subbots[node.source]
    nested = any(isinstance(other, Subbot) for other in program.nodes.values())
    table = parent.program.subbots if nested else {}
    # The child shares the environment, so it must know which values to keep out of sight.
    secrets = {name: Secret(value=secret.value) for name, secret in parent.program.secrets.items()}
    inherited = {"subbots": table, "worktree": worktree, "secrets": secrets | program.secrets}
    return Launch(
        program=program.model_copy(update=inherited),
        inputs={key: value for key, value in inputs.items() if value is not None},
        folder=setup.work_dir,
        permissions=parent.permissions,
        sandbox=parent.sandbox or ("auto" if setup.sandboxed else ""),
        merge=MergeOptions(
            into=node.merge_into, strategy=node.merge_strategy, auto=node.auto_merge
        ),
        hand_back=parent.hand_back,
    )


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


def _mirror_gates(here: Here, report: Report) -> None:
    run, open_ids = here.run, {gate.id for gate in report.gates}
    run.withdraw_gates(lambda gate: gate.child == report.run_id and gate.id not in open_ids)
    for gate in report.gates:
        if gate.id not in run.state.gates:
            place = {"branch": here.branch.id, "child": report.run_id}
            run.open_gate(gate.model_copy(update=place), subbot=here.visit.node)
