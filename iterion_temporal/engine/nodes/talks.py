"""Drive a conversation with a model, one step at a time: budget, retries, fallbacks, questions."""

from collections.abc import Callable
from math import ceil

from ...errors import NodeError
from ...lang.ir import Agent, Fallback, Field, Json, JsonObject
from .. import budget, steps
from ..evaluate import evaluate
from ..here import Here
from ..operators import truthy
from ..run import Waiting
from ..schemas import blank, object_schema
from ..speakers import speaker_for
from ..state import Gate, GateKind, Posted, Talk
from ..steps import Brief, Converse, Failure, Outcome, Reply, Role, Turn
from ..values import as_text, preview_of

ANSWER_KEY = "ask_user_response"
NEEDS_HUMAN = Field(name="needs_human_input", type="bool")
MAX_AUTOMATIC_ANSWERS = 6
_WAITS = {steps.RATE_LIMITED: (3, 6, 12), steps.NETWORK_TRANSIENT: (5, 10, 20, 40, 60, 60)}
_FALLBACK_CLASSES = {
    steps.USAGE_WINDOW: "usage_window",
    steps.MODEL_UNAVAILABLE: "unavailable",
    steps.AUTH_FAILED: "auth",
    steps.RATE_LIMITED: "transient_exhausted",
    steps.NETWORK_TRANSIENT: "transient_exhausted",
}
_A_PERSON_CAN_MEND = (steps.AUTH_FAILED, steps.RATE_LIMITED, steps.USAGE_WINDOW)
_NOT_THE_MODEL = (steps.OUTCOME_UNKNOWN, steps.NO_ENVIRONMENT)


class ModelFailed(NodeError):
    """Retries and fallbacks are spent. `cause` is the step's own code."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.cause = failure.code


def brief_for(here: Here, role: Role = "node", **fields: Json) -> Brief:
    program, speaker = here.run.program, speaker_for(here.node, role)
    texts = [program.prompts.get(name, "") for name in (speaker.system, speaker.user)]
    if preset := program.presets.get(here.run.launch.preset):
        texts.append(preset.focus)
    if speaker.user:
        fields.pop("message", None)
    effort = here.input.get("_reasoning_effort")
    return Brief(
        scope=here.scope_for(*texts), effort=effort if isinstance(effort, str) else "", **fields
    )


def talk(
    here: Here,
    tag: str,
    brief: Callable[[], Brief],
    role: Role = "node",
    *,
    pauses: bool = True,
    inline: int = 0,
) -> JsonObject:
    """The conversation's output. With `pauses`, a refused key or a spent quota opens a gate."""
    state = here.visit.talks.setdefault(tag, Talk())
    if tag in here.visit.steps:
        raise Waiting("work")
    if outcome := here.visit.results.pop(tag, None):
        if not outcome.failure:
            _absorb(here, state, outcome)
        elif not _recover(here, state, outcome.failure, role):
            code = outcome.failure.code
            if not pauses or code not in _A_PERSON_CAN_MEND or here.run.launch.scheduled:
                raise ModelFailed(outcome.failure)
            state.blocked_by = outcome.failure
    if state.turn and state.turn.next in ("model", "replies", "end") and role == "node":
        _collect_replies(here, state)
    if state.output is not None and not state.replies:
        return state.output
    if failure := state.blocked_by:
        here.ask(tag, lambda: _recovery_gate(here, failure))
        del here.visit.answers[tag]
        state.blocked_by = None
    if state.retry_at > here.run.now:
        here.proceed()
        here.wake_at(state.retry_at)
        raise Waiting("work")
    turn = state.turn
    if turn and turn.next in ("question", "permission") and state.answers is None:
        state.answers = _answers(here, tag, state, turn)
    here.proceed()
    if not turn or turn.next not in ("tool", "permission"):
        budget.check(here.run, here.branch)
    opening = None if turn else brief()
    if opening and state.route:  # another model cannot continue this one's session
        opening = opening.model_copy(update={"session": "", "session_fingerprint": ""})
    tokens_left = budget.left(here.run, "tokens")
    work = Converse(
        kind="converse",
        role=role,
        route=state.route,
        brief=opening,
        conversation=turn.conversation if turn else "",
        answers=state.answers,
        replies=tuple(state.replies),
        resumed=state.resumed,
        cost_left=budget.left(here.run, "cost_usd"),
        tokens_left=None if tokens_left is None else ceil(tokens_left),
    )
    labels = [tag * (tag not in ("agent", "route")), turn.label if turn else ""]
    here.start(tag, work, " ".join(filter(None, labels)), inline)


def _absorb(here: Here, state: Talk, outcome: Outcome) -> None:
    state.turn, state.output = outcome.turn, outcome.output
    state.answers, state.replies, state.attempts, state.resumed = None, [], 0, False
    if outcome.turn and outcome.turn.next == "tool":
        state.automatic_answers = 0
    for question in outcome.turn.posted if outcome.turn else ():
        questions = {ANSWER_KEY: question.question}
        shown = questions | ({"options": question.options} if question.options else {})
        gate = here.new_gate("async", shown, _answer_schema(questions))
        here.run.open_gate(gate)
        here.run.state.posted.append(
            Posted(
                gate=gate.id,
                id=question.id,
                node=gate.node,
                branch=gate.branch,
                question=question.question,
            )
        )


