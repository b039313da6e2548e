"""Split a source into tokens.

Each line of code starts with a `line` token whose data is its indentation, and the file ends with
one of -1. Comments and blank lines give nothing. A mark's kind is the mark itself. A `bad` token's
data is a message and a hint, which the parser reports if it cannot pass over the token.
"""

import re

from .diagnostics import Diagnostic, Mistake, error, newer, warning
from .source import Source, Span
from .syntax import Value

MAX_NAME = 1024
MAX_TOKENS = 1_000_000

_TOKEN = re.compile(
    r"""[ \t]*+(?:
      (?P<word>string\[\]|[^\W\d][\w\u0300-\u036f]*+)
    | (?P<mark>->|[-:=,.*\[\]{}()])
    | (?P<end>(?:\#[^\n]*+)?(?:\n|\Z))
    | (?P<quoted>"(?:[^"\\\n]++|\\[\s\S])*+(?P<closed>")?)
    | (?P<raw>`[^`]*+`)
    | (?P<float>[0-9]++\.[0-9]++) | (?P<int>[0-9]++)
    | (?P<bar>\|[ \t]*+(?:\#[^\n]*+)?(?:\n|\Z))
    | (?P<bad>.))""",
    re.VERBOSE,
)
_NO_CODE = r"(?:[ ]*+(?:#[^\n]*+)?\n)*+"
_LINE = re.compile(_NO_CODE + r"(?P<indent>[ \t]*+)(?P<empty>(?:#[^\n]*+)?(?:\n|\Z))?")
_HEADER = re.compile(_NO_CODE + r"(?:dsl[ \t]*:[ \t]*(?P<profile>[0-9]{1,9})\b)?" + _NO_CODE)
_STRICT = re.compile(r"^ *##[ \t]*strict-escape(?:: ?| = )on[ \t]*$", re.MULTILINE)
_FIRST_TEXT = re.compile(r"(?:[ ]*+\n)*+(?P<margin>[ ]*+)")
_STRAY_TEXT = re.compile(
    r"(?:[ \t]*+\n|#[^\n]*+\n)*+(?P<text>[ \t]++[^#\s][^\n]*+)(?:\n(?:[ \t#][^\n]*+)?)*+"
)
_TABBED_HEADER = re.compile(r"\t[ \t]*\w+(?: +\w+)? *: *\n")
_ESCAPES = {'"': '"', "\\": "\\", "n": "\n", "t": "\t", "r": "\r", "0": "\0"}
_BAD_CHARACTERS = {
    "`": ("this string is never closed", "end it with a backtick"),
    "|": ("unexpected '|'", "a '|' block starts right after a colon, with its text below"),
    "/": ("unexpected '/'", "put the value in double quotes; a comment starts with '#'"),
    "\r": ("a carriage return with no line feed", "save the file with LF or CRLF line ends"),
    **dict.fromkeys("'“”‘’«»", ("unexpected quotation mark", 'write strings between plain "…"')),  # noqa: RUF001
}


def tokenize(source: Source, diagnostics: list[Diagnostic]) -> list[Value]:
    """Also sets the source's profile, which decides how its strings and prompts are read."""
    return _Lexer(source, diagnostics).run()


def _match(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str]:
    found = pattern.match(text, position)
    assert found, "these patterns match anywhere"
    return found


