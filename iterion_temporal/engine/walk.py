"""Move one branch through one node: arrive, run it, keep its output, and leave."""

from ..errors import NodeError
from ..lang.ir import Agent, AwaitAnswers, End, Human, JsonObject, Router
from ..lang.joins import fans_out
from . import budget, fan_out
from .halting import fail, halt, interrupt
from .here import Here
from .inputs import build_input
from .nodes import run_node
from .nodes.routers import chosen_edges, describe_router, items_of
from .routing import choose_edge, take_edge
from .run import Run, Waiting
from .state import TRUNK, Branch, Halt
from .steps import NO_ENVIRONMENT, OUTCOME_UNKNOWN, Failure

MAX_NODES_WITHOUT_EFFECT = 100_000


def advance(run: Run, branch: Branch) -> None:
    before, branch.wake_at, branch.waits = branch.waits, 0, ""
    here = Here(run, branch)
    try:
        if branch.failure or branch.ended:
            if not branch.visit.steps:
                run.release(branch)
            raise Waiting("run")
        if branch.fan_out:
            fan_out.advance(here)
        elif _has_arrived(here):
            branch.ended = True
        else:
            if here.visit.output is None:
                _finish(here, _execute(here))
            _leave(here)
        run.wake(branch.id)
    except Waiting as waiting:
        branch.waits = waiting.on
    except NodeError as error:
        fail(run, branch, Failure(code=error.code, message=str(error)), here.visit.node)
    if branch.waits == "event":
        branch.parked = True
    if branch.parent and (branch.waits == "run" or (branch.parked and branch.waits != before)):
        run.wake(branch.parent)


def _has_arrived(here: Here) -> bool:
    ends = here.visit.node in here.branch.ends_at or here.node.kind == "done"
    return ends and here.branch.id != TRUNK


def _execute(here: Here) -> JsonObject:
    visit, now = here.visit, here.run.now
    if visit.input is None:
        _begin(here)
    if visit.time_left:
        visit.deadline, visit.time_left = now + visit.time_left, 0
    try:
        return run_node(here)
    except Waiting as waiting:
        if not visit.deadline or waiting.on == "run":
            raise
        if now >= visit.deadline:
            raise _time_out(here) from None
        if isinstance(here.node, Agent) and waiting.on == "person":
            visit.time_left = visit.deadline - now
        else:
            here.wake_at(visit.deadline)
        raise


def _begin(here: Here) -> None:
    run, visit, node = here.run, here.visit, here.node
    here.proceed()
    if (
        here.branch.parked
        and here.branch.parent
        and here.node.kind not in ("wait", "await_answers")
    ):
        raise Waiting("slot")
    if not visit.announced:
        if run.state.nodes_without_effect >= MAX_NODES_WITHOUT_EFFECT:
            raise NodeError(
                f"{MAX_NODES_WITHOUT_EFFECT:,} nodes ran in a row with no command, model call or "
                "gate among them; a cycle seems to have no way out"
            )
        _acquire(here)
        said = {} if isinstance(node, End) else {"kind": node.kind}
        routing = describe_router(here, node) if isinstance(node, Router) else {}
        here.emit("node_started", **said, **run.iteration(here.branch), **routing)
        visit.announced, visit.started_at = True, run.now
        seconds = run.setup.timeouts.get(node.name)
        visit.deadline = run.now + seconds if seconds else 0
        if budget.is_counted(node):
            budget.check(run, here.branch)
    visit.input = build_input(here)


def _acquire(here: Here) -> None:
    """All of the node's resources or none, so that no two branches can block each other."""
    leases, units = here.run.state.leases, {}
    for name in here.node.needs:
        pool, held = here.run.program.resources[name], leases.setdefault(name, {})
        if here.branch.id not in held:
            if len(held) >= (pool if isinstance(pool, int) else len(pool)):
                raise Waiting("resource")
            units[name] = min(set(range(len(held) + 1)) - set(held.values()))
    for name, unit in units.items():
        leases[name][here.branch.id] = unit


