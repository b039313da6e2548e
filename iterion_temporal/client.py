"""Start runs, and get hold of existing ones. The `iterion` command is built on this."""

from pathlib import Path

from .connection import Connection, connect
from .engine.setup import Launch
from .lang.compiler import Compilation, load_program
from .launches import Environment
from .launching import Options, build_launch, new_run_id
from .runs import Run
from .store import Store


class Client:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @classmethod
    async def connect(cls, store_dir: str | Path | None = None) -> "Client":
        """To the cluster that TEMPORAL_ADDRESS names, or else to the store's own service."""
        return cls(await connect(Store.locate(Path(store_dir) if store_dir else None)))

    async def start(
        self, bot: str | Path | Compilation, options: Options | None = None, *, run_id: str = ""
    ) -> Run:
        """Locally, the run gets this process's folder and environment."""
        compiled = bot if isinstance(bot, Compilation) else load_program(bot)
        store, local = self.connection.store, self.connection.local
        built = build_launch(
            compiled, options or Options(), store, run_id or new_run_id(), local=local
        )
        return await self.launch(*built)

    async def launch(self, launch: Launch, environment: Environment) -> Run:
        run = self.run(environment.run_id)
        await run.start_execution(environment, launch)
        return run

    def run(self, run_id: str) -> Run:
        return Run(self.connection, run_id)
