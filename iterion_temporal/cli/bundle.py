"""`iterion bundle init` and `iterion bundle pack`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..errors import IterionError
from ..packing import pack_bundle, starter_files
from .output import emit, titled

bundle = typer.Typer(help="Start a bundle, or pack one into a .botz file.", no_args_is_help=True)
Folder = Annotated[Path, typer.Argument(help="The bundle's folder.")]


@bundle.command()
def init(folder: Folder) -> None:
    """Write a small working bundle. Files that exist are kept."""
    folder = folder.resolve()
    files = starter_files(folder.name)
    skipped = [name for name in files if (folder / name).exists()]
    created = [name for name in files if name not in skipped]
    for name in created:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(files[name], encoding="utf-8")
    emit(
        {"dir": str(folder), "files_created": created, "files_skipped": skipped},
        titled(
            "Bundle", {"Folder": folder, "Created": ", ".join(created), "Kept": ", ".join(skipped)}
        ),
    )


@bundle.command()
def pack(
    folder: Folder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: FOLDER.botz")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
) -> None:
    """Pack a folder into one file. The same content always gives the same bytes."""
    output = (output or Path(f"{folder.resolve()}.botz")).absolute()
    if output.exists() and not force:
        raise IterionError(f"{output} exists; --force replaces it")
    packed = pack_bundle(folder, output)
    rows = {
        "Output": packed.output,
        "Hash": packed.hash,
        "Entries": packed.entries,
        "Bytes": f"{packed.bytes_in:,} packed into {packed.bytes_out:,}",
    }
    emit(asdict(packed), titled("Bundle", rows))
