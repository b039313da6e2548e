"""Templates that are well formed but will not give what their author expects."""

from functools import cache

from ..bot import Bot
from ..diagnostics import Findings, quoted, warning
from ..templates import TemplateError, references, sole_reference

_SETTINGS = ("model", "backend", "provider", "interaction_model", "default_backend")


def settings(bot: Bot) -> Findings:
    for owner in (bot.workflow, *bot.nodes.values()):
        routes = owner["fallbacks"].items
        for text in [value for item in (owner, *routes) for value in item.written(*_SETTINGS)]:
            try:
                found = references(text.data)
            except TemplateError as fault:
                yield warning("C148", text.place(fault.offset, 2), str(fault))
                continue
            for reference in found:
                (root, name, *_), where = reference.path, text.place(reference.offset, 2)
                if root != "vars":
                    yield warning("C148", where, "this setting can only refer to vars")
                else:
                    yield from (
                        d.lenient() for d in bot.unknown("C033", "var", name, where, bot.vars)
                    )


def raw_in_prompts(bot: Bot) -> Findings:
    for site in bot.texts.templates:
        for mention in site.mentions if site.role == "prompt" and site.readers else ():
            if mention.raw:
                yield warning("C169", mention.span, "'!' does nothing in a prompt", "remove it")


def launch_inputs(bot: Bot) -> Findings:
    for site, mention in bot.texts.mentions("input"):
        if site.role in ("mapping", "message"):
            hint = "write vars.… for a var, or outputs.… for a node's result"
            yield warning("C149", mention.span, "here 'input' is the launch's input", hint)


def mapped_types(bot: Bot) -> Findings:
    for site in bot.texts.templates:
        if site.role != "with" or not site.edge:
            continue
        field = bot.field(bot.schema(bot.nodes.get(site.edge.target.data), "input"), site.key)
        reference = field and sole_reference(site.text.data)
        if field and not reference and field.data not in ("string", "json"):
            message = f"this gives text, and {quoted(field.name)} has type {field.data}"
            hint = "only a value that is exactly one reference keeps its type"
            yield warning("C152", site.text.span, message, hint)
        var = reference and reference.path[0] == "vars" and bot.vars.get(reference.path[1])
        if field and var and (var.data, field.data) == ("string[]", "string"):
            message = f"var {quoted(var.name)} is a list, and {quoted(field.name)} a string"
            yield warning("C180", site.text.span, message)


def unmapped_inputs(bot: Bot) -> Findings:
    if bot.lost_edges:
        return
    input_keys = cache(bot.input_keys)
    for site, mention in bot.texts.mentions("input"):
        field = (*mention.path, "_")[1]
        if site.edge or site.role in ("mapping", "message", "fallback") or field.startswith("_"):
            continue
        for reader in site.readers if (field, mention.bare) != ("null", True) else ():
            schema = None if mention.bare else bot.schema(bot.nodes[reader], "input")
            given = input_keys(reader)
            if given is None or field in given or (schema and field not in schema):
                continue
            if mention.bare and field != site.key and field in bot.nodes[reader]["expr"]:
                continue  # a lint explains that entries do not see each other
            message = f"'{reader}' reads the input {quoted(field)}, which no edge gives it"
            hint = f'add with {{ {field}: "…" }} to an edge into it'
            yield warning("C308", mention.span, message, hint)
            given.add(field)  # once is enough
            break


RULES = (settings, raw_in_prompts, launch_inputs, mapped_types, unmapped_inputs)
