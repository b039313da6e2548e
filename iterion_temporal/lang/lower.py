"""Turn a bot with no errors into its program. Inherited settings are folded into the nodes."""

import hashlib
from typing import Any, TypeVar

from . import ir
from .bot import MODEL_GATES, TOURNAMENT_SCHEMA, Bot, router_mode, sandbox_mode
from .bundles import Bundle
from .cursors import positions
from .node_grammar import LANGUAGES
from .support import FOREIGN_BACKENDS
from .syntax import Edge, Item

Model = TypeVar("Model", bound=ir.Frozen)

_REVIEW_ONLY = ("review_url", "posture", "merge_strategy", "merge_into", "max_turns")
_CONTAINER_ONLY = ("image", "build", "user", "workspace_folder", "post_create", "mounts")


def lower(bot: Bot, bundle: Bundle | None, subbots: dict[str, str]) -> ir.Program:
    """`subbots` gives each `subbot` node's key in the launched program's table."""
    workflow, nodes = bot.workflow, _Nodes(bot, subbots)
    lowered = {name: nodes.lower(node) for name, node in bot.nodes.items()}
    schemas = dict(bot.schemas)
    if bot.of_kind("tournament"):
        schemas[TOURNAMENT_SCHEMA] = bot.tournament_schema
    bundled = bundle.manifest.attachments if bundle and bundle.manifest else {}
    worktree = workflow.get("worktree")
    guard = workflow.get("loop_budget_guard", "on" if bot.main.profile == 2 else "off")
    return ir.Program(
        name=workflow.name,
        entry=workflow.get("entry"),
        nodes=lowered | {end: ir.End(name=end, kind=end) for end in ("done", "fail")},
        edges=tuple(map(_edge, bot.edges)),
        dsl=bot.main.profile,
        loops=_loops(bot),
        vars={name: _build(ir.Var, var, type=var.data) for name, var in bot.vars.items()},
        presets={name: ir.Preset(values=dict(_pairs(p.items))) for name, p in bot.presets.items()}
        | (bundle.presets if bundle else {}),
        attachments={
            name: _attachment(item, bundled.get(name, "")) for name, item in bot.attachments.items()
        },
        secrets={name: _secret(item) for name, item in bot.secrets.items()},
        prompts=nodes.prompts,
        schemas={name: _fields(schema) for name, schema in schemas.items()},
        cursors={name: _cursor(cursor) for name, cursor in bot.cursors.items()},
        mcp_servers=bot.project_servers
        | {n: _build(ir.McpServer, s, oauth="auth" in s) for n, s in bot.mcp_servers.items()},
        resources={item.name: item.data for item in workflow["resources"].items},
        budget=_budget(workflow["budget"]),
        loop_budget_guard=guard == "on",
        default_backend=workflow.get("default_backend"),
        tool_policy=workflow.get("tool_policy", ()),
        worktree=worktree if worktree in ("", "auto") else "none",
        sandbox=_sandbox(workflow),
        contract_outputs=_contract_outputs(bot),
        folder=str(bot.main.path.parent.resolve()) if bot.main.path else "",
        bundle=bundle is not None,
    )


def _build(model: type[Model], item: Item, /, **given: Any) -> Model:
    """A model whose fields come from the properties of the same name, or from `given`.

    An empty text, or a zero that no bounds allow, leaves a field at its default; so does None.
    """
    fields, known = {}, model.model_fields
    for name, setting in item.latest.items():
        zero = setting.rule.form == "int" and not setting.data and not setting.rule.bounds
        if name in known and not zero and (setting.data != "" or name == "default"):
            fields[name] = setting.data
    return model(**{name: value for name, value in (fields | given).items() if value is not None})


def _pairs(items: list[Item]) -> tuple[tuple[str, Any], ...]:
    return tuple((item.name, item.data) for item in items)


def _fields(schema: Item) -> tuple[ir.Field, ...]:
    return tuple(_build(ir.Field, f, name=f.name, type=f.data) for f in schema.latest.values())


def _attachment(item: Item, bundled: str) -> ir.Attachment:
    return _build(ir.Attachment, item, type=item.data, bundled=bundled and f"attachments/{bundled}")


def _secret(item: Item) -> ir.Secret:
    value = item.get("value") or item.data
    return _build(ir.Secret, item, value=value, as_file=item.get("as") == "file")


def _contract_outputs(bot: Bot) -> dict[str, str] | None:
    contract = bot.contracts.get(bot.workflow.get("contract"))
    return {port.name: port.get("from") for port in contract["outputs"].items} if contract else None


def _cursor(cursor: Item) -> ir.Cursor:
    values, bands = positions(cursor)
    return ir.Cursor(values=values, bands=bands)


def _budget(budget: Item) -> ir.Budget:
    return _build(ir.Budget, budget, pause_when_exceeded=budget.get("on_exceeded") == "pause")


def _sandbox(owner: Item) -> ir.Sandbox | None:
    sandbox, network = owner["sandbox"], owner["sandbox"]["network"]
    demands = [name for name in _CONTAINER_ONLY if sandbox.get(name) or sandbox[name].items]
    if network.items and network.get("mode") != "open":
        demands.append("network")
    if not (mode := sandbox_mode(owner)):
        return None
    env = dict(_pairs(sandbox["env"].items))
    return _build(ir.Sandbox, sandbox, mode=mode, demands=tuple(demands), env=env)


def _edge(edge: Edge) -> ir.Edge:
    when = edge.when.data if edge.when else ""
    return ir.Edge(
        source=edge.source.data,
        target=edge.target.data,
        when_field="" if edge.expression else when,
        negated=edge.negated,
        when_expression=when if edge.expression else "",
        is_else=edge.otherwise is not None,
        loop=edge.loop.data if edge.loop else "",
        mapping=_pairs(edge.mapping),
    )


