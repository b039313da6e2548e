"""Turn the YAML form's `{{ input }}` and `{{ state.key }}` into the language's own references."""

import re
from collections.abc import Mapping

from .bot import Bot
from .diagnostics import Diagnostic, error, one_of, quoted
from .source import Span
from .syntax import Item, Value
from .templates import LITERAL_BRACES

# Only the check of the rewritten text reports braces that are never closed.
_BRACES = re.compile(re.escape(LITERAL_BRACES) + r"|\{\{([^{}]*)\}\}")
_REPORTED = LITERAL_BRACES  # stands for a faulty reference, and draws no further complaint
_OUTPUTS = {"agent": {"response": "text"}, "tool": {"stdout": "result"}}
_HINT = f"write {{{{ input }}}} or {{{{ state.key }}}}, or {LITERAL_BRACES} for two plain braces"


class References:
    def __init__(self, bot: Bot, states: Mapping[str, Item], diagnostics: list[Diagnostic]) -> None:
        self._bot, self._states, self._diagnostics = bot, states, diagnostics
        self._names = {*bot.vars, *states}

    def rewritten(self, text: Value) -> Value:
        """Each reference keeps the place where it was written, whatever the scalar's style."""
        source, start, end = text.span
        parts: list[str] = []
        anchors = [(0, source, start)]
        length = position = 0
        for found in _BRACES.finditer(text.data):
            at = source.text.find("{{", start, end)
            start = start if at < 0 else min(end, at + len(found[0]))
            span = text.span if at < 0 else Span(source, at, start)
            new = found[0] if found[1] is None else self._reference(found[1].strip(), span)
            parts += [text.data[position : found.start()], new]
            length += len(parts[-2]) + len(new)
            anchors += [(length - len(new), source, span.start), (length - 1, source, span.end - 1)]
            position = found.end()
        return Value("string", "".join([*parts, text.data[position:]]), text.span, anchors)

    def _reference(self, written: str, span: Span) -> str:
        name, *keys = written.split(".")
        var, state = self._bot.vars.get(name), self._states.get(name)
        if var and (not keys or var.data == "json"):
            return f"{{{{vars.{written}}}}}"
        if state and not var:
            return self._output(name, state, keys, span)
        if var:
            fault = error("Y004", span, f"input {quoted(name)} has no keys", "give it 'type: json'")
        else:
            fault = error("Y004", span, f"{quoted(name)} is neither an input nor a state", _HINT)
        if name not in self._bot.skipped:
            self._diagnostics.append(fault if var else fault.suggesting(name, self._names))
        return _REPORTED

    def _output(self, name: str, state: Item, keys: list[str], span: Span) -> str:
        known = _OUTPUTS.get(state.kind, {})
        if state.kind == "tournament":
            fields = [*self._bot.tournament_schema.latest, "winner.label", "winner.text"]
            known = {field: field for field in fields}
        if (key := ".".join(keys)) in known:
            return f"{{{{outputs.{state.name}.{known[key]}}}}}"
        problem = f"produces no {quoted(key)}" if key else "must be followed by a key"
        hint = f"write {one_of(known)}" if known else "an end state produces nothing"
        fault = error("Y004", span, f"state {quoted(name)} {problem}", hint)
        self._diagnostics.append(fault.suggesting(key, known))
        return _REPORTED
