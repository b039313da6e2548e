"""Swap personal data in a text for tokens, and back. Patterns find it; no model is called."""

import hashlib
import hmac
import re
import secrets
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args

import re2
from filelock import FileLock

from iterion_temporal.engine.values import compact
from iterion_temporal.files import write_durably

from .bench import Bench, ToolError
from .definitions import tool

Category = Literal["secret", "url", "email", "account_number", "phone"]
_TOKEN = re.compile(r"PII_[0-9a-f]{8}")
# Of two matches that start together, the earlier pattern wins.
_PATTERNS: tuple[tuple[Category, float, str], ...] = (
    ("secret", 1.0, r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----"),
    ("secret", 0.95, r"\b(?:sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|xox.-|AIza)[\w-]{16,}"),
    ("secret", 0.95, r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"),
    ("secret", 0.7, r"""(?i)(?:password|secret|token|api_?key)["']?\s*[:=]\s*["']?([^\s"']{8,})"""),
    ("url", 0.9, r"""\bhttps?://[^\s<>"']*[^\s<>"'.,;:!?)]"""),
    ("email", 0.95, r"[\pL\d._%+-]+@[\pL\d-]+(?:\.[\pL\d-]+)+"),
    ("account_number", 0.9, r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b"),
    ("account_number", 0.8, r"\b\d{4}(?:[ -]?\d){9,15}\b"),
    ("phone", 0.8, r"\+\d(?:[ .-]?\(?\d\)?){7,14}"),
    ("phone", 0.6, r"(?:\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}\b|\b0\d(?:[ .-]?\d){8,9}\b"),
)  # fmt: skip


@tool("Replace personal data and credentials in a text with tokens, or only report where they are.")
def privacy_filter(
    bench: Bench,
    text: str,
    mode: Literal["redact", "detect"] = "redact",
    categories: tuple[Category, ...] = (),
    min_score: float = 0.5,
    placeholder_format: str = "{token}",
) -> str:
    vault = _vault(bench)
    key = _key(vault)
    pieces, spans, tokens, position = [], [], {}, 0
    for start, end, category, score in _find(text, categories or get_args(Category), min_score):
        value = text[start:end]
        digest = hmac.new(key, f"{category}:{value}".encode(), hashlib.sha256).hexdigest()
        token = f"PII_{digest[:8]}"
        tokens[token] = (category, value)
        spans.append(
            {"category": category, "start": start, "end": end, "score": score, "hash": digest}
        )
        shown = placeholder_format.replace("{token}", token).replace("{category}", category)
        pieces += [text[position:start], shown]
        position = end
    counts = Counter(span["category"] for span in spans)
    if mode == "detect":
        return compact({"spans": spans, "category_counts": counts})
    for token, (_, value) in tokens.items():
        if not (vault / token).exists():
            write_durably(vault / token, value.encode())
    placeholders = [{"token": token, "category": kind} for token, (kind, _) in tokens.items()]
    redacted = "".join([*pieces, text[position:]])
    return compact({"redacted": redacted, "placeholders": placeholders, "category_counts": counts})


@tool("Put back the values for which privacy_filter gave tokens in this run.")
def privacy_unfilter(
    bench: Bench, text: str, missing_policy: Literal["leave", "error", "remove"] = "leave"
) -> str:
    vault, tokens = _vault(bench), dict.fromkeys(_TOKEN.findall(text))
    values = {t: (vault / t).read_bytes().decode() for t in tokens if (vault / t).exists()}
    missing = [token for token in tokens if token not in values]
    if missing and missing_policy == "error":
        raise ToolError(f"unknown tokens: {', '.join(missing)}")
    unknown = {token: token if missing_policy == "leave" else "" for token in missing}
    restored = _TOKEN.sub(lambda found: values.get(found[0]) or unknown[found[0]], text)
    return compact({"text": restored, "substituted": list(values), "missing": missing})


def _find(
    text: str, categories: tuple[Category, ...], min_score: float
) -> Iterator[tuple[int, int, Category, float]]:
    matches = [
        (found.start(found.lastindex or 0), found.end(), category, score)
        for category, score, pattern in _PATTERNS
        if category in categories and score >= min_score
        for found in re2.finditer(pattern, text)
    ]
    position = 0
    for start, end, category, score in sorted(matches, key=lambda match: match[0]):
        if end > position:
            yield max(start, position), end, category, score
            position = end


def _vault(bench: Bench) -> Path:
    return bench.plan.private / "pii"


def _key(vault: Path) -> bytes:
    """Without a key of the run's own, a phone number could be found from its token by trying."""
    vault.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(vault / "lock"):
        if not (vault / "key").exists():
            write_durably(vault / "key", secrets.token_bytes(32))
    return (vault / "key").read_bytes()