def _time_out(here: Here) -> NodeError:
    node, seconds = here.node, here.run.setup.timeouts.get(here.node.name, 0)
    message = f"the timeout of {seconds:g}s has passed"
    if isinstance(node, AwaitAnswers):
        gates = [gate.id for gate in here.run.state.gates.values() if gate.kind == "async"]
        message += f"; still open: {', '.join(gates)}"
    interrupt(here.run, here.branch)
    return NodeError(message, "TIMEOUT")


def _finish(here: Here, output: JsonObject) -> None:
    run, visit, node, results = here.run, here.visit, here.node, here.branch.results
    run.state.nodes_without_effect += 1
    run.release(here.branch)
    if isinstance(node, End):
        has_news = node.kind == "done" and output["message"]
        here.emit("node_finished", **({"output": output} if has_news else {}))
        return _end(here, node, output)
    stamps: JsonObject = {}
    if visit.usage.calls:
        stamps["_tokens"] = visit.usage.tokens
        if visit.usage.calls > visit.usage.unpriced_calls:
            stamps["_cost_usd"] = round(visit.usage.cost_usd, 9)
    output = output | stamps
    if run.stamps_durations and (visit.acted or node.kind in ("compute", "subbot")):
        output["_duration_ms"] = round((run.now - visit.started_at) * 1000)
    visit.output = results.outputs[node.name] = output
    results.last = node.name
    if node.name in run.histories:
        results.history.setdefault(node.name, []).append(output)
    if budget.is_counted(node):
        budget.count(run, here.branch)
    if node.publish:
        version = run.state.versions.get(node.name, 0)
        run.state.versions[node.name], results.artifacts[node.publish] = version + 1, output
        labels = {"labels": list(node.artifact_labels)} if node.artifact_labels else {}
        here.emit("artifact_written", publish=node.publish, version=version, **labels)
    here.emit("node_finished", **_said_of(here, output), **stamps)
    return None


def _said_of(here: Here, output: JsonObject) -> JsonObject:
    node = here.node
    if isinstance(node, Human) and here.visit.answers and node.interaction != "review":
        return {"answers": output}
    if not isinstance(node, Router) or node.mode == "condition":
        return {"output": output}
    keys = ("selected_route", "selected_routes", "reasoning") if node.mode == "llm" else ()
    return {"output": output} | {key: output[key] for key in keys if key in output} if keys else {}


def _end(here: Here, node: End, output: JsonObject) -> None:
    run, branch = here.run, here.branch
    if node.kind == "done":
        branch.ended, run.state.halt = True, Halt(status="finished")
        raise Waiting("run")
    message = output["message"] or f"the run reached '{node.name}'"
    usual = "EXECUTION_FAILED" if node.name == "fail" else "FAIL_NODE"
    failure = Failure(code=node.code or usual, message=message)
    if node.resumable and (branch.id != TRUNK or not branch.previous):
        why = "inside a branch" if branch.id != TRUNK else "with no single node before it"
        here.emit("warning", message=f"'resumable' has no effect on '{node.name}' {why}")
    if branch.id != TRUNK:
        branch.visit, branch.failure = here.visit.afresh(), failure
    elif node.resumable and branch.previous:
        branch.visit, branch.failure = branch.previous, failure
        halt(run, Halt(status="failed_resumable", failure=failure, node=node.name))
    else:
        branch.ended, run.state.halt = True, Halt(status="failed", failure=failure, node=node.name)
    raise Waiting("run")


def _leave(here: Here) -> None:
    node = here.node
    here.proceed()
    try:
        if not isinstance(node, Router) or node.mode == "condition":
            take_edge(here, choose_edge(here))
        elif fans_out(node.mode, node.multi):
            fan_out.split(here, chosen_edges(here, node), items_of(here, node))
        else:
            take_edge(here, chosen_edges(here, node)[0])
    except NodeError as error:
        if error.code in (NO_ENVIRONMENT, OUTCOME_UNKNOWN):
            raise  # no fault of the node's output
        here.start_over(str(error), error.code)
