"""The compile checks: one small function for each rule, grouped by subject.

A rule takes the bot and yields diagnostics. It also runs after syntax errors, so it reports
nothing as missing from an item that is `broken`.
"""

from ..bot import Bot
from ..bundles import Bundle
from ..diagnostics import Findings
from . import (
    agents,
    bundle,
    contracts,
    declarations,
    edges,
    expressions,
    graph,
    nodes,
    references,
    settings,
    templates,
    tools,
    variables,
)
from .contracts import check_subbot

__all__ = ["check", "check_subbot"]

_SUBJECTS = (
    declarations, variables, settings, agents, tools, nodes, graph, edges, references, templates,
    expressions, contracts,
)  # fmt: skip


def check(bot: Bot, beside: Bundle | None) -> Findings:
    yield from bot.texts.faults
    for subject in _SUBJECTS:
        for rule in subject.RULES:
            yield from rule(bot)
    if beside and beside.manifest and beside.manifest_source:
        yield from bundle.check_manifest(bot, beside, beside.manifest, beside.manifest_source)
