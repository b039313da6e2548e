"""Resolve a launch in an environment, and refuse it if it cannot work, before anything is paid.

The command that launches a run does this so that a refused run never exists. The worker does it
again, since on a cluster, or for a sub-bot or a schedule, only it knows the environment.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from .backends import check_speaker, resolve_setting, resolve_target
from .engine.setup import Launch
from .engine.speakers import speaker_for, speakers_of
from .errors import BadInput, IterionError
from .lang.durations import parse_duration
from .lang.ir import Agent, JsonObject, Preset, Program, Tool, Tournament
from .lang.tools import agent_writes
from .lang.variables import check_constraints, resolve_variables
from .permission_rules import check_rules
from .sandboxing import check_sandbox
from .store import Store, run_folder_name


@dataclass(frozen=True)
class Resolved:
    vars: JsonObject
    inputs: JsonObject
    max_duration: float
    timeouts: dict[str, float]
    writers: tuple[str, ...]
    on_agent_cli: tuple[str, ...]


def folders_for(
    store: Store, run_id: str, launch: Launch, home: Path, work_dir: Path
) -> dict[str, str]:
    """The names that vars can use. `home` is the project: the main repository, if there is one."""
    project = (
        platformdirs.user_data_path("iterion-temporal") / "projects" / run_folder_name(str(home))
    )
    return {
        "PROJECT_DIR": str(work_dir),
        "PROJECT_MEMORY_DIR": str(project / "memory"),
        "PROJECT_SCRATCH_DIR": str(project / "scratch"),
        "ATTACHMENTS_DIR": str(store.root / "attachments" / run_folder_name(run_id)),
        **bundle_folders(launch.program),
    }


def bundle_folders(program: Program) -> dict[str, str]:
    return {"BUNDLE_DIR": program.folder, "BUNDLE_SKILLS_DIR": str(Path(program.folder, "skills"))}


def preflight(
    launch: Launch, env: Mapping[str, str], folders: Mapping[str, str], *, first: bool
) -> Resolved:
    """Constraints on vars hold at the `first` look only, so that a resume never trips on them."""
    program = launch.program
    check_supported(program)
    vars, inputs = resolve_variables(program, launch.inputs, launch.preset, env, folders)
    if first:
        check_constraints(program, vars)
    check_rules(launch.permissions)
    check_sandbox(launch, env)
    capped = bool(launch.limits.max_cost_usd)

    def writers_of(bot: Program, values: JsonObject) -> tuple[str, ...]:
        writers = []
        for node in bot.nodes.values():
            targets = [
                check_speaker(speaker, bot, env, values, capped, launch.folder or Path.cwd())
                for speaker in speakers_of(node)
                if not (launch.hand_back and isinstance(node, Tournament))
            ]
            if isinstance(node, Agent):
                resolved = node.model_copy(update={"backend": targets[0].backend})
                writers += [node.name] * agent_writes(resolved, bot)
        return tuple(writers)

    writers = writers_of(program, vars)
    for bot in program.subbots.values() if first else ():
        if not any("{{" in s.model + s.backend for n in bot.nodes.values() for s in speakers_of(n)):
            writers_of(bot, {})

    def seconds(text: str, what: str) -> float:
        return duration(resolve_setting(text, env, vars), what)

    timeouts = {
        name: seconds(text, f"the timeout of '{name}'")
        for name, node in program.nodes.items()
        if not isinstance(node, Tool) and (text := getattr(node, "timeout", ""))
    }
    on_agent_cli = tuple(
        name
        for name, node in program.nodes.items()
        if isinstance(node, Tournament)
        and not launch.hand_back
        and resolve_target(speaker_for(node), program, env, vars).backend != "claw"
    )
    max_duration = seconds(launch.limits.max_duration, "max_duration")
    return Resolved(vars, inputs, max_duration, timeouts, writers, on_agent_cli)


def check_supported(program: Program) -> None:
    if program.refused:
        raise IterionError(f"this bot needs what is not supported: {'; '.join(program.refused)}")


def check_inputs(launch: Launch) -> None:
    """As much as can be known without the environment."""
    check_supported(launch.program)
    variables = {
        name: var.model_copy(update={"default": None}) for name, var in launch.program.vars.items()
    }
    presets = dict.fromkeys(launch.program.presets, Preset())
    program = launch.program.model_copy(update={"vars": variables, "presets": presets})
    check_constraints(program, resolve_variables(program, launch.inputs, launch.preset, {}, {})[0])


def duration(text: str, what: str) -> float:
    try:
        seconds = parse_duration(text or "0")
    except ValueError as error:
        raise BadInput(f"{what}: {error}") from None
    if seconds < 0:
        raise BadInput(f"{what} cannot be negative")
    return seconds