class _Lexer:
    def __init__(self, source: Source, diagnostics: list[Diagnostic]) -> None:
        self.source = source
        self.text = source.text
        self.diagnostics = diagnostics
        self.tokens: list[Value] = []
        self.reported: set[str] = set()
        self.decodes = self.read_header()

    def span(self, start: int, end: int) -> Span:
        return Span(self.source, start, end)

    def once(self, diagnostic: Diagnostic) -> None:
        if diagnostic.code not in self.reported:
            self.reported.add(diagnostic.code)
            self.diagnostics.append(diagnostic)

    def read_header(self) -> bool:
        header = _match(_HEADER, self.text, 0)
        self.source.profile = 2 if int(header["profile"] or 1) >= 2 else 1
        if self.source.profile == 2 and (found := _STRICT.search(self.text, 0, header.end())):
            message = "'strict-escape' has no meaning under 'dsl: 2', which always decodes escapes"
            self.once(error("E042", self.span(*found.span()), message, "delete this line"))
        top = "\n".join(self.text[: header.end()].split("\n", 31)[:31])
        return self.source.profile == 2 or bool(_STRICT.search(top))

    def run(self) -> list[Value]:
        position, after_prompt = 0, False
        while position < len(self.text):
            line = _match(_LINE, self.text, position)
            indent, position = line["indent"], line.end()
            if after_prompt and line.start() == line.start("indent") and indent[:1] == "\t":
                indent = ""  # the line that ends a prompt may start with a tab
            if "\t" in indent:
                where = self.span(*line.span("indent"))
                self.once(error("E003", where, "a tab in the indentation", "indent with spaces"))
            after_prompt = False
            if line["empty"] is None:
                first = len(self.tokens)
                width = len(indent.expandtabs())
                self.tokens.append(Value("line", width, self.span(position, position)))
                position = self.code(position)
                if after_prompt := self.opens_prompt(first):
                    position = self.prompt(position, width)
        self.tokens += [Value("line", -1, self.span(len(self.text), len(self.text)))] * 4
        return self.tokens

    def code(self, position: int) -> int:
        """Reads to the end of the line and returns the start of the next."""
        text, source, tokens = self.text, self.source, self.tokens
        while len(tokens) <= MAX_TOKENS:
            found = _TOKEN.match(text, position)
            assert found
            kind, position = found.lastgroup or "", found.end()
            if kind == "end":
                return position
            written, span = found[kind], Span(source, found.start(kind), position)
            if kind == "word":
                tokens.append(Value(kind, written, span))
                if len(written) > MAX_NAME:
                    message = f"a name is longer than {MAX_NAME} characters"
                    self.diagnostics.append(newer("E057", span, message))
            elif kind == "mark":
                tokens.append(Value(written, written, span))
            elif kind == "quoted" and found["closed"]:
                tokens.append(self.quoted(written[1:-1], span))
            elif kind == "raw":
                tokens.append(Value("string", written[1:-1], span))
            elif kind == "bar" and tokens[-1].kind == ":":
                return self.block_text(span)
            else:
                tokens.append(Value(*_number_or_fault(kind, written), span))
                if kind == "bar":
                    return position
        message = f"the file holds more than {MAX_TOKENS:,} words, strings and marks"
        raise Mistake(error("E001", tokens[-1].span, message, "split it into sub-bots"))

    def quoted(self, written: str, span: Span) -> Value:
        value = Value("string", written, span)
        if "\\" not in written:
            return value
        if not self.decodes:
            self.differs(value.place(written.index("\\"), 2), "keeps this backslash as written")
            return value
        changes = []
        for pair in re.finditer(r"(?s)\\(.)", written):
            where = value.place(pair.start(), 2)
            changes.append((*pair.span(), Value("word", _ESCAPES.get(pair[1], pair[0]), where)))
            if pair[1] not in _ESCAPES:
                hint = "double the backslash, or write the string between backticks"
                message = f"unknown escape '\\{pair[1].strip()}'"
                self.diagnostics.append(error("E005", where, message, hint))
        return value.spliced(changes)

    def differs(self, span: Span, how: str) -> None:
        if self.source.profile == 1:
            hint = "start the file with 'dsl: 2' to change that, or with 'dsl: 1' to keep it"
            if not self.tokens[1:] or self.tokens[1].data != "dsl":
                self.once(warning("C144", span, f"a file with no 'dsl:' header {how}", hint))

    def indented_lines(self, position: int, margin: int) -> tuple[list[tuple[int, str]], int]:
        """The offset and text of each line down to the first one left of the margin."""
        lines, spaces = [], " " * margin
        while position < len(self.text):
            end = self.text.find("\n", position)
            end = len(self.text) if end < 0 else end
            line = self.text[position:end]
            if not line.strip(" "):
                lines.append((position, ""))
            elif line.startswith(spaces):
                lines.append((position + margin, line[margin:]))
            else:
                break
            position = end + 1
        return lines, min(position, len(self.text))

    def joined(self, kind: str, lines: list[tuple[int, str]], start: int) -> Value:
        anchors, length = [], 0
        for offset, line in lines:
            anchors.append((length, self.source, offset))
            length += len(line) + 1
        end = lines[-1][0] + len(lines[-1][1]) if lines else start
        return Value(kind, "\n".join(line for _, line in lines), self.span(start, end), anchors)

    def block_text(self, bar: Span) -> int:
        first = _match(_FIRST_TEXT, self.text, bar.end)
        lines, position = self.indented_lines(first.start("margin"), len(first["margin"]))
        value = self.joined("string", lines, bar.start)
        value.data += "\n" if lines else ""
        self.tokens.append(value)
        return position

    def opens_prompt(self, first: int) -> bool:
        line = self.tokens[first + 1 :]
        if len(line) < 3 or line[-1].kind != ":":
            return False
        return line[0].data == "prompt" and line[1].kind == "word"

    def prompt(self, position: int, indent: int) -> int:
        colon = self.tokens[-1].span
        first = _match(_FIRST_TEXT, self.text, position)
        if len(first["margin"]) > indent and first.end() < len(self.text):
            if (
                self.source.profile == 1
                and (comment := self.text.find("#", colon.end, position)) >= 0
            ):
                message = "without 'dsl: 2' a comment cannot follow a prompt's colon"
                where = self.span(comment, position - 1)
                self.diagnostics.append(error("E002", where, message, "move it to the line above"))
            lines, position = self.indented_lines(first.start("margin"), len(first["margin"]))
            while not lines[-1][1]:
                lines.pop()
            if self.source.profile == 1 and (blanks := [at for at, line in lines if not line]):
                self.differs(self.span(blanks[0], blanks[0]), "drops blank lines from prompts")
                lines = [line for line in lines if line[1]]
            self.tokens.append(self.joined("body", lines, lines[0][0]))
        stray = _STRAY_TEXT.match(self.text, position)
        if indent or not stray or _TABBED_HEADER.match(self.text, position):
            return position
        message = "this text is not part of the prompt above"
        hint = "indent every line of a prompt with spaces, at least as far as its first line"
        self.diagnostics.append(error("E001", self.span(*stray.span("text")), message, hint))
        return stray.end()


def _number_or_fault(kind: str, written: str) -> tuple[str, object]:
    if kind == "int" and len(digits := written.lstrip("0")) < 20 and int(digits or 0) < 2**63:
        return kind, int(digits or 0)
    if kind == "float" and float(written) < float("inf"):
        return kind, float(written)
    if kind in ("int", "float"):
        return "bad", ("this number is too large", "whole numbers must fit in 64 bits")
    if kind == "quoted":
        hint = "end it on this line; for several lines use backticks or a '|' block"
        return "bad", ("this string is never closed", hint)
    character = written[0]
    if not character.isprintable() and character != "\r":
        message = f"unexpected invisible character U+{ord(character):04X}"
        return "bad", (message, "delete it, or type a plain space in its place")
    default = (f"unexpected {character!r}", "put a value that holds it in double quotes")
    return "bad", _BAD_CHARACTERS.get(character, default)
