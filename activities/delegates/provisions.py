"""What a node's settings and its run's environment give to an agent CLI."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from iterion_temporal.backends import Target
from iterion_temporal.errors import NodeError
from iterion_temporal.git import Git
from iterion_temporal.lang.durations import parse_duration
from iterion_temporal.lang.ir import Agent, JsonObject
from iterion_temporal.lang.tools import BUILTIN_TOOLS, canonical_tool, split_mcp_name
from iterion_temporal.sandboxing import sandbox_for
from iterion_temporal.settings import load_settings

from ..context import Plan
from ..permissions import Gatekeeper
from ..tools import asking, shell
from ..tools.mcp_servers import expanded_servers
from .job import PROVIDER_KEYS, Toolset

_ZAI = "https://api.z.ai/api/anthropic"
_READING = ("Read", "Glob", "Grep", "Skill", "TodoWrite", "Agent")
_WRITING = ("Write", "Edit", "NotebookEdit", "apply_patch")
# A CLI reads git through its shell, which a node may not have.
_GIT = {tool.name: tool for tool in (shell.git_status, shell.git_diff, shell.git_log)}
_NATIVE = {
    "bash": ("Bash", "TaskStop"),
    "run_command": ("Bash", "TaskStop"),
    "write_file": ("Write", "Edit"),
    "file_edit": ("Edit",),
    "patch": ("Write", "Edit"),
    "notebook_edit": ("NotebookEdit",),
    "web_fetch": ("WebFetch",),
    "web_search": ("WebSearch",),
}
# These wait for a terminal, leave the run's folder, or act after the node has ended.
_UNSUITABLE = (
    "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree",
    "CronCreate", "CronDelete", "CronList", "ScheduleWakeup",
)  # fmt: skip


class Route(NamedTuple):
    model: str
    env: Mapping[str, str]
    fingerprint: str  # a session can be continued only where it was held


def routes_of(target: Target, env: Mapping[str, str]) -> list[Route]:
    """Only Claude Code walks the `provider:` chain."""
    if target.backend != "claude_code":
        return [Route(target.model, env, _fingerprint(target.backend, env.get("OPENAI_BASE_URL")))]
    routes = []
    for hint, model in target.hints or [("", "")]:
        # Temporal retries a step, but cannot retry one call of a subagent or read a retry-after.
        routed = {"CLAUDE_CODE_MAX_RETRIES": "2", **env}
        if hint == "zai" and env.get("ZAI_API_KEY"):
            routed.pop("ANTHROPIC_API_KEY", None)
            routed |= {"ANTHROPIC_BASE_URL": _ZAI, "ANTHROPIC_AUTH_TOKEN": env["ZAI_API_KEY"]}
        elif hint and env.get("ANTHROPIC_BASE_URL", "").startswith(_ZAI):
            routed.pop("ANTHROPIC_AUTH_TOKEN", None)
            del routed["ANTHROPIC_BASE_URL"]
        fingerprint = _fingerprint(target.backend, routed.get("ANTHROPIC_BASE_URL"))
        routes.append(Route(model.removeprefix("anthropic/") or target.model, routed, fingerprint))
    return routes


def _fingerprint(backend: str, url: str | None) -> str:
    return f"{backend}:{hashlib.sha256(url.encode()).hexdigest()[:12]}" if url else backend


def toolset_for(speaker: Agent) -> Toolset:
    added = [_GIT[name] for name in speaker.tools or () if name in _GIT]
    added += [asking.ask_user] * (speaker.interaction != "none")
    added += [asking.ask_user_async, asking.await_answers] * (speaker.interaction == "async")
    own = {tool.name: (tool.description, tool.schema) for tool in added}
    withheld = (*_UNSUITABLE, *(_WRITING if speaker.readonly else ()))
    if speaker.tools is None:
        return Toolset(native=None, withheld=withheld, mcp=None, own=own)
    native, mcp = list(_READING if speaker.tools else ()), []
    for name in map(canonical_tool, speaker.tools):
        if served := split_mcp_name(name):
            mcp.append("mcp__{}__{}".format(*served))
        elif name in _NATIVE or name[:1].isupper():
            native += _NATIVE.get(name, [name])
        elif name not in BUILTIN_TOOLS:
            mcp += [f"mcp__{server}__{name}" for server in speaker.mcp_servers]
    offered = tuple(name for name in dict.fromkeys(native) if name not in withheld)
    return Toolset(native=offered, withheld=withheld, mcp=tuple(mcp), own=own)


def provisions(plan: Plan, speaker: Agent, target: Target) -> JsonObject:
    """The fields of a Job that stay the same from step to step. Blocks."""
    keys = {plan.env.get(name) for name in PROVIDER_KEYS}
    permitted = plan.secrets.environment_for("agent", plan.secrets.values)
    declared = plan.program.secrets
    usable = [name for name, value in permitted.items() if name in declared or value not in keys]

    listed = toolset_for(speaker).mcp
    servers = [
        name
        for name in speaker.mcp_servers
        if listed is None or any(tool.startswith(f"mcp__{name}__") for tool in listed)
    ]

    def limit(name: str, default: str) -> float:
        variable = f"ITERION_{target.backend.upper()}_{name}"
        text = plan.env.get(variable, "").strip() or default
        try:
            return int(text) if text.isdecimal() else parse_duration(text)
        except ValueError as error:
            raise NodeError(f"{variable}: {error}") from None

    return {
        "servers": expanded_servers(plan, servers),
        "gatekeeper": Gatekeeper.of(plan, speaker),
        "secrets": plan.secrets.values,
        "usable": usable,
        "sendable": [name for name in usable if name in declared and not declared[name].hosts],
        "settings": load_settings(plan.launch.folder or plan.work_dir),
        "writable": _writable(plan, speaker) if target.backend == "codex" else None,
        "cold_timeout": limit("STREAM_COLD_TIMEOUT", "90s"),
        "idle_timeout": limit("STREAM_IDLE_TIMEOUT", "15m"),
        "max_tool_errors": int(limit("MAX_TOOL_ERRORS", "25")),
    }


def _writable(plan: Plan, speaker: Agent) -> list[str] | None:
    """Codex confines a writer unless our sandbox does, or the user has asked for none."""
    if (
        plan.launch.sandbox
        or speaker.sandbox
        or plan.program.sandbox
        or sandbox_for(plan.launch, None, plan.env)
    ):
        return None
    folders = [plan.folders.get(name) for name in ("PROJECT_SCRATCH_DIR", "PROJECT_MEMORY_DIR")]
    # Codex keeps git's folders read-only unless they are named, and then nothing can be committed.
    places = ("--path-format=absolute", "--git-common-dir", "--git-dir")
    folders += Git(plan.work_dir, plan.env).find("rev-parse", *places).split("\n")
    return list(filter(None, folders))
