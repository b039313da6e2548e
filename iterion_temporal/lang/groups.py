"""Expand each `use` into prefixed copies of its group's nodes and edges."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from .bot import Bot
from .diagnostics import error, quoted, warning
from .loader import Loader
from .source import MAX_FILE_BYTES
from .syntax import Edge, Item, Value

_PARAMETER = re.compile(r"\{\{\s*+!?\s*+params\.(\w*)\s*\}\}")
_OWN_NAME = r"(?P<root>outputs|loop|each)\.(?P<name>\w+)"
_IN_TEMPLATE = re.compile(r"\{\{\s*+!?\s*+" + _OWN_NAME)
_IN_EXPRESSION = re.compile(r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|(?<![\w.])""" + _OWN_NAME)


class _TooLarge(Exception):
    pass


def expand_groups(bot: Bot, groups: dict[str, Item], uses: Iterable[Item], loader: Loader) -> None:
    room = MAX_FILE_BYTES

    def spend(characters: int) -> None:
        nonlocal room
        room -= characters
        if room < 0:
            raise _TooLarge

    outside = _named_prompts(bot.nodes.values())
    for use in uses:
        group = groups.get(use.data)
        loader.diagnostics += bot.unknown("C116", "group", use.data, use.span, groups)
        try:
            if group and group.value and room >= 0:
                _Copy(bot, group, use, loader, spend).add_to_bot()
                continue
        except _TooLarge:
            message = f"the groups expand to more than {MAX_FILE_BYTES >> 20} MiB"
            loader.diagnostics.append(error("C327", use.key.span, message))
        bot.skipped.add(use.name)
        bot.lost_edges = True
    for group in groups.values():
        if not (group.items or group.broken):
            loader.diagnostics.append(warning("C141", group.key.span, f"{group.label} is empty"))
        for name in _named_prompts(group.items) - outside:
            if name in bot.prompts and _PARAMETER.search(bot.prompts[name].data):
                del bot.prompts[name]  # only its copies are complete


def _named_prompts(nodes: Iterable[Item]) -> set[str]:
    return {item.data for node in nodes for item in node.items if item.rule.refers == "prompt"}


class _Copy:
    """One use of a group. Its loops are renamed too, so that each use counts its own passes."""

    def __init__(
        self, bot: Bot, group: Item, use: Item, loader: Loader, spend: Callable[[int], None]
    ) -> None:
        self.bot, self.group, self.use, self.loader, self.spend = bot, group, use, loader, spend
        self.parameters = set(group.data)
        self.arguments = {item.name: item.value for item in use["with"].items}
        loops = {
            edge.loop.data: f"{use.name}_{edge.loop.data}" for edge in group.edges if edge.loop
        }
        members = {name: f"{use.name}.{name}" for name in group.latest}
        self.names = {"outputs": members, "loop": loops, "each": loops}

    def add_to_bot(self) -> None:
        self.check_arguments()
        for member in self.group.latest.values():
            node = self.item(member)
            node.key = self.renamed(member.key, "outputs")
            self.bot.nodes[node.name] = node
        self.bot.edges += map(self.edge, self.group.edges)

    def check_arguments(self) -> None:
        for item in self.use["with"].items:
            found = self.bot.unknown("C117", "parameter", item.name, item.key.span, self.parameters)
            self.loader.diagnostics += found
        if (missing := sorted(self.parameters - set(self.arguments))) and not self.use.broken:
            message = f"{self.group.label} needs a value for {', '.join(map(quoted, missing))}"
            hint = f'add it: with {{ {missing[0]}: "…" }}'
            self.loader.diagnostics.append(error("C117", self.use.span, message, hint))

    def renamed(self, name: Value, root: str) -> Value:
        return replace(name, data=self.names[root].get(name.data, name.data))

    def item(self, item: Item) -> Item:
        self.spend(len(item.name) + 10)
        copy = Item(item.key, item.rule, item.kind, broken=item.broken)
        if item.value and item.rule.refers == "prompt":
            copy.value = self.prompt(item.value)
        elif item.value and item.rule.refers == "node":
            copy.value = self.renamed(item.value, "outputs")
        else:
            copy.value = item.value and self.value(item.value, item.rule.form == "expression")
        for child in item.items:
            copy.add(self.item(child))
        return copy

    def prompt(self, written: Value) -> Value:
        """A named prompt that differs from use to use becomes an inline one."""
        if written.kind == "string":
            return self.value(self.loader.with_includes(written))
        shared = self.bot.prompts.get(written.data)
        own = shared and self.value(shared)
        return own if own and own is not shared else written

    def edge(self, edge: Edge) -> Edge:
        self.spend(20)
        cap = edge.cap and self.value(edge.cap, "{{" not in _PARAMETER.sub("", str(edge.cap.data)))
        return replace(
            edge,
            source=self.renamed(edge.source, "outputs"),
            target=self.renamed(edge.target, "outputs"),
            when=edge.when and self.value(edge.when, expression=True),
            loop=edge.loop and self.renamed(edge.loop, "loop"),
            cap=cap,
            each=edge.each and self.value(edge.each),
            sized_by=edge.sized_by and self.value(edge.sized_by, expression=True),
            mapping=[self.item(entry) for entry in edge.mapping],
        )

    def value(self, value: Value, expression: bool = False) -> Value:
        if value.kind == "list":
            self.spend(len(value.data))
            return replace(value, data=[self.value(element) for element in value.data])
        if value.kind != "string":
            return value
        self.spend(len(value.data))
        if changes := [
            (*found.span("name"), Value("word", name, value.place(found.start("name"))))
            for found in (_IN_EXPRESSION if expression else _IN_TEMPLATE).finditer(value.data)
            if found["root"] and (name := self.names[found["root"]].get(found["name"]))
        ]:
            value = value.spliced(changes)
        changes = [(*m.span(), self.argument(value, m)) for m in _PARAMETER.finditer(value.data)]
        return value.spliced(changes) if changes else value

    def argument(self, text: Value, marker: re.Match[str]) -> Value:
        where = text.place(marker.start(), len(marker[0]))
        unknown = self.bot.unknown("C117", "parameter", marker[1], where, self.parameters)
        self.loader.diagnostics += unknown
        # A missing one is already reported; this stands in without causing further errors.
        given = self.arguments.get(marker[1]) or Value("word", "true", where)
        self.spend(len(given.data))
        return given
