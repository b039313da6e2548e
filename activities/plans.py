"""The worker's record of each prepared run, which its steps name instead of carrying it."""

import hashlib
import os
from pathlib import Path

from iterion_temporal.engine.setup import Launch, Setup
from iterion_temporal.engine.steps import NO_ENVIRONMENT, OUTCOME_UNKNOWN
from iterion_temporal.engine.values import restore
from iterion_temporal.errors import NodeError
from iterion_temporal.files import write_durably
from iterion_temporal.lang.ir import Frozen, Program
from iterion_temporal.launches import Environment, load_environment
from iterion_temporal.store import Store, run_folder_name

from .context import Plan

_CACHED = 200


class Record(Frozen):
    run_id: str
    launch_id: str
    launch: Launch
    setup: Setup
    folders: dict[str, str]


class Plans:
    def __init__(self, store: Store, cluster: bool) -> None:
        self.store, self.cluster = store, cluster
        self._cache: dict[str, Plan] = {}

    def environment(self, run_id: str, launch_id: str, program: Program) -> Environment:
        if self.cluster:
            return Environment(run_id=run_id, variables=dict(os.environ))
        found = load_environment(self.store, launch_id)
        # Sub-bots and firings extend the id.
        if not found or not run_id.startswith(found.run_id) or not found.vouches_for(program):
            raise NodeError(
                "this machine has no environment for the run; if you started it, "
                f"`iterion resume --run-id {run_id}` gives it yours",
                NO_ENVIRONMENT,
            )
        return found

    def save(self, record: Record, environment: Environment) -> Plan:
        """Beside the run's receipts, so that a worker with other receipts cannot find it."""
        data = record.model_dump_json(exclude_defaults=True).encode()
        plan = f"{run_folder_name(record.run_id)}/{hashlib.sha256(data).hexdigest()[:24]}"
        if not (path := self._path(plan)).exists() or path.read_bytes() != data:
            write_durably(path, data)
        return self._remember(plan, record, environment)

    def cached(self, plan: str) -> Plan | None:
        return self._cache.get(plan)

    def _path(self, plan: str) -> Path:
        run, _, digest = plan.partition("/")
        folder = run if run.replace("-", "").replace("_", "").isalnum() else run_folder_name(run)
        return self.store.receipts / folder / f"{run_folder_name(digest)}.plan"

    def read(self, plan: str) -> Plan:
        """Blocks."""
        try:
            record = Record.model_validate_json(self._path(plan).read_bytes())
        except (FileNotFoundError, ValueError):
            raise NodeError(
                f"{self.store.receipts} is not the run's receipt store, or was emptied or damaged, "
                "so this step may already have run; workers on one queue must share their store",
                OUTCOME_UNKNOWN,
            ) from None
        environment = self.environment(record.run_id, record.launch_id, record.launch.program)
        return self._remember(plan, record, environment)

    def _remember(self, plan: str, record: Record, environment: Environment) -> Plan:
        secrets = environment.secrets_of(record.launch)
        self._cache[plan] = loaded = Plan(
            store=self.store,
            run_id=record.run_id,
            launch=record.launch,
            setup=record.setup.model_copy(update={"plan": plan}),
            env=environment.variables,
            secrets=secrets,
            vars=restore(record.setup.vars, self.store.blobs.get),
            folders=record.folders,
        )
        for old in list(self._cache)[:-_CACHED]:
            self._cache.pop(old, None)
        return loaded
