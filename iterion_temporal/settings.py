"""A project's optional `iterion.toml`: which models it may use, and what they cost."""

import tomllib
from pathlib import Path

from pydantic import NonNegativeFloat, ValidationError

from .errors import BadInput
from .lang.ir import Frozen

SETTINGS_FILE = "iterion.toml"


class Price(Frozen):
    """US dollars per million tokens. Cached tokens cost the same as `input` unless given."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Settings(Frozen):
    """Models are written `provider/model`, and `*` matches anything."""

    allowed_models: tuple[str, ...] | None = None
    prices: dict[str, Price] = {}


def load_settings(folder: str | Path) -> Settings:
    """From the nearest `iterion.toml` in `folder` or above it."""
    start = Path(folder).absolute()
    for place in (start, *start.parents):
        if (path := place / SETTINGS_FILE).is_file():
            try:
                return Settings.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
            except ValidationError as error:
                problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
                raise BadInput(f"{path}: {'; '.join(problems)}") from None
            except (OSError, ValueError) as error:
                raise BadInput(f"cannot read {path}: {error}") from None
    return Settings()
