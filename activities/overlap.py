"""Keep the runs of one schedule apart. Temporal does, except for those that were resumed."""

from contextlib import suppress

from temporalio import activity
from temporalio.service import RPCError

from iterion_temporal.contracts import schedule_of
from iterion_temporal.errors import IterionError


async def refuse_overlap(run_id: str) -> None:
    """Of two open runs, the one that was started or resumed later gives way."""
    client, schedule = activity.client(), schedule_of(run_id)
    query = f"WorkflowId STARTS_WITH '{schedule}-' AND ExecutionStatus = 'Running'"
    with suppress(RPCError):  # a listing that fails is no reason to miss a firing
        async for listed in client.list_workflows(query):
            if listed.id != run_id and schedule_of(listed.id) == schedule:
                # A listing lags a little behind.
                own = await client.get_workflow_handle(run_id).describe()
                other = await client.get_workflow_handle(listed.id).describe()
                if not other.close_time and other.start_time < own.start_time:
                    raise IterionError(
                        f"not started: run {other.id} of this schedule is still open"
                    )
