"""Write a run out as files, with all that a replay needs, and read its histories back."""

import json
import shutil
import tempfile
from pathlib import Path

from google.protobuf import json_format
from temporalio.api.history.v1 import History

from ..blobs import FolderBlobs
from ..converter import data_converter
from ..engine.values import restore
from ..errors import BadInput, IterionError, NodeError
from ..history import Execution
from ..lang.ir import Json
from ..store import run_folder_name
from .record import Record, interactions
from .references import named_by, reach
from .reporting import markdown, report_of


def export(record: Record, folder: Path) -> dict[str, int]:
    """`folder` must be new or empty, and appears whole or not at all. Returns some counts."""
    folder = folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} already holds something; name a new or empty folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as scratch:
        (draft := Path(scratch, "run")).mkdir(mode=0o700)
        try:
            counts = _write_all(record, draft)
        except NodeError as error:
            raise IterionError(str(error)) from None
        if folder.exists():  # it may be someone's current folder, or a mount point
            for entry in draft.iterdir():
                shutil.move(entry, folder)
        else:
            draft.rename(folder)
    return counts


def _write_all(record: Record, folder: Path) -> dict[str, int]:
    def write(name: str, text: str) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n", encoding="utf-8")

    def write_json(name: str, value: Json) -> None:
        write(name, json.dumps(value, indent=2, ensure_ascii=False))

    blobs = record.connection.store.blobs
    events, artifacts = restore(record.events, blobs.get), record.artifacts(record.visits)
    index = {artifact["node_id"]: artifact["version"] for artifact in artifacts}
    write_json("run.json", {"format_version": 1, **record.info.to_json(), "artifact_index": index})
    write("events.jsonl", "\n".join(json.dumps(event, ensure_ascii=False) for event in events))
    write("report.md", markdown(report_of(record)))
    for name in ("artifacts", "interactions", "blobs"):
        (folder / name).mkdir()
    for artifact in artifacts:
        name = f"{run_folder_name(artifact['node_id'])}/{artifact['version']}"
        write_json(f"artifacts/{name}.json", record.whole(artifact))
    for asked in interactions(events):
        name = f"interactions/{run_folder_name(asked['id'])}"
        if (folder / f"{name}.json").exists():  # another branch's, or one that was asked again
            name += f"_{run_folder_name(asked['gate'])}"
        write_json(f"{name}.json", asked)
    named: set[str] = set()
    for number, execution in enumerate(record.executions):
        history = json_format.MessageToDict(History(events=execution.history))
        write(f"histories/{number:04}.json", json.dumps(history))
        named |= named_by(execution.history)
    needed: set[str] = set()
    reach(blobs, named, dict(blobs.listing()), needed)
    for digest in needed:
        (folder / "blobs" / digest).write_bytes(blobs.get(digest))
    return {"events": len(events), "histories": len(record.executions), "blobs": len(needed)}


async def read_export(folder: Path) -> tuple[list[Execution], FolderBlobs]:
    """The run's executions, oldest first."""
    if not (paths := sorted(folder.glob("histories/[0-9]*.json"), key=lambda p: p.name.zfill(20))):
        raise BadInput(f"{folder} has no histories/; `iterion export` writes such a folder")
    blobs, executions = FolderBlobs(folder / "blobs"), list[Execution]()
    path = folder / "run.json"
    try:
        run_id = json.loads(path.read_bytes())["id"]
        for path in paths:
            said = json.loads(path.read_bytes())
            history = json_format.ParseDict(said, History(), ignore_unknown_fields=True)
            executions.append(execution := Execution(run_id, path.stem, data_converter(blobs)))
            for event in history.events:
                await execution.read(event)
            if not execution.input:
                raise ValueError("it holds no history")
    except (ValueError, LookupError, TypeError, json_format.Error, NodeError) as error:
        raise BadInput(f"cannot read {path}: {error}") from None
    return executions, blobs
