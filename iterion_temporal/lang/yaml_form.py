"""Read a YAML workflow as the bot that it stands for. From there on it is treated like any bot."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from .bot import Bot
from .checks import check
from .diagnostics import Diagnostic, Mistake, error, one_of, quoted, warning
from .forms import Property
from .grammar import DECLARATIONS, TERMINALS
from .node_grammar import NODES
from .reach import Links
from .source import Source, Span
from .syntax import Edge, Item, Value
from .values import outside
from .yaml_reader import Entry, Reader
from .yaml_references import References

MAX_RETURNS = 50  # how often a transition may lead back to an earlier state
_TOP = ("name", "version", "description", "initial", "inputs", "defaults", "states")
_INPUT = ("name", "type", "optional", "description", "default")
_INPUT_TYPES = {
    "string": "string", "number": "float", "integer": "int", "boolean": "bool", "json": "json",
}  # fmt: skip
_PLAIN = Property("literal", "A setting that the YAML form implies.")
_MATCH_TIMEOUT = 120


class StateType(NamedTuple):
    kind: str  # of node
    properties: Mapping[str, str]  # key -> the node's property
    required: tuple[str, ...] = ()
    transitions: tuple[tuple[str, ...], ...] = ()  # the spellings of each
    others: tuple[str, ...] = ()  # keys that are no property of the node


def _snake(*keys: str) -> dict[str, str]:
    return {key: re.sub("[A-Z]", lambda found: f"_{found[0].lower()}", key) for key in keys}


_TYPES = {
    "round_robin": StateType(
        "tournament",
        _snake(
            "model", "backend", "criterion", "candidates", "candidatesFrom", "generate", "swapMode",
            "contestedMargin", "maxRetries", "timeoutSeconds", "maxIterations", "detectStall",
        ),
        transitions=(("decided",), ("tie",)),
    ),
    "ai_agent": StateType(
        "agent",
        {**_snake("model", "backend", "system"), "prompt": "user"},
        ("user",),
        (("done", "success"),),
        ("timeoutSeconds",),
    ),
    "script": StateType(
        "tool",
        dict.fromkeys(("script", "command", "run"), "script") | _snake("language"),
        ("script",),
        (("done", "success"),),
    ),
    "end": StateType("fail", _snake("message"), others=("outcome",)),
}  # fmt: skip
# The shared checks speak of a .bot file.
_SPELLINGS = {
    **{f"'{name}'": f"'{key}'" for key, name in _TYPES["round_robin"].properties.items()},
    **{f"{kind} '": "state '" for kind in (*(known.kind for known in _TYPES.values()), "done")},
    "candidates, candidates_from": "candidates, candidatesFrom",
    "{{outputs.ideate.text}}": "{{ ideate.response }}",
    "{{vars.name}}": "{{ input }} or {{ state.key }}",
    "an edge": "a transition",
}
_NOT_APPLICABLE = ("C145",)  # a transition cannot say where to go once its loop is spent


def read_workflow(source: Source, diagnostics: list[Diagnostic]) -> Bot | None:
    source.profile = 2
    try:
        bot = _Form(source, diagnostics).read()
    except Mistake as mistake:
        diagnostics.append(mistake.diagnostic)
        return None
    diagnostics += (_respelt(f) for f in check(bot, None) if f.code not in _NOT_APPLICABLE)
    return bot


def _respelt(found: Diagnostic) -> Diagnostic:
    message, hint = found.message, found.hint
    for theirs, ours in _SPELLINGS.items():
        message, hint = message.replace(theirs, ours), hint.replace(theirs, ours)
    return replace(found, message=message, hint=hint)


def _limit_loops(edges: list[Edge], entry: str) -> None:
    steps = [(edge.source.data, edge.target.data) for edge in edges]
    closing = set(Links(steps, [entry]).closing)
    for edge, step in zip(edges, steps, strict=True):
        if step in closing:
            edge.loop = replace(edge.target, data=" to ".join(step))
            edge.cap = Value("int", MAX_RETURNS, edge.target.span)


def _imply(owner: Item, name: str, kind: str, data: Any) -> None:
    span = owner.key.span
    owner.add(Item(Value("word", name, span), _PLAIN, value=Value(kind, data, span)))


class _Form(Reader):
    def read(self) -> Bot:
        root = self.document()
        top = self.settings(root, "a workflow", _TOP)
        written = self.mapping(top["states"].node) if "states" in top else {}
        start = Span(self.source, root.start_mark.index, root.start_mark.index)
        if not written:
            hint = "add 'states:' with at least one state below it"
            raise Mistake(error("Y002", start, "this YAML file has no states", hint))
        name = self._text_of(top, "name") or Value("string", Path(self.source.name).stem, start)
        bot = self.bot = Bot(self.source, Item(name, DECLARATIONS["workflow"], "workflow"))
        for node in self.sequence(top["inputs"].node) if "inputs" in top else ():
            self._input(node)
        self.timeout = self._default_timeout(top)
        self.is_fragment = "initial" not in top
        self.states: dict[str, Item] = {}
        typed = [state for entry in written.values() if (state := self._declare(entry, written))]
        self.references = References(bot, self.states, self.diagnostics)
        for item, state_type, settings in typed:
            self._configure(item, state_type, settings)
        first = self._text_of(top, "initial") or next(iter(written.values())).key
        if entry := self._target(first):
            bot.workflow.add(Item(Value("word", "entry", entry.span), _PLAIN, value=entry))
            _limit_loops(bot.edges, entry.data)
        bot.workflow.broken = bot.lost_edges = any(d.severity == "error" for d in self.diagnostics)
        return bot

    def _report(self, span: Span, message: str, hint: str, code: str = "Y002") -> None:
        self.diagnostics.append(error(code, span, message, hint))

    def _text_of(self, settings: Mapping[str, Entry], key: str) -> Value | None:
        text = self.text(settings[key].node) if key in settings else None
        return text if text and text.data.strip() else None

    def _choice(self, settings: Mapping[str, Entry], key: str, words: tuple[str, ...]) -> str:
        """The first word is the default."""
        text = self._text_of(settings, key)
        if text and text.data not in words:
            rule = Property("word", "", words)
            self.diagnostics.append(outside("Y002", Item(settings[key].key, rule), text))
        return text.data if text and text.data in words else words[0]

    def _is_usable_name(self, name: Value) -> bool:
        if not re.fullmatch(r"\w[\w-]*", name.data):
            message = f"{quoted(name.data)} cannot be a name"
            self._report(name.span, message, "use letters, digits, '_' and '-'")
        elif name.data in self.bot.vars:
            message = f"an input is already named {quoted(name.data)}"
            self._report(name.span, message, "rename one of them")
        else:
            return True
        return False

    def _default_timeout(self, top: Mapping[str, Entry]) -> int:
        known = ("timeoutMs",)
        defaults = (
            self.settings(top["defaults"].node, "'defaults'", known) if "defaults" in top else {}
        )
        given = self.whole_number(defaults["timeoutMs"].node) if defaults else None
        return max(1, -(-given.data // 1000)) if given else 0

    # Inputs

    def _input(self, node: yaml.Node) -> None:
        settings = self.settings(node, "an input", _INPUT)
        if not (name := self._text_of(settings, "name")):
            self._report(self.span(node), "an input needs a 'name'", "add one")
        if not (name and self._is_usable_name(name)):
            return
        kind = _INPUT_TYPES[self._choice(settings, "type", tuple(_INPUT_TYPES))]
        var = self.bot.vars[name.data] = Item(name, _PLAIN, value=Value("word", kind, name.span))
        optional = self.boolean(settings["optional"].node) if "optional" in settings else None
        if "default" in settings:
            read = {"float": self.number, "int": self.whole_number, "bool": self.boolean}
            read |= {"string": self.text, "json": self.json}
            key, default = settings["default"]
            var.add(Item(key, _PLAIN, value=read[kind](default)))
        elif not (optional and optional.data):
            _imply(var, "required", "bool", True)
        else:
            empty = {"string": "", "json": "null", "bool": False}.get(kind, 0)
            _imply(var, "default", "string" if kind == "json" else kind, empty)

    # States

    def _declare(
        self, entry: Entry, written: Mapping[str, Entry]
    ) -> tuple[Item, StateType, dict[str, Entry]] | None:
        name, before = entry.key.data, len(self.diagnostics)
        self.bot.skipped.add(name)
        given = self._text_of(self.mapping(entry.node), "type")
        if not given or given.data not in _TYPES:
            problem = (
                f"has the unsupported type {quoted(given.data)}" if given else "needs a 'type'"
            )
            span, hint = (given or entry.key).span, f"the types are {one_of(_TYPES)}"
            self._report(span, f"state {quoted(name)} {problem}", hint, "Y003")
            return None
        if not self._is_usable_name(entry.key):
            return None
        self.bot.skipped.remove(name)
        known = _TYPES[given.data]
        keys = ("type", "label", "description", *known.properties, *known.others)
        keys += ("on",) * bool(known.transitions)
        settings = self.settings(entry.node, f"a state of type {given.data}", keys)
        while name in TERMINALS or (name != entry.key.data and name in written):
            name += "_"  # the built-in nodes keep their names
        item = Item(replace(entry.key, data=name), NODES[known.kind], known.kind)
        item.broken = len(self.diagnostics) > before
        self.states[entry.key.data] = self.bot.nodes[name] = item
        return item, known, settings

    def _configure(self, item: Item, known: StateType, settings: dict[str, Entry]) -> None:
        before = len(self.diagnostics)
        self._properties(item, {"label": "description", **known.properties}, settings)
        for name in known.required:
            if not item.get(name).strip() and not item.broken and len(self.diagnostics) == before:
                key = next(key for key, own in known.properties.items() if own == name)
                self._report(item.key.span, f"state '{item.name}' needs a '{key}'", "add one")
        match item.kind:
            case "tournament" if "timeout_seconds" not in item and self.timeout:
                _imply(item, "timeout_seconds", "int", min(_MATCH_TIMEOUT, self.timeout))
            case "agent":
                own = settings.get("timeoutSeconds")
                seconds = own and self.whole_number(own.node)
                if seconds or self.timeout:
                    _imply(
                        item, "timeout", "string", f"{seconds.data if seconds else self.timeout}s"
                    )
                _imply(item, "tools", "list", [])
                _imply(item, "readonly", "bool", True)
            case "tool":
                _imply(item, "env_expansion", "word", "none")
                _imply(item, "prints_text", "bool", True)
                if "language" not in item:
                    _imply(item, "language", "word", "bash")
            case "fail" if self._choice(settings, "outcome", ("success", "failure")) == "success":
                item.kind = "done"
        item.broken |= len(self.diagnostics) > before
        if known.transitions:
            self._transitions(item, known.transitions, settings.get("on"))

    def _properties(
        self, owner: Item, names: Mapping[str, str], settings: dict[str, Entry]
    ) -> None:
        assert owner.rule.body
        for written, (key, node) in settings.items():
            if not (name := names.get(written)):
                continue
            if name in owner:
                self._report(key.span, f"'{written}' is another word for '{name}'", "keep one")
            item = owner.add(Item(replace(key, data=name), owner.rule.body.properties[name]))
            if body := item.rule.body:
                inner = self.settings(node, f"'{written}'", body.properties)
                self._properties(item, _snake(*body.properties), inner)
            else:
                item.value = self._value(item, node)

    def _value(self, item: Item, node: yaml.Node) -> Value | None:
        match item.rule.form:
            case "int":
                return self.whole_number(node)
            case "bool":
                return self.boolean(node)
            case "strings":
                texts = filter(None, map(self.text, self.sequence(node)))
                return Value("list", list(map(self.references.rewritten, texts)), self.span(node))
        if not (text := self.text(node)) or item.name == "description":
            return text
        if item.rule.code == "E020" and text.data not in item.rule.words:
            self.diagnostics.append(_respelt(outside("Y002", item, text)))
        text = self.references.rewritten(text)
        if item.rule.refers == "prompt":
            self.bot.inline_prompts[text] = text
        return text

    # Transitions

    def _transitions(
        self, item: Item, wanted: tuple[tuple[str, ...], ...], on: Entry | None
    ) -> None:
        spellings = [word for words in wanted for word in words]
        given = self.settings(on.node, f"'on' of '{item.name}'", spellings) if on else {}
        for words in wanted:
            targets = [text for word in words if (text := self._text_of(given, word))]
            if len(targets) != 1:
                message = f"state '{item.name}' needs one '{words[0]}' transition"
                hint = f"write it like on: {{ {', '.join(f'{w[0]}: …' for w in wanted)} }}"
                self._report(on.key.span if on else item.key.span, message, hint)
            elif target := self._target(targets[0]):
                when = Value("word", "decided", target.span) if len(wanted) > 1 else None
                source = replace(item.key, span=target.span)
                self.bot.edges.append(Edge(source, target, when, negated=words[0] == "tie"))

    def _target(self, name: Value) -> Value | None:
        """In a fragment, which has no `initial`, a state that is only named ends the run."""
        if name.data in self.states:
            return replace(name, data=self.states[name.data].name)
        if name.data in self.bot.skipped:
            return None
        if name.data in TERMINALS:
            return name
        message = f"there is no state {quoted(name.data)}"
        if not self.is_fragment:
            fault = error("Y005", name.span, message, "add it under 'states'")
            self.diagnostics.append(fault.suggesting(name.data, self.states))
            return None
        if name.data not in self.bot.nodes:
            end = self.bot.nodes[name.data] = Item(name, NODES["fail"], "done")
            _imply(end, "message", "string", "the workflow does not define this state")
            fault = warning(
                "Y005", name.span, f"{message}, so the run ends there", "add it under 'states'"
            )
            self.diagnostics.append(fault.suggesting(name.data, self.states))
        return name
