"""One step of a conversation with an agent CLI: what it is told, and what its ending means.

The first step only writes the conversation down. Every try at a later step, under whatever key,
then names the same conversation, and so finds the progress that earlier tries left.
"""

import asyncio
import time

from pydantic import ValidationError

from iterion_temporal.backends import Target
from iterion_temporal.engine import steps
from iterion_temporal.engine.steps import Brief, Converse, Failure, Outcome, Turn
from iterion_temporal.engine.values import as_text
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Agent, Frozen, Json, JsonObject

from ..context import StepContext
from ..permissions import family, read_grant
from ..prompting import build_prompt, effort_for
from ..replies import BadReply, check_reply, correction, format_request, parse_reply, questions_in
from .job import Ending, Job, Progress, Ruling, ToolCall, Toolset
from .launching import run_job
from .provisions import provisions, routes_of, toolset_for

_GO_ON = "Go on with your task."
_NO_ANSWER = "Your reply was empty. Give your final answer."
_LAST_CALL = (
    "You have used all your tool calls. Give your final answer now, and say what is left undone."
)


class Conversation(Frozen):
    backend: str
    visit: str  # the first step's key, so that no two visits share a digest
    system: str
    task: str
    effort: str
    reply_schema: JsonObject | None
    corrections: int
    message: str  # what to say next, before any answers
    session: str = ""
    fork: bool = False
    degraded: bool = False
    hop: int = 0  # in the `provider:` chain
    calls: int = 0
    corrected: int = 0
    capped: bool = False
    granted: tuple[str, ...] = ()
    questions: JsonObject = {}
    asked_for: ToolCall | None = None
    deferred: bool = False
    ruling: Ruling | None = None

    def but(self, **changes: Json) -> "Conversation":
        return self.model_copy(update=changes)


async def take_turn(
    context: StepContext, work: Converse, speaker: Agent, target: Target
) -> Outcome:
    if work.brief:
        return await _next(context, await _open(context, work.brief, speaker, target))
    talk = await _load(context, work.conversation, target.backend)
    talk = await _with_answers(context, talk.but(corrected=0) if work.resumed else talk, work)
    routes = routes_of(target, context.plan.env)
    route = routes[min(talk.hop, len(routes) - 1)]
    job = Job(
        backend=target.backend,
        provider=target.provider,
        model=route.model,
        **talk.model_dump(include={"effort", "system", "task", "session", "fork", "reply_schema"}),
        message=talk.message,
        progress=Progress(calls=talk.calls, ruling=talk.ruling),
        tools=Toolset() if talk.capped else toolset_for(speaker),
        granted=talk.granted,
        max_calls=0 if talk.capped else speaker.tool_max_steps,
        cost_left=work.cost_left,
        tokens_left=work.tokens_left,
        **await asyncio.to_thread(provisions, context.plan, speaker, target),
    )
    context.note("delegate_started", backend=target.backend, model=route.model)
    began = time.monotonic()
    progress, ending = await run_job(context, speaker, job, route.env, work.conversation)
    context.note(
        "delegate_error" if ending.failure else "delegate_finished",
        backend=target.backend,
        duration_ms=round((time.monotonic() - began) * 1000),
        tokens=context.usage.tokens,
        **({"error": ending.failure.message} if ending.failure else {}),
    )
    if progress.heard or not ending.failure:
        talk = talk.but(
            session=progress.session or talk.session,
            fork=False,
            degraded=talk.degraded or progress.degraded,
            calls=progress.calls,
            ruling=progress.ruling,
            message=_GO_ON,
        )
    if failure := ending.failure:
        if talk.hop + 1 < len(routes):
            context.note("delegate_retry", backend=target.backend, error=failure.message)
            return await _next(context, talk.but(hop=talk.hop + 1))
        if (
            progress.recent  # not `calls`, which counts a reply that broke off
            and ending.from_provider
            and failure.code in (steps.RATE_LIMITED, steps.NETWORK_TRANSIENT)
        ):
            # A step of its own has attempts of its own: hours of work may meet many such errors.
            return await _next(context, talk)
        return Outcome(failure=failure)
    stamps = {
        "_model": ending.model,
        "_backend": target.backend,
        "_session_id": talk.session,
        "_session_fingerprint": route.fingerprint,
        **({"_session_degraded": True} if talk.degraded else {}),
    }
    return await _conclude(context, speaker, talk, progress, ending, stamps)