def _own_questions(here: Here) -> list[Posted]:
    place = (here.visit.node, here.branch.id)
    return [posted for posted in here.run.state.posted if (posted.node, posted.branch) == place]


def _collect_replies(here: Here, state: Talk) -> None:
    own = _own_questions(here)
    if state.turn and state.turn.next == "replies" and not all(p.answered for p in own):
        raise Waiting("person")
    for posted in own:
        if posted.answered and not posted.delivered:
            posted.delivered = True
            state.replies.append(
                Reply(id=posted.id, question=posted.question, answer=posted.answer)
            )


def _recover(here: Here, state: Talk, failure: Failure, role: Role) -> bool:
    """Arrange a retry or a fallback, if there is one to be had."""
    if failure.code in _NOT_THE_MODEL:
        raise NodeError(failure.message, failure.code)
    waits = _WAITS.get(failure.code, ())
    state.attempts += 1
    said = {"code": failure.code, "attempt": state.attempts, "error": failure.message}
    if waits and state.attempts < (here.run.setup.model_attempts or len(waits) + 1):
        # Spread out, so that parallel calls that were refused together do not return together.
        spread = 0.75 + int(here.run.mint()[-2:], 16) / 512
        usual = waits[min(state.attempts, len(waits)) - 1] * spread
        delay = usual if failure.retry_after is None else failure.retry_after
        state.retry_at = here.run.now + delay
        here.emit("node_recovery", **said, reason="retry", delay_ms=round(delay * 1000))
        return True
    state.attempts = 0
    node = here.node
    routes = node.fallbacks if isinstance(node, Agent) and role == "node" else ()
    for number, route in enumerate(routes, 1):
        if number > state.route and _serves(here, route, failure):
            here.emit("model_fallback", **said, route=route.name, skipped=route.skip)
            state.route, state.turn, state.answers, state.output = number, None, None, None
            state.replies = []
            for posted in () if route.skip else _own_questions(here):
                posted.delivered = False  # the next model has heard none of the answers
            if route.skip:
                fields = here.run.program.schemas.get(
                    node.output, [Field(name="text", type="string")]
                )
                state.output = {**blank(object_schema(fields)), "_skipped": True}
            return True
    here.emit("node_recovery", **said, reason="gave up")
    return False


def _serves(here: Here, route: Fallback, failure: Failure) -> bool:
    kind = _FALLBACK_CLASSES.get(failure.code)
    if not ("any" in route.on or kind in route.on or (kind is None and not route.skip)):
        return False
    try:
        return not route.when or truthy(evaluate(route.when, {"vars": here.run.setup.vars}))
    except NodeError:
        return False


def _recovery_gate(here: Here, failure: Failure) -> Gate:
    questions = {
        "acknowledge_recovery": "Put this right, then resume: the call will be made again.",
        "recovery_code": failure.code,
        "last_error": failure.message,
    }
    schema = object_schema([Field(name="acknowledge_recovery", type="json")], required=False)
    return here.new_gate("recovery", questions, schema, failure.message)


def _asked(questions: JsonObject) -> list[str]:
    return [key for key in questions if not key.startswith(("_", "$"))]


def _answer_schema(questions: JsonObject) -> JsonObject:
    fields = [Field(name=key, type="json") for key in _asked(questions)]
    return object_schema(fields, required=len(fields) == 1)


def _answers(here: Here, tag: str, state: Talk, turn: Turn) -> JsonObject:
    node, helper = here.node, f"{tag} answer"
    mode = node.interaction if isinstance(node, Agent) and turn.next == "question" else "human"
    if mode in ("llm", "llm_or_human"):
        if state.automatic_answers >= MAX_AUTOMATIC_ANSWERS:
            raise NodeError(f"the agent still asks after {MAX_AUTOMATIC_ANSWERS} automatic answers")
        fields = [Field(name=key, type="string") for key in _asked(turn.questions)]
        schema = object_schema(fields + [NEEDS_HUMAN] * (mode == "llm_or_human"))
        reply = talk(
            here,
            helper,
            lambda: brief_for(here, "answerer", message=turn.questions, reply_schema=schema),
            "answerer",
        )
        if not reply.get(NEEDS_HUMAN.name):
            del here.visit.talks[helper]
            state.automatic_answers += 1
            return {field.name: reply.get(field.name) for field in fields}
    kind: GateKind = "permission" if turn.next == "permission" else "question"
    text = "\n\n".join(as_text(preview_of(turn.questions[key])) for key in _asked(turn.questions))
    schema = _answer_schema(turn.questions)
    here.ask(tag, lambda: here.new_gate(kind, turn.questions, schema, text), source="agent")
    here.visit.talks.pop(helper, None)
    state.automatic_answers = 0
    return here.visit.answers.pop(tag)
