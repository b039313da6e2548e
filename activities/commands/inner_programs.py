"""Recognise the words of a shell command that another interpreter will read as a program."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from .shell_syntax import EXPANSION, HOLE, PIPED_FILE, Command, Word

# A program's name, its language, and the options that are followed by program text.
_INTERPRETERS = [
    (
        re.compile(r"(ba|da|z|k|a)?sh|su|runuser|flock|\$SHELL|\$BASH"),
        "sh",
        re.compile(r"-[a-zA-Z]*c|--command"),
    ),
    (re.compile(r"python[0-9.]*|\$PY(THON)?"), "python", re.compile(r"-[a-zA-Z]*c")),
    (re.compile(r"node(js)?"), "node", re.compile(r"-e|-p|-pe|--eval|--print")),
]
_LEADS_A_COMMAND = re.compile(
    r"\w+=.*|[!{]|-.*|[0-9]+[smh]?|if|then|elif|else|while|until|do|time|command|builtin|exec|env"
    r"|sudo|nice|nohup|setsid|stdbuf|timeout",
    re.DOTALL,
)
_LAUNCHERS = {"ssh", "docker", "podman", "kubectl", "uv", "poetry", "devbox"}
_SSH_OPTION_WITH_VALUE = re.compile(r"-[a-zA-Z0-9]*[BbcDEeFIiJLlmOoPpQRSWw]")
_IS_NO_SCRIPT_NAME = re.compile(r"-(?!m).*|pipefail|ignore|[0-9]|/dev/stdin")
_PRINTS_ARGUMENTS = {"echo", "printf", "basename", "dirname", "realpath"}
_COPIES_INPUT = {"", "cat", "tee"}
_FILTERS_INPUT = {"head", "tail", "tr", "cut", "sort"}
_ADDS_NO_TEXT = re.compile(r"-[neE]+|--|%s(\\n)?")


class InnerProgram(NamedTuple):
    language: str
    words: list[Word]  # joined by spaces, they are its text
    direct: bool = True  # they are the whole program, and no filter changes them
    printed: bool = False  # by `echo` or the like, which may act on backslashes

    @property
    def is_one_value(self) -> bool:
        texts = (word.text for word in self.words)
        text = "".join(text for text in texts if not _ADDS_NO_TEXT.fullmatch(text))
        return self.direct and text.strip() == HOLE


def program_with(word: Word) -> InnerProgram | None:
    command = word.command
    name, *arguments = _from_name(command)
    language, words, direct, printed = "sh", [word], True, False
    if word.is_input:
        language, direct = _reader_of(command)
    elif name.text in _PRINTS_ARGUMENTS:
        language, direct = _reader_of(command.printed_to)
        words, printed = arguments, True
    elif name.text == "eval":
        words = arguments
    elif name.text == "trap":
        words = arguments[:1]
    elif name.text == "ssh":
        words = _remote_command(arguments)
    elif word.text == PIPED_FILE:
        before = command.words[: command.words.index(word)]
        is_data = any(each.text in ("-", "-s") for each in before)  # the program is on stdin
        language = "" if is_data else _language_of_input(Command(words=before))
    else:
        language = _language_of_argument(word)
    return InnerProgram(language, words, direct, printed) if language and word in words else None


def _reader_of(target: Command | Word | None) -> tuple[str, bool]:
    """The language in which text sent to `target` is read, and whether it gets there directly."""
    direct = True
    while isinstance(target, Command):
        name = _from_name(target)[0].text
        if name not in _COPIES_INPUT | _FILTERS_INPUT:
            return _language_of_input(target), direct
        target, direct = target.printed_to, direct and name in _COPIES_INPUT
    if not (program := target and program_with(target)):
        return "", False
    is_whole = [word.text for word in program.words] in ([EXPANSION], [PIPED_FILE])
    return program.language, direct and is_whole and program.direct and not program.printed


def _from_name(command: Command) -> list[Word]:
    leading = takewhile(lambda each: _LEADS_A_COMMAND.fullmatch(each.text), command.words)
    return command.words[len(list(leading)) :] or [Word(command)]


def _interpreters_in(command: Command) -> Iterator[tuple[str, re.Pattern[str], list[Word]]]:
    """Anywhere in it, so that `docker exec box sh -c …` counts. With the words after each."""
    for index, word in enumerate(command.words):
        for name, language, option in _INTERPRETERS:
            if name.fullmatch(word.text.rpartition("/")[2]):
                yield language, option, command.words[index + 1 :]


def _language_of_argument(word: Word) -> str:
    for language, option, arguments in _interpreters_in(word.command):
        rest = [each for each in arguments if each.text != "--"]
        first = next((i for i, each in enumerate(rest) if option.fullmatch(each.text)), len(rest))
        # `python3 tool.py -c X` gives the option to the script.
        has_script = any(re.search(r"\.(py|[cm]?js|sh)$|^-m$", each.text) for each in rest[:first])
        operands = (each for each in rest[first + 1 :] if not re.fullmatch(r"-\w+", each.text))
        if next(operands, None) is word and not has_script:
            return language
    return ""


def _language_of_input(command: Command) -> str:
    """Set if `command` is an interpreter that was given no other program than its input."""
    name, *rest = _from_name(command)
    if name.text == "ssh" and not _remote_command(rest):
        return "sh"
    if name.text in (".", "source") and all(each.text == "/dev/stdin" for each in rest[:1]):
        return "sh"
    for language, option, arguments in _interpreters_in(command):
        if arguments != rest and name.text not in _LAUNCHERS:
            continue  # `grep python`
        texts = takewhile(lambda text: text not in ("-", "-s"), (each.text for each in arguments))
        if all(_IS_NO_SCRIPT_NAME.fullmatch(text) and not option.fullmatch(text) for text in texts):
            return language
    return ""


def _remote_command(arguments: list[Word]) -> list[Word]:
    at = 0
    while at < len(arguments) and arguments[at].text.startswith("-"):
        at += 2 if _SSH_OPTION_WITH_VALUE.fullmatch(arguments[at].text) else 1
    return arguments[at + 1 :]
