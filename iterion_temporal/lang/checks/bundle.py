"""Does a bundle's manifest agree with its bot?"""

import re
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from ..bot import Bot
from ..bundles import Bundle
from ..diagnostics import Findings, Mistake, error, one_of, quoted, warning
from ..source import Source

if TYPE_CHECKING:
    from ..manifest import Manifest

_HEADER = re.compile(r"\s*## *--- *\n((?:##.*\n)*?)## *--- *\n")


def check_manifest(bot: Bot, bundle: Bundle, manifest: "Manifest", source: Source) -> Findings:
    for rule in (variables, forge_secret, capabilities, attachments):
        yield from rule(bot, manifest, source)
    names = {manifest.name, bot.workflow.name, bundle.stem}
    for node in bot.agents if len(names) > 1 else ():
        visibility = node["memory"]["visibility"]
        if node["memory"].get("enabled") and (visibility.data or "").strip() == "bot":
            message = (
                f"this memory goes by the bot's name: is it {one_of(map(quoted, sorted(names)))}?"
            )
            hint = "give the manifest, the workflow and the folder one name"
            yield error("C230", visibility.span, message, hint)


def variables(bot: Bot, manifest: "Manifest", source: Source) -> Findings:
    uses = [
        ("C200", "dispatch_vars", [*manifest.dispatch_vars]),
        ("C203", "forge.webhook.launch_vars", [*manifest.forge.webhook.launch_vars]),
    ]
    for index, invocation in enumerate(manifest.invocations):
        field = f"invocations[{index}]"
        uses += [
            ("C201", f"{field}.context_vars", [*invocation.context_vars]),
            ("C202", f"{field}.schedule.default_vars", [*invocation.schedule.default_vars]),
            ("C204", f"{field}.args_var", [invocation.args_var]),
        ]
    for code, field, names in uses:
        for name in names:
            if name and name not in bot.vars:
                message = f"{field}: {quoted(name)} is not a var of the workflow"
                yield warning(code, source.find(name), message).suggesting(name, bot.vars)


def forge_secret(bot: Bot, manifest: "Manifest", source: Source) -> Findings:
    if manifest.forge.events or any(call.kind == "forge" for call in manifest.invocations):
        name = manifest.forge.secret or "forge_token"
        if name not in bot.secrets:
            message = f"forge.secret: the secret {quoted(name)} is not declared"
            yield warning("C210", source.find("forge"), message)
        elif bot.secrets[name].get("as") != "file":
            message = f"forge.secret: the secret {quoted(name)} is not a file"
            yield warning("C211", bot.secrets[name].key.span, message, "add 'as: file'")


def capabilities(bot: Bot, manifest: "Manifest", source: Source) -> Findings:
    from ..manifest import Header, read_yaml

    used = {name for owner in (bot.workflow, *bot.agents) for name in owner.get("capabilities")}
    for name in manifest.capabilities:
        if name not in used:
            yield warning("C220", source.find(name), f"capabilities: no node has {quoted(name)}")
    if manifest.capabilities and (header := _HEADER.match(bot.main.text)):
        try:
            listed = read_yaml(Header, bot.main, re.sub("(?m)^## ?", "", header[1])).capabilities
        except Mistake:
            return  # to the language the header is only comments
        if listed and set(listed) != set(manifest.capabilities):
            message = "capabilities: the header of main.bot lists others"
            yield warning("C221", source.find("capabilities"), message)


def attachments(bot: Bot, manifest: "Manifest", source: Source) -> Findings:
    for name, file in manifest.attachments.items():
        path = PurePosixPath(file)
        if path.is_absolute() or ".." in path.parts:
            yield error("B001", source.find(file), f"{quoted(file)} lies outside attachments/")
        elif name not in bot.attachments:
            message = f"attachments: {quoted(name)} is not declared, so it is skipped"
            yield warning("B003", source.find(name), message).suggesting(name, bot.attachments)
