"""Features that a bot may write but that do nothing here, as phrases for its author."""

from collections.abc import Iterator

from .bot import Bot
from .bundles import Bundle
from .syntax import Item

FOREIGN_BACKENDS = ("pi", "kimi", "grok", "opencode")
SHARED_BUNDLE = "bot://"


def unsupported(bot: Bot, bundle: Bundle | None) -> Iterator[tuple[str, str]]:
    """Each phrase with `ignored`, if a run can do without the feature, or else `refused`."""
    yield from (("ignored", supervisor.label) for supervisor in bot.supervisors.values())
    yield from (("refused", phrase) for phrase in _shared_bundles(bundle))
    owners: dict[tuple[str, str], list[str]] = {}
    for owner in (bot.workflow, *bot.nodes.values()):
        for use in dict.fromkeys(_features(owner)):
            owners.setdefault(use, []).append(owner.label)
    for (handling, feature), labels in owners.items():
        more = f" and {len(labels) - 3} more" if len(labels) > 3 else ""
        yield handling, f"{feature} on {', '.join(labels[:3])}{more}"


def _features(owner: Item) -> Iterator[tuple[str, str]]:
    for item in owner.walk():
        if item.rule.unsupported and (item.items or (item.data and item.data != "off")):
            yield item.rule.unsupported, f"'{item.name}'"
    if owner.get("interaction") == "human_or_host":
        yield "ignored", "the host's answer of 'human_or_host'"
    if (backend := owner.get("backend") or owner.get("default_backend")) in FOREIGN_BACKENDS:
        yield "refused", f"the backend '{backend}'"
    for route in owner["fallbacks"].items:
        if route.get("backend") in FOREIGN_BACKENDS:
            yield "ignored", f"the fallback to '{route.get('backend')}'"
    if owner.get("source").startswith(SHARED_BUNDLE):
        yield "refused", f"the shared bundle '{owner.get('source')}'"


def _shared_bundles(bundle: Bundle | None) -> Iterator[str]:
    if bundle and bundle.manifest:
        yield from (
            f"the manifest's '{key}'"
            for key in ("dependencies", "exports")
            if getattr(bundle.manifest, key)
        )
    if bundle and (bundle.folder / "bots.lock").exists():
        yield "the shared bundles of bots.lock"
