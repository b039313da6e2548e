"""The system and user text with which a conversation starts, on any backend."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from iterion_temporal.backends import EFFORTS, Target, resolve_setting
from iterion_temporal.engine.render import render_prompt
from iterion_temporal.engine.steps import Brief, Converse
from iterion_temporal.engine.values import as_text
from iterion_temporal.lang.cursors import select
from iterion_temporal.lang.ir import Agent, JsonObject
from iterion_temporal.lang.templates import references
from iterion_temporal.secrets import placeholder

from .context import Plan, StepContext
from .memory import recall

_PREAMBLE = (
    "You work on your own, as a careful engineer would. Read before you edit, check your work, "
    "and do not reopen what is settled. Relative paths start in your working folder, {folder}"
)
_INTERACTION = (
    "If you cannot go on without a person's decision, call the ask_user tool. You may instead end "
    'with the JSON object {"_needs_interaction": true, "_interaction_questions": {"<key>": '
    '"<question>"}}. Either way you will get the answer and can go on.'
)
_SUBAGENTS = "You may hand parts of the work to subagents and run them in parallel."
_SECRETS = (
    f"Text like {placeholder('<name>')} stands for a secret. Write it unchanged where a command or "
    "file needs the value, which is put in when the tool runs. Never try to reveal a secret."
)
_NO_TASK = "Carry out your instructions."  # providers refuse an empty message


@dataclass(frozen=True)
class Prompt:
    """Secrets are already hidden."""

    system: str
    parts: tuple[str | Path, ...]  # each image attachment follows the text that names its path

    @property
    def user(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))


async def build_prompt(
    context: StepContext, speaker: Agent, brief: Brief, target: Target
) -> Prompt:
    """Also leaves the `llm_prompt` note. It says nothing of the reply's schema: see `replies`."""
    scope, message = await context.restore([brief.scope, brief.message])
    plan, hide = context.plan, context.plan.secrets.hide
    work = context.step.work
    focused = isinstance(context.node, Agent) and isinstance(work, Converse) and work.role == "node"

    def build() -> tuple[str, Prompt]:
        authored = render_prompt(plan.program.prompts.get(speaker.system, ""), scope)
        direct_with_tools = target.backend == "claw" and speaker.tools
        sections = [
            _PREAMBLE.format(folder=plan.work_dir) if direct_with_tools else "",
            authored,
            brief.instruction,
            *_guidance(plan, speaker, target, brief),
            _focus(plan, scope) if focused else "",
        ]
        system = "\n\n".join(section.strip() for section in sections if section.strip())
        if speaker.user:
            parts = list(_render_with_pictures(plan, plan.program.prompts[speaker.user], scope))
        else:
            parts = [as_text(None if message == {} else message)]
        parts = [part for part in parts if isinstance(part, Path) or part.strip()]
        return hide(authored), Prompt(hide(system), tuple(hide(parts or [_NO_TASK])))

    authored, prompt = await asyncio.to_thread(build)
    context.note(
        "llm_prompt", system_prompt=authored, user_message=prompt.user, system_text=prompt.system
    )
    return prompt


def effort_for(target: Target, brief: Brief) -> str:
    return brief.effort if brief.effort in EFFORTS else target.effort


def _guidance(plan: Plan, speaker: Agent, target: Target, brief: Brief) -> Iterator[str]:
    direct = target.backend == "claw"
    if speaker.interaction != "none":
        yield _INTERACTION
    if not direct and effort_for(target, brief) == "ultracode":
        yield _SUBAGENTS
    if plan.program.secrets or (plan.secrets.values and (speaker.tools or not direct)):
        files = [name for name, secret in plan.program.secrets.items() if secret.as_file]
        paths = {name: path for name in files if (path := plan.setup.secrets.get(name))}
        yield "\n".join([_SECRETS, *(f"The secret {n} is the file {p}" for n, p in paths.items())])
    if lines := list(_calibration(plan, speaker)):
        yield "\n".join(["## Calibration", *lines])
    if direct and speaker.memory and speaker.memory.read:
        yield recall(plan, speaker.memory)


def _calibration(plan: Plan, speaker: Agent) -> Iterator[str]:
    for name, setting in sorted(speaker.cursors, key=lambda entry: entry[0]):
        cursor = plan.program.cursors.get(name)
        value = resolve_setting(setting, plan.env, plan.vars)
        if cursor and (text := select(cursor.values, cursor.bands, value)):
            yield f"**{name[:1].upper()}{name[1:]}:** {text}"


def _focus(plan: Plan, scope: JsonObject) -> str:
    preset = plan.program.presets.get(plan.launch.preset)
    if not preset or not (preset.focus or preset.skills):
        return ""
    skills = f"\nUse these skills: {', '.join(preset.skills)}." if preset.skills else ""
    return f"## Focus\n{render_prompt(preset.focus, scope).strip()}{skills}"


def _render_with_pictures(plan: Plan, source: str, scope: JsonObject) -> Iterator[str | Path]:
    start = 0
    for reference in references(source):
        namespace, name, *member = reference.path
        if namespace != "attachments" or member not in ([], ["path"]):
            continue
        attached = plan.setup.attachments.get(name)
        if attached and plan.program.attachments[name].type == "image":
            end = reference.offset + len(reference.text)
            yield render_prompt(source[start:end], scope)
            yield Path(attached["path"])
            start = end
    yield render_prompt(source[start:], scope)