async def _open(context: StepContext, brief: Brief, speaker: Agent, target: Target) -> Conversation:
    prompt = await build_prompt(context, speaker, brief, target)
    task, session = prompt.user, brief.session
    if brief.reply_schema and target.backend == "codex":  # Claude Code has a tool for it
        task += f"\n\n{format_request(brief.reply_schema)}"
    served = ["", *(route.fingerprint for route in routes_of(target, context.plan.env))]
    if session and brief.session_fingerprint not in served:
        reason = "it was held with another provider or backend"
        context.note("session_degraded", session=session, reason=reason)
        session = ""
    return Conversation(
        backend=target.backend,
        visit=context.step.key,
        system=prompt.system,
        task=task,
        effort=effort_for(target, brief),
        reply_schema=brief.reply_schema,
        corrections=brief.corrections,
        message=task,
        session=session,
        fork=True,  # another branch, or a fork of the run, may go on from the same point
        degraded=session != brief.session,
        hop=max(0, served.index(brief.session_fingerprint) - 1) if session else 0,
    )


async def _with_answers(context: StepContext, talk: Conversation, work: Converse) -> Conversation:
    answers, replies = await context.restore(
        [work.answers or {}, [[reply.question, reply.answer] for reply in work.replies]]
    )
    pairs = [(talk.questions.get(key, key), answer) for key, answer in answers.items()]
    if call := talk.asked_for:
        grant, pairs = read_grant(answers), []
        told = (
            "refused. Go on without it" if grant == "deny" else "allowed. Make it again, unchanged"
        )
        talk = talk.but(
            message="" if talk.deferred else f"Your call of {call.tool} was {told}.",
            ruling=Ruling(call=call, allowed=grant != "deny"),
            granted=(*talk.granted, family(call.tool)) if grant == "always" else talk.granted,
        )
    said = [f"Question: {as_text(q)}\nAnswer: {as_text(a)}" for q, a in (*pairs, *replies)]
    message = context.plan.secrets.hide("\n\n".join(filter(None, [*said, talk.message])))
    return talk.but(message=message, questions={}, asked_for=None, deferred=False)


async def _conclude(
    context: StepContext,
    speaker: Agent,
    talk: Conversation,
    progress: Progress,
    ending: Ending,
    stamps: JsonObject,
) -> Outcome:
    pause, posted = progress.pause, tuple(progress.posted)
    reply = ending.structured or ending.text
    if pause and pause.reason in ("question", "permission", "replies"):
        talk = talk.but(questions=pause.questions, asked_for=pause.call, deferred=ending.deferred)
        return await _next(
            context, talk, next=pause.reason, questions=pause.questions, posted=posted
        )
    if pause and not ending.structured:
        if pause.reason == "steps":
            context.note("warning", message=f"'{speaker.name}' reached its tool_max_steps")
            talk = talk.but(capped=True, message=_LAST_CALL)
        return await _next(context, talk, posted=posted)  # the engine knows if the budget is spent
    if speaker.interaction != "none" and (questions := questions_in(reply)):
        return await _next(
            context, talk.but(questions=questions), next="question", questions=questions
        )
    schema = talk.reply_schema
    try:
        output = _read_answer(reply, schema)
    except BadReply as problem:
        if talk.corrected >= talk.corrections:
            message = f"the reply of '{speaker.name}' cannot be used: {problem}"
            code = steps.SCHEMA_VALIDATION if schema else "EXECUTION_FAILED"
            return Outcome(failure=Failure(code=code, message=message))
        asked = correction(problem, schema) if schema else _NO_ANSWER
        talk = talk.but(corrected=talk.corrected + 1, message=asked)
        return await _next(context, talk, label="correction", posted=posted)
    ended = await _next(context, talk, next="end", posted=posted)
    return Outcome(output=output | stamps, turn=ended.turn)


def _read_answer(reply: Json, schema: JsonObject | None) -> JsonObject:
    if not isinstance(reply, str):
        return check_reply(reply, schema or {})
    if not reply.strip():
        raise BadReply("it is empty")
    return parse_reply(reply, schema) if schema else {"text": reply}


async def _next(context: StepContext, talk: Conversation, **turn: Json) -> Outcome:
    digest = await asyncio.to_thread(context.plan.store.blobs.put, talk.model_dump_json().encode())
    return Outcome(
        turn=Turn(conversation=digest, **{"next": "model", "label": talk.backend, **turn})
    )


async def _load(context: StepContext, digest: str, backend: str) -> Conversation:
    try:
        talk = Conversation.model_validate_json(
            await asyncio.to_thread(context.plan.store.blobs.get, digest)
        )
    except ValidationError:
        talk = None
    if not talk or talk.backend != backend:
        raise NodeError(
            f"'{context.step.node}' began on another backend, and cannot go on with {backend}"
        )
    return talk
