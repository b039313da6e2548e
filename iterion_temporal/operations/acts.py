"""What a run does, in a form that two runs can be compared in."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import unified_diff

from ..engine.render import render_prompt
from ..engine.run import Effect, Perform, Run, StartChild
from ..engine.speakers import speaker_for
from ..engine.state import TRUNK
from ..engine.steps import Converse, RunCommand, Step
from ..engine.values import as_text
from ..lang.ir import Json, JsonObject, Tool

_COMPARED = {
    "node_started": ("starts", ()),
    "node_finished": ("finishes", ("output", "answers")),
    "edge_selected": ("goes on", ("to",)),
    "branch_started": ("begins a branch", ()),
    "human_input_requested": ("asks", ("instructions", "questions", "schema")),
    "run_failed": ("fails the run", ("code",)),
    "run_finished": ("ends the run", ()),
}
_SOURCES = {"recipe": ("command", "script"), "postcondition": ("postcondition",), "repair": ()}
_NO_EFFECT_ON_A_STEP = {"name", "description", "input", "output", "publish", "artifact_labels"}
_SHARED_SETTINGS = {"default_backend", "tool_policy", "mcp_servers", "cursors", "sandbox"}


@dataclass(frozen=True)
class Act:
    node: str
    branch: str
    verb: str
    facts: JsonObject

    def __str__(self) -> str:
        detail = "".join(f" {key} {self.facts[key]}" for key in ("to", "code") if key in self.facts)
        return f"{self.node} {self.verb}{detail}".strip()


def act_of_event(event: JsonObject) -> Act | None:
    if event["type"] not in _COMPARED:
        return None
    (verb, keys), data = _COMPARED[event["type"]], event.get("data", {})
    node = event.get("node_id") or data.get("from", "")
    facts = {key: data[key] for key in keys if key in data}
    for key in {"output", "answers"} & set(facts):
        facts[key] = {name: value for name, value in facts[key].items() if name[:1] != "_"}
    return Act(node, event.get("branch_id", TRUNK), verb, facts)


def act_of_effect(effect: Effect, run: Run, whole: Callable[[Json], Json]) -> Act | None:
    if isinstance(effect, StartChild):
        bot = effect.launch.program.model_dump(mode="json", exclude={"folder"})
        return Act(bot["name"], TRUNK, "starts as a sub-bot", bot | {"with": effect.launch.inputs})
    if not isinstance(effect, Perform):
        return None
    step, branch = effect.step, run.owners.get(effect.step.key, (TRUNK,))[0]
    if isinstance(step.work, Converse):
        return Act(step.node, branch, "calls a model", _model_call(step, step.work, run, whole))
    if isinstance(step.work, RunCommand):
        return Act(step.node, branch, "runs a command", _command(step, step.work, run, whole))
    return Act(step.node, branch, f"has a step '{step.work.kind}'", step.work.model_dump())


def _command(step: Step, work: RunCommand, run: Run, whole: Callable[[Json], Json]) -> JsonObject:
    """A step carries only values, so its text comes from the program."""
    node, scope = run.program.nodes[step.node], whole(work.scope)
    assert isinstance(node, Tool)
    texts = {name: render_prompt(getattr(node, name), scope) for name in _SOURCES[work.part]}
    settings = node.model_dump(mode="json", include={"language", "expand_env", "sandbox"})
    return {**texts, **settings, "values": scope, "output": _fields(run, node.output)}


def _fields(run: Run, schema: str) -> list[str]:
    return [f"{field.name}: {field.type}" for field in run.program.schemas.get(schema, ())]


def _model_call(step: Step, work: Converse, run: Run, whole: Callable[[Json], Json]) -> JsonObject:
    program = run.program
    speaker = speaker_for(program.nodes[step.node], work.role, work.route)
    facts = speaker.model_dump(mode="json", exclude={*_NO_EFFECT_ON_A_STEP, "fallbacks", "awaits"})
    facts |= program.model_dump(mode="json", include=_SHARED_SETTINGS)
    facts |= {"system": "", "user": "", "conversation": work.conversation}
    if brief := work.brief:
        scope, preset = whole(brief.scope), program.presets.get(run.launch.preset)
        for name in ("system", "user"):
            facts[name] = render_prompt(program.prompts.get(getattr(speaker, name), ""), scope)
        facts["focus"] = render_prompt(preset.focus, scope) if preset else ""
        facts |= whole(brief.model_dump(exclude={"scope"}))
    return facts


@dataclass(frozen=True)
class Difference:
    step: int  # counts the nodes that were started
    recorded: Act | None
    instead: Act | None

    def to_json(self) -> JsonObject:
        old, new = self.recorded, self.instead
        first = old or new
        assert first
        changed = {}
        if old and new and (old.node, old.verb) == (new.node, new.verb):
            changed = {
                key: {"recorded": old.facts.get(key), "instead": new.facts.get(key)}
                for key in old.facts | new.facts
                if old.facts.get(key) != new.facts.get(key)
            }
        said = {"recorded": str(old or "nothing"), "instead": str(new or "nothing")}
        place = {"step": self.step, "node": first.node, "branch": first.branch}
        return {**place, **said, "changed": changed}


def difference_text(difference: JsonObject) -> str:
    lines = [f"recorded: {difference['recorded']}", f"instead:  {difference['instead']}"]
    if difference["recorded"] == difference["instead"]:
        lines = [f"{difference['recorded']}, with a change:"]
    for key, sides in difference["changed"].items():
        old, new = (as_text(side).splitlines() for side in sides.values())
        changes = list(unified_diff(old, new, lineterm="", n=1))[2:]
        shown = [line[:500] for line in changes if not line.startswith("@@")]
        lines += [f"{key}:", *(f"  {line}" for line in shown[:60])] * (key != "to")
    return "\n".join(lines)
