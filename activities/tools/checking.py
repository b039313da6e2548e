"""Ask MCP servers for the tools that a bot's agents list, before its first node is paid for."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

from iterion_temporal.backends import resolve_target, served_tools
from iterion_temporal.engine.nodes.subbots import launch_of_child
from iterion_temporal.engine.speakers import speakers_of
from iterion_temporal.errors import IterionError, NodeError
from iterion_temporal.lang.ir import Agent, Subbot
from iterion_temporal.launches import Environment
from iterion_temporal.preflight import bundle_folders
from iterion_temporal.sandboxing import sandbox_for

from ..context import Plan
from .catalog import pick, servers_to_ask


async def check_served_tools(plan: Plan, environment: Environment) -> None:
    for each in _with_subbots(plan, environment, set()):
        if listed := list(_listed(each)):
            await asyncio.to_thread(import_module, "mcp")
            from .mcp_client import disconnect

            try:
                errors = await asyncio.gather(*(_error_of(each, *entry) for entry in listed))
            finally:
                await disconnect(each)  # an earlier node may yet change what the server runs
            if any(errors):
                raise IterionError("\n".join(dict.fromkeys(filter(None, errors))))


def _with_subbots(plan: Plan, environment: Environment, seen: set[str]) -> Iterator[Plan]:
    yield plan
    for node in plan.program.nodes.values():
        if isinstance(node, Subbot) and node.source not in seen:
            seen.add(node.source)
            launch = launch_of_child(plan.launch, plan.setup, node, {})
            child = replace(
                plan,
                launch=launch,
                secrets=environment.secrets_of(launch),
                vars={},
                folders={**plan.folders, **bundle_folders(launch.program)},
            )
            yield from _with_subbots(child, environment, seen)


def _listed(plan: Plan) -> Iterator[tuple[Agent, str]]:
    for node in plan.program.nodes.values() if plan.program.mcp_servers else ():
        for speaker in speakers_of(node):
            if not plan.vars and "{{" in speaker.model + speaker.backend:
                continue  # a sub-bot's, whose vars are not known yet
            backend = resolve_target(speaker, plan.program, plan.env, plan.vars).backend
            yield from (
                (speaker, name) for name in served_tools(speaker, backend) if "*" not in name
            )


async def _error_of(plan: Plan, speaker: Agent, name: str) -> str:
    from .mcp_client import tools_of

    sandbox = sandbox_for(plan.launch, speaker.sandbox, plan.env)
    servers = servers_to_ask(name, speaker.mcp_servers)
    try:
        listings = [await tools_of(plan, sandbox, server) for server in servers]
    except NodeError:
        return ""  # an earlier node may be what builds or starts the server
    try:
        pick(name, [entry for listing in listings for entry in listing.items()])
    except NodeError as error:
        return f"the tools of '{speaker.name}': {error}"
    return ""
