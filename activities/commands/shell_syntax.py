"""Find how the shell would read each place in a text where a value is to go.

Values travel in variables, so a misreading here can garble a value but not execute it.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

HOLE = "\0"  # marks each place; no script can contain one
EXPANSION, PIPED_FILE = "$_", "/dev/fd/_"  # what a word has for `$(…)` or `${…}`, and for `<(…)`

Quoting = Literal[
    "bare", "single", "ansi", "double", "default", "heredoc", "arithmetic", "comment", "delimiter"
]  # fmt: skip

_BREAKS = " \t\n;&|<>()"
_DELIMITER = re.compile(r"""[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()])+)""")
_PARAMETER = re.compile(r"[#!]?(?:\w+|.)(?:\[[^\]\0]*\])?(:?[-=+?]|:)?", re.DOTALL)
_PIPE = re.compile(r"\|&?[ \t]*")
_ORDINARY = re.compile(r"[\w,.:=/+-]+|.", re.DOTALL)
_SPECIAL_IN_HEREDOC = re.compile(r"[\\$`]")


@dataclass(eq=False)
class Word:
    """An argument or a here-document, as its command gets it."""

    command: "Command"
    is_input: bool = False  # a here-document or here-string
    pieces: list[str] = field(default_factory=list)

    @cached_property
    def text(self) -> str:
        return "".join(self.pieces)


@dataclass(eq=False)
class Command:
    """One without words stands for a group: `{ …; }`, `( … )` or the body of a loop."""

    printed_to: "Command | Word | None" = None  # by a pipe, a group or a substitution
    words: list[Word] = field(default_factory=list)


@dataclass(frozen=True)
class Place:
    quoting: Quoting
    word: Word | None = None
    # False inside backticks or a here-document, or after a `\` or `$`: quotes do not protect there.
    plainly_quoted: bool = True


@dataclass
class _Heredoc:
    word: Word
    start: int  # of the delimiter
    end: int
    strip_tabs: bool


class ShellScan:
    """`places` follows the holes in order. `edits` make the text around them expand variables."""

    def __init__(self, text: str) -> None:
        self.places: list[Place] = []
        self.edits: dict[int, str] = {}  # offset -> what stands for that character
        self._text, self._at, self._end = text, 0, len(text)
        self._heredocs: list[_Heredoc] = []
        self._subshells: set[int] = set()  # where `((` proved not to be arithmetic
        self._enclosed = 0
        self._commands("", None)

    def _peek(self, *texts: str) -> bool:
        return self._text.startswith(texts, self._at, self._end)

    def _take(self, text: str) -> bool:
        found = self._peek(text)
        self._at += found * len(text)
        return found

    def _copy(self, word: Word | None, quoting: Quoting) -> None:
        """Pass a run of ordinary characters, or any other one, on to `word`."""
        found = _ORDINARY.match(self._text, self._at, self._end)
        assert found
        if found[0] == HOLE:
            plainly_quoted = not self._enclosed and self._at - 1 not in self.edits
            self.places.append(Place(quoting, word, plainly_quoted))
        self._at = found.end()
        if word:
            word.pieces.append(found[0])

    def _skip_to(self, end: int, quoting: Quoting) -> None:
        self.places += [Place(quoting)] * self._text.count(HOLE, self._at, end)
        self._at = end

    def _commands(self, closer: str, printed_to: Word | None) -> None:
        groups = [Command(printed_to)]
        command, depth, cases, redirection = Command(groups[0]), 0, 0, ""
        while self._at < self._end:
            if closer and self._peek(closer) and (closer == "`" or not (depth or cases)):
                self._at += 1
                return
            if self._take(" ") or self._take("\t") or self._take("\\\n"):
                continue
            if self._peek("#"):
                stop = re.compile("[\n`]" if closer == "`" else "\n").search(self._text, self._at)
                self._skip_to(min(stop.start(), self._end) if stop else self._end, "comment")
            elif self._peek("((") and self._arithmetic("(("):
                continue
            elif self._take("<(") or self._take(">("):
                word = Word(command, is_input=bool(redirection), pieces=[PIPED_FILE])
                command.words += [] if redirection else [word]
                redirection = ""
                self._commands(")", word)
            elif self._take("<<<"):
                redirection = "<<<"
            elif self._take("<<"):
                self._announce_heredoc(command)
            elif any(self._take(sign) for sign in (">&", "<&", "&>", ">|", ">", "<")):
                redirection = ">"
            elif self._take("||"):
                command = Command(groups[-1])
            elif pipe := _PIPE.match(self._text, self._at, self._end):
                self._at = pipe.end()
                if self._take("\n"):
                    self._read_heredocs()
                command.printed_to = command = Command(groups[-1])
            elif self._peek(*_BREAKS):
                sign = self._text[self._at]
                self._at += 1
                depth = max(0, depth + (sign == "(") - (sign == ")"))
                if sign == "(":
                    groups.append(Command(groups[-1]))
                elif sign == "\n":
                    self._read_heredocs()
                command = groups.pop() if sign == ")" and groups[1:] else Command(groups[-1])
            else:
                word = Word(command, is_input=redirection == "<<<")
                self._word(word, closer)
                keyword = ""
                if not redirection:
                    if all(w.text in ("then", "else", "do", "{") for w in command.words[-1:]):
                        keyword = word.text
                    command.words.append(word)
                cases, redirection = max(0, cases + (keyword == "case") - (keyword == "esac")), ""
                if keyword in ("{", "do"):
                    groups.append(Command(groups[-1]))
                    command.printed_to = groups[-1]
                elif keyword in ("}", "done") and groups[1:]:
                    command = groups.pop()

    def _word(self, word: Word, closer: str) -> None:
        while self._at < self._end and not self._peek(*_BREAKS, *closer):
            self._unquoted(word)

    def _unquoted(self, word: Word | None) -> None:
        if self._take("'"):
            while self._at < self._end and not self._take("'"):
                self._copy(word, "single")
        elif self._take("$'"):
            while self._at < self._end and not self._take("'"):
                if not self._escape(word, "\\'\""):
                    self._copy(word, "ansi")
        elif self._take('"') or self._take('$"'):
            self._expanding(word, "double", '"')
        elif not self._escape(word, None) and not self._expansion(word, quoted=False):
            self._copy(word, "bare")

    def _expanding(self, word: Word | None, quoting: Quoting, closer: str) -> None:
        while self._at < self._end and not (closer and self._take(closer)):
            if quoting == "default" and self._take('"'):
                self._expanding(word, "double", '"')
            elif not self._escape(word, "\\$`\n" + closer) and not self._expansion(word, True):
                self._copy(word, quoting)

    def _escape(self, word: Word | None, escapable: str | None) -> bool:
        if not self._peek("\\") or self._at + 1 >= self._end:
            return False
        following = self._text[self._at + 1]
        if following == HOLE:
            self.edits[self._at] = "\\\\"  # or it would escape the start of what we put there
            return False
        if word and following != "\n":
            is_escape = escapable is None or following in escapable
            word.pieces.append(following if is_escape else "\\" + following)
        self._at += 2
        return True

    def _expansion(self, word: Word | None, quoted: bool) -> bool:
        if not self._peek("$", "`"):
            return False
        if self._peek("$" + HOLE):
            self.edits[self._at] = "\\$" if quoted else ""
            self._at += 1
        elif (self._peek("$((") and self._arithmetic("$((")) or self._take("$$"):
            pass
        elif self._take("$["):
            self._expanding(None, "arithmetic", "]")
        elif self._take("$("):
            self._commands(")", word)
        elif self._take("`"):
            self._enclosed += 1
            self._commands("`", word)
            self._enclosed -= 1
        elif self._take("${"):
            self._parameter(quoted)
        else:
            return False
        if word:
            word.pieces.append(EXPANSION)
        return True

    def _parameter(self, quoted: bool) -> None:
        head = _PARAMETER.match(self._text, self._at, self._end)
        operator = head[1] if head else ""
        if head and HOLE not in head[0]:
            self._at = head.end()
        if operator == ":":
            self._expanding(None, "arithmetic", "}")
        elif operator and quoted:
            self._expanding(None, "default", "}")
        else:
            while self._at < self._end and not self._take("}"):
                self._unquoted(None)

    def _arithmetic(self, opener: str) -> bool:
        """False, with nothing consumed, if it is really a subshell inside another."""
        if self._at in self._subshells:
            return False
        start, places, depth = self._at, len(self.places), 0
        self._at += len(opener)
        while self._at < self._end and (depth or not self._peek(")")):
            depth += self._peek("(") - self._peek(")")
            if not self._expansion(None, quoted=True):
                self._copy(None, "arithmetic")
        if self._take("))"):
            return True
        self._at = start
        self._subshells.add(start)
        del self.places[places:]
        return False

    def _announce_heredoc(self, command: Command) -> None:
        strip_tabs = self._take("-")
        if found := _DELIMITER.match(self._text, self._at, self._end):
            word = Word(command, is_input=True)
            self._heredocs.append(_Heredoc(word, found.start(1), found.end(), strip_tabs))
            self._skip_to(found.end(), "delimiter")

    def _read_heredocs(self) -> None:
        heredocs, self._heredocs = self._heredocs, []
        for heredoc in heredocs:
            written = self._text[heredoc.start : heredoc.end]
            delimiter = re.sub(r"""['"\\]""", "", written)
            indent = r"\t*" if heredoc.strip_tabs else ""
            closing = re.compile(rf"^{indent}({re.escape(delimiter)})$", re.MULTILINE)
            found = closing.search(self._text, self._at, self._end)
            outer_end, self._end = self._end, found.start() if found else self._end
            if written == delimiter:
                self._enclosed += 1
                self._expanding(heredoc.word, "heredoc", "")
                self._enclosed -= 1
            elif HOLE in self._text[self._at : self._end]:
                self._unquote_heredoc(heredoc, found)
            self._end, self._at = outer_end, found.end() if found else outer_end
            self._take("\n")

    def _unquote_heredoc(self, heredoc: _Heredoc, closing: re.Match[str] | None) -> None:
        """A quoted here-document expands nothing, so it becomes a plain one with escaped text."""
        for start, end in [(heredoc.start, heredoc.end), *([closing.span(1)] if closing else [])]:
            self.edits |= dict.fromkeys(range(start, end), "")
            self.edits[start] = f"ITERION_END_{heredoc.start}"
        for special in _SPECIAL_IN_HEREDOC.finditer(self._text, self._at, self._end):
            self.edits[special.start()] = "\\" + special[0]
        while self._at < self._end:
            self._copy(heredoc.word, "heredoc")
