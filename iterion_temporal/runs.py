"""One run: look at it, follow it, answer, resume or cancel it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

from temporalio.client import WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDReusePolicy,
)
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from . import contracts
from .connection import Connection
from .contracts import launch_id_of, plain
from .engine.setup import Launch
from .errors import IterionError
from .following import PASSING, Follower, patiently
from .history import Execution, earlier_executions, read_execution
from .lang.ir import JsonObject
from .launches import Environment, launch_file, load_environment, save_environment
from .launching import bound_input, nonce, own_environment
from .resuming import ResumeOptions, changes_for, gate_to_answer, is_edited, with_files_found
from .run_info import RunInfo, events_of, whole
from .summary import ENDS, STOPS

T = TypeVar("T")
_TRIES = 6
_WORKER_PATIENCE = timedelta(seconds=20)
_MOVED_ON = (RPCStatusCode.NOT_FOUND, RPCStatusCode.FAILED_PRECONDITION, RPCStatusCode.ABORTED)


class _Refused(IterionError):
    pass


def search_attributes(bot: str, status: str) -> TypedSearchAttributes:
    pairs = {contracts.BOT: bot, contracts.STATUS: status}.items()
    return TypedSearchAttributes(
        [SearchAttributePair(SearchAttributeKey.for_keyword(key), value) for key, value in pairs]
    )


class Run:
    def __init__(self, connection: Connection, run_id: str) -> None:
        self.connection, self.id = connection, run_id
        self._follower: Follower | None = None
        self._next_seq = 0  # where `follow` goes on
        self._awaited_seq = 0  # a status from before this predates our last request

    @property
    def url(self) -> str:
        return self.connection.url(self.id)

    # Looking

    async def execution(self) -> Execution:
        """The last one, which is all that the run's present state needs."""
        return await self._call(lambda: read_execution(self.connection.client, self.id))

    async def executions(self) -> list[Execution]:
        """All of them, oldest first."""

        async def read() -> list[Execution]:
            last = await read_execution(self.connection.client, self.id)
            return [last, *[e async for e in earlier_executions(self.connection.client, last)]]

        return (await self._call(read))[::-1]

    async def info(self) -> RunInfo:
        return RunInfo.of(await self.execution(), self.connection)

    async def events(self) -> list[JsonObject]:
        events = events_of(await self.executions(), self.connection)
        return [whole(event, self.connection) for event in events]

    async def follow(
        self, since: int | None = None, *, past_stops: bool = False
    ) -> AsyncIterator[JsonObject]:
        """Each event as it happens, until the run stops or, with `past_stops`, until it closes.

        It goes on where this object left off, or from the event `since`, but from no earlier than
        the current execution. Large values stay behind their stubs.
        """
        if not (follower := self._follower):
            follower = self._follower = Follower(self.connection, self.id)
        if not follower.execution.id or follower.execution.length:
            await follower.look_again()
        self._next_seq = self._next_seq if since is None else since
        page = follower.execution.events
        while True:
            for event in page:
                if event["seq"] >= self._next_seq:
                    self._next_seq = event["seq"] + 1
                    yield event
            execution = follower.execution
            if execution.closed and execution.status == "cancelled":
                await follower.look_again()
                if follower.execution is not execution:  # Temporal's Reset, which rewinds events
                    self._awaited_seq = self._next_seq = 0
            if follower.is_current and self._is_at_rest(follower.execution, past_stops):
                return
            page = await follower.next_page()

    def _is_at_rest(self, execution: Execution, past_stops: bool) -> bool:
        if execution.needs_another_worker:
            raise IterionError(f"run {self.id}: {execution.problem}")
        stopped = execution.status in ENDS or (execution.status in STOPS and not past_stops)
        return execution.closed or (stopped and execution.summary.seq >= self._awaited_seq)

    @property
    def followed(self) -> RunInfo:
        """The run as far as `follow` has seen it."""
        assert self._follower
        return RunInfo.of(self._follower.execution, self.connection)

    @property
    def present(self) -> Execution | None:
        """The execution that `follow` reads, unless it is still catching up."""
        return self._follower.execution if self._follower and self._follower.is_current else None

    async def heartbeats(self) -> dict[str, str]:
        """For each node with a step under way, the last line of progress. Needs `follow`."""
        if not (execution := self.present):
            return {}
        handle = self.connection.client.get_workflow_handle(self.id, run_id=execution.id)
        found = {}
        for activity in (await handle.describe()).raw_description.pending_activities:
            caption, details = (
                execution.captions.get(activity.activity_id),
                activity.heartbeat_details,
            )
            if caption and caption.data and details.payloads:
                summary, line = await execution.converter.decode([caption, details.payloads[0]])
                found[summary.partition(":")[0]] = line
        return found

    async def wait(self) -> RunInfo:
        """Until the run ends, fails, is cancelled or waits for a person."""
        async for _ in self.follow():
            pass
        return self.followed

    # Acting

    async def start_execution(
        self, environment: Environment, launch: Launch, **carried: object
    ) -> None:
        """`carried` are the other fields of RunInput, for a fork or a closed run that goes on."""
        connection, name = self.connection, launch.program.name
        store = connection.store if connection.local else None
        input = bound_input(store, environment, launch=launch, **carried)
        reopened = "previous" in carried
        policy = WorkflowIDReusePolicy

        async def start() -> str:
            try:
                handle = await connection.client.start_workflow(
                    name,
                    input,
                    id=self.id,
                    task_queue=connection.task_queue,
                    id_reuse_policy=policy.ALLOW_DUPLICATE_FAILED_ONLY
                    if reopened
                    else policy.REJECT_DUPLICATE,
                    search_attributes=search_attributes(name, "running" if store else "queued"),
                    memo={contracts.CREATED_AT: input["summary"]["created_at"]}
                    if reopened
                    else None,
                )
            except WorkflowAlreadyStartedError:
                first = (await self.executions())[-1 if reopened else 0]
                if first.input == input:  # an earlier try got through
                    return first.id
                launch_file(connection.store, launch_id_of(input)).unlink(missing_ok=True)
                if reopened:
                    raise _Refused(f"another command has just resumed run {self.id}") from None
                raise _Refused(f"there is already a run '{self.id}'") from None
            return handle.result_run_id or ""

        self._follower = Follower(connection, self.id, await self._call(start))

    async def answer(
        self, answers: JsonObject, gate: str = "", options: ResumeOptions | None = None
    ) -> None:
        """`gate` is needed only when several are open. A refusal raises IterionError."""
        if not answers:
            raise IterionError("there is no answer to give")
        await self.resume(options, answers=answers, gate=gate)

    async def hand_in(self, results: dict[str, JsonObject]) -> dict[str, str]:
        """Answer handed-back calls, by gate id, and say why each refused one was refused.

        Unlike `answer`, it leaves the run its environment and does not look at the source.
        """
        follower = self._follower = Follower(self.connection, self.id)  # `wait` then reads on
        await follower.look_again()
        while not follower.is_current:
            await follower.next_page()
        execution, refused = follower.execution, {}
        handed_back = {g["id"] for g in execution.summary.gates if g["kind"] == "hand_back"}
        store, launch = self.connection.store, Launch.model_validate(execution.launch)
        saved = load_environment(store, execution.launch_id) if self.connection.local else None
        secrets = (saved or own_environment(self.id, {})).secrets_of(launch)
        for gate, reply in results.items():
            request = {"gate": gate, "answers": secrets.hide(reply)}
            if gate not in handed_back:
                refused[gate] = f"task {gate} is not open: it is answered, withdrawn or unknown"
            elif refusal := await self._request("answer", request, execution):
                refused[gate] = refusal
        return refused

    async def resume(
        self,
        options: ResumeOptions | None = None,
        *,
        answers: JsonObject | None = None,
        gate: str = "",
    ) -> bool:
        """Make a stopped run go on, in this process's environment. One that is going is let be.

        Returns whether a gate took the answers. Only one that was open before can.
        """
        options = options or ResumeOptions()
        execution = await self.execution()
        status, self._next_seq = execution.status, execution.summary.seq
        if status in ENDS:
            raise IterionError(f"run {self.id} has {status}, and cannot be resumed")
        if status not in STOPS and not answers:
            if options != ResumeOptions(options.file, options.force):
                raise IterionError(f"run {self.id} is going; cancel it first to change its limits")
            if options.force and is_edited(Launch.model_validate(execution.launch), options):
                raise IterionError(f"run {self.id} is going; cancel it first to change its source")
            return False
        gates = execution.summary.gates
        if answers and "__review_action" in answers and not gates and not execution.closed:
            raise IterionError(
                f"run {self.id} has no open review gate, and a decision stands once it is given; "
                "resume without it, or `iterion fork` at the gate to be asked again"
            )
        # A question outlasts a stop. One that is answered at a prompt resumes nothing.
        if answers and gates and status in STOPS[1:] and not options.as_launched:
            await self._move_on(execution, options, answers, gate_to_answer(gates, gate)["id"])
            await self.resume(options)
            return True
        try:
            go_on = self._reopen if execution.closed else self._move_on
            return await go_on(execution, options, answers, gate)
        except _Refused:
            # Another command, or a signal, may have done the same a moment earlier.
            now = await self.execution()
            unmoved = (now.id, now.status) == (execution.id, status)
            if answers or options != ResumeOptions(options.file) or unmoved:
                raise
            return False

    async def _move_on(
        self, execution: Execution, options: ResumeOptions, answers: JsonObject | None, gate: str
    ) -> bool:
        status, gates = execution.status, execution.summary.gates
        changes, environment = changes_for(execution, options, self.connection)
        name, request = "resume", {"step": execution.summary.failure.get("step")}
        recovering = bool(gates) and all(found["kind"] == "recovery" for found in gates)
        if not recovering and (gate or status not in STOPS or status == "paused_waiting_human"):
            if not answers:
                raise IterionError(
                    f"run {self.id} waits at {', '.join(found['id'] for found in gates)}; "
                    "give at least one --answer NAME=VALUE"
                )
            chosen = gate_to_answer(gates, gate)
            secrets = environment.secrets_of(Launch.model_validate(execution.launch))
            given = secrets.hide(with_files_found(chosen, answers))
            name, request = "answer", {"gate": chosen["id"], "answers": given}
        request["changes"] = plain(changes)
        launch_id = launch_id_of(request["changes"])
        if self.connection.local:
            save_environment(self.connection.store, launch_id, environment)
        if refusal := await self._request(name, request, execution):
            launch_file(self.connection.store, launch_id).unlink(missing_ok=True)
            raise _Refused(refusal)
        return name == "answer"

    async def cancel(self) -> None:
        """Stop the run's commands and model calls. It can be resumed."""
        execution = await self.execution()
        if execution.closed or execution.status in ENDS:
            raise IterionError(f"run {self.id} is already {execution.status}")
        if not self.connection.local and not await self.connection.has_worker():
            handle = self.connection.client.get_workflow_handle(self.id)
            await self._call(lambda: handle.signal("cancel", {"execution": execution.id}))
            raise IterionError(f"the cancellation is recorded, but {self.connection.no_worker()}")
        if execution.status == "cancelled":
            return
        refusal = await self._request("cancel", {}, execution)
        if refusal and not refusal.endswith("already cancelled"):  # another request came first
            raise IterionError(refusal)

    async def emit(self, event: str, payload: JsonObject | None = None) -> None:
        """Wake the run's `wait` nodes for `event`."""
        handle = self.connection.client.get_workflow_handle(self.id)
        await self._call(lambda: handle.signal("emit", {"event": event, "payload": payload or {}}))

    async def _request(self, name: str, request: JsonObject, execution: Execution) -> str:
        """Why it was refused, if it was."""
        connection, update_id, seq = self.connection, nonce(), execution.summary.seq
        if not connection.local and not await connection.has_worker():
            raise connection.no_worker()
        for _ in range(_TRIES):
            if execution.needs_another_worker or execution.closed:
                return execution.problem or f"run {self.id} has closed meanwhile"
            try:
                reply = await connection.client.get_workflow_handle(self.id).execute_update(
                    name,
                    {**request, "execution": execution.id},
                    id=f"{update_id}-{execution.id}",
                    rpc_timeout=_WORKER_PATIENCE,
                )
                self._awaited_seq = reply["seq"]
                return ""
            except WorkflowUpdateFailedError as error:
                refusal = getattr(error.cause, "message", str(error.cause))
                if refusal != contracts.OTHER_EXECUTION:
                    return refusal
            except (RPCError, WorkflowUpdateRPCTimeoutOrCancelledError) as error:
                if isinstance(error, RPCError) and error.status not in PASSING + _MOVED_ON:
                    raise connection.explain(error) from error
                await connection.revive()
            execution = await self.execution()
            if execution.summary.seq > seq and execution.launch_id == launch_id_of(
                request.get("changes")
            ):
                return ""  # it had got through
        raise IterionError(f"no worker took up the request for run {self.id}; try again")

    async def _reopen(
        self, closed: Execution, options: ResumeOptions, answers: JsonObject | None, gate: str
    ) -> bool:
        from .rewind import state_to_reopen

        changes, environment = changes_for(closed, options, self.connection)
        launch, state, summary, winding_up = await state_to_reopen(self.connection, closed, changes)
        self._awaited_seq = summary.seq + 1
        seen = gate_to_answer(summary.gates, gate) if answers and (summary.gates or gate) else None
        carried = {
            "state": state,
            "summary": summary,
            "previous": closed.id,
            "parent": closed.parent,
        }
        await self.start_execution(
            environment, launch, **carried, reopened=True, winding_up=winding_up
        )
        if winding_up:
            await self.wait()
            await self.resume(options)
        if not seen:
            return False
        await self.wait()
        # Winding up closes a gate, and it opens again under another id.
        now = (await self.execution()).summary.gates
        alike = [g for g in now if g == seen | {"id": g["id"]}]
        same = [g for g in now if g["id"] == seen["id"]] or alike
        return len(same) == 1 and await self.resume(options, answers=answers, gate=same[0]["id"])

    async def _call(self, call: Callable[[], Awaitable[T]]) -> T:
        return await patiently(self.connection, self.id, call)
