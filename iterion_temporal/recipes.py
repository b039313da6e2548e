"""A recipe: a JSON file that replaces a bot's defaults, prompts, budget and tool policy."""

import json
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError, model_validator

from .engine.setup import overlay
from .engine.values import as_text
from .errors import BadInput, IterionError
from .lang.durations import parse_duration
from .lang.ir import Budget, Frozen, Json, JsonObject, Program
from .lang.templates import references


class _WorkflowRef(BaseModel):
    name: str


class _Recipe(Frozen):
    name: str = Field(min_length=1)
    workflow_ref: _WorkflowRef
    preset_vars: JsonObject | None = None
    prompt_pack: dict[str, str] | None = None
    budget: Budget | None = None
    tool_policy: tuple[str, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_remarks(cls, given: Json) -> Json:
        """Other keys are for people. One that looks misspelt stays, to be refused."""
        if not isinstance(given, dict):
            return given
        if isinstance(budget := given.get("budget"), dict):
            given["budget"] = {key: limit for key, limit in budget.items() if limit is not None}
        ours = [*cls.model_fields, *Budget.model_fields, "vars", "prompts"]
        return {key: given[key] for key in given if get_close_matches(key, ours, cutoff=0.75)}


def apply_recipe(program: Program, path: Path) -> tuple[Program, str]:
    """The program as the recipe changes it, and the recipe's name."""
    try:
        recipe = _Recipe.model_validate(json.loads(path.read_bytes()))
        return _applied(recipe, program), recipe.name
    except OSError as error:
        raise BadInput(f"cannot read the recipe {path}: {error.strerror}") from None
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, found['loc']))}: {found['msg']}"
            if found["loc"]
            else "it must hold a JSON object"
            for found in error.errors()
        )
        raise IterionError(f"recipe {path}: {'; '.join(problems)}") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise IterionError(f"recipe {path} is not JSON: {error}") from None
    except ValueError as error:
        raise IterionError(f"recipe {path}: {error}") from None


def _applied(recipe: _Recipe, program: Program) -> Program:
    if recipe.workflow_ref.name != program.name:
        raise ValueError(
            f"it is for the workflow '{recipe.workflow_ref.name}', not '{program.name}'"
        )
    variables = dict(program.vars)
    for name, value in (recipe.preset_vars or {}).items():
        _require("var", name, variables)
        variables[name] = variables[name].model_copy(update={"default": as_text(value)})
    prompts = dict(program.prompts)
    for name, body in (recipe.prompt_pack or {}).items():
        _require("prompt", name, prompts)
        try:
            _check_references(body, program)
        except ValueError as error:
            raise ValueError(f"prompt '{name}': {error}") from None
        prompts[name] = body
    budget = recipe.budget or Budget()
    duration = parse_duration(budget.max_duration or "0")
    limits = [duration, *(limit for _, limit in budget if not isinstance(limit, str))]
    if not all(0 <= limit < 2**63 for limit in limits):
        raise ValueError("a budget cannot be negative, infinite or NaN")
    changes = {
        "vars": variables,
        "prompts": prompts,
        "budget": overlay(program.budget, budget),
        "tool_policy": recipe.tool_policy or program.tool_policy,
    }
    return program.model_copy(update=changes)


def _check_references(body: str, program: Program) -> None:
    declared: dict[str, tuple[str, Collection[str]]] = {
        "vars": ("var", program.vars),
        "outputs": ("node", program.nodes),
        "artifacts": ("artifact", [node.publish for node in program.nodes.values()]),
        "attachments": ("attachment", program.attachments),
        "secrets": ("secret", program.secrets),
        "loop": ("loop", program.loops),
    }
    for reference in references(body):
        if reference.path[0] in declared:
            kind, names = declared[reference.path[0]]
            _require(kind, reference.path[1], names)


def _require(kind: str, name: str, names: Collection[str]) -> None:
    if name not in names:
        known = ", ".join(filter(None, names)) or "none"
        raise ValueError(f"the bot has no {kind} '{name}' (it has: {known})")
