"""Decide whether a tool call may run. Tools may be spelled our way or an agent CLI's.

An allow rule must cover all that a call would do; a deny or ask rule needs to catch only a part.
"""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

import re2

from iterion_temporal.engine.values import as_text, compact
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Agent, JsonObject
from iterion_temporal.permission_rules import Rule, parse_rule

from .context import Plan
from .shell_parts import parts_of

ANSWER_KEY = "ask_user_response"
Verdict = Literal["allow", "ask", "deny"]

_SPELLINGS = {
    "bash": "shell sh run_command class:shell",
    "read": "read_file readfile cat read_image view_image",
    "write": "write_file writefile",
    "edit": "file_edit edit_file multiedit str_replace edit_mode patch",
    "grep": "search_codebase",
    "webfetch": "web_fetch web",
    "websearch": "web_search",
    "notebookedit": "notebook_edit",
    "todowrite": "todo_write",
}
_FAMILIES = {alias: name for name, aliases in _SPELLINGS.items() for alias in aliases.split()}
_EXEMPT = {
    "ask_user", "ask_user_async", "await_answers", "send_user_message", "structuredoutput",
    "toolsearch",
}  # fmt: skip
_ON_PATHS = ("read", "write", "edit", "notebookedit")
_YES = ("allow", "yes", "y", "approve", "ok", "once", "true")


class Decision(NamedTuple):
    verdict: Verdict
    rule: str = ""  # empty if the mode decided


def family(tool: str) -> str:
    """One name for all the spellings of a tool. An `always` answer grants a family."""
    name = tool.lower()
    return _FAMILIES.get(name) or re.sub(r"__|\.", "_", name)


@dataclass(frozen=True)
class Gatekeeper:
    mode: str
    allow: Sequence[Rule]
    ask: Sequence[Rule]
    deny: Sequence[Rule]
    work_dir: Path

    @classmethod
    def of(cls, plan: Plan, speaker: Agent) -> "Gatekeeper":
        own, given = speaker.permissions, plan.launch.permissions
        mode = given.mode or own.mode or plan.env.get("ITERION_PERMISSION", "").lower() or "off"
        if mode not in ("off", "ask", "deny"):
            raise NodeError(f"ITERION_PERMISSION must be off, ask or deny, not {mode!r}")
        lists = (own.allow + given.allow, own.ask + given.ask, own.deny + given.deny)
        allow, ask, deny = ([parse_rule(text) for text in texts] for texts in lists)
        return cls(mode, allow, ask, deny, plan.work_dir)

    def decide(self, tool: str, arguments: JsonObject, granted: Collection[str] = ()) -> Decision:
        """A call that touches several files gives them as the list `paths`."""
        name = family(tool)
        if self.mode == "off" or name in _EXEMPT or tool.startswith("mcp__iterion__"):
            return Decision("allow")
        subjects = _subjects(name, arguments)
        if rule := self._catching(self.deny, tool, subjects):
            return Decision("deny", rule)
        if name in granted:
            return Decision("allow")
        if rule := self._catching(self.ask, tool, subjects):
            return Decision("ask", rule)
        if all(self._admits(tool, subject) for subject in subjects):
            return Decision("allow")
        return Decision("ask" if self.mode == "ask" else "deny")

    def conceals(self, path: Path) -> bool:
        """Whether a rule keeps this file's text from being read, and so from searches and diffs."""
        rules = [rule for rule in (*self.deny, *self.ask) if rule.argument]
        return self.mode != "off" and bool(rules and self._catching(rules, "read", [str(path)]))

    def _catching(self, rules: Sequence[Rule], tool: str, subjects: list[str]) -> str:
        name = family(tool)
        for rule in _about(rules, tool):
            if not rule.argument:
                return rule.text
            for subject in subjects:
                if name == "bash":
                    caught = _mentions(rule.argument, subject)
                else:
                    forms = [subject, *self._forms(name, subject)]
                    caught = any(_matches(rule.argument, form) for form in forms)
                if caught:
                    return rule.text
        return ""

    def _admits(self, tool: str, subject: str) -> bool:
        name = family(tool)
        patterns = [rule.argument for rule in _about(self.allow, tool)]
        if "" in patterns:
            return True
        if name != "bash":
            return any(_matches(p, form) for p in patterns for form in self._forms(name, subject))
        if subject.strip() in patterns:
            return True
        if (parts := parts_of(subject)) is None:
            return False
        files = [("read", path) for path in parts.reads] + [("write", p) for p in parts.writes]
        moves = any(re.match(r"cd\b|pushd\b", command) for command in parts.commands)
        return all(
            any(_starts(pattern, command) for pattern in patterns) for command in parts.commands
        ) and all(
            not moves and self.decide(action, {"path": path}).verdict == "allow"
            for action, path in files
        )

    def _forms(self, name: str, subject: str) -> list[str]:
        """The ways in which a rule may name what `subject` really points at."""
        if name in _ON_PATHS and "\0" not in subject:
            real, root = Path(os.path.realpath(self.work_dir / subject)), self.work_dir.resolve()
            if not real.is_relative_to(root):
                return [str(real)]
            return [str(real), str(real.relative_to(root)), f"./{real.relative_to(root)}"]
        if name == "webfetch":
            try:
                host = (urlsplit(subject).hostname or "").rstrip(".")
            except ValueError:
                return []
            return [f"domain:{host}", host, subject]
        return [subject]


