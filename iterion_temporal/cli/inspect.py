"""`iterion inspect`."""

import asyncio
from typing import Annotated, Literal

from typer import Option

from ..client import Client
from ..errors import IterionError
from ..lang.ir import JsonObject
from ..operations.listing import Filter, Row, list_runs
from ..operations.record import SECTIONS, Record, interactions, listed, steps_under_way
from ..operations.visits import Choice
from ..runs import Run
from . import filters, flags
from . import inspect_text as text
from .lines import line_for
from .output import StoreDir, emit, mode, note

Section = Literal["summary", "events", "trace", "tools", "artifacts", "interactions", "log", "all"]
_ROWS = 50


def inspect(
    run_id: Annotated[str, Option(help="Show this run. Without it, runs are listed.")] = "",
    status: filters.Statuses = None,
    bot: filters.Bot = "",
    since: filters.Since = "",
    older_than: filters.OlderThan = "",
    limit: Annotated[
        int | None,
        Option(min=0, help=f"Rows to list; 0 for all. Default: {_ROWS}, or all as JSON."),
    ] = None,
    after: Annotated[str, Option(metavar="RUN_ID", help="List the runs after this one.")] = "",
    follow: Annotated[bool, Option("--follow", help="Print events until the run stops.")] = False,
    events: Annotated[bool, Option("--events", help="Add the run's events.")] = False,
    full: Annotated[bool, Option("--full", help="Add its events and its gates, uncut.")] = False,
    list_nodes: Annotated[bool, Option("--list-nodes", help="List each visit of a node.")] = False,
    node: Annotated[str, Option(help="Report on this node's last visit.")] = "",
    branch: filters.Branch = "",
    iteration: filters.Iteration = None,
    exec_id: filters.Execution = "",
    section: Annotated[Section | None, Option(help="Only this part of a node's report.")] = None,
    log_level: flags.LogLevel = "info",
    store_dir: StoreDir = None,
    log_tail: Annotated[int, Option(hidden=True)] = 0,  # iterion's: the events are our only log
) -> None:
    """List runs, or show one: its state, its events, and each prompt, reply and tool call."""
    choice = filters.choice_of(node, branch, iteration, exec_id)
    filter = filters.filter_of(status, bot, since, older_than)
    views = [events or full, list_nodes, bool(choice)]
    if section and not choice:
        raise IterionError("--section needs --node or --exec")
    if sum(views) > 1:
        raise IterionError("use only one of --events or --full, --list-nodes, and --node or --exec")
    if not run_id and (follow or any(views)):
        raise IterionError("that needs --run-id")
    if run_id and (filter != Filter() or after or limit is not None):
        raise IterionError("filters and paging are for the list of runs; leave out --run-id")

    async def look() -> None:
        client = await Client.connect(store_dir)
        if not run_id:
            return await _list(
                client, filter, after, _ROWS * (not mode.json) if limit is None else limit
            )
        run = client.run(run_id)
        if follow:
            await _follow(run, log_level)
        executions = await run.executions() if any(views) else [await run.execution()]
        record = Record(run.connection, executions)
        if choice:
            _show_node(record, choice, section or "all")
        elif list_nodes:
            entries = [listed(visit) for visit in record.visits]
            emit({"run_id": run_id, "executions": entries}, text.visits_text(entries))
        else:
            await _show_run(record, events or full, full)

    asyncio.run(look())


async def _list(client: Client, filter: Filter, after: str, limit: int) -> None:
    rows: list[Row] = []
    more = False
    async for row in list_runs(client.connection, filter, after):
        if more := 0 < limit <= len(rows):
            break
        rows.append(row)
    emit([row.to_json() for row in rows], "" if mode.json else text.runs_text(rows))
    if more:
        note(f"there are more: add --after {rows[-1].id}")


async def _follow(run: Run, log_level: str) -> None:
    async for event in run.follow():
        if line := line_for(event, log_level):
            note(line) if mode.json else print(line, flush=True)


async def _show_run(record: Record, with_events: bool, with_gates: bool) -> None:
    steps = await steps_under_way(record.connection, record.last)
    document: JsonObject = {"run": record.info.to_json() | ({"steps": steps} if steps else {})}
    if with_events:
        document["events"] = record.whole(record.events)
    if with_gates and (asked := interactions(document["events"])):
        document["interactions"] = asked
    parts = []
    if not mode.json:
        parts = [text.run_text(record.info, record.connection.store, steps)]
        parts += [text.events_text(record.events)] if with_events else []
        parts += [text.items_text("Gate", document.get("interactions", []))]
    emit(document, "\n\n".join(filter(None, parts)))


def _show_node(record: Record, choice: Choice, section: Section) -> None:
    sections = {"all": SECTIONS, "summary": (), "log": ("events",)}.get(section, (section,))
    report = record.node_report(choice.among(record.visits), sections)
    emit(report, text.node_text(report))
