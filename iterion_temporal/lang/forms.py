"""The vocabulary in which `grammar.py` and `node_grammar.py` describe the language."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Form = Literal[
    "string",  # a string, or one bare word
    "template",  # a string with `{{…}}` references
    "expression",
    "prompt",  # a prompt's name, or its text in quotes
    "name",  # a bare word
    "node",  # a name that may hold dots, as those of a group's members do
    "word",  # one of `words`, bare or quoted
    "int",
    "number",
    "bool",
    "literal",  # a string, a number, true or false
    "scalar",  # a literal or a bare word, read as text
    "token",  # a string, or anything written without a space: `30s`, `vendor.thing.verb`
    "json",  # one line of JSON
    "type",  # one of `words`, then `[enum: …]`
    "variable",  # a type, `[enum: …]`, `[matching: …]`, then `= literal`
    "strings",  # `["a", "b"]`, or `- item` lines
    "texts",  # the same, with optional commas
    "names",  # `[bash, mcp.files.*]`, or `- item` lines
    "needs",  # one name, or a list of names
    "capacity",  # a number, or a list of strings
    "map",  # `{ key: value }`, or a block
    "with",  # `{ key: value }` with no colon before it
    "block",
]
Namespace = Literal["", "node", "prompt", "schema", "mcp_server", "resource", "contract", "group"]


@dataclass(frozen=True, slots=True)
class Property:
    form: Form
    doc: str
    words: tuple[str, ...] = ()  # the values allowed
    bounds: tuple[int, int] | None = None
    # Reports a value outside `words` or `bounds`; the parser does it if this is an E-code.
    # Empty if the words are only offered, or a check of its own reads them.
    code: str = ""
    any_case: bool = False
    newer: bool = False  # iterion 0.20 takes any word here
    refers: Namespace = ""
    body: "Body | None" = None  # what may be indented below, after the value or in its place
    bare: bool = False  # `name:` alone is complete
    unsupported: Literal["", "ignored", "refused"] = ""  # unless it is off or empty


@dataclass(frozen=True, slots=True)
class Body:
    properties: Mapping[str, Property] = field(default_factory=dict)
    entries: Property | None = None  # the form of items whose names the author chooses
    quoted_keys: bool = False
    edges: bool = False


def block(doc: str, properties: Mapping[str, Property]) -> Property:
    return Property("block", doc, body=Body(properties))


def table(doc: str, entries: Property, quoted_keys: bool = False) -> Property:
    return Property("block", doc, body=Body(entries=entries, quoted_keys=quoted_keys))


def choice(doc: str, words: str, code: str = "E020") -> Property:
    return Property("word", doc, tuple(words.split()), code=code)
