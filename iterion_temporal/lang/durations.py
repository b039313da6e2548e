"""Durations as bots and flags write them: `90s`, `1h30m`, `1.5h`."""

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)"
_LONGEST = 2**63 / 1e9  # 292 years, the most that a Temporal timer holds


def parse_duration(text: str) -> float:
    """The seconds that `text` stands for. Raises ValueError."""
    if not re.fullmatch(f"[+-]?(0|({_PART})+)", text):
        raise ValueError(f"'{text}' is not a duration such as 90s, 10m or 1h30m")
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_PART, text))
    if seconds > _LONGEST:
        raise ValueError(f"the duration '{text}' is longer than 292 years")
    return -seconds if text.startswith("-") else seconds


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{n}{unit}" for n, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if n)
