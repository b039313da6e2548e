"""Hand values to the shell through variables, which it expands but never parses.

Text that the shell passes on to another interpreter (`sh -c`, `eval`, `python3 -c`, a
here-document for `node`) is parsed again, so there the value is first escaped for that one.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from iterion_temporal.errors import NodeError

from .data import NUMBER, Datum, shell_quote
from .script_values import fill, script_fillings
from .shell_syntax import HOLE, Command, Place, ShellScan, Word

# A program's name, its language, and the options that are followed by program text.
_INTERPRETERS = [
    (re.compile(r"(ba|da|z|k|a)?sh|su|runuser|flock"), "sh", re.compile(r"-[a-zA-Z]*c|--command")),
    (re.compile(r"python[0-9.]*"), "python", re.compile(r"-[a-zA-Z]*c")),
    (re.compile(r"node(js)?"), "node", re.compile(r"-e|-p|-pe|--eval|--print")),
]
_RUNS_ITS_ARGUMENTS = {"eval", "trap", "ssh", "watch"}
_LEADS_A_COMMAND = re.compile(
    r"\w+=.*|[!{]|-.*|[0-9]+[smh]?|if|then|elif|else|while|until|do|time|command|builtin|exec|env"
    r"|sudo|nohup|timeout",
    re.DOTALL,
)
_EVALUATES_NAMES = re.compile(
    r"\(\(|\$\[|\$\{[^}]*[\[!]|\$\{\w+:[^-=+?]|\w\[[^\]\s]*\]\+?=|\s-v\s"
    r"|\[\[.*\s-(eq|ne|lt|le|gt|ge)\s|\b(let|declare|typeset|unset|read|local\s+-)"
)
_ARITHMETIC_TEXT = re.compile(r"[\w\s+*/%(),<>=!&|^~?:#@\[\]-]*")
_HARMLESS = re.compile(r"[\w .,:/@%+=-]*")


def bind_variables(text: str, data: Sequence[Datum]) -> tuple[str, str]:
    """The assignments that must run first, and `text` with a variable in each hole."""
    scan = ShellScan(text)
    # A function that is exported takes its text to another shell, which needs the variables too.
    export = "export " if "export -f" in text else ""
    assignments, fillings = [], []
    for index, (place, words) in enumerate(zip(scan.places, _words(text, scan, data), strict=True)):
        name = f"_iterion_{index}"
        if place.quoting in ("arithmetic", "comment") or not words:
            fillings.append("".join(words))
        elif len(words) > 1:
            assignments.append(f"{name}=({' '.join(map(shell_quote, words))})\n")
            fillings.append(f'"${{{name}[@]}}"')
        else:
            assignments.append(f"{export}{name}={shell_quote(words[0])}\n")
            fillings.append(_READ_VARIABLE[place.quoting] % f"${{{name}}}")
    return "".join(assignments), fill(text, fillings, scan.edits)


_READ_VARIABLE = {
    "bare": '"%s"',
    "single": "'\"%s\"'",
    "ansi": "'\"%s\"$'",
    "double": "%s",
    "default": '"%s"',
    "heredoc": "%s",
}


def _words(text: str, scan: ShellScan, data: Sequence[Datum]) -> list[Sequence[str]]:
    """What each hole is to expand to. Only outside quotes can that be several words, or none."""
    results: list[Sequence[str]] = []
    programs: dict[int, tuple[Word, list[int]]] = {}
    passed_on = []
    evaluates_names = _EVALUATES_NAMES.search(text)
    for index, (place, datum) in enumerate(zip(scan.places, data, strict=True)):
        passed_on.append(_passed_on(place, datum))
        results.append(_expansion(place, passed_on[-1]))
        if evaluates_names and place.quoting != "comment":
            _refuse_subscripts(place, datum)
        if place.word:
            programs.setdefault(id(place.word), (place.word, []))[1].append(index)
    for word, holes in programs.values():
        language = _language_of(word)
        if language == "sh" and word.text.strip() == HOLE and not passed_on[holes[0]].quote:
            continue  # `bash -c {{vars.test_command}}` asks for just that
        if language:
            inner = [passed_on[index] for index in holes]
            for index, filling in zip(holes, _fillings(language, word.text, inner), strict=True):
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
    before = place.word.text.split(HOLE)[place.number] if place.word else ""
    for word in datum.words:
        depth = int(re.search(r"\w\[$", before) is not None)
        start = _ARITHMETIC_TEXT.match(word)
        for bracket in re.findall(r"[][]", start[0] if start else ""):
            depth = max(0, depth + (1 if bracket == "[" else -1))
        if depth and re.search(r"\$[({]|`|[<>]\(", word):
            raise NodeError(
                f"the value of {datum.label} starts like an array subscript with a command in it, "
                "which bash could run where this text does arithmetic or names a variable"
            )


def _language_of(word: Word) -> str:
    """The language in which the command will read `word` as a program, if it will."""
    texts = [each.text for each in word.command.words]
    name_at = len(list(takewhile(_LEADS_A_COMMAND.fullmatch, texts)))
    name = texts[name_at] if name_at < len(texts) else ""
    if word.is_input:
        return _language_of_input(word.command.piped_to if name == "cat" else word.command)
    position = next((i for i, each in enumerate(word.command.words) if each is word), 0)
    if name in _RUNS_ITS_ARGUMENTS and position > name_at:
        return "sh"
    if name in ("echo", "printf"):
        return _language_of_input(word.command.piped_to)
    for index, text in enumerate(texts[: max(0, position - 1)]):
        for program, language, option in _INTERPRETERS:
            if program.fullmatch(text.rpartition("/")[2]):
                options = [i for i in range(index + 1, position) if option.fullmatch(texts[i])]
                if options[:1] == [position - 1]:
                    return language
    return ""


def _language_of_input(command: Command | None) -> str:
    """Set if `command` is an interpreter that was given no other program than its input."""
    texts = [word.text for word in command.words] if command else []
    for index, text in enumerate(texts):
        for program, language, option in _INTERPRETERS:
            if program.fullmatch(text.rpartition("/")[2]):
                rest = list(takewhile(lambda each: each not in ("-", "-s"), texts[index + 1 :]))
                is_option = re.compile(r"-(?!m).*|pipefail|[0-9]").fullmatch
                if all(is_option(each) and not option.fullmatch(each) for each in rest):
                    return language
    return ""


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
            if not _HARMLESS.fullmatch(datum.plain):
                raise NodeError(
                    f"the value of {datum.label} cannot be quoted safely this deep in text for "
                    "another shell; pass it to that shell as an argument or a variable"
                )
            fillings.append(f"'{joined}'" if place.quoting == "bare" else joined)
        elif place.quoting == "bare":
            fillings.append(" ".join(map(shell_quote, words)))
        elif place.quoting == "single":
            fillings.append(shell_quote(joined)[1:-1])
        else:
            fillings.append(f'"{shell_quote(joined)}"')
    return fillings
