"""Split a template into its literal text and its `{{…}}` references."""

from dataclasses import dataclass
from functools import lru_cache

NAMESPACES = (
    "vars", "input", "outputs", "artifacts", "attachments", "secrets", "loop", "run", "each",
)  # fmt: skip
LITERAL_BRACES = '{{"{{"}}'

Path = tuple[str, ...]


class TemplateError(ValueError):
    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


@dataclass(frozen=True, slots=True)
class Reference:
    path: Path
    raw: bool  # written `{{!…}}`
    text: str  # as written, braces included
    offset: int


Template = tuple[str | Reference, ...]


@lru_cache(maxsize=4096)
def parse_template(source: str) -> Template:
    parts: list[str | Reference] = []
    position = 0
    while (start := source.find("{{", position)) >= 0:
        parts.append(source[position:start])
        if source.startswith(LITERAL_BRACES, start):
            parts.append("{{")
            position = start + len(LITERAL_BRACES)
            continue
        position = source.find("}}", start + 2) + 2
        if position < 2:
            raise TemplateError("'{{' is never closed by '}}'", start)
        parts.append(_reference(source[start:position], start))
    parts.append(source[position:])
    return tuple(part for part in parts if part)


def references(source: str) -> list[Reference]:
    return [part for part in parse_template(source) if isinstance(part, Reference)]


def sole_reference(source: str) -> Reference | None:
    """The reference, if the template is exactly one. Such a value keeps its JSON type."""
    parts = parse_template(source)
    return parts[0] if len(parts) == 1 and isinstance(parts[0], Reference) else None


def _reference(text: str, offset: int) -> Reference:
    inside = text[2:-2].strip()
    path = tuple(inside.removeprefix("!").strip().split("."))
    shown = text if len(text) <= 60 else text[:57] + "..."
    if "{{" in inside:
        raise TemplateError(f"'{{{{' inside the reference {shown}", offset)
    if len(path) < 2:
        raise TemplateError(f"the reference {shown} needs a namespace and a name", offset)
    if path[0] not in NAMESPACES:
        raise TemplateError(f"unknown namespace '{path[0]}' in {shown}", offset)
    return Reference(path, inside.startswith("!"), text, offset)
