"""The environment of each `run` and `resume` command: kept on this machine, never sent."""

import json
import re
from pathlib import Path

from .contracts import launch_id_of, plain
from .engine.lineage import inherited
from .engine.setup import Launch
from .engine.steps import NO_ENVIRONMENT
from .errors import IterionError, NodeError
from .files import write_durably
from .lang.ir import Frozen, JsonObject, Program
from .lang.variables import expand
from .secrets import Secrets, placeholder
from .store import Store

_FROM_VAR = re.compile(r"\s*\{\{\s*vars\.(\w+)\s*\}\}\s*")
_WRITTEN, _GIVEN = "(written) ", "(given) "


class Environment(Frozen):
    run_id: str  # or the schedule's id
    variables: dict[str, str]
    # Secret values that were in the source or in a --var. The program names them by these keys.
    withheld: dict[str, str] = {}
    # Of the programs that the command saw. Signals can change a run's program and its launch id
    # apart from each other, so the id alone does not vouch for the program.
    digests: list[str] = []

    def vouching_for(self, *programs: Program) -> "Environment":
        return self.model_copy(update={"digests": sorted(set().union(*map(_digests, programs)))})

    def vouches_for(self, program: Program) -> bool:
        return _digests(program).issubset(self.digests)

    def check_withheld(self, program: Program) -> None:
        for name, key in lost_secrets(program, self.withheld).items():
            remedy = (
                "give its var again to `iterion fork --new-inputs`"
                if key.startswith(_GIVEN)
                else "resume with the bot's source at hand, as `--file`"
            )
            lost = f"the value of the secret '{name}' is not on this machine any more"
            raise NodeError(f"{lost}; {remedy}", NO_ENVIRONMENT)

    def secrets_of(self, launch: Launch) -> Secrets:
        held, mapped = {}, {}
        for name, secret in launch.program.secrets.items():
            if secret.value.startswith((_WRITTEN, _GIVEN)):
                text = self.withheld.get(secret.value, "")
                held[name] = (
                    text if secret.value.startswith(_GIVEN) else expand(text, self.variables)
                )
            elif found := _FROM_VAR.fullmatch(secret.value):  # a sub-bot's, mapped by its parent
                held[name], mapped[name] = "", launch.inputs.get(found[1])
        secrets = Secrets.of(launch.program, self.variables, held)
        held |= {
            name: secrets.reveal(text, None)
            for name, text in mapped.items()
            if isinstance(text, str)
        }
        return Secrets.of(launch.program, self.variables, held) if mapped else secrets


def lost_secrets(program: Program, withheld: dict[str, str]) -> dict[str, str]:
    """Their names, each with the key that `withheld` lacks."""
    return {
        name: secret.value
        for bot in (program, *program.subbots.values())
        for name, secret in bot.secrets.items()
        if secret.value.startswith((_WRITTEN, _GIVEN)) and secret.value not in withheld
    }


def _digests(program: Program) -> set[str]:
    """One for each part from which the program of a sub-bot may be put together."""
    found = set()
    for bot in (program, *program.subbots.values()):
        own = bot.model_copy(update={"subbots": {}, "worktree": "", "secrets": {}})
        secrets = [*bot.secrets.values(), *map(inherited, bot.secrets.values())]
        found |= {launch_id_of(plain(part)) for part in (own, *secrets)}
    return found


def withhold_secrets(
    program: Program, inputs: JsonObject, *, local: bool
) -> tuple[Program, JsonObject, dict[str, str]]:
    """The program and the inputs as history may see them, and the values taken out of them."""
    withheld: dict[str, str] = {}
    safe_inputs = dict(inputs)

    def without_values(bot: Program, source: str) -> Program:
        secrets = dict(bot.secrets)
        for name, secret in bot.secrets.items():
            if found := _FROM_VAR.fullmatch(secret.value):
                if source or found[1] not in inputs:
                    continue
                key, value = _GIVEN + name, str(inputs[found[1]])
                safe_inputs[found[1]] = placeholder(name)
            elif expand(secret.value, {}) and (local or "$" not in secret.value):
                key, value = f"{_WRITTEN}{source}:{name}", secret.value
            else:
                continue
            if not local:
                raise IterionError(
                    f"the value of secret '{name}' would have to travel through Temporal; on a "
                    f'cluster, declare it as "${{{name.upper()}}}" and set that on the workers'
                )
            if value not in map(placeholder, bot.secrets):
                withheld[key] = value
            secrets[name] = secret.model_copy(update={"value": key})
        return bot.model_copy(update={"secrets": secrets})

    subbots = {source: without_values(bot, source) for source, bot in program.subbots.items()}
    return (
        without_values(program, "").model_copy(update={"subbots": subbots}),
        safe_inputs,
        withheld,
    )


def launch_file(store: Store, launch_id: str) -> Path:
    return store.private / "launches" / f"{Path(launch_id).name}.json"


def save_environment(store: Store, launch_id: str, environment: Environment) -> None:
    # Not through pydantic, which refuses the undecodable bytes that an environment can hold.
    write_durably(launch_file(store, launch_id), json.dumps(dict(environment)).encode())


def load_environment(store: Store, launch_id: str) -> Environment | None:
    try:
        return Environment.model_construct(**json.loads(launch_file(store, launch_id).read_bytes()))
    except (FileNotFoundError, ValueError):  # a damaged file is no better than none
        return None
