"""The compile checks: one small function for each rule, grouped by subject."""

from ..bot import Bot
from ..bundles import Bundle
from ..diagnostics import Findings
from ..syntax import Item


def check(bot: Bot, bundle: Bundle | None) -> Findings:
    yield from ()


def check_subbot(parent: Bot, node: Item, child: Bot) -> Findings:
    yield from ()
