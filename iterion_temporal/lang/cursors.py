"""Cursors: dials whose setting selects a text for an agent's prompt."""

from itertools import pairwise

from .diagnostics import Findings, error, quoted
from .syntax import Item

Values = tuple[tuple[str, str], ...]  # name, text
Bands = tuple[tuple[float, float, str], ...]  # low, high, text


def select(values: Values, bands: Bands, setting: str) -> str | None:
    """The text that a value's name, or a number from 0 to 1, stands for."""
    number = _number(setting)
    if number is None:
        return dict(values).get(setting.strip())
    if not 0 <= number <= 1:
        return None
    if count := len(values):
        return values[min(int(number * count), count - 1)][1]
    return next((text for low, high, text in bands if low <= number <= high), None)


def positions(cursor: Item) -> tuple[Values, Bands]:
    values = tuple((value.name, value.data) for value in cursor["values"].items)
    return values, tuple((*_band(band), band.data) for band in cursor["bands"].items)


def cursor_faults(cursor: Item) -> Findings:
    values, bands = cursor["values"].items, cursor["bands"].items
    if bool(values) == bool(bands):
        message = f"{cursor.label} needs exactly one of 'values' and 'bands'"
        yield error("C085", cursor.key.span, message)
    for value in values:
        if not value.data or cursor["values"][value.name] is not value:
            fault = "is repeated" if value.data else "has no text"
            yield error("C085", value.key.span, f"the value {quoted(value.name)} {fault}")
    for band in bands:
        low, high = _band(band)
        if not 0 <= low <= high <= 1:
            hint = 'write "low..high" with 0 <= low <= high <= 1, such as "0..0.4"'
            yield error("C085", band.key.span, f"{quoted(band.name)} is not a band", hint)
    for first, second in pairwise(sorted(bands, key=_band)):
        if _band(second)[0] <= _band(first)[1]:
            message = f"the bands {quoted(first.name)} and {quoted(second.name)} overlap"
            yield error("C085", second.key.span, message, "both ends of a band belong to it")


def _band(band: Item) -> tuple[float, float]:
    low, _, high = map(_number, band.name.partition(".."))
    return (-1, -1) if low is None or high is None else (low, high)


def _number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None