def worded(asked: JsonObject) -> str:
    """A call of `ask_user`, as the person reads it."""
    options = (
        ": ".join(map(as_text, option.values())) if isinstance(option, dict) else as_text(option)
        for option in asked.get("options") or ()
    )
    return "\n- ".join([as_text(asked.get("question")), *options])


def permission_questions(tool: str, arguments: JsonObject, decision: Decision) -> JsonObject:
    shown = arguments.get("command") if family(tool) == "bash" else compact(arguments)
    return {
        ANSWER_KEY: f"Allow this call of {tool}?\n\n{shown}\n\nAnswer allow, always or deny.",
        "_permission": {"tool": tool, "input": arguments, "rule": decision.rule},
    }


def read_grant(answers: JsonObject) -> Literal["once", "always", "deny"]:
    words = re.findall(r"[a-z']+", as_text(answers.get(ANSWER_KEY)).lower())
    if "always" in words and not {"no", "not", "never", "deny", "don't", "ask"} & set(words):
        return "always"
    return "once" if words and all(word in _YES for word in words) else "deny"


def refusal(tool: str, decision: Decision) -> str:
    """What the model is told of a denied call."""
    why = f"the rule {decision.rule} forbids" if decision.rule else "no rule allows all of"
    return f"Permission denied: {why} this call of {tool}. It did not run."


def _about(rules: Sequence[Rule], tool: str) -> list[Rule]:
    names = (family(tool), tool.lower())
    return [rule for rule in rules if any(fnmatchcase(n, family(rule.tool)) for n in names)]


def _subjects(name: str, arguments: JsonObject) -> list[str]:
    if name == "edit" and arguments.get("paths"):
        return [as_text(path) for path in arguments["paths"]]
    if name in _ON_PATHS:
        keys: tuple[str, ...] = ("path", "file_path", "notebook_path")
    elif name == "grep":
        keys = ("pattern", "query")
    elif key := {"bash": "command", "glob": "pattern", "webfetch": "url"}.get(name):
        keys = (key,)
    else:
        return [" ".join(f"{key}={as_text(arguments[key])}" for key in sorted(arguments))]
    return [as_text(arguments[key]) for key in keys if key in arguments] or [""]


def _wildcard(pattern: str) -> str:
    return ".*".join(re2.escape(piece) for piece in re.split(r"\*+", pattern))


def _matches(pattern: str, text: str) -> bool:
    source = _wildcard(pattern[:-2] + "*" if pattern.endswith(":*") else pattern)
    return bool(re2.fullmatch(f"(?s){source}", text))


def _command_pattern(pattern: str) -> str:
    """A prefix ends where a word does: `cp:*` is not about `cpio`."""
    if not pattern.endswith(":*"):
        return _wildcard(pattern)
    prefix = pattern[:-2].rstrip()
    if not prefix[-1:].isalnum():
        return f"{_wildcard(prefix)}.*"
    return _wildcard(prefix) + (r"([\s:/=].*)?" if " " in prefix else r"(\s.*)?")


def _starts(pattern: str, command: str) -> bool:
    return bool(re2.fullmatch(f"(?s){_command_pattern(pattern)}", command))


def _mentions(pattern: str, line: str) -> bool:
    """Anywhere in the line: also in quotes, after `sudo` or `xargs`, or by its full path."""
    spaced = re.sub(r"[ \t]+", " ", line.replace("\\\n", ""))
    split = re.sub(r"[;&|()`<>{}]", "\n", re.sub(r"""\$?['"]|\\""", "", spaced))
    source = rf"(?m)(^|[ /=]){_command_pattern(pattern)} ?$"
    return any(re2.search(source, text) for text in (spaced, split))
