"""Routers, gates, tournaments and the smaller kinds of node."""

import re

from ..bot import MODEL_GATES, Bot, router_mode
from ..diagnostics import Findings, error, quoted, warning
from ..durations import parse_duration
from ..templates import sole_reference
from .variables import foreseeable

ENGINE_CODES = (
    "AUTH_FAILED", "BUDGET_EXCEEDED", "CANCELLED", "CONTEXT_LENGTH_EXCEEDED", "EXECUTION_FAILED",
    "EXPRESSION_FAILED", "FAIL_NODE", "JOIN_FAILED", "LOOP_EXHAUSTED", "NETWORK_TRANSIENT",
    "NO_ENVIRONMENT", "NO_OUTGOING_EDGE", "OUTCOME_UNKNOWN", "RATE_LIMITED", "SCHEMA_VALIDATION",
    "TIMEOUT", "TOOL_FAILED_PERMANENT", "WORKSPACE_SAFETY",
)  # fmt: skip
_OF_ONE_MODE = (
    ("llm", "C023", ("model", "backend", "system", "user", "reasoning_effort", "multi")),
    ("fan_out_each", "C114", ("over", "as", "key", "depends_on")),
)
_REQUIRED = {
    "subbot": {"source": "C119"},
    "emit": {"event": "C196"},
    "wait": {"event": "C196", "timeout": "C197"},
    "await_answers": {"timeout": "C241"},
    "tournament": {"criterion": "T001"},
}


def required_properties(bot: Bot) -> Findings:
    for node in bot.nodes.values():
        if node.broken:
            continue
        for name, code in _REQUIRED.get(node.kind, {}).items():
            if not node.get(name).strip():
                yield error(code, node.key.span, f"{node.label} needs '{name}'")
        if node.kind == "compute" and not node["expr"].items:
            hint = "add 'expr:' with lines such as total: \"input.a + input.b\""
            yield error("C039", node.key.span, f"{node.label} computes nothing", hint)


def timeouts(bot: Bot) -> Findings:
    for node in bot.nodes.values():
        if node.kind == "tool" or not (text := foreseeable(node.get("timeout"))):
            continue
        code = _REQUIRED.get(node.kind, {}).get("timeout", "C122")
        try:
            if parse_duration(text) <= 0:
                yield error(code, node["timeout"].span, "a timeout must be longer than zero")
        except ValueError as fault:
            yield error(code, node["timeout"].span, str(fault), "the units are s, m and h")


def router_properties(bot: Bot) -> Findings:
    for router in bot.of_kind("router"):
        for mode, code, names in _OF_ONE_MODE:
            for name in names if router_mode(router) not in (mode, "") else ():
                if router.get(name):
                    message = f"a {router_mode(router)} router has no use for '{name}'"
                    yield error(code, router[name].key.span, message, f"add 'mode: {mode}'")


def each_routers(bot: Bot) -> Findings:
    for router in bot.routers("fan_out_each"):
        over = router["over"]
        usable = over.value in bot.texts.unparsed or sole_reference(router.get("over").strip())
        if not (usable or router.broken):
            message = f"{router.label} needs 'over' to be one reference to a list"
            yield error("C113", over.span, message, 'such as over: "{{outputs.plan.jobs}}"')
        if router.get("depends_on") and not (router.get("key") or router.broken):
            hint = "name the field that holds an element's id"
            yield error("C114", router["depends_on"].span, "'depends_on' needs 'key'", hint)


