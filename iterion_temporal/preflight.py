"""Resolve a launch in an environment, and refuse it if it cannot work, before anything is paid.

The command that launches a run does this so that a refused run never exists. The worker does it
again, since on a cluster, or for a sub-bot or a schedule, only it knows the environment.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from .backends import check_speaker, needs_vars, resolve_setting, resolve_target
from .engine.setup import Launch
from .engine.speakers import speaker_for, speakers_of
from .errors import BadInput, IterionError
from .lang.durations import parse_duration
from .lang.ir import Agent, JsonObject, Preset, Program, Subbot, Tool, Tournament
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
    wants_worktree: bool  # unless the workflow says otherwise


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
    capped, folder = bool(launch.limits.max_cost_usd), launch.folder or Path.cwd()

    def writers_of(bot: Program, values: JsonObject | None) -> Iterator[str]:
        """`values` are None for a sub-bot."""
        for node in bot.nodes.values():
            backends = [
                check_speaker(speaker, bot, env, values or {}, capped, folder).backend
                if values is not None or not needs_vars(speaker, bot)
                else "${…}"
                for speaker in speakers_of(node)
                if not (launch.hand_back and isinstance(node, Tournament))
            ]
            if isinstance(node, Agent) and agent_writes(
                node.model_copy(update={"backend": backends[0]}), bot
            ):
                yield node.name

    writers = tuple(writers_of(program, vars))
    wants_worktree = bool(writers) or _has_review_gate(program)
    if first:
        _check_subbot_inputs(program)
        writing = {source for source, bot in program.subbots.items() if [*writers_of(bot, None)]}
        wants_worktree |= any(
            source in writing or bot.worktree == "auto" or _has_review_gate(bot)
            for source, bot in _in_same_folder(program).items()
        )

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
    return Resolved(vars, inputs, max_duration, timeouts, writers, on_agent_cli, wants_worktree)


def _has_review_gate(program: Program) -> bool:
    """It merges a worktree, and so asks for one."""
    return any(n.kind == "human" and n.interaction == "review" for n in program.nodes.values())


def _in_same_folder(program: Program) -> dict[str, Program]:
    """The sub-bots that work in the run's own folder, at any depth."""
    found: dict[str, Program] = {}
    for bot in (bots := [program]):
        for node in bot.nodes.values():
            if isinstance(node, Subbot) and not node.isolated and node.source not in found:
                bots.append(found.setdefault(node.source, program.subbots[node.source]))
    return found


def _check_subbot_inputs(program: Program) -> None:
    """Those that are written out, and so are known before the run starts."""
    bots = (program, *program.subbots.values())
    for node in (node for bot in bots for node in bot.nodes.values() if isinstance(node, Subbot)):
        child = program.subbots[node.source]
        for name, attachment in child.attachments.items():
            if attachment.required and not attachment.bundled:
                raise IterionError(
                    f"the sub-bot of '{node.name}' requires the attachment '{name}', which only "
                    "its bundle could give it; make it a var, and pass the path in `with`"
                )
        literals = {name: text for name, text in node.mapping if not {"{", "$"} & set(text)}
        known = {name: var for name, var in child.vars.items() if name in literals}
        try:
            check_inputs(Launch(program=child.model_copy(update={"vars": known}), inputs=literals))
        except IterionError as error:
            raise IterionError(f"the sub-bot of '{node.name}': {error}") from None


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
