"""The options that choose runs, and those that choose one visit of a node."""

from typing import Annotated

from typer import Option

from ..errors import IterionError
from ..operations.listing import Filter, ago
from ..operations.visits import Choice

Statuses = Annotated[
    list[str] | None, Option("--status", help="Only runs with this status. Can be repeated.")
]
Bot = Annotated[str, Option(help="Only runs of the workflow with this name.")]
Since = Annotated[str, Option(metavar="AGE", help="Only runs begun within this, such as 2h.")]
OlderThan = Annotated[str, Option(metavar="AGE", help="Only runs begun before this, such as 7d.")]

Branch = Annotated[str, Option(help="With --node: its visit in this branch.")]
Iteration = Annotated[
    int | None, Option(min=-1, help="With --node: this pass of its loop, from 0.")
]
Execution = Annotated[str, Option("--exec", help="A visit, by its id in `inspect --list-nodes`.")]


def filter_of(statuses: list[str] | None, bot: str, since: str, older_than: str) -> Filter:
    return Filter(
        tuple(status.strip() for given in statuses or () for status in given.split(",")),
        bot,
        ago(since) if since else 0,
        ago(older_than) if older_than else float("inf"),
    )


def choice_of(node: str, branch: str, iteration: int | None, id: str) -> Choice | None:
    if node and id:
        raise IterionError("use either --node or --exec")
    if not node and (branch or iteration is not None):
        raise IterionError("--branch and --iteration need --node")
    return Choice(node, branch, -1 if iteration is None else iteration, id) if node or id else None
