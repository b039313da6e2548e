"""Judge candidates pair by pair."""

from ...errors import NodeError
from ...lang.ir import JsonObject, Tournament
from ..here import Here


def run_tournament(here: Here, node: Tournament) -> JsonObject:
    raise NodeError("tournament nodes are not built yet")
