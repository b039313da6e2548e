"""One plain line for each event of a run, and the short forms of values that lines use."""

from collections.abc import Mapping
from datetime import datetime

from ..engine.values import as_text, preview_of
from ..lang.ir import Json, JsonObject
from .output import printable

LEVELS = ("error", "warn", "info", "debug", "trace")
_BRIEF, _LONG = 100, 400


def line_for(event: JsonObject, level: str = "info") -> str | None:
    """None if `--log-level` hides the event. The line is safe to print."""
    rank, text = describe(event)
    if not is_shown(rank, level):
        return None
    if level == "trace" and event.get("data"):
        text += f"  {brief(event['data'], 2000)}"
    time = datetime.fromisoformat(event["timestamp"]).astimezone()
    branch = f"[{event['branch_id'].replace('branch_', '')}] " if "branch_id" in event else ""
    node = f"{event['node_id']}: " if "node_id" in event else ""
    return printable(f"{time:%H:%M:%S} {branch}{node}{text}")


def is_shown(rank: str, level: str) -> bool:
    return LEVELS.index(rank) <= LEVELS.index(level)


def describe(event: JsonObject) -> tuple[str, str]:
    """The event's level, and what it says."""
    data = event.get("data", {})

    def said(key: str, width: int = _LONG) -> str:
        return brief(data.get(key), width)

    match kind := event["type"]:
        case "run_started" | "run_resumed" | "run_finished" | "run_paused":
            return "info", _joined(kind.replace("_", " "), said("error"))
        case "run_cancelled":
            return "warn", _joined("run cancelled", said("reason"))
        case "run_failed":
            return "error", f"run failed: [{said('code')}] {said('error')}"
        case "node_finished" if not data:  # an end, or a plain router
            return "debug", "finished"
        case "node_started" if "kind" not in data:
            return "info", "reached"
        case "node_started":
            return "info", f"started ({said('mode') or said('kind')})"
        case "node_finished" if "error" in data:
            return "error", f"failed: {said('error')}"
        case "node_finished":
            cost = spend({"input_tokens": data.get("_tokens"), "cost_usd": data.get("_cost_usd")})
            gist = fields_of(data.get("output") or {})
            return "info", _joined(f"finished ({cost})" if cost else "finished", gist)
        case "edge_selected" if "loop" in data:
            again = f"loop {said('loop')}, pass {data['iteration'] + 1}"
            return "info", f"{said('from')} -> {said('to')} ({again})"
        case "edge_selected":
            return "debug", f"{said('from')} -> {said('to')}"
        case "router_selected":
            return "info", f"turn {data['counter'] + 1} goes to {said('to')}"
        case "human_input_requested":
            return "info", f"waits for an answer at gate {said('gate')}"
        case "human_answers_recorded":
            return "info", f"answered: {fields_of(data['answers'])}"
        case "subbot_started":
            return "info", f"runs as {said('child_run_id')}"
        case "match_finished":
            pair = f"#{data['aIdx']} against #{data['bIdx']}"
            return "info", f"{pair}: #{data['pickedIdx']} by {data['margin']:g}"
        case "candidates_dropped":
            return "warn", f"warning: only {data['kept']} of {data['found']} candidates take part"
        case "tool_started" if "tool_use_id" in data:  # an agent's call; a tool node has its own
            return "info", f"calls {said('tool')} {said('input', _BRIEF)}"
        case "warning":
            return "warn", f"warning: {said('message')}"
        case "signal_refused":
            return "warn", f"warning: the signal {said('signal')} was refused: {said('reason')}"
        case "node_recovery" if "delay_ms" in data:
            return "warn", f"trying again in {duration(data['delay_ms'] / 1000)}: {said('error')}"
        case "node_recovery":
            return "warn", f"{said('reason')}: {said('error')}"
        case "llm_retry" | "delegate_retry":
            return "warn", f"trying again: {said('error')}"
        case "model_fallback":
            return "warn", f"falls back to {said('route')}: {said('error')}"
        case "session_degraded":
            return "warn", f"warning: the session starts afresh: {said('reason')}"
        case "budget_warning":
            return "warn", f"warning: {_budget(data)}"
        case "llm_prompt" | "usage_recorded" | "run_prepared" | "more_events":
            return "trace", kind
    return "debug", _joined(kind, fields_of(data, _LONG))


def brief(value: Json, width: int = _BRIEF) -> str:
    """The start of a value, on one line."""
    whole = as_text(preview_of(value))
    text = " ".join(whole[: 4 * width].split())
    return text if len(text) <= width and len(whole) <= 4 * width else text[: width - 1] + "…"


def authored(output: JsonObject) -> JsonObject:
    """Without the fields that the runtime adds, such as `_tokens`."""
    return {key: value for key, value in output.items() if not key.startswith("_")}


def fields_of(output: JsonObject, width: int = _BRIEF) -> str:
    fields = authored(output)
    if list(fields) in (["text"], ["result"]):
        return brief(next(iter(fields.values())), width)
    return brief(" ".join(f"{key}={brief(v, width // 2)}" for key, v in fields.items()), width)


def spend(usage: Mapping[str, float | None]) -> str:
    tokens = (usage.get("input_tokens") or 0) + (usage.get("output_tokens") or 0)
    parts = [f"{tokens:,.0f} tokens"] if tokens else []
    if cost := usage.get("cost_usd"):
        parts.append(f"${cost:,.4f}" if cost < 1 else f"${cost:,.2f}")
    if unpriced := usage.get("unpriced_calls"):
        parts.append(f"{counted(unpriced, 'call')} with no known price")
    return ", ".join(parts)


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{seconds:.{int(seconds < 10)}f}s"


def _budget(data: JsonObject) -> str:
    if data.get("reason") == "liveness_stall":
        return f"loop {data['loop']} ends, as its passes keep giving the same output"
    scale, unit = (1e9, "s") if data["dimension"] == "duration" else (1, "")
    used, limit = (f"{round(data[key] / scale, 4):,.10g}{unit}" for key in ("used", "limit"))
    text = f"budget for {data['dimension']}: {used} of {limit} used"
    return (
        f"loop {data['loop']} ends, as another pass would not fit the {text}"
        if "loop" in data
        else text
    )


def _joined(*parts: str) -> str:
    return ": ".join(filter(None, parts))
