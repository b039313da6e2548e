"""Gather the declarations of a bot's files into one set of names, reporting those that clash."""

from collections.abc import Iterable

from .bot import Bot
from .cursors import cursor_faults
from .diagnostics import Diagnostic, error, quoted
from .grammar import TERMINALS
from .groups import expand_groups
from .loader import Loader
from .node_grammar import NODES
from .syntax import File, Item, Value

_KIND_ORDER = {kind: rank for rank, kind in enumerate(NODES)}
_NEVER_TERMINAL = {
    **dict.fromkeys(("prompt", "schema", "cursor", "supervisor", *NODES), "E011"),
    **dict.fromkeys(("router", "human", "tool"), "C042"),
}


def gather(files: list[File], loader: Loader, more_prompts: dict[str, Value]) -> Bot | None:
    """None if the main file has no workflow. A declared prompt wins over `more_prompts`."""
    names = _Names([item for file in files for item in file.declarations], loader.diagnostics)
    workflow = names.workflow(files[0])
    if workflow is None:
        return None
    bot = Bot(files[0].source, workflow, edges=list(workflow.edges))
    bot.skipped = {word for file in files for word in file.skipped}
    bot.lost_edges = any(file.lost_edges for file in files)
    bot.schemas = names.unique(names.of("schema"), "schema", "C041")
    bot.mcp_servers = names.unique(names.of("mcp_server"), "MCP server", "C024")
    bot.supervisors = names.unique(names.of("supervisor"), "supervisor", "C192")
    bot.contracts = names.unique(names.of("contract"), "contract", "C041")
    bot.presets = names.unique(names.entries("presets"), "preset", "C072")
    bot.secrets = names.unique(names.entries("secrets"), "secret", "C090")
    bot.cursors = names.cursors(bot)
    names.variables(bot)
    names.attachments(bot)

    prompts = dict(more_prompts)
    for name, item in names.unique(names.of("prompt"), "prompt", "C041").items():
        prompts[name] = item.value or Value("string", "", item.span)
    bot.prompts = {name: loader.with_includes(text) for name, text in prompts.items()}
    bot.nodes = names.nodes(names.of(*NODES))
    groups = names.unique(names.of("group"), "group", "C041")
    for group in groups.values():
        names.unique(filter(names.allowed, group.items), "node", "C041")
    expand_groups(bot, groups, names.unique(names.of("use"), "prefix", "C041").values(), loader)
    for node in (*bot.nodes.values(), *bot.supervisors.values()):
        for item in node.latest.values():
            if item.rule.refers == "prompt" and item.value and item.value.kind == "string":
                bot.inline_prompts[item.value] = loader.with_includes(item.value)
    return bot


class _Names:
    def __init__(self, declarations: list[Item], diagnostics: list[Diagnostic]) -> None:
        self.report = diagnostics.append
        self.declarations = [item for item in declarations if self.allowed(item)]

    def allowed(self, item: Item) -> bool:
        code = _NEVER_TERMINAL.get(item.kind) if item.name in TERMINALS else None
        if code:
            message = f"'{item.name}' is a built-in node and cannot name this {item.kind}"
            self.report(error(code, item.key.span, message, "choose another name"))
        return not code

    def of(self, *kinds: str) -> list[Item]:
        return [item for item in self.declarations if item.kind in kinds]

    def entries(self, section: str) -> list[Item]:
        return [entry for item in self.of(section) for entry in item.items]

    def unique(self, items: Iterable[Item], what: str, code: str) -> dict[str, Item]:
        found: dict[str, Item] = {}
        for item in items:
            if (first := found.setdefault(item.name, item)) is not item:
                self.report(_repeated(code, what, item, first))
        return found

    def workflow(self, main: File) -> Item | None:
        workflows = self.of("workflow")
        own = next((w for w in workflows if w.key.span.source is main.source), None)
        for other in workflows:
            if other is not own:
                hint = "run another workflow from its own file with a 'subbot' node"
                message = "a bot has one workflow, and it stands in the main file"
                self.report(error("C007", other.key.span, message, hint))
        return own

    def nodes(self, declared: list[Item]) -> dict[str, Item]:
        kept = self.unique(sorted(declared, key=lambda n: _KIND_ORDER[n.kind]), "node", "C041")
        return {node.name: node for node in declared if kept[node.name] is node}

    def cursors(self, bot: Bot) -> dict[str, Item]:
        usable: dict[str, Item] = {}
        for cursor in self.of("cursor"):
            if cursor.broken:
                bot.skipped.add(cursor.name)
            elif cursor.name in usable:
                self.report(_repeated("C086", "cursor", cursor, usable[cursor.name]))
            elif fault := next(cursor_faults(cursor), None):
                self.report(fault)
            else:
                usable[cursor.name] = cursor
        return usable

    def variables(self, bot: Bot) -> None:
        for scope in (self.entries("vars"), bot.workflow["vars"].items):
            seen: dict[str, Item] = {}
            for var in scope:
                if (first := seen.setdefault(var.name, var)) is not var:
                    repeat = _repeated("E010", "var", var, first)
                    self.report(repeat.lenient(var.span.source is first.span.source))
                if var.name in bot.vars:
                    bot.overridden_vars.append(bot.vars[var.name])
                bot.vars[var.name] = var

    def attachments(self, bot: Bot) -> None:
        declared = [*self.entries("attachments"), *bot.workflow["attachments"].items]
        for item in declared:
            if item.name in bot.vars:
                message = f"attachment {quoted(item.name)} has the name of a var"
                self.report(error("C051", item.key.span, message, "rename one of them"))
        free = (item for item in declared if item.name not in bot.vars)
        bot.attachments = self.unique(free, "attachment", "C050")


def _repeated(code: str, what: str, item: Item, first: Item) -> Diagnostic:
    one_file = item.key.span.source is first.key.span.source
    message = f"{what} {quoted(item.name)} is also declared at {first.key.span}"
    return error(code if one_file else "E010", item.key.span, message, "rename or remove one")
