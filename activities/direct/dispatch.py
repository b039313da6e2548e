"""Work through the tool calls of a reply, in order: reads together, at most one write a step."""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Literal

from iterion_temporal.engine.steps import Question, Turn
from iterion_temporal.engine.values import as_text
from iterion_temporal.lang.ir import Agent, JsonObject
from iterion_temporal.lang.tools import canonical_tool

from .. import permissions
from ..messages import Message, Parts, ToolCall
from ..permissions import ANSWER_KEY, Gatekeeper, worded
from ..tools import asking
from ..tools.bench import Bench, ToolError
from ..tools.catalog import call_tool, check_policy
from ..tools.definitions import Tool
from ..tools.journal import Journal
from ..tools.writing import patched_paths
from .conversation import Conversation
from .wire import arguments_of

_ASKING = (asking.ask_user, asking.ask_user_async, asking.await_answers)
_MASKED = "[personal data]"


@dataclass(frozen=True)
class _Planned:
    call: ToolCall
    needs: Literal["", "tool", "question", "permission", "replies"] = ""  # "": it rides along
    tool: Tool | None = None  # None if the result is known without running anything
    arguments: JsonObject | None = None
    questions: JsonObject | None = None
    result: str = ""
    failed: bool = False


@dataclass
class Dispatcher:
    bench: Bench
    speaker: Agent
    tools: dict[str, Tool]
    gatekeeper: Gatekeeper
    conversation: Conversation

    async def work(self, answers: JsonObject | None) -> bool:
        """Stop after a write (True), or before a call that must wait for a person."""
        riding: list[_Planned] = []
        for call in self.conversation.pending():
            planned = self._plan(call)
            if call.id == self.conversation.progress.waiting and answers is not None:
                planned = self._answered(planned, answers)
            if planned.needs == "tool":
                await self._run_once(riding)
                await self._run([planned])
                return True
            if planned.needs:
                break
            riding.append(planned)
        await self._run(riding)
        return False

    def upcoming(self) -> tuple[Turn, str]:
        """What the next step will do, and for which call. The turn has no conversation yet."""
        for call in self.conversation.pending():
            if needs := (planned := self._plan(call)).needs:
                questions = planned.questions or {}
                return Turn(
                    conversation="", next=needs, label=call.name, questions=questions
                ), call.id
        return Turn(conversation="", next="model"), ""

    def post_questions(self) -> tuple[Question, ...]:
        """Those of the reply that has just come, so that they wait for no other call."""
        asked = [
            planned.arguments or {}
            for planned in map(self._plan, self.conversation.pending())
            if planned.tool is asking.ask_user_async
        ]
        key = self.bench.context.step.key
        posted = tuple(
            Question(
                id=f"{key}-{n}", question=each["question"], options=list(each.get("options", ()))
            )
            for n, each in enumerate(asked, 1)
        )
        still_open = self.conversation.progress.open_questions
        self.conversation.advance(open_questions=(*still_open, *(each.id for each in posted)))
        return posted

    def _plan(self, call: ToolCall) -> _Planned:
        try:
            if not (tool := self.tools.get(call.name) or self.tools.get(canonical_tool(call.name))):
                raise ToolError(f"there is no tool '{call.name}'; you have {', '.join(self.tools)}")
            if (given := arguments_of(call.arguments)) is None:
                raise ToolError("the arguments are not a JSON object")
            arguments = tool.check(given)
            planned = _Planned(call, "tool" if tool.writes else "", tool, arguments)
            if tool is asking.ask_user:
                return replace(planned, needs="question", questions={ANSWER_KEY: worded(arguments)})
            if tool is asking.await_answers and self.conversation.progress.open_questions:
                return replace(planned, needs="replies")
            return planned if tool in _ASKING else self._permitted(planned, tool, arguments)
        except ToolError as error:
            return _Planned(call, result=str(error), failed=True)

    def _permitted(self, planned: _Planned, tool: Tool, arguments: JsonObject) -> _Planned:
        own = self.speaker.tool_policy
        check_policy(tool, self.bench.plan.program.tool_policy if own is None else own)
        judged = {"paths": patched_paths(arguments)} if tool.name == "patch" else arguments
        name = tool.dotted_name or tool.name
        decision = self.gatekeeper.decide(name, judged, self.conversation.progress.granted)
        if decision.verdict == "deny":
            raise ToolError(permissions.refusal(tool.name, decision))
        if decision.verdict == "allow":
            return planned
        questions = permissions.permission_questions(name, arguments, decision)
        return replace(planned, needs="permission", questions=questions)

    def _answered(self, planned: _Planned, answers: JsonObject) -> _Planned:
        said = self.bench.hidden(as_text(answers.get(ANSWER_KEY, answers)))
        if planned.needs == "question":
            return _Planned(planned.call, result=said)
        if planned.needs != "permission" or not (tool := planned.tool):
            return planned
        grant = permissions.read_grant(answers)
        if grant == "deny":
            refused = f"The person in charge did not allow this call, and said: {said}"
            return _Planned(planned.call, result=refused, failed=True)
        if grant == "always":
            family = permissions.family(tool.dotted_name or tool.name)
            self.conversation.advance(granted=(*self.conversation.progress.granted, family))
        return replace(planned, needs="tool" if tool.writes else "")

    async def _run_once(self, reads: list[_Planned]) -> None:
        """After a crash the write that follows may be done, and these must not see it."""
        if not reads:
            return
        context, messages = self.bench.context, self.conversation.messages
        journal = Journal(context, "reads")
        if saved := await asyncio.to_thread(journal.read):
            for planned, result in zip(reads, map(Message.model_validate, saved), strict=True):
                self._note_start(planned.call)
                self._note_end(planned.call, result, 0)
                messages.append(result)
        else:
            await self._run(reads)
            results = [
                result.model_dump(exclude_defaults=True) for result in messages[-len(reads) :]
            ]
            await asyncio.to_thread(journal.write, results)

    async def _run(self, batch: list[_Planned]) -> None:
        for planned in batch:
            self._note_start(planned.call)
        # A write is awaited here, not in a task, so that it can refuse to be cut off.
        if len(batch) == 1:
            self.conversation.messages.append(await self._result_of(batch[0]))
        else:
            self.conversation.messages += await asyncio.gather(*map(self._result_of, batch))

    async def _result_of(self, planned: _Planned) -> Message:
        started, failed = time.monotonic(), planned.failed
        parts: Parts = (planned.result,)
        if planned.tool:
            try:
                parts = await call_tool(self.bench, planned.tool, planned.arguments or {})
            except ToolError as error:
                parts, failed = (str(error),), True
        shown = tuple(part for part in parts if not isinstance(part, str) or part.strip())
        result = Message(
            role="tool", parts=shown or ("(no output)",), call_id=planned.call.id, failed=failed
        )
        self._note_end(planned.call, result, time.monotonic() - started)
        return result

    def _note_start(self, call: ToolCall) -> None:
        shown = _MASKED if call.name == "privacy_filter" else call.arguments
        self.bench.context.progress = f"{call.name} {' '.join(shown[:200].split())}"
        self.bench.context.note("tool_started", **_identity(call), input=shown)

    def _note_end(self, call: ToolCall, result: Message, seconds: float) -> None:
        said = _MASKED if call.name == "privacy_unfilter" else result.text
        self.bench.context.note(
            "tool_error" if result.failed else "tool_called",
            **_identity(call),
            duration_ms=round(seconds * 1000),
            **{"error" if result.failed else "output": said},
        )


def _identity(call: ToolCall) -> JsonObject:
    return {"tool": call.name, "tool_use_id": call.id, "input_size": len(call.arguments)}
