"""Turn a tool node's text into a program: first `${NAME}`, then references, and secrets last."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from iterion_temporal.engine.render import MAX_TEXT, resolve
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import JsonObject, Program, Tool
from iterion_temporal.lang.templates import Reference, parse_template
from iterion_temporal.secrets import Secrets, Sink

from .data import Datum
from .shell_syntax import HOLE

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class Source:
    """Program text, with values that are to stay data."""

    language: str  # a script's, or "command"
    parts: tuple[str | Datum, ...]

    @property
    def shown(self) -> str:
        """For people and models to read; never run."""
        return "".join(part if isinstance(part, str) else part.pasted for part in self.parts)

    def revealed(self, secrets: Secrets, sink: Sink) -> tuple[str, list[Datum]]:
        """The text with a hole for each value. A placeholder in the text is a value too."""
        pieces, data = [], []
        for part in self.parts:
            if isinstance(part, Datum):
                pieces.append(HOLE)
                data.append(part)
            elif HOLE in part:
                raise NodeError("a command or script cannot contain a NUL byte")
            else:
                pieces.append(secrets.placeholders.sub(HOLE, part))
                data += [Datum(mark, mark, (mark,)) for mark in secrets.placeholders.findall(part)]
        for index, datum in enumerate(data):
            value, words = secrets.reveal([datum.value, datum.words], sink)
            data[index] = replace(datum, value=value, words=tuple(words))
        return "".join(pieces), data


def render(
    template: str,
    language: str,
    scope: JsonObject,
    env: Mapping[str, str],
    node: Tool,
    program: Program,
) -> Source:
    parts = parse_template(template)
    if any(HOLE in part for part in parts if isinstance(part, str)):
        raise NodeError("a command or script cannot contain a NUL byte")
    # References are numbered while variables expand, since a default may enclose one.
    text = "".join(p if isinstance(p, str) else f"{HOLE}{i}{HOLE}" for i, p in enumerate(parts))
    if node.expand_env:
        text = _VARIABLE.sub(lambda m: env.get(m[1], m[0] if m[2] is None else m[2]), text)
    rendered: list[str | Datum] = []
    length = 0
    for index, piece in enumerate(text.split(HOLE)):
        reference = parts[int(piece)] if index % 2 else None
        if not isinstance(reference, Reference):
            rendered.append(piece)
            continue
        value = resolve(reference, scope)
        if reference.raw or language != "command":
            datum = Datum.for_script(reference.text, value)
        else:
            as_json = program.dsl == 2 and _declared_type(reference, node, program) == "json"
            datum = Datum.for_command(reference.text, value, as_json)
        rendered.append(datum.plain if reference.raw else datum)
        if (length := length + sum(map(len, datum.words))) > MAX_TEXT:
            raise NodeError(f"{reference.text} takes the text past {MAX_TEXT >> 20} MiB")
    return Source(language, tuple(rendered))


def _declared_type(reference: Reference, node: Tool, program: Program) -> str:
    match reference.path:
        case ("vars", name) if name in program.vars:
            return program.vars[name].type
        case ("input", name):
            schema = node.input
        case ("outputs", source, name) if source in program.nodes:
            schema = program.nodes[source].output
        case _:
            return ""
    return next((field.type for field in program.schemas.get(schema, ()) if field.name == name), "")
