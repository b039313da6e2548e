"""Ask MCP servers for the tools that a bot lists, before its first node is paid for."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import NamedTuple

from iterion_temporal.backends import needs_vars, resolve_target, served_tools
from iterion_temporal.engine.lineage import launch_of_child
from iterion_temporal.engine.speakers import speakers_of
from iterion_temporal.errors import IterionError, NodeError
from iterion_temporal.lang.ir import Sandbox, Subbot, Tool
from iterion_temporal.lang.tools import names_a_tool, split_mcp_name
from iterion_temporal.launches import Environment
from iterion_temporal.preflight import bundle_folders
from iterion_temporal.sandboxing import sandbox_for

from ..context import Plan
from ..servers import disconnect
from .catalog import pick, servers_to_ask

_PATIENCE = 15  # seconds, in which the run shows nothing and cannot be cancelled


class _Listed(NamedTuple):
    plan: Plan
    node: str
    sandbox: Sandbox | None
    servers: tuple[str, ...]
    name: str


async def check_served_tools(plan: Plan, environment: Environment) -> None:
    with TemporaryDirectory(ignore_cleanup_errors=True) as elsewhere:
        plans = _with_subbots(plan, environment, elsewhere, set())
        if not (listed := [tool for each in plans for tool in _listed(each)]):
            return
        await asyncio.to_thread(import_module, "mcp")
        try:
            errors = await asyncio.gather(*map(_error_of, listed))
        finally:
            await disconnect(plan.run_id)  # an earlier node may yet change what a server runs
    if any(errors):
        raise IterionError("\n".join(dict.fromkeys(filter(None, errors))))


def _with_subbots(
    plan: Plan, environment: Environment, elsewhere: str, seen: set[str]
) -> Iterator[Plan]:
    """An isolated one has no worktree yet, and its servers must not touch the parent's folder."""
    yield plan
    for node in plan.program.nodes.values():
        if isinstance(node, Subbot) and node.source not in seen:
            seen.add(node.source)
            launch = launch_of_child(plan.launch, plan.setup, node, {})
            folder = elsewhere if node.isolated else plan.setup.work_dir
            child = replace(
                plan,
                launch=launch,
                setup=plan.setup.model_copy(update={"work_dir": folder}),
                secrets=environment.secrets_of(launch),
                vars={},
                folders={**plan.folders, **bundle_folders(launch.program), "PROJECT_DIR": folder},
            )
            yield from _with_subbots(child, environment, elsewhere, seen)


def _listed(plan: Plan) -> Iterator[_Listed]:
    program = plan.program
    for node in program.nodes.values() if program.mcp_servers else ():
        if isinstance(node, Tool) and names_a_tool(node) and split_mcp_name(node.command):
            yield _Listed(plan, node.name, node.sandbox, tuple(program.mcp_servers), node.command)
        for speaker in speakers_of(node):
            if plan.vars or not needs_vars(speaker, program):
                backend = resolve_target(speaker, program, plan.env, plan.vars).backend
                for name in served_tools(speaker, backend):
                    if "*" not in name:
                        yield _Listed(plan, node.name, speaker.sandbox, speaker.mcp_servers, name)


async def _error_of(tool: _Listed) -> str:
    from .mcp_client import tools_of

    plan = tool.plan
    sandbox = sandbox_for(plan.launch, tool.sandbox, plan.env)
    try:
        async with asyncio.timeout(_PATIENCE):
            servers = servers_to_ask(tool.name, tool.servers)
            listings = [await tools_of(plan, sandbox, server) for server in servers]
    except (NodeError, TimeoutError):
        return ""  # an earlier node may be what builds or starts the server
    try:
        pick(tool.name, [entry for listing in listings for entry in listing.items()])
    except NodeError as error:
        return f"'{tool.node}': {error}"
    return ""
