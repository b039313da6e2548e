"""The Markdown that the Temporal UI shows as a run's current details.

Whatever a model, a user or a bot's author wrote goes inside a fence, where it stays text. The UI
does not wrap fenced lines, and sends the whole page in a URL, so lines and the page are kept short.
"""

import json
import re
import shlex
import textwrap

from iterion_temporal.answer_help import field_help, safe_answer
from iterion_temporal.engine.values import as_text, has_stub, preview_of
from iterion_temporal.lang.ir import Json, JsonObject
from iterion_temporal.summary import Summary

_GATES_SHOWN = 10
_CHARACTERS = 60_000  # for the content of all gates together
_COLUMNS = 64
_SEND = "**More Actions → Send an Update** (or a Signal)"
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STATUSES = {
    "paused_waiting_human": "waiting for an answer",
    "paused_operator": "paused",
    "failed_resumable": "failed, and can be resumed",
}
_TITLES = {
    "human": "Your decision",
    "review": "Review before the merge",
    "question": "An agent asks",
    "async": "An agent asks, and works on meanwhile",
    "permission": "An agent asks for permission",
    "recovery": "A model call needs your help",
    "hand_back": "A model call is handed to you",
}


def describe(run_id: str, summary: Summary) -> str:
    parts = [f"**Status:** {_STATUSES.get(summary.status, summary.status)}"]
    gates = summary.gates[:_GATES_SHOWN]
    if summary.refusal:
        parts += ["### The last request was refused, and changed nothing", _quoted(summary.refusal)]
    if summary.error:
        parts += ["### Cause", _quoted(summary.error)]
    if summary.status in ("failed_resumable", "cancelled", "paused_operator"):
        parts += _how_to_resume(summary.failure.get("step"))
    is_whole = len(summary.gates) == len(gates)
    for number, gate in enumerate(gates, 1):
        place = f"{number} of {len(summary.gates)}: " if len(summary.gates) > 1 else ""
        content, room = _content(gate), _CHARACTERS // len(gates)
        parts.append(f"### {place}{_TITLES[gate['kind']]}, at {_name(gate['node'])}")
        for title, text in content.items():
            parts += [f"**{title}**", _quoted(_clipped(text, room // len(content)))]
            is_whole &= len(text) <= room // len(content)
        is_whole &= not has_stub([gate["instructions"], gate["questions"]])
        parts += _how_to_answer(gate)
    if not is_whole:
        command = f"iterion inspect --full \\\n  --run-id {shlex.quote(run_id)}"
        parts[1:1] = ["**Not everything fits here.** This shows all of it:", _fenced(command)]
    return "\n\n".join(parts)


def _how_to_resume(step: str | None) -> list[str]:
    if not step:
        return [f"To go on: {_SEND}, `resume`, with no data."]
    return [
        "**A command was cut off, and may have had its effect.** Check that first.",
        f"To run it again: {_SEND}, `resume`, with this data:",
        _fenced(json.dumps({"step": step})),
    ]


def _content(gate: JsonObject) -> dict[str, str]:
    instructions = _text(gate["instructions"])
    content = {"Instructions": instructions, "Review at": _text(gate.get("review_url"))}
    for key, value in gate["questions"].items():
        text = _text(value)
        is_repeated = (len(text) > _COLUMNS and text in instructions) or text == instructions
        if not key.startswith("_") and not is_repeated:
            content[f"Input {_name(key)}"] = text
    return {title: text for title, text in content.items() if text}


def _how_to_answer(gate: JsonObject) -> list[str]:
    if gate["kind"] == "recovery":
        return _how_to_resume(None)
    example = {"gate": gate["id"], "answers": safe_answer(gate["kind"], gate["schema"])}
    return [
        f"**To answer:** {_SEND}, `answer`, with this data, changed to say what you decide:",
        _fenced(json.dumps(example, indent=2, ensure_ascii=False)),
        "**Fields**",
        _quoted("\n".join(field_help(gate["kind"], gate["schema"]))),
    ]


def _text(value: Json) -> str:
    shown = preview_of(value)
    if isinstance(shown, dict | list):
        return json.dumps(shown, indent=2, ensure_ascii=False)
    return as_text(shown).replace("\r\n", "\n").strip("\n")


def _clipped(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room]}\n… ({len(text) - room:,} more characters)"


def _name(name: str) -> str:
    return f"`{re.sub(r'[^A-Za-z0-9_.-]', '?', name[:80])}`"


def _quoted(text: str) -> str:
    text = _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text.expandtabs(4))
    lines = (
        textwrap.fill(line, _COLUMNS, break_on_hyphens=False) if len(line) > _COLUMNS else line
        for line in text.split("\n")
    )
    return _fenced("\n".join(lines))


def _fenced(text: str) -> str:
    """The fence is longer than any that the text holds."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
