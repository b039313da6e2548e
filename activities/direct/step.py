"""One step of a conversation: one model call, or one tool call that can change something.

Nothing is stored until the step has succeeded, so a step that failed can simply be taken again.
"""

import asyncio
from dataclasses import dataclass
from itertools import takewhile

from iterion_temporal.backends import Target
from iterion_temporal.engine.steps import (
    OUTCOME_UNKNOWN,
    SCHEMA_VALIDATION,
    Converse,
    Outcome,
    Question,
    Turn,
)
from iterion_temporal.engine.values import as_text, compact
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Agent, Json, JsonObject

from ..context import StepContext
from ..messages import Message, from_user
from ..permissions import Gatekeeper
from ..replies import BadReply, correction, parse_reply, questions_in
from ..tools.bench import Bench
from ..tools.catalog import tools_for
from ..tools.journal import in_thread
from .asker import Asker
from .conversation import Conversation, load, save
from .dispatch import Dispatcher
from .opening import open_conversation
from .wire import Stop

_FAULTS: dict[Stop, str] = {
    "cut_off": "it was cut off at the limit on its length (max_tokens)",
    "overflow": "it was cut off at the end of the context window",
    "malformed": "it did not fit the schema",
}


async def take_step(
    context: StepContext, work: Converse, speaker: Agent, target: Target
) -> Outcome:
    gatekeeper = Gatekeeper.of(context.plan, speaker)
    bench = Bench(context, speaker, conceals=gatekeeper.conceals)
    tools = await tools_for(bench, speaker)
    if work.brief:
        conversation = await open_conversation(context, speaker, work.brief, target, tuple(tools))
    else:
        conversation = await asyncio.to_thread(load, context.plan.store, work.conversation)
    dispatcher = Dispatcher(bench, speaker, tools, gatekeeper, conversation)
    asker = Asker(context, speaker, target, list(tools.values()), conversation)
    return await _Step(bench, conversation, dispatcher, asker).take(work)


@dataclass
class _Step:
    bench: Bench
    conversation: Conversation
    dispatcher: Dispatcher
    asker: Asker
    posted: tuple[Question, ...] = ()
    questions: JsonObject | None = None  # asked in the reply itself
    output: JsonObject | None = None

    async def take(self, work: Converse) -> Outcome:
        conversation = self.conversation
        answers = await self._receive(work)
        # The engine checks the budget only before a step that it expects to call the model.
        may_ask = conversation.progress.next not in ("tool", "permission")
        wrote = await self.dispatcher.work(answers)
        if may_ask and not wrote and not conversation.pending():
            conversation.messages += map(from_user, conversation.progress.inbox)
            conversation.advance(inbox=())
            await self._hear(*await self.asker.ask())
        try:
            return await in_thread(self._conclude, unstoppable=True)
        except NodeError as error:
            if wrote:  # taking the step again would repeat the call
                raise NodeError(f"a tool call was made, but {error}", OUTCOME_UNKNOWN) from None
            raise

    async def _receive(self, work: Converse) -> Json:
        """Note what people have said, and return the answers that a tool call waits for."""
        progress, replies = self.conversation.progress, [dict(reply) for reply in work.replies]
        answers, replies = await self.bench.context.restore([work.answers, replies])
        said = [
            f"You asked: {as_text(r['question'])}\nThe answer: {as_text(r['answer'])}"
            for r in replies
        ]
        if progress.next == "question" and not progress.waiting:
            said.append(f"The answers to your questions: {compact(answers)}")
        answered = {reply.id for reply in work.replies}
        still_open = () if progress.next == "replies" else progress.open_questions
        self.conversation.advance(
            inbox=(*progress.inbox, *map(self.bench.hidden, said)),
            open_questions=tuple(id for id in still_open if id not in answered),
            corrections=0 if work.resumed else progress.corrections,
        )
        return answers

    async def _hear(self, reply: Message, stop: Stop) -> None:
        conversation, asker = self.conversation, self.asker
        if stop in _FAULTS:
            return self._correct(_FAULTS[stop], "Be briefer, or work in smaller parts.")
        if reply.calls and not asker.may_call_tools:
            return self._correct("it calls a tool, and none is available", "Answer without tools.")
        if not (reply.calls or reply.text.strip()):
            return self._correct("it is empty", "Give your answer.")
        conversation.messages.append(reply)
        if stop == "paused" and conversation.progress.calls > asker.max_steps:
            raise NodeError(f"{asker.target.written} keeps pausing, and never finishes its reply")
        if reply.calls or stop == "paused":
            conversation.advance(corrections=0)
            self.posted = self.dispatcher.post_questions()
        else:
            await asyncio.to_thread(self._read_answer)
        return None

    def _read_answer(self) -> None:
        conversation, schema = self.conversation, self.conversation.charter.reply_schema
        spoken = takewhile(lambda m: m.role == "assistant", reversed(conversation.messages))
        text = "".join(reversed([message.text for message in spoken]))  # several, after pauses
        if self.asker.speaker.interaction != "none":
            self.questions = questions_in(text)
        try:
            if not self.questions:
                self.output = {"text": text} if schema is None else parse_reply(text, schema)
        except BadReply as problem:
            self._count_correction(str(problem), SCHEMA_VALIDATION)
            conversation.messages.append(from_user(correction(problem, schema or {})))
        else:
            conversation.advance(corrections=0)

    def _correct(self, problem: str, advice: str) -> None:
        """The reply itself is dropped: nothing of it is run or kept."""
        self._count_correction(problem, "EXECUTION_FAILED")
        self.conversation.messages.append(from_user(f"Your reply was dropped: {problem}. {advice}"))

    def _count_correction(self, problem: str, code: str) -> None:
        made = self.conversation.progress.corrections
        if made >= self.conversation.charter.corrections:
            tries = f", even after {made} corrections" if made else ""
            model = self.asker.target.written
            raise NodeError(f"the reply of {model} cannot be used{tries}: {problem}", code)
        self.conversation.advance(corrections=made + 1)
        self.bench.context.note("llm_retry", attempt=made + 1, delay_ms=0, error=problem)

    def _conclude(self) -> Outcome:
        conversation, target = self.conversation, self.asker.target
        turn, waiting = self.dispatcher.upcoming()
        if self.questions:
            turn = Turn(conversation="", next="question", questions=self.questions)
        elif self.output is not None:
            turn = Turn(conversation="", next="end")
        conversation.advance(next=turn.next, waiting=waiting)
        digest = save(self.bench.plan.store, conversation)
        turn = turn.model_copy(update={"conversation": digest, "posted": self.posted})
        if self.output is None:
            return Outcome(turn=turn)
        self.bench.context.note("delegate_finished", backend=target.backend)
        stamps: JsonObject = {
            "_model": target.written,
            "_backend": target.backend,
            "_session_id": digest,
        }
        if conversation.progress.degraded:
            stamps["_session_degraded"] = True
        return Outcome(turn=turn, output=self.output | stamps)
