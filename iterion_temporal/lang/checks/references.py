"""Does each reference name something that exists, and that has a value by then?"""

from collections import defaultdict
from collections.abc import Iterator

from ..bot import Bot, router_mode
from ..diagnostics import Findings, error, one_of, quoted, warning
from ..sites import TOOL_BODIES, Mention, Site
from ..syntax import Item

UNCHECKED = ("when", "cap", "postcondition", "review_url", "fallback")
_AFTER_THE_NODE = ("with", "each", "sized_by")
ATTACHMENT_MEMBERS = ("path", "url", "mime", "size", "sha256")
LOOP_MEMBERS = ("iteration", "max", "previous_output")
EACH_MEMBERS = ("item", "index", "count", "first", "last", "empty")
RUN_MEMBERS = (
    "id", "url", "elapsed_seconds", "cost_usd", "tokens", "iterations", "max_duration_seconds",
    "max_cost_usd", "max_tokens", "max_iterations", "tree_noise",
)  # fmt: skip


def _checked(bot: Bot, root: str) -> Iterator[tuple[Site, Mention]]:
    """iterion 0.20 accepts any reference in some places, and in a prompt that no node uses."""
    for site, mention in bot.texts.mentions(root):
        if site.readers and site.role not in UNCHECKED and len(mention.path) > 1:
            yield site, mention


def variables(bot: Bot) -> Findings:
    for _, mention in _checked(bot, "vars"):
        yield from bot.unknown("C033", "var", mention.path[1], mention.span, bot.vars)


def outputs(bot: Bot) -> Findings:
    warned: set[str] = set()  # one warning for each node that lacks a schema is enough
    for site, mention in _checked(bot, "outputs"):
        name, fields = bot.split_output(mention.path)
        if name not in bot.node_names:
            yield from bot.unknown("C029", "node", name, mention.span, bot.node_names)
        elif fields[:1] == ("_failed_branches",) and name in site.readers:
            continue  # the join puts it there before the node runs
        elif reader := _too_early(bot, site, [name]):
            message = f"'{name}' cannot have run before '{reader}' reads its output"
            yield error("C036", mention.span, message)
        elif fields and fields[0] != "history" and not fields[0].startswith("_"):
            node = bot.nodes.get(name)
            if schema := bot.schema(node, "output"):
                yield from bot.unknown_field("C031", schema, fields[0], mention.span)
            elif name not in warned and not (node and _needs_no_schema(node, site, fields[0])):
                warned.add(name)
                message = f"'{name}' has no output schema, so {quoted(fields[0])} cannot be checked"
                yield warning("C032", mention.span, message, f"give '{name}' an 'output:'")


def _too_early(bot: Bot, site: Site, producers: list[str]) -> str:
    """A reader that none of the producers comes before."""

    def precedes(producer: str, reader: str) -> bool:
        if producer == reader:
            return site.role in _AFTER_THE_NODE or reader in bot.loop_targets
        return bot.reach.leads(producer, reader)

    readers = () if bot.lost_edges else site.readers
    return next((r for r in readers if not any(precedes(p, r) for p in producers)), "")


def _needs_no_schema(node: Item, site: Site, field: str) -> bool:
    """Where iterion 0.20 warns although the field is known, so do we."""
    if node.get("output") or node.broken:
        return True  # what is wrong with it has been reported
    if node.kind in ("emit", "await_answers") or router_mode(node) == "fan_out_each":
        return True
    if site.text.span.source.profile == 1 and site.role != "candidates":
        return False
    plain = {"agent": "text", "judge": "text", "tool": "result"}.get(node.kind)
    return field == plain or field in node["expr"] or node.kind == "router"


def histories(bot: Bot) -> Findings:
    for site, mention in bot.texts.mentions("outputs"):
        if site.role in ("prompt", "with") and mention.path[-1] == "history":
            name, fields = bot.split_output(mention.path)
            if fields and name in bot.node_names and name not in bot.loop_nodes:
                message = f"'{name}' has no history: no edge with 'as' starts or ends there"
                yield error("C017", mention.span, message)


def review_urls(bot: Bot) -> Findings:
    for site, mention in bot.texts.mentions("outputs"):
        if site.role == "review_url":
            name, _ = bot.split_output(mention.path)
            if name not in bot.node_names:
                unknown = warning("C101", mention.span, f"unknown node {quoted(name)}")
                yield unknown.suggesting(name, bot.node_names)


def artifacts(bot: Bot) -> Findings:
    publishers: dict[str, list[str]] = defaultdict(list)
    for node in bot.nodes.values():
        if node.get("publish"):
            publishers[node.get("publish")].append(node.name)
    for site, mention in _checked(bot, "artifacts"):
        name = mention.path[1]
        if name not in publishers:
            yield from bot.unknown("C035", "artifact", name, mention.span, publishers)
        elif reader := _too_early(bot, site, publishers[name]):
            message = f"{quoted(name)} cannot have been published before '{reader}' reads it"
            yield error("C036", mention.span, message)


