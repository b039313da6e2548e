"""Contracts: does the bot keep its own, and does a parent call it accordingly?"""

from ..bot import Bot
from ..diagnostics import Findings, error, quoted, warning
from ..syntax import Item

_UNTYPED = ("json", "file")


def _adopted(bot: Bot) -> Item | None:
    contract = bot.contracts.get(bot.workflow.get("contract"))
    return None if contract is None or contract.broken else contract


def _ports(bot: Bot, side: str) -> list[Item]:
    return contract[side].items if (contract := _adopted(bot)) else []


def adoption(bot: Bot) -> Findings:
    for name in bot.workflow.written("contract"):
        yield from bot.unknown("C300", "contract", name.data, name.span, bot.contracts)


def input_ports(bot: Bot) -> Findings:
    for port in _ports(bot, "inputs"):
        known = bot.attachments if port.data == "file" else bot.vars
        what = "attachment" if port.data == "file" else "var"
        yield from bot.unknown("C300", what, port.name, port.key.span, known)
        if not (var := bot.vars.get(port.name)) or var.broken:
            continue
        name, scalar = quoted(var.name), var.data not in ("json", "string[]")
        if var.data != port.data:
            yield error("C300", port.span, f"var {name} has type {var.data}")
        elif "default" in port and scalar and port.get("default") != var.get("default", None):
            yield error("C300", port["default"].span, f"var {name} does not have this default")
        elif port.get("required") and "default" in var:
            message = f"var {name} has a default, so it is not required"
            yield error("C300", port["required"].span, message)


def output_ports(bot: Bot) -> Findings:
    for port in _ports(bot, "outputs"):
        where = port["from"].span
        name, fields = bot.split_output(("outputs", *port.get("from").split(".")))
        if not name or len(fields) > 1:
            yield error("C301", where, f"output {quoted(port.name)} needs 'from: node.field'")
            continue
        yield from bot.unknown("C301", "node", name, where, bot.nodes)
        if fields and (schema := bot.schema(bot.nodes.get(name), "output")):
            yield from bot.unknown_field("C301", schema, fields[0], where)
            field = bot.field(schema, fields[0])
            if field and field.data != port.data and {field.data, port.data}.isdisjoint(_UNTYPED):
                yield error("C301", where, f"{quoted(field.name)} has type {field.data}")
        if name in bot.nodes and not bot.lost_edges:
            if not bot.reach.leads(name, "done"):
                yield warning("C304", where, f"'{name}' lies on no path to 'done'")
            elif bot.reach.leads(name, name):
                yield warning("C310", where, f"'{name}' may run again; this is its last output")


def criteria(bot: Bot) -> Findings:
    ports = [*_ports(bot, "inputs"), *_ports(bot, "outputs")]
    names = {port.name for port in ports}
    for port in ports:
        if "max_items" in port and port.get("min_items", 0) > port.get("max_items"):
            yield error("C302", port["min_items"].span, "'min_items' is above 'max_items'")
    for criterion in _ports(bot, "criteria"):
        if not criterion.get("kind"):
            yield error("C302", criterion.key.span, f"{quoted(criterion.name)} needs a 'kind'")
        for value in criterion.written("port"):
            yield from bot.unknown("C302", "port", value.data.rpartition(".")[2], value.span, names)


def check_subbot(parent: Bot, node: Item, child: Bot) -> Findings:
    source, contract = quoted(node.get("source")), _adopted(child)
    for entry in node["with"].items:
        if entry.name not in child.vars:
            unknown = warning("C255", entry.key.span, f"{source} has no var {quoted(entry.name)}")
            yield unknown.suggesting(entry.name, child.vars)
    for port in _ports(child, "inputs"):
        required = port.get("required", "default" not in child.vars.get(port.name, port))
        if required and port.name not in node["with"]:
            message = f"the contract of {source} requires {quoted(port.name)}"
            yield warning("C255", node.key.span, message, "give it in 'with'")
    reviewed = any(gate.get("interaction") == "review" for gate in child.of_kind("human"))
    if (reviewed or child.workflow.get("worktree") == "auto") and not node.get("isolated"):
        message = f"{source} expects a worktree of its own, and will work in its parent's folder"
        yield warning("L019", node.key.span, message, "add 'isolated: true'")
    schema = parent.schema(node, "output")
    for field in schema.items if schema and contract else ():
        if contract and contract["outputs"][field.name].data != field.data:
            message = f"the contract of {source} has no output {field.name}: {field.data}"
            yield warning("C255", node["output"].span, message)


RULES = (adoption, input_ports, output_ports, criteria)