def _loops(bot: Bot) -> dict[str, ir.Loop]:
    """`guard` and `sized_by` may stand on any of a loop's edges."""
    unguarded = {e.loop.data for e in bot.edges if e.loop and e.guard and e.guard.data == "off"}
    sizes = {e.loop.data: e.sized_by.data for e in reversed(bot.edges) if e.loop and e.sized_by}
    return {
        name: ir.Loop(
            cap=edge.cap.data if edge.cap else 0,
            unbounded=edge.unbounded,
            each=edge.each.data if edge.each else "",
            guard=name not in unguarded,
            sized_by=sizes.get(name, ""),
        )
        for name, edge in bot.loops.items()
    }


class _Nodes:
    def __init__(self, bot: Bot, subbots: dict[str, str]) -> None:
        self.bot = bot
        self.subbots = subbots
        self.prompts = {name: text.data for name, text in bot.prompts.items()}

    def lower(self, node: Item) -> ir.Node:
        common = {
            "name": node.name,
            "kind": node.kind,
            "awaits": node.get("await", None),
            "needs": tuple(sorted(set(node.get("needs", ())))),
            **{name: None for name, item in node.latest.items() if item.rule.refers == "prompt"},
            **{item.name: self.prompt(item) for item in self.bot.prompt_properties(node)},
        }
        match node.kind:
            case "agent" | "judge":
                return self.agent(node, common)
            case "human":
                return self.human(node, common)
            case "tool":
                return _tool(node, common)
            case "router":
                common["provider"] = node.get("provider") if router_mode(node) == "llm" else ""
                over, item_name = node.get("over").strip(), node.get("as") or None
                return _build(ir.Router, node, over=over, item_name=item_name, **common)
            case "compute":
                return _build(ir.Compute, node, expressions=_pairs(node["expr"].items), **common)
            case "subbot":
                source, mapping = self.subbots[node.name], _pairs(node["with"].items)
                return _build(ir.Subbot, node, source=source, mapping=mapping, **common)
            case "emit":
                return _build(ir.Emit, node, mapping=_pairs(node["with"].items), **common)
            case "wait":
                return _build(ir.Wait, node, **common)
            case "await_answers":
                return _build(ir.AwaitAnswers, node, source=node.get("from"), **common)
            case "tournament":
                generate = {f"generate_{item.name}": item.data for item in node["generate"].items}
                return _build(ir.Tournament, node, output=TOURNAMENT_SCHEMA, **generate, **common)
        return _build(ir.End, node, **common)

    def prompt(self, setting: Item) -> str | None:
        """The prompt's name. Equal inline texts share one."""
        text = self.bot.prompt(setting)
        if text is None or setting.value not in self.bot.inline_prompts:
            return setting.data if text else None
        name = f"_inline_{hashlib.sha256(text.data.encode()).hexdigest()[:12]}"
        self.prompts[name] = text.data
        return name

    def agent(self, node: Item, common: dict[str, Any]) -> ir.Agent:
        workflow, memory = self.bot.workflow, node["memory"]

        def inherited(name: str, block: str = "") -> Any:
            owners = (node[block], workflow[block]) if block else (node, workflow)
            return next(filter(None, (owner.get(name) for owner in owners)), None)

        rules = {kind: inherited(kind) or () for kind in ("allow", "ask", "deny")}
        settings = node["cursors"].items if node["cursors"].get("enabled", True) else []
        cursors = [s for s in settings if s.name in self.bot.cursors and s.name != "enabled"]
        visibility = memory.get("visibility").strip()
        return _build(
            ir.Agent,
            node,
            interaction=self.bot.interaction(node),
            tool_policy=node.get("tool_policy") or None,
            permissions=ir.Permissions(mode=inherited("permission") or "", **rules),
            sandbox=_sandbox(node),
            mcp_servers=self.bot.active_servers(node),
            compaction_threshold=inherited("threshold", "compaction"),
            compaction_preserve_recent=inherited("preserve_recent", "compaction"),
            memory=_build(ir.Memory, memory, visibility=visibility)
            if memory.get("enabled")
            else None,
            cursors=_pairs(cursors),
            fallbacks=tuple(
                _fallback(route)
                for route in node["fallbacks"].items
                if route.get("backend") not in FOREIGN_BACKENDS
            ),
            **common,
        )

    def human(self, node: Item, common: dict[str, Any]) -> ir.Human:
        mode = self.bot.interaction(node)
        model = node.get("interaction_model") or node.get("model")
        fields = {"interaction": mode, "model": model if mode in MODEL_GATES else "", **common}
        alternative = fields.pop("interaction_prompt", None)
        fields["system"] = fields.get("system") or alternative
        if mode != "review":
            fields |= dict.fromkeys(_REVIEW_ONLY)
        return _build(ir.Human, node, **fields)


def _fallback(route: Item) -> ir.Fallback:
    skip = route.get("action") == "skip"
    return _build(ir.Fallback, route, name=route.name, on=route.get("on") or None, skip=skip)


def _tool(node: Item, common: dict[str, Any]) -> ir.Tool:
    recovery = _build(ir.Recovery, node["recovery"])
    attempts = recovery.max_repair_attempts + recovery.max_agent_attempts
    if node.get("policy") == "recover" and not attempts:
        recovery = recovery.model_copy(update={"max_repair_attempts": 1})
    return _build(
        ir.Tool,
        node,
        language=LANGUAGES[node.get("language") or "sh"],
        expand_env=node.get("env_expansion") != "none",
        recovery=recovery,
        sandbox=_sandbox(node),
        **common,
    )
