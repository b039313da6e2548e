"""Agents and judges."""

from ...lang.ir import Agent, JsonObject
from ..here import Here
from ..schemas import object_schema
from ..steps import Brief
from .talks import brief_for, talk

_SESSION_KEYS = ("_session_id", "_session_fingerprint")


def run_agent(here: Here, node: Agent) -> JsonObject:
    output = talk(here, "agent", lambda: _brief(here, node))
    if node.session == "persist" and "_session_id" in output:
        session = {key: output.get(key) for key in _SESSION_KEYS}
        here.branch.results.sessions[node.session_slot or node.name] = session
    if route := here.visit.talks["agent"].route:
        return output | {"_fallback_used": True, "_served_by": node.fallbacks[route - 1].name}
    return output


def _brief(here: Here, node: Agent) -> Brief:
    source: JsonObject = {}
    if node.session == "persist":
        for member in reversed(list(here.run.lineage(here.branch))):
            source = member.results.sessions.get(node.session_slot or node.name, source)
    elif node.session in ("inherit", "inherit_if_available", "fork"):
        source = here.input
    session, fingerprint = (v if isinstance(v := source.get(k), str) else "" for k in _SESSION_KEYS)
    fields = here.run.program.schemas.get(node.output)
    return brief_for(
        here,
        message=here.input or None,
        reply_schema=None if fields is None else object_schema(fields),
        session=session,
        session_fingerprint=fingerprint,
    )
