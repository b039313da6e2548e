"""Watch over an agent CLI from the child process: rule on its tool calls, and report what it does.

Both CLIs call this from their hooks.
"""

import asyncio
import os
import re
import time
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from iterion_temporal.engine.steps import NETWORK_TRANSIENT, Note, Question, Usage
from iterion_temporal.engine.values import as_text, compact
from iterion_temporal.errors import NodeError
from iterion_temporal.git import Git
from iterion_temporal.lang.ir import Json, JsonObject
from iterion_temporal.pricing import priced
from iterion_temporal.secrets import Secrets

from .. import git_reading
from ..permissions import ANSWER_KEY, family, permission_questions, refusal, worded
from .job import Event, Job, Pause, ToolCall

OWN_PREFIX = "mcp__iterion__"
_NOTE_CHARACTERS = 10_000
_TICK = 0.2
# Other tools, such as a subagent's, hand their arguments to a model.
_REVEALED_TO = ("Bash", "Write", "Edit", "NotebookEdit", "Grep", "apply_patch")
_PATCHED_FILE = re.compile(r"^\s*\*\*\* (?:\w+ File|Move to): *(.*\S)", re.MULTILINE)
_LATER = "Not run, as the run is about to pause for a person. Make this call again afterwards."


class Verdict(NamedTuple):
    action: Literal["allow", "deny", "ask"]
    reason: str = ""
    input: JsonObject | None = None  # to use instead


class SessionMissing(Exception):
    pass


