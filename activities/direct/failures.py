"""Sort a provider's errors by what the run should do about them."""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from iterion_temporal.engine import steps
from iterion_temporal.engine.values import as_text
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Json

CONTEXT_LENGTH_EXCEEDED = "CONTEXT_LENGTH_EXCEEDED"

_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|prompt is too long|request_too_large|too many tokens"
    r"|maximum (prompt|model) length|string_above_max_length",
    re.IGNORECASE,
)
_SPENT = re.compile(
    r"insufficient_quota|spend_limit|billing|usage[ _]limit|credit balance", re.IGNORECASE
)
# An error inside a stream has no status of its own.
_STATUS_BY_WORD = {
    "rate_limit": 429,
    "authentication": 401,
    **dict.fromkeys(("invalid", "policy", "image", "data_residency"), 400),
}


class Rejected(NodeError):
    """The provider found fault with the request, and charged nothing for it."""

    def __init__(self, message: str, complaint: str) -> None:
        super().__init__(message)
        self.complaint = complaint


def failure(
    model: str, status: int | None, body: Json, headers: Mapping[str, str] | None = None
) -> NodeError:
    error = body.get("error", body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {"message": error}
    said = as_text(fields.get("message") or error)[:2000]
    kind = " ".join(as_text(fields.get(key)) for key in ("type", "code", "param", "details"))
    message = f"{model} answered {f'HTTP {status}' if status else 'with an error'}: {said}"
    if not status:
        status = next((number for word, number in _STATUS_BY_WORD.items() if word in kind), 500)
    if status == 402 or _SPENT.search(f"{kind} {said}" if status == 400 else kind):
        return NodeError(message, steps.USAGE_WINDOW)
    if status == 429:
        return NodeError(message, steps.RATE_LIMITED, _retry_after(headers or {}))
    if status in (401, 403):
        return NodeError(message, steps.AUTH_FAILED)
    if status == 413 or _TOO_LONG.search(f"{kind} {said}"):
        return NodeError(message, CONTEXT_LENGTH_EXCEEDED)
    if status == 404 or "model_not_found" in kind:
        return NodeError(message, steps.MODEL_UNAVAILABLE)
    if status in (408, 409, 425, 499) or status >= 500:
        return NodeError(message, steps.NETWORK_TRANSIENT, _retry_after(headers or {}))
    return Rejected(message, f"{kind} {said}")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := read()):
                return max(seconds, 0)
    return None