def inputs(bot: Bot) -> Findings:
    for site, mention in _checked(bot, "input"):
        field = mention.path[1]
        if mention.bare or site.role in ("mapping", "message"):
            continue
        if site.edge:
            yield from _edge_input(bot, bot.nodes.get(site.readers[0]), mention)
            continue
        for schema in dict.fromkeys(bot.schema(bot.nodes[r], "input") for r in site.readers):
            if schema:
                yield from bot.unknown_field("C034", schema, field, mention.span)


def _edge_input(bot: Bot, source: Item | None, mention: Mention) -> Findings:
    """On an edge `input` is the source's output. iterion 0.20 checks it against its input."""
    given, taken, field = bot.schema(source, "output"), bot.schema(source, "input"), mention.path[1]
    if given and field in given:
        return
    if taken and field not in taken and mention.text.span.source.profile == 1:
        yield from bot.unknown_field("C034", given or taken, field, mention.span)
    elif given and field not in bot.vars and not field.startswith("_"):
        yield from (
            found.lenient() for found in bot.unknown_field("C034", given, field, mention.span)
        )


def attachments(bot: Bot) -> Findings:
    for _, mention in _checked(bot, "attachments"):
        name, *members = mention.path[1:]
        yield from bot.unknown("C053", "attachment", name, mention.span, bot.attachments)
        if name in bot.attachments and members and members[0] not in ATTACHMENT_MEMBERS:
            message = f"an attachment has no {quoted(members[0])}"
            yield error("C054", mention.span, message, f"write {one_of(ATTACHMENT_MEMBERS)}")


def secrets(bot: Bot) -> Findings:
    for site, mention in _checked(bot, "secrets"):
        name, *members = mention.path[1:]
        yield from bot.unknown("C093", "secret", name, mention.span, bot.secrets)
        if not (secret := bot.secrets.get(name)) or secret.broken:
            continue
        in_file = secret.get("as") == "file"
        if members and not (in_file and members[0] == "path"):
            message = f"secret {quoted(name)} has no {quoted(members[0])}"
            yield error("C095", mention.span, message, "only a secret with 'as: file' has a 'path'")
        sinks = ("command",) if site.role in TOOL_BODIES else ("prompt", "agent")
        if not in_file and set(sinks).isdisjoint(secret.get("sinks", sinks)):
            message = f"the sinks of secret {quoted(name)} do not allow it here"
            yield error("C323", mention.span, message, f"add '{sinks[0]}' to them")


def out_of_reach(bot: Bot) -> Findings:
    for site, mention in bot.texts.mentions("secrets", "attachments"):
        root = mention.path[0]
        if site.expression or (root == "secrets" and site.role in ("with", "mapping")):
            hint = "refer to it in the command or the prompt that needs it"
            message = (
                f"{root} cannot be read in {'an expression' if site.expression else 'a mapping'}"
            )
            found = error("C150" if root == "secrets" else "C151", mention.span, message, hint)
            yield found.lenient(site.role != "mapping")


def loops(bot: Bot) -> Findings:
    for site, mention in bot.texts.mentions("loop", "each"):
        root, name, member = (*mention.path, "", "")[:3]
        loop = bot.loops.get(name)
        if bot.lost_edges or not name:
            continue
        if root == "loop" and not loop and site.readers:
            unknown = warning("C147", mention.span, f"no loop is named {quoted(name)}")
            yield unknown.suggesting(name, bot.loops)
        elif root == "each" and not (loop and loop.each):
            message, hint = (
                f"no 'foreach' edge is named {quoted(name)}",
                "use the name after 'foreach'",
            )
            unknown = error("C004", mention.span, message, hint)
            yield unknown.suggesting(name, bot.loops).lenient(bool(site.expression))
        elif root == "each" and member not in (*EACH_MEMBERS, ""):
            message = f"a foreach has no {quoted(member)}"
            yield warning("C147", mention.span, message, f"write {one_of(EACH_MEMBERS)}")


def run_members(bot: Bot) -> Findings:
    for site, mention in bot.texts.mentions("run"):
        if site.readers and len(mention.path) > 1 and mention.path[1] not in RUN_MEMBERS:
            unknown = warning("C153", mention.span, f"'run' has no {quoted(mention.path[1])}")
            yield unknown.suggesting(mention.path[1], RUN_MEMBERS)


RULES = (
    variables, outputs, histories, review_urls, artifacts, inputs, attachments, secrets,
    out_of_reach, loops, run_members,
)  # fmt: skip