class Warden:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.progress = job.progress.model_copy(deep=True)
        self.usage = Usage()
        self.secrets = Secrets(job.secrets)
        self._running: dict[str, tuple[JsonObject, float]] = {}
        self._errors_in_a_row = 0
        self._silence, self._patience = 0.0, job.cold_timeout
        self.trouble: NodeError | None = None

    def emit(self, **fields: Json) -> None:
        print(Event(**fields).model_dump_json(exclude_defaults=True), flush=True)

    def note(self, type: str, /, **data: Json) -> None:
        self.emit(note=Note(type=type, data=data))

    def stirred(self) -> None:
        self._silence, self._patience = 0, self.job.idle_timeout

    def give_up(self, error: NodeError) -> None:
        self.trouble = self.trouble or error

    async def watch(self) -> NodeError:
        """Returns when the CLI must be ended. It counts ticks, so a laptop's sleep is no stall."""
        while not self.trouble:
            await asyncio.sleep(_TICK)
            self._silence += _TICK
            if 0 < self._patience < self._silence:
                message = f"{self.job.backend} stalled: it said nothing for {self._patience:g}s"
                return NodeError(message, NETWORK_TRANSIENT)
        return self.trouble

    def heard(self) -> None:
        if not self.progress.heard:
            self.progress.heard = True
            self.emit(progress=self.progress)

    def model_replied(self, model: str, usage: Usage, text: str, tool_calls: int) -> None:
        self.progress.heard = True
        self.progress.calls += 1
        self.usage = self.usage.plus(self.price(model, usage))
        self.note(
            "llm_step_finished",
            step=self.progress.calls,
            finish_reason="tool-calls" if tool_calls else "stop",
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            tool_calls=tool_calls,
            response_text=text,
        )
        self.emit(progress=self.progress, usage=self.usage)

    def price(self, model: str, usage: Usage) -> Usage:
        return priced(usage, f"{self.job.provider}/{model}", self.job.settings)

    def must_stop(self) -> bool:
        """Asked before each model call but the first."""
        job, progress = self.job, self.progress
        if self.trouble or progress.pause:
            return True
        caps = ((job.cost_left, self.usage.cost_usd), (job.tokens_left, self.usage.tokens))
        if any(left is not None and spent >= left for left, spent in caps):
            progress.pause = Pause(reason="budget")
        elif 0 < job.max_calls <= progress.calls:
            progress.pause = Pause(reason="steps")
        elif progress.posted:
            progress.pause = Pause(reason="posted")
        return progress.pause is not None

    def before_tool(self, call_id: str, tool: str, arguments: JsonObject) -> Verdict:
        hidden = self.secrets.hide(arguments)
        text = compact(hidden)
        named = {"tool": tool.removeprefix(OWN_PREFIX), "tool_use_id": call_id}
        verdict = self._rule_on(ToolCall(tool=named["tool"], input=hidden))
        self.progress.heard = True
        if verdict.action != "ask":
            self._running[call_id] = (named | {"input_size": len(text)}, time.monotonic())
            self.note("tool_started", **named, input=text[:_NOTE_CHARACTERS], input_size=len(text))
        line = f"{named['tool']} {text[:200]}"
        if verdict.action == "allow":
            self.progress.recent = [*self.progress.recent[-4:], line]
        self.emit(progress=self.progress, status=line)
        return verdict

    def after_tool(self, call_id: str, output: str, failed: bool) -> None:
        if call_id not in self._running:
            return
        named, start = self._running.pop(call_id)
        output = self.secrets.hide(output)[:_NOTE_CHARACTERS]
        took = round((time.monotonic() - start) * 1000)
        result = {"error" if failed else "output": output}
        self.note("tool_error" if failed else "tool_called", **named, duration_ms=took, **result)
        self._errors_in_a_row = self._errors_in_a_row + 1 if failed else 0
        if 0 < self.job.max_tool_errors <= self._errors_in_a_row:
            count = self._errors_in_a_row
            self.give_up(NodeError(f"{count} tool calls failed in a row; the last: {output[:500]}"))

    def _rule_on(self, call: ToolCall) -> Verdict:
        progress, tool = self.progress, call.tool
        if not self._offers(tool):
            return Verdict("deny", f"This node may not use {tool}.")
        if progress.pause and progress.pause.reason == "permission":
            return Verdict("deny", _LATER)
        name, subject = tool, call.input
        if tool == "apply_patch":
            name, subject = (
                "patch",
                {"paths": _PATCHED_FILE.findall(as_text(subject.get("command")))},
            )
        decision = self.job.gatekeeper.decide(name, subject, self.job.granted)
        if decision.verdict == "deny":
            return Verdict("deny", refusal(tool, decision))
        if decision.verdict == "ask":
            if not progress.ruling or _essence(progress.ruling.call) != _essence(call):
                if progress.pause:
                    return Verdict("deny", _LATER)
                questions = permission_questions(name, call.input, decision)
                progress.pause = Pause(reason="permission", questions=questions, call=call)
                return Verdict("ask", _LATER)
            allowed, progress.ruling = progress.ruling.allowed, None
            if not allowed:
                return Verdict("deny", "Permission denied by a person. The call did not run.")
        names = (
            self.job.usable
            if tool in _REVEALED_TO
            else self.job.sendable
            if tool.startswith("mcp__")
            else ()
        )
        revealed = Secrets({name: self.job.secrets[name] for name in names}).reveal(call.input)
        return Verdict("allow", input=None if revealed == call.input else revealed)

    def _offers(self, tool: str) -> bool:
        tools = self.job.tools
        if tool in tools.own or tool == "StructuredOutput":
            return True
        if tool.startswith("mcp__"):
            return tools.mcp is None or any(fnmatchcase(tool, pattern) for pattern in tools.mcp)
        return tools.native != () and tool not in tools.withheld

    async def run_own_tool(self, tool: str, arguments: JsonObject) -> str:
        """An answer comes as the next message, since a person may take days."""
        if tool.startswith("git_"):
            return str(self.secrets.hide(await self._read_git(tool, arguments)))
        progress, arguments = self.progress, self.secrets.hide(arguments)
        if tool == "ask_user_async":
            question = as_text(arguments.get("question"))
            number = f"q{progress.calls}-{len(progress.posted) + 1}"
            posted = Question(id=number, question=question, options=arguments.get("options"))
            progress.posted.append(posted)
            said = f"Posted as {number}. Go on working."
        elif progress.pause:
            said = _LATER
        elif tool == "ask_user":
            progress.pause = Pause(reason="question", questions={ANSWER_KEY: worded(arguments)})
            said = "The answer is in the next message."
        else:
            progress.pause = Pause(reason="replies")
            said = "The answers are in the next message."
        self.emit(progress=progress)
        return said

    async def _read_git(self, tool: str, arguments: JsonObject) -> str:
        gatekeeper = self.job.gatekeeper

        async def git(*words: str) -> str:
            return await asyncio.to_thread(Git(gatekeeper.work_dir, os.environ), *words)

        given = {key: value for key, value in arguments.items() if value}
        try:
            if tool == "git_diff":
                said = await git_reading.diff(git, gatekeeper.conceals, **given)
            elif tool == "git_log":
                said = await git_reading.log(git, **given)
            else:
                said = await git_reading.status(git)
        except (NodeError, TypeError) as error:
            said = str(error)
        return os.fsencode(said).decode(errors="replace") or "Nothing."


def _essence(call: ToolCall) -> Json:
    """What makes it the same call: a model words a command's description anew each time."""
    return call.input.get("command") if family(call.tool) == "bash" else call
