"""The environment of each `run` and `resume` command: kept on this machine, never sent."""

from pathlib import Path

from .files import write_durably
from .lang.ir import Frozen
from .store import Store


class Environment(Frozen):
    run_id: str  # or the schedule's id
    variables: dict[str, str]
    secrets: dict[str, str] = {}  # declared secrets whose values were in the source or in a --var


def launch_file(store: Store, launch_id: str) -> Path:
    return store.private / "launches" / f"{launch_id}.json"


def save_environment(store: Store, launch_id: str, environment: Environment) -> None:
    write_durably(launch_file(store, launch_id), environment.model_dump_json().encode())


def load_environment(store: Store, launch_id: str) -> Environment | None:
    try:
        return Environment.model_validate_json(launch_file(store, launch_id).read_bytes())
    except FileNotFoundError:
        return None
