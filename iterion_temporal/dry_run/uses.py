"""What a bot does with each value, so that stand-ins fit and can be steered.

Values are known by their last name alone: `outputs.review.score` and `input.score` are both
"score". That errs toward trying more. A node's whole output is "@node", a list's element "name[]".
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..engine.operators import is_number
from ..engine.speakers import speakers_of
from ..lang import ir
from ..lang.expressions import (
    COMPARISONS,
    Call,
    Constant,
    Expression,
    Lambda,
    Lookup,
    Operation,
    Parameter,
    expression_paths,
    parse_expression,
)
from ..lang.reach import search
from ..lang.templates import Path, references, sole_reference

_ON_LISTS = ("concat", "unique", "contains", "join", "tail", "sort", "slice", "sum", "flatten")
_ON_NUMBERS = ("floor", "round", "min", "max", "-")
_KINDS: dict[str, str] = {"int": "number", "float": "number", "bool": "bool", "string[]": "list"}


@dataclass
class Use:
    kinds: set[str] = field(default_factory=set)  # list, sized, number, bool, empty, unique
    literals: list[ir.Json] = field(default_factory=list)  # what it is compared with
    sizes: list[int] = field(default_factory=list)  # what its length is compared with
    fields: list[str] = field(default_factory=list)
    element: list[str] = field(default_factory=list)  # the names that its elements go by


class Uses:
    def __init__(self, programs: Iterable[ir.Program], vars: ir.JsonObject) -> None:
        self._own: dict[str, Use] = defaultdict(Use)
        self._becomes: dict[str, list[str]] = defaultdict(list)  # handed on unchanged, as these
        self._made_of: dict[str, list[str]] = defaultdict(list)
        self._was: dict[str, list[str]] = defaultdict(list)
        self.definitions: dict[str, list[Expression]] = defaultdict(list)  # by compute nodes
        self._merged: dict[str, Use] = {}
        self._vars, self._read = vars, list[str]()
        self._conditions: dict[tuple[str, str], list[str]] = defaultdict(list)
        for self._program in programs:
            self._study(self._program)
        self.steering = self._sources(n for names in self._conditions.values() for n in names)

    def of(self, *names: str) -> Use:
        """All that is asked of a value, under these names and any that it is handed on as."""
        if (key := " ".join(names)) not in self._merged:
            merged = self._merged[key] = Use()
            for name in search(names, lambda name: self._becomes.get(name, ())):
                own = self._own[name]
                merged.kinds |= own.kinds
                merged.literals += own.literals
                merged.sizes += own.sizes
                merged.fields += own.fields
                merged.element.append(f"{name}[]")
        return self._merged[key]

    def deciding(self, program: ir.Program, node: str) -> set[str]:
        """The names on which the way out of `node` depends."""
        return self._sources(self._conditions[program.name, node])

    def origins(self, name: str) -> list[str]:
        """The name, and those that the same value had earlier."""
        return list(search([name], lambda name: self._was.get(name, ())))

    def read_by(self, node: ir.Node) -> set[str]:
        sources = node.expressions if isinstance(node, ir.Compute) else ()
        return self._sources(path[-1] for _, text in sources for path in expression_paths(text))

    def _sources(self, names: Iterable[str]) -> set[str]:
        return set(search(names, lambda name: self._made_of[name] + self._was[name]))

    def _study(self, program: ir.Program) -> None:
        for name, var in program.vars.items():
            self._want(name, _KINDS.get(var.type, ""))
            self._own[name].literals += var.enum
        for node in program.nodes.values():
            self._node(node)
        for edge in program.edges:
            source, self._read = f"@{edge.source}", []
            if edge.when_field:
                self._want(self._name(("input", *edge.when_field.split(".")), source), "bool")
            if edge.when_expression:
                self._want(self._value(parse_expression(edge.when_expression), source, {}), "bool")
            if edge.loop:
                self._loop(edge.loop, program.loops[edge.loop])
            self._conditions[program.name, edge.source] += self._read
            self._mapping(edge.mapping, source)
            target = program.nodes[edge.target]
            if not edge.mapping and isinstance(target, ir.Router) and target.mode == "condition":
                self._becomes[source].append(f"@{target.name}")

    def _node(self, node: ir.Node) -> None:
        for text in templates_of(node, self._program):
            for reference in references(text):
                self._name(reference.path)
        if isinstance(node, ir.Subbot | ir.Emit):
            self._mapping(node.mapping, "")
        if isinstance(node, ir.Emit | ir.Wait):
            self._becomes[f"event {node.event}"].append(f"@{node.name}")
        if isinstance(node, ir.Compute):
            schema = self._program.schemas.get(node.output, ())
            for declared in schema:
                self._want(declared.name, _KINDS.get(declared.type, ""))
            for key, source in node.expressions:
                self._read = []
                self._hand_on(self._value(parse_expression(source), "", {}), key)
                self._made_of[key] += self._read
                self.definitions[key].append(parse_expression(source))
        if isinstance(node, ir.Router) and node.over:
            self._read = []
            items = self._collection(node.over, [node.item_name, "item"])
            self._conditions[self._program.name, node.name] += self._read
            for name, kind in ((node.key, "unique"), (node.depends_on, "empty")):
                self._own[items].fields += [name] * bool(name)
                self._want(name, kind)

    def _loop(self, name: str, loop: ir.Loop) -> None:
        if loop.each:
            self._collection(loop.each, [f"each {name}"])
        elif isinstance(loop.cap, str) and "{{" in loop.cap:
            for reference in references(loop.cap):
                self._want(self._name(reference.path), "number")
        elif isinstance(loop.cap, str):
            self._want(self._value(parse_expression(loop.cap), "", {}), "number")

    def _collection(self, template: str, item_names: list[str]) -> str:
        name = self._name(reference.path) if (reference := sole_reference(template)) else ""
        self._want(name, "list")
        for item_name in item_names:
            self._hand_on(f"{name}[]", item_name)
        return f"{name}[]"

    def _mapping(self, mapping: Iterable[tuple[str, str]], source: str) -> None:
        for key, text in mapping:
            names = [self._name(reference.path, source) for reference in references(text)]
            self._made_of[key] += names
            if sole_reference(text):
                self._hand_on(names[0], key)

    def _name(self, path: Path, input: str = "") -> str:
        """Notes each step of the path as a field of the one before, and gives the last."""
        root, *rest = path
        holder = input if root == "input" else ""
        if root == "outputs":
            names = (".".join(rest[:n]) for n in range(len(rest), 0, -1))
            node = next((name for name in names if name in self._program.nodes), "")
            holder, rest = f"@{node}", rest[node.count(".") + 1 :]
        elif root == "artifacts" and rest:
            holder, rest = f"artifact {rest[0]}", rest[1:]
            for publisher in self._program.nodes.values():
                if f"artifact {publisher.publish}" == holder:
                    self._hand_on(f"@{publisher.name}", holder)
        elif root == "each" and rest[1:2] == ["item"]:
            holder, rest = f"each {rest[0]}", rest[2:]
        elif root in ("loop", "run", "each"):
            rest = rest[2:]
        return self._descend(holder, rest)

    def _descend(self, holder: str, steps: Iterable[str]) -> str:
        for step in steps:
            if holder:
                self._own[holder].fields.append(step)
            self._read.append(holder := step)
        self._read.append(holder)
        return holder

    def _value(self, expression: Expression, input: str, bound: dict[str, str]) -> str:
        """Notes what the expression asks of its parts. Gives its name, if it has one."""
        match expression:
            case Lookup(path):
                return self._name(path, input)
            case Parameter(path):
                return self._descend(bound[path[0]], path[1:])
            case Operation(symbols, operands):
                names = [self._value(operand, input, bound) for operand in operands]
                self._operation(symbols[0], names, [self.known(x) for x in operands])
            case Call(function, (*leading, Lambda(parameters, body))):
                items, *_ = [self._value(argument, input, bound) for argument in leading]
                self._want(items, "list")
                inner = dict.fromkeys(parameters, "") | {parameters[-1]: items and f"{items}[]"}
                self._value(body, input, bound | inner)
                return items if function == "filter" else ""
            case Call(function, arguments) if arguments:
                names = [self._value(argument, input, bound) for argument in arguments]
                return self._call(function, names, [self.known(x) for x in arguments])
        return ""

    def _operation(self, symbol: str, names: list[str], known: list[ir.Json]) -> None:
        literals = [value for value in known if value is not None]
        texts = any(isinstance(value, str) for value in literals)
        for name in filter(None, names):
            if symbol in ("&&", "||"):
                self._want(name, "bool")
            elif symbol not in ("==", "!=") and not texts:
                self._want(name, "number")
            if symbol in COMPARISONS and name.startswith("#"):
                self._own[name[1:]].sizes += [int(n) for n in literals if is_number(n)]
            elif symbol in COMPARISONS:
                self._own[name].literals += literals

    def _call(self, function: str, names: list[str], known: list[ir.Json]) -> str:
        first = names[0]
        if function == "length":
            self._want(first, "sized")
            return first and f"#{first}"
        if function in ("!", "if"):
            self._want(first, "bool")
            for name in names[2:]:  # both outcomes are put to the same use
                self._hand_on(name, names[1])
            return next(filter(None, names[1:]), "")
        if function == "[]" and isinstance(known[-1], str):
            return self._descend(first, [known[-1]])
        if function in _ON_NUMBERS:
            for name in names:
                self._want(name, "number" if function in _ON_NUMBERS[:2] or names[1:] else "")
        if function in _ON_LISTS or (function == "[]" and is_number(known[-1])):
            for name in names if function == "concat" else names[:1]:
                self._want(name, "list")
            element = self._own[f"{first}[]"]
            element.literals += [x for x in known[1:] if function == "contains" and x is not None]
            element.kinds |= {"number"} if function == "sum" else set()
        return f"{first}[]" if function == "[]" and first else ""

    def known(self, expression: Expression) -> ir.Json:
        """Its value, if that is settled before the run."""
        match expression:
            case Constant(value):
                return value
            case Lookup(("vars", name)) if not isinstance(self._vars.get(name), list | dict):
                return self._vars.get(name)
        return None

    def _want(self, name: str, kind: str) -> None:
        if name and kind:
            self._own[name].kinds.add(kind)

    def _hand_on(self, name: str, other: str) -> None:
        if name and other and other not in self._becomes[name]:
            self._becomes[name].append(other)
            self._was[other].append(name)


def templates_of(node: ir.Node, program: ir.Program) -> Iterator[str]:
    """The texts that are filled in when the node runs."""
    for speaker in speakers_of(node)[:1]:
        yield from (program.prompts.get(name, "") for name in (speaker.system, speaker.user))
    match node:
        case ir.Tool():
            yield from (node.command, node.script, node.postcondition)
        case ir.Human():
            yield from (program.prompts.get(node.instructions, ""), node.review_url)
        case ir.Tournament():
            yield from (node.criterion, node.candidates_from, node.generate_prompt)
            yield from node.candidates
        case ir.End():
            yield node.message
