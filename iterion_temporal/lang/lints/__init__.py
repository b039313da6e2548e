"""Faults that compile, and that a run would meet only once it has started.

A lint takes a bot that has no errors and yields warnings with `L` codes. It follows our engine,
and says nothing where the environment or a launch could still make the bot right.
"""

from ..compiler import Compilation
from ..diagnostics import Diagnostic, in_order
from . import flow, launch, reading, values


def with_lints(compilation: Compilation) -> list[Diagnostic]:
    """The compiler's diagnostics and, if none is an error, the lints of each `.bot` file."""
    members = dict.fromkeys([compilation, *compilation.subbots.values()])
    found = [
        lint
        for member in members
        if member.bot and member.files and compilation.valid
        for subject in (flow, reading, values, launch)
        for rule in subject.RULES
        for lint in rule(member.bot)
    ]
    return in_order([*compilation.diagnostics, *compilation.remarks, *found])
