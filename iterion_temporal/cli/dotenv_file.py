"""Add the nearest `.env` file to the environment, without replacing what is set."""

import os

from dotenv import find_dotenv, load_dotenv

from ..errors import IterionError

_added: set[str] = set()


def load_nearest() -> None:
    """Called again from another folder, it first takes back what it had added."""
    while _added:
        del os.environ[_added.pop()]
    path, before = find_dotenv(usecwd=True), set(os.environ)
    try:
        load_dotenv(path, encoding="utf-8-sig", interpolate=False)
    except ValueError as error:
        raise IterionError(f"cannot load {path} as UTF-8 text: {error}") from None
    _added.update(os.environ.keys() - before)
