"""Recognise the words of a shell command that another interpreter will read as a program."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from .shell_syntax import Command, Word

# A program's name, its language, and the options that are followed by program text.
_INTERPRETERS = [
    (re.compile(r"(ba|da|z|k|a)?sh|su|runuser|flock"), "sh", re.compile(r"-[a-zA-Z]*c|--command")),
    (re.compile(r"python[0-9.]*"), "python", re.compile(r"-[a-zA-Z]*c")),
    (re.compile(r"node(js)?"), "node", re.compile(r"-e|-p|-pe|--eval|--print")),
]
_LEADS_A_COMMAND = re.compile(
    r"\w+=.*|[!{]|-.*|[0-9]+[smh]?|if|then|elif|else|while|until|do|time|command|builtin|exec|env"
    r"|sudo|nohup|timeout",
    re.DOTALL,
)
_LAUNCHERS = {"ssh", "docker", "podman", "kubectl", "uv", "poetry", "devbox"}
_SSH_OPTION_WITH_VALUE = re.compile(r"-[a-zA-Z0-9]*[BbcDEeFIiJLlmOoPpQRSWw]")
_IS_NO_SCRIPT_NAME = re.compile(r"-(?!m).*|pipefail|[0-9]")


class InnerProgram(NamedTuple):
    language: str
    words: list[Word]  # joined by spaces, they are its text
    exact: bool  # False if it passes through `echo` or `printf`, which may act on backslashes


def program_with(word: Word) -> InnerProgram | None:
    command = word.command
    name, *arguments = _from_name(command)
    language, words, is_printed = "sh", [word], name.text in ("echo", "printf")
    if word.is_input:
        language = _language_of_input(command.piped_to if name.text == "cat" else command)
    elif is_printed:
        language = _language_of_input(command.piped_to)
    elif name.text == "eval":
        words = arguments
    elif name.text == "trap":
        words = arguments[:1]
    elif name.text == "ssh":
        words = _remote_command(arguments)
    else:
        language = _language_of_argument(word)
    return InnerProgram(language, words, not is_printed) if language and word in words else None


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
        if rest[first + 1 : first + 2] == [word] and not has_script:
            return language
    return ""


def _language_of_input(command: Command | None) -> str:
    """Set if `command` is an interpreter that was given no other program than its input."""
    if command is None:
        return ""
    name, *rest = _from_name(command)
    if name.text == "ssh" and not _remote_command(rest):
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
