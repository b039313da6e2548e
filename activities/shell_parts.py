"""Find everything that a shell line would run or open, so that each part can be permitted.

Syntax that is not understood here is never guessed at: the line then has no parts.
"""

import re
from dataclasses import dataclass, field

_VARIABLE = r"""\$(?:\{\w+\}|[\w?]|(?=[\s"]|$))"""
_SUBSTITUTION = r"(?P<substitution>\$\((?!\())|`(?P<ticks>[^`\\]*)`"
_QUOTED = re.compile(rf"""(?P<end>")|{_SUBSTITUTION}|[^"\\$`]+|\\.|{_VARIABLE}""", re.DOTALL)
_PLAIN = re.compile(
    rf"""
      (?P<harmless>\d?>&[\d-](?=[\s;&|)]|$))
    | (?P<group>[<>]?\((?!\())
    | (?P<arrow>&>>?|\d?>>?|<)[ \t]*(?P<file>[\w./+-]+)(?=[ \t\n;&|)]|$)
    | (?P<separator>[;&|\n]) | (?P<end>\)) | (?P<quote>")
    | {_SUBSTITUTION} | {_VARIABLE}
    | \#(?![^\n]*['"\\`])  # a comment could hide a quote, and so the end of its line
    | '[^']*' | \\. | [^'"\\$`;&|\n()<>\#\d]+ | \d
    """,
    re.VERBOSE | re.DOTALL,
)
_LONGEST = 100_000


@dataclass
class Parts:
    commands: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)  # the files of redirections
    writes: list[str] = field(default_factory=list)


def parts_of(line: str) -> Parts | None:
    parts = Parts()
    try:
        if len(line) <= _LONGEST:
            _scan(line, 0, parts, nested=False)
            return parts
    except (ValueError, RecursionError):
        pass
    return None


def _scan(line: str, position: int, parts: Parts, nested: bool) -> int:
    """Read commands up to the end of the line or, if `nested`, past the closing parenthesis."""
    commands, quoted, closed = [""], False, False
    while position < len(line) and not closed:
        if not (token := (_QUOTED if quoted else _PLAIN).match(line, position)):
            raise ValueError(position)
        position = token.end()
        match token.lastgroup:
            case "end" if not quoted:
                closed = True
            case "end" | "quote":
                quoted = not quoted
                commands[-1] += '"'
            case "substitution" | "group":
                position = _scan(line, position, parts, nested=True)
                commands[-1] += "" if token[0] == "(" else line[token.start() : position]
            case "ticks":
                _scan(token["ticks"], 0, parts, nested=False)
                commands[-1] += token[0]
            case "separator":
                commands.append("")
            case "file" if token["file"] != "/dev/null":
                (parts.reads if token["arrow"] == "<" else parts.writes).append(token["file"])
            case None:
                commands[-1] += token[0]
    if quoted or closed != nested:
        raise ValueError(position)
    parts.commands += filter(None, (command.strip(" \t") for command in commands))
    return position