def gates(bot: Bot) -> Findings:
    for gate in bot.of_kind("human"):
        mode = bot.interaction(gate)
        if mode in MODEL_GATES and not gate.broken:
            if not gate.written("model", "interaction_model"):
                yield error("C018", gate.key.span, f"{gate.label} in {mode} mode needs a 'model'")
            if not gate.get("output"):
                yield error("C018", gate.key.span, f"{gate.label} in {mode} mode needs an 'output'")
        if mode == "review" and bot.workflow.get("worktree", "auto") != "auto":
            message = f"{gate.label} reviews and merges a worktree, and the workflow has none"
            yield error("C100", gate["interaction"].span, message, "set 'worktree: auto'")
        if gate.get("interaction") == "async":
            message = "only an agent or a judge can ask without waiting"
            yield error("C240", gate["interaction"].span, message, "remove this line")
    for owner in (bot.workflow, *bot.nodes.values()):
        if owner.get("interaction") == "human_or_host":
            message = "no hosting application answers here, so this is the same as 'human'"
            yield warning("C212", owner["interaction"].span, message)


def awaited_questions(bot: Bot) -> Findings:
    askers = {node.name for node in bot.agents if bot.interaction(node) == "async"}
    for node in bot.of_kind("await_answers"):
        for name in node.written("from"):
            if name.data not in askers:
                message = f"{quoted(name.data)} is not an agent with 'interaction: async'"
                yield warning("C242", name.span, message).suggesting(name.data, askers)


def events(bot: Bot) -> Findings:
    for kind, other, fault in (("emit", "wait", "waits for"), ("wait", "emit", "emits")):
        met = {node.get("event") for node in bot.of_kind(other)}
        for node in bot.of_kind(kind):
            if (event := node.get("event")) and event not in met:
                lonely = warning("C198", node["event"].span, f"no node {fault} {quoted(event)}")
                yield lonely.suggesting(event, met)


def failure_codes(bot: Bot) -> Findings:
    for node in bot.of_kind("fail"):
        for code in node.written("code"):
            if not re.fullmatch("[A-Z][A-Z0-9_]*", code.data):
                hint = "write it like QUOTE_TOO_HIGH"
                yield error("C247", code.span, f"{quoted(code.data)} is not a failure code", hint)
            elif code.data in ENGINE_CODES:
                message = f"{code.data} is one of the engine's own codes"
                yield error("C248", code.span, message, "choose another")


def subbot_merges(bot: Bot) -> Findings:
    for node in bot.of_kind("subbot"):
        names = [name for name in ("auto_merge", "merge_strategy", "merge_into") if node.get(name)]
        for needed, code in (("isolated", "C329"), ("auto_merge", "C330")):
            if names and not (node.get(needed) or node.broken):
                yield error(code, node[names[0]].key.span, f"'{names[0]}' needs '{needed}: true'")


def tournaments(bot: Bot) -> Findings:
    for node in bot.of_kind("tournament"):
        if node.broken:
            continue
        if not node.written("model", "backend"):
            yield error("T001", node.key.span, f"{node.label} needs a 'model' to judge with")
        if sum(name in node for name in ("candidates", "candidates_from", "generate")) != 1:
            message = f"{node.label} needs exactly one source of candidates"
            yield error("T002", node.key.span, message, "candidates, candidates_from or generate")
        generate = node["generate"]
        if "generate" in node and not (generate.get("prompt").strip() and "count" in generate):
            yield error("T001", generate.key.span, "'generate' needs a 'prompt' and a 'count'")
        if "candidates_from" in node and "{{" not in node.get("candidates_from"):
            message, hint = (
                "'candidates_from' needs a reference",
                'such as "{{outputs.ideate.text}}"',
            )
            yield error("T003", node["candidates_from"].span, message, hint)
        texts = [text.strip() for text in node.get("candidates", ())]
        if "candidates" in node and not 2 <= len(set(texts) - {""}) == len(texts) <= 8:
            message = "'candidates' needs two to eight different texts, none of them blank"
            yield error("T003", node["candidates"].span, message)
        if not (bot.edges_from[node.name] or bot.lost_edges):
            hint = "add one edge 'when decided' and one 'when not decided'"
            yield error("T005", node.key.span, f"no edge leaves {node.label}", hint)


RULES = (
    required_properties, timeouts, router_properties, each_routers, gates, awaited_questions,
    events, failure_codes, subbot_merges, tournaments,
)  # fmt: skip
