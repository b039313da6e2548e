"""One bot's declarations by name, with groups and includes expanded: what the checks read."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from .diagnostics import Findings, error, one_of, quoted
from .forms import Property
from .grammar import TERMINALS
from .joins import Joins, fans_out
from .reach import Reach
from .sites import Texts
from .source import Source, Span
from .syntax import Edge, Item, Value
from .templates import Path

if TYPE_CHECKING:
    from .ir import McpServer

MODEL_GATES = ("llm", "llm_or_human", "review")
TOURNAMENT_SCHEMA = "<tournament>"  # no author can write this name
_NEWER_STAMPS = ("_duration_ms", "_fallback_used", "_served_by", "_skipped", "_session_degraded")
_TOURNAMENT_FIELDS = {
    "outcome": ("string", "decided", "tie", "cancelled"),
    "decided": ("bool",),
    **dict.fromkeys(
        ("winner", "winnerIdx", "ideas", "standings", "tieBreak", "matches", "cycles"), ("json",)
    ),
    "swapMode": ("string", "off", "contested", "all"),
}


@dataclass(eq=False)
class Bot:
    main: Source
    workflow: Item
    nodes: dict[str, Item] = field(default_factory=dict)  # without `done` and `fail`
    edges: list[Edge] = field(default_factory=list)
    prompts: dict[str, Value] = field(default_factory=dict)
    inline_prompts: dict[Value, Value] = field(default_factory=dict)  # as written -> expanded
    schemas: dict[str, Item] = field(default_factory=dict)
    cursors: dict[str, Item] = field(default_factory=dict)
    supervisors: dict[str, Item] = field(default_factory=dict)
    contracts: dict[str, Item] = field(default_factory=dict)
    mcp_servers: dict[str, Item] = field(default_factory=dict)
    project_servers: dict[str, "McpServer"] = field(default_factory=dict)  # from `.mcp.json`
    vars: dict[str, Item] = field(default_factory=dict)
    overridden_vars: list[Item] = field(default_factory=list)
    presets: dict[str, Item] = field(default_factory=dict)
    attachments: dict[str, Item] = field(default_factory=dict)
    secrets: dict[str, Item] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)  # words that a syntax error hid
    lost_edges: bool = False  # so the graph may be more complete than it looks

    def of_kind(self, *kinds: str) -> list[Item]:
        return [node for node in self.nodes.values() if node.kind in kinds]

    @cached_property
    def agents(self) -> list[Item]:
        return self.of_kind("agent", "judge")

    @cached_property
    def model_callers(self) -> list[Item]:
        return [*self.agents, *self.routers("llm")]

    def routers(self, *modes: str) -> list[Item]:
        return [node for node in self.nodes.values() if router_mode(node) in modes]

    @cached_property
    def node_names(self) -> set[str]:
        return {*self.nodes, *TERMINALS}

    @cached_property
    def edges_from(self) -> dict[str, list[Edge]]:
        found: dict[str, list[Edge]] = {name: [] for name in (*self.nodes, *TERMINALS)}
        for edge in self.edges:
            found.setdefault(edge.source.data, []).append(edge)
        return found

    @cached_property
    def edges_into(self) -> dict[str, list[Edge]]:
        found: dict[str, list[Edge]] = {name: [] for name in (*self.nodes, *TERMINALS)}
        for edge in self.edges:
            found.setdefault(edge.target.data, []).append(edge)
        return found

    @cached_property
    def reach(self) -> Reach:
        return Reach(map(_step, self.edges), self.workflow.get("entry"))

    @cached_property
    def forward_reach(self) -> Reach:
        """Along edges that belong to no loop."""
        return Reach((_step(e) for e in self.edges if not e.loop), self.workflow.get("entry"))

    def closing_edges(self, with_loops: bool) -> list[Edge]:
        """Those that close a cycle: among all edges, or among those that belong to no loop."""
        closing = set((self.reach if with_loops else self.forward_reach).closing)
        return [e for e in self.edges if _step(e) in closing and (with_loops or not e.loop)]

    @cached_property
    def joins(self) -> Joins:
        nodes = self.nodes.values()
        return Joins(
            self.forward_reach,
            awaiting={node.name for node in nodes if node.get("await")},
            fanning_out={n.name for n in nodes if fans_out(router_mode(n), n.get("multi", False))},
            ends={*TERMINALS, *(node.name for node in self.of_kind(*TERMINALS))},
        )

    @cached_property
    def texts(self) -> Texts:
        return Texts(self)

    @cached_property
    def loops(self) -> dict[str, Edge]:
        """Each loop's first edge, which defines it."""
        found: dict[str, Edge] = {}
        for edge in self.edges:
            if edge.loop:
                found.setdefault(edge.loop.data, edge)
        return found

    @cached_property
    def loop_targets(self) -> set[str]:
        return {edge.target.data for edge in self.edges if edge.loop}

    @cached_property
    def loop_nodes(self) -> set[str]:
        return self.loop_targets | {edge.source.data for edge in self.edges if edge.loop}

    def unknown(
        self, code: str, what: str, name: str, span: Span, known: Collection[str]
    ) -> Findings:
        """Reports a name that is not among `known`, unless a syntax error may have hidden it."""
        if name not in known and name.partition(".")[0] not in self.skipped:
            hint = "declare it" + (
                f", or use {one_of(sorted(known))}" if 0 < len(known) < 9 else ""
            )
            yield error(code, span, f"unknown {what} {quoted(name)}", hint).suggesting(name, known)

    def unknown_field(self, code: str, schema: Item, name: str, span: Span) -> Findings:
        """The run adds fields that start with `_`. iterion 0.20 makes no exception for its own."""
        stamp = name.startswith("_") if span.source.profile == 2 else name in _NEWER_STAMPS
        if name not in schema and not stamp:
            hint = f"it has {', '.join(schema.latest)}" if 0 < len(schema.items) < 12 else "add it"
            missing = error(code, span, f"{schema.label} has no field {quoted(name)}", hint)
            yield missing.suggesting(name, schema.latest)

    def schema(self, node: Item | None, side: str) -> Item | None:
        """The `input` or `output` schema of a node, if all its fields are known."""
        if node is None:
            return None
        if node.kind == "tournament" and side == "output":
            return self.tournament_schema
        found = self.schemas.get(node.get(side))
        return None if found is None or found.broken else found

    @cached_property
    def tournament_schema(self) -> Item:
        span, rule = self.workflow.key.span, Property("type", "A tournament's result.")

        def item(name: str, value: Value | None = None) -> Item:
            return Item(Value("word", name, span), rule, "schema", value)

        schema = item(TOURNAMENT_SCHEMA)
        for name, (kind, *words) in _TOURNAMENT_FIELDS.items():
            members = Value("list", [Value("string", word, span) for word in words], span)
            schema.add(item(name, Value("word", kind, span))).add(item("enum", members))
        return schema

    def field(self, schema: Item | None, name: str) -> Item | None:
        """Of a repeated field, the checks see the first."""
        if schema is None:
            return None
        if schema not in self._first_fields:
            self._first_fields[schema] = {item.name: item for item in reversed(schema.items)}
        return self._first_fields[schema].get(name)

    @cached_property
    def _first_fields(self) -> dict[Item, dict[str, Item]]:
        return {}

    def split_output(self, path: Path) -> tuple[str, Path]:
        """The node and the fields in `outputs.…`. A group's members have a dot in their names."""
        if len(path) > 2 and (dotted := f"{path[1]}.{path[2]}") in self.nodes:
            return dotted, path[3:]
        return path[1], path[2:]

    def interaction(self, node: Item) -> str:
        own = node.get("interaction", "none")
        mode: str = self.workflow.get("interaction", "none") if own == "none" else own
        human = mode == "human_or_host" or (node.kind == "human" and mode not in MODEL_GATES)
        return "human" if human else mode

    def prompt_properties(self, node: Item) -> Iterator[Item]:
        """The properties that give the node a prompt, less those that its mode does not use."""
        names: tuple[str, ...] = ()
        if node.kind in ("agent", "judge"):
            names = ("system", "user", "interaction_prompt")
        elif node.kind == "human":
            driven = self.interaction(node) in MODEL_GATES
            names = ("instructions", "system", "interaction_prompt")[: 3 if driven else 1]
        elif router_mode(node) == "llm":
            names = ("system", "user")
        return (node[name] for name in names if node.get(name))

    def prompt(self, setting: Item) -> Value | None:
        """The text that a property such as `user:` names or holds."""
        assert setting.value
        return self.inline_prompts.get(setting.value) or self.prompts.get(setting.data)

    def input_keys(self, name: str, by: Edge | None = None) -> set[str] | None:
        """The keys that a node's input can have, on arriving `by` one edge or any, if known."""
        arriving, keys = [by] if by else self.edges_into[name], set[str]()
        for edge in self.edges_into[name] if self.main.profile == 1 else arriving:
            keys.update(entry.name for entry in edge.mapping)
        for edge in arriving:
            source = self.nodes.get(edge.source.data)
            if source and not edge.mapping and router_mode(source) not in ("", "llm"):
                feeding = self.edges_into[source.name]
                relays = router_mode(source) in ("condition", "fan_out_each")
                if relays or any(router_mode(self.nodes.get(e.source.data)) for e in feeding):
                    return None
                keys.update(entry.name for before in feeding for entry in before.mapping)
                keys.update(self.vars if source.name == self.workflow.get("entry") else ())
        return keys | self.vars.keys() if name == self.workflow.get("entry") else keys

    def active_servers(self, node: Item) -> tuple[str, ...]:
        shared, own = self.workflow["mcp"], node["mcp"]
        active = list(self.project_servers) if shared.get("autoload_project", True) else []
        active = _adjusted(_adjusted(active, shared) if own.get("inherit", True) else [], own)
        known = (
            name for name in active if name in self.mcp_servers or name in self.project_servers
        )
        return tuple(dict.fromkeys(known))


def _step(edge: Edge) -> tuple[str, str]:
    return edge.source.data, edge.target.data


def _adjusted(active: list[str], settings: Item) -> list[str]:
    disabled = set(settings.get("disable", ()))
    return [name for name in (*active, *settings.get("servers", ())) if name not in disabled]


def router_mode(node: Item | None) -> str:
    """Empty for any other node, and for a router whose mode a syntax error may have hidden."""
    if node is None or node.kind != "router":
        return ""
    mode: str = node.get("mode", "" if node.broken else "fan_out_all")
    return mode


def sandbox_mode(owner: Item) -> str:
    sandbox = owner["sandbox"]
    mode: str = sandbox.data or sandbox.get("mode", "inline" if sandbox.items else "")
    return mode
