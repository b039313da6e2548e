"""Hand values to the shell through variables, which it expands but never parses.

Text that the shell passes on to another interpreter (`sh -c`, `eval`, `python3 -c`, a
here-document for `node`) is parsed again, so there the value is first escaped for that one.
"""

import re
from collections.abc import Sequence

from iterion_temporal.errors import NodeError

from .data import NUMBER, Datum, shell_quote
from .inner_programs import InnerProgram, program_with
from .script_values import fill, script_fillings
from .shell_syntax import HOLE, Place, ShellScan, Word

_READ_VARIABLE = {
    "bare": '"%s"',
    "single": "'\"%s\"'",
    "ansi": "'\"%s\"$'",
    "double": "%s",
    "default": '"%s"',
    "heredoc": "%s",
}
_MANY_QUOTES = 1000  # bash takes quadratic time over a word made of many quoted pieces
_EVALUATES_NAMES = re.compile(
    r"\(\(|\$\[|\$\{[^}]*[\[!]|\$\{\w+:[^-=+?]|\w\[[^\]\s]*\]\+?=|\s-v\s"
    r"|\[\[.*\s-(eq|ne|lt|le|gt|ge)\s|\b(let|declare|typeset|unset|read|local\s+-)"
)
_ARITHMETIC_TEXT = re.compile(r"[\w\s+*/%(),<>=!&|^~?:#@\[\]-]*")
_HARMLESS = re.compile(r"[\w .,:/@+=-]*")


def bind_variables(text: str, data: Sequence[Datum], prelude: str) -> tuple[str, dict[str, str]]:
    """`text` with a variable in each hole, and the files that set them: `prelude` runs first."""
    files: dict[str, str] = {}

    def literal(word: str) -> str:
        if word.count("'") < _MANY_QUOTES:
            return shell_quote(word)
        file, body = f"{prelude}{len(files)}", word.rstrip("\n")
        files[file] = body
        return f'"$(command -p cat {shell_quote(file)})"{shell_quote(word[len(body) :])}'

    scan = ShellScan(text)
    # A function that is exported takes its text to another shell, which needs the variables too.
    export = "export " if "export -f" in text else ""
    assignments, fillings = [], []
    for index, (place, words) in enumerate(zip(scan.places, _words(text, scan, data), strict=True)):
        name = f"_iterion_{index}"
        if place.quoting in ("arithmetic", "comment") or not words:
            fillings.append("".join(words))
        elif len(words) > 1:
            assignments.append(f"{name}=({' '.join(map(literal, words))})\n")
            fillings.append(f'"${{{name}[@]}}"')
        else:
            assignments.append(f"{export}{name}={literal(words[0])}\n")
            fillings.append(_READ_VARIABLE[place.quoting] % f"${{{name}}}")
    return fill(text, fillings, scan.edits), {**files, prelude: "".join(assignments)}


def _words(text: str, scan: ShellScan, data: Sequence[Datum]) -> list[Sequence[str]]:
    """What each hole is to expand to. Only outside quotes can that be several words, or none."""
    passed_on = [_passed_on(place, datum) for place, datum in zip(scan.places, data, strict=True)]
    results = [_expansion(*pair) for pair in zip(scan.places, passed_on, strict=True)]
    evaluates_names = _EVALUATES_NAMES.search(text)
    programs: dict[Word, tuple[InnerProgram, list[int]]] = {}
    for index, place in enumerate(scan.places):
        if evaluates_names and place.quoting != "comment":
            _refuse_subscripts(place, data[index])
        if place.word and (program := program_with(place.word)):
            programs.setdefault(program.words[0], (program, []))[1].append(index)
    for program, holes in programs.values():
        inner = [passed_on[index] for index in holes]
        if program.is_one_value and not inner[0].quote:
            continue  # `bash -c {{vars.test_command}}` asks for just that
        if program.printed or not program.direct:
            for datum in inner:
                _require_harmless(datum)
            continue
        inner_text = " ".join(word.text for word in program.words)
        for index, filling in zip(
            holes, _fillings(program.language, inner_text, inner), strict=True
        ):
            results[index] = [filling]
    return results


def _passed_on(place: Place, datum: Datum) -> Datum:
    """`datum` as the command gets it: without its quotes, if the shell would have eaten them."""
    around = {"single": "'", "ansi": "'", "double": '"', "default": '"', "heredoc": "<<"}
    return datum.unquoted() if around.get(place.quoting, datum.quote) == datum.quote else datum


def _expansion(place: Place, datum: Datum) -> Sequence[str]:
    if place.quoting == "comment":
        return ["_"]
    if place.quoting == "delimiter":
        raise NodeError(f"{datum.label} cannot name the end of a here-document")
    if any(HOLE in word for word in datum.words):
        raise NodeError(f"the value of {datum.label} has a NUL byte, which a shell cannot hold")
    if place.quoting == "arithmetic" and not NUMBER.fullmatch(datum.plain):
        raise NodeError(f"{datum.label} stands in shell arithmetic, and its value is not a number")
    return datum.words if place.quoting == "bare" else [datum.pasted]


def _refuse_subscripts(place: Place, datum: Datum) -> None:
    """bash runs the command in `a[$(…)]` whenever it takes a value for a number or a name."""
    in_subscript = bool(place.word and re.search(r"\w\[\0", place.word.text))
    for word in datum.words:
        depth = int(in_subscript)
        start = _ARITHMETIC_TEXT.match(word)
        for bracket in re.findall(r"[][]", start[0] if start else ""):
            depth = max(0, depth + (1 if bracket == "[" else -1))
        if depth and re.search(r"\$[({]|`|[<>]\(", word):
            raise NodeError(
                f"the value of {datum.label} starts like an array subscript with a command in it, "
                "which bash could run where this text does arithmetic or names a variable"
            )


def _fillings(language: str, text: str, data: Sequence[Datum]) -> list[str]:
    """For a program that may run where our variables are not, such as behind `sudo` or `ssh`."""
    if language != "sh":
        return script_fillings(language, text, data)
    scan = ShellScan(text)
    fillings = []
    for place, datum, words in zip(scan.places, data, _words(text, scan, data), strict=True):
        joined = " ".join(words)
        if place.quoting in ("arithmetic", "comment"):
            fillings.append(joined)
        elif not place.plainly_quoted or place.quoting in ("ansi", "default", "heredoc"):
            _require_harmless(datum)
            fillings.append(f"'{joined}'" if place.quoting == "bare" else joined)
        elif place.quoting == "bare":
            fillings.append(" ".join(map(shell_quote, words)))
        elif place.quoting == "single":
            fillings.append(shell_quote(joined)[1:-1])
        else:
            fillings.append(f'"{shell_quote(joined)}"')
    return fillings


def _require_harmless(datum: Datum) -> None:
    if not _HARMLESS.fullmatch(datum.plain):
        raise NodeError(
            f"the value of {datum.label} cannot be quoted safely at this place in text for another "
            "interpreter; pass it to that one as an argument or in a variable"
        )
