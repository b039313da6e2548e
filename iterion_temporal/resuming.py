"""Work out what a `resume` brings to a run: answers, new limits, an edited program."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from .connection import Connection
from .contracts import Changes
from .engine.setup import Launch
from .errors import BadInput, IterionError
from .history import Execution
from .lang.ir import Budget, JsonObject, Permissions
from .launches import Environment, load_environment, lost_secrets, withhold_secrets
from .launching import check_budget, nonce, own_environment, program_of
from .preflight import check_supported


@dataclass(frozen=True)
class ResumeOptions:
    """All optional. Limits and permission rules last for the rest of the run."""

    file: Path | None = None  # where the source is now
    force: bool = False  # go on with the source as it is now, though it has changed
    budget: Budget = field(default_factory=Budget)
    permissions: Permissions = field(default_factory=Permissions)
    as_launched: bool = False  # do not look at the source at all


def changes_for(
    execution: Execution, options: ResumeOptions, connection: Connection
) -> tuple[Changes, Environment]:
    check_budget(options.budget)
    if execution.parent and (options.force or options.file):
        raise IterionError(
            f"run {execution.run_id} is a sub-bot's, and gets its source from its parent: "
            f"iterion resume --run-id {execution.parent} --force"
        )
    launch = Launch.model_validate(execution.launch)
    earlier = load_environment(connection.store, execution.launch_id) if connection.local else None
    withheld, edited = dict(earlier.withheld if earlier else {}), None
    if path := _source_of(launch, options):
        if not options.force and is_edited(launch, options):
            raise IterionError(
                f"{path} has changed since the run started, or a file that it uses has; "
                "--force goes on with the new text"
            )
        if options.force or lost_secrets(launch.program, withheld):  # some may be written in it
            read, more = with_edited_source(launch, path, local=connection.local)
            edited, withheld = read if options.force else None, withheld | more
    changes = Changes(
        nonce=nonce(),
        budget=options.budget,
        permissions=options.permissions,
        program=edited.program if edited else None,
        source_hash=edited.source_hash if edited else "",
        file=os.path.abspath(options.file) if options.file else "",
    )
    environment = own_environment(execution.run_id, withheld)
    return changes, environment.vouching_for(launch.program, (edited or launch).program)


def _source_of(launch: Launch, options: ResumeOptions) -> Path | None:
    is_there = launch.file and os.path.exists(launch.file) and not options.as_launched
    return options.file or (Path(launch.file) if is_there else None)


def is_edited(launch: Launch, options: ResumeOptions) -> bool:
    if not (path := _source_of(launch, options)):
        return False
    from .lang.compiler import compile_path

    return compile_path(path).source_hash != launch.source_hash


def with_edited_source(launch: Launch, path: Path, *, local: bool) -> tuple[Launch, dict[str, str]]:
    """The launch with the bot at `path` as its program, and the secrets taken out of that."""
    from .lang.compiler import load_program

    bot = load_program(path)
    edited = program_of(bot, Path(launch.recipe) if launch.recipe else None)[0]
    check_supported(edited)
    program, _, withheld = withhold_secrets(edited, launch.inputs, local=local)
    source = {"program": program, "file": os.path.abspath(bot.file), "source_hash": bot.source_hash}
    return launch.model_copy(update=source), withheld


def gate_to_answer(gates: list[JsonObject], wanted: str) -> JsonObject:
    """`wanted` is a gate's id, its node's name if that is clear, or empty if only one is open."""
    found = [gate for gate in gates if wanted in ("", gate["id"], gate["node"])]
    if len(found) == 1:
        return found[0]
    listed = ", ".join(gate["id"] for gate in gates)
    if found:
        raise IterionError(f"several gates are open; choose one with --gate: {listed}")
    raise IterionError(
        f"gate {wanted} is not open (open: {listed})" if gates else "no gate is open"
    )


def with_files_found(gate: JsonObject, answers: JsonObject) -> JsonObject:
    """The answer to a `file` field is a path, which must still hold from the run's folder."""
    found = dict(answers)
    for name, property in gate["schema"].get("properties", {}).items():
        if property.get("format") == "path" and isinstance(path := answers.get(name), str):
            if not os.path.isfile(path):
                raise BadInput(f"'{name}' takes a file, and there is none at {path}")
            found[name] = os.path.abspath(path)
    return found
