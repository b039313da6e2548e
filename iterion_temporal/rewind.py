"""Bring back a run's state by replaying its history. No server, key or effect is involved."""

from collections.abc import Callable
from typing import Any

from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter
from temporalio.worker import (
    ExecuteWorkflowInput,
    Interceptor,
    Replayer,
    UnsandboxedWorkflowRunner,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

from .connection import Connection
from .contracts import Changes, RunInput
from .engine.children import is_running
from .engine.machine import Machine
from .engine.relaunch import relaunch
from .engine.run import Refused
from .engine.setup import Launch
from .engine.state import RunState
from .errors import IterionError
from .following import patiently
from .history import Execution
from .lang.ir import JsonObject
from .launching import nonce
from .summary import ENDS, Summary
from .worker import BotRun


async def replay_execution(
    history: WorkflowHistory,
    converter: DataConverter,
    watch: Callable[[Machine, JsonObject], None] | None = None,
    begin: Callable[[Machine], None] | None = None,
) -> tuple[Machine, Summary] | None:
    """The engine as the history leaves it, or None if no worker ever ran it.

    `begin` sees the engine before it first moves, and `watch` each event with the state of that
    moment. A divergence raises NondeterminismError.
    """
    seen: list[Any] = []

    class Inbound(WorkflowInboundInterceptor):
        async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
            seen.append(run := workflow.instance())
            if begin:
                begin(run.machine)
            if watch:
                for event in run.machine.events:
                    watch(run.machine, event)
                run.machine.watcher = lambda event: watch(run.machine, event)
            return await super().execute_workflow(input)

    class Watching(Interceptor):
        def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[Inbound]:
            return Inbound

    if not any(e.HasField("workflow_task_completed_event_attributes") for e in history.events):
        return None
    await Replayer(
        workflows=[BotRun],
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=converter,
        interceptors=[Watching()],
        build_id="replay",
        debug_mode=True,  # nobody is waiting for these tasks, so they may take their time
    ).replay_workflow(history)
    return seen[-1].machine, seen[-1].journal.summary


def at_rest(machine: Machine) -> RunState:
    """A copy of the state whose clock is stopped, for a new execution to start from."""
    return machine.state.model_copy(
        update={"seconds": machine.elapsed, "running_since": 0}, deep=True
    )


def _needs_winding_up(state: RunState, changes: Changes) -> bool:
    """Whether an execution was closed amid something that a new one cannot just go on with."""
    branches = state.branches.values()
    stopping = state.halt and state.halt.status not in (state.status, *ENDS)
    outdated = changes.program and any(branch.visit.steps for branch in branches)
    return bool(stopping or outdated or any(map(is_running, branches)))


async def state_to_reopen(
    connection: Connection, closed: Execution, changes: Changes
) -> tuple[Launch, RunState, Summary, bool]:
    """Where a closed execution had got to, and whether it must be wound up before it goes on.

    If so, an edited program waits until then. Steps that were under way keep their keys.
    """
    client = connection.client
    handle = client.get_workflow_handle(closed.run_id, run_id=closed.id)
    history = await patiently(connection, closed.run_id, handle.fetch_history)
    try:
        replayed = await replay_execution(history, client.data_converter)
    except (workflow.NondeterminismError, RuntimeError) as error:
        raise IterionError(f"cannot bring back the state of run {closed.run_id}: {error}") from None
    if not replayed:
        input = RunInput.model_validate(closed.input)
        state = input.state or RunState()
        replayed = Machine(closed.run_id, input.launch, state, nonce), input.summary
    machine, summary = replayed
    machine.take()
    if winding_up := _needs_winding_up(machine.state, changes):
        changes = changes.model_copy(update={"program": None})
    try:
        relaunch(machine, changes.applied_to(machine.launch))
    except Refused as refusal:
        raise IterionError(str(refusal)) from None
    summary.seq, summary.created_at = closed.summary.seq, summary.created_at or closed.started_at
    summary.gates = [gate for gate in summary.gates if gate["id"] in machine.state.gates]
    return machine.launch, at_rest(machine), summary, winding_up
