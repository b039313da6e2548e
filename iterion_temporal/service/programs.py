"""Programs from conda-forge, installed once into the user's cache."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import platformdirs

from ..errors import IterionError
from .daemon import locked

TEMPORAL_VERSION = "1.7.0"


def find_temporal() -> str:
    found = shutil.which("temporal") or install("temporalio-cli", TEMPORAL_VERSION, "temporal")
    return str(Path(found).absolute())


def install(package: str, version: str, program: str) -> Path:
    """The path of `program`. Call it outside any running event loop."""
    cache = platformdirs.user_cache_path("iterion-temporal", ensure_exists=True)
    prefix = cache / f"{package}-{version}"
    path, complete = prefix / "bin" / program, prefix / ".complete"
    with locked(cache / f"{package}.lock"):
        if not (complete.exists() and path.exists()):
            print(f"Fetching {package} {version} into {cache} (once)", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(_fetch(f"{package}=={version}", prefix))
            except Exception as error:  # rattler's errors have no common base
                raise IterionError(
                    f"cannot fetch {package} from conda-forge: {error}\n"
                    f"  hint: try again when online, or install `{program}` on your PATH"
                ) from error
            complete.touch()
    return path


async def _fetch(spec: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect()
    )
    # On the prefix's file system, so that files are linked and only one copy remains.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as packages:
        await rattler.install(records, prefix, cache_dir=Path(packages), show_progress=False)
