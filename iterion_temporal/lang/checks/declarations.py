"""Attachments, secrets, MCP servers, supervisors and schemas."""

import ipaddress
import posixpath
import re
from dataclasses import replace
from urllib.parse import urlsplit

from ..bot import Bot
from ..diagnostics import Findings, error, quoted, warning
from ..durations import parse_duration

_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"


def media_types(bot: Bot) -> Findings:
    for attachment in bot.attachments.values():
        for mime in attachment.elements("accept_mime"):
            if not all(mime.data.partition("/")):
                hint = 'write type/subtype, such as "image/png" or "image/*"'
                yield error("C052", mime.span, f"{quoted(mime.data)} is not a media type", hint)


def secret_names(bot: Bot) -> Findings:
    for name, secret in bot.secrets.items():
        if name in bot.vars:
            message = f"secret {quoted(name)} has the name of a var"
            yield error("C091", secret.key.span, message, "rename one of them")


def secret_hosts(bot: Bot) -> Findings:
    for secret in bot.secrets.values():
        for host in secret.elements("hosts"):
            if not _is_host(host.data.strip()):
                message = f"{quoted(host.data)} is neither a host name nor an IP address"
                yield error("C092", host.span, message, "leave out any scheme, port, path or '*'")


def _is_host(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return len(text) <= 253 and bool(re.fullmatch(rf"{_LABEL}(?:\.{_LABEL})*", text))
    return "%" not in text


def file_secrets(bot: Bot) -> Findings:
    for secret in bot.secrets.values():
        if secret.get("as") != "file" and not secret.broken:
            for value in secret.written("mount_path", "env"):
                yield error("C094", value.span, "only a file secret has this", "add 'as: file'")
        path = secret.get("mount_path")
        if path and not (re.match("/[^/]", path) and posixpath.normpath(path) == path):
            message = f"{quoted(path)} is not a plain absolute path"
            hint = "start it with '/', with no '.', '..', doubled or final slash"
            yield error("C094", secret["mount_path"].span, message, hint)
        if (name := secret.get("env")) and not (name.isascii() and name.isidentifier()):
            message = f"{quoted(name)} cannot name an environment variable"
            yield error("C094", secret["env"].span, message, "use letters, digits and '_'")
        if secret.get("as") == "file" and "file" not in secret.get("sinks", ["file"]):
            message = f"the sinks of the file secret {quoted(secret.name)} do not allow a file"
            yield error("C324", secret["sinks"].span, message, "add 'file'")


def server_fault(transport: str, command: str, args: object, url: str) -> str:
    if not transport:
        return "has no 'transport' (stdio, http or sse)"
    needed = ("command", command) if transport == "stdio" else ("url", url)
    others = {"url": url} if transport == "stdio" else {"command": command, "args": args}
    if not needed[1].strip():
        return f"uses {transport}, which needs a '{needed[0]}'"
    return next((f"uses {transport}, which takes no '{k}'" for k, v in others.items() if v), "")


def mcp_transports(bot: Bot) -> Findings:
    for server in bot.mcp_servers.values():
        fault = server_fault(*map(server.get, ("transport", "command", "args", "url")))
        if fault and not server.broken:
            found = error("C025", server.key.span, f"{server.label} {fault}")
            # To iterion 0.20's C025 a blank setting is a setting; it finds the fault only later.
            blank = server.get("command" if server.get("transport") == "stdio" else "url").isspace()
            yield replace(found, code="M002") if blank else found


def mcp_authentication(bot: Bot) -> Findings:
    for server in bot.mcp_servers.values():
        auth = server["auth"]
        if "auth" not in server or auth.broken:
            continue
        if auth.get("type") != "oauth2":
            yield error("C038", auth["type"].span, "'auth' needs type: \"oauth2\"")
        for name in ("auth_url", "token_url", "client_id"):
            if not auth.get(name):
                yield error("C038", auth.key.span, f"'auth' of {server.label} needs '{name}'")
        for url in auth.written("auth_url", "token_url", "revoke_url"):
            if not _is_web_address(url.data.strip()):
                yield error("C038", url.span, f"{quoted(url.data)} is not an http(s) URL")


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(re.fullmatch(r"[^{} ]+", parts.netloc))


def supervisors(bot: Bot) -> Findings:
    agents = {node.name for node in bot.of_kind("agent")}
    for supervisor in bot.supervisors.values():
        for name in supervisor.written("watches"):
            if name.data not in agents:
                message = f"{supervisor.label} watches {quoted(name.data)}, which is not an agent"
                yield warning("C190", name.span, message).suggesting(name.data, agents)
        try:
            parse_duration(supervisor.get("cooldown") or "0")
        except ValueError as fault:
            yield warning("C191", supervisor["cooldown"].span, str(fault))
        for name in supervisor.written("system"):
            if not bot.prompt(supervisor["system"]):
                unknown = warning("C193", name.span, f"unknown prompt {quoted(name.data)}")
                yield unknown.suggesting(name.data, bot.prompts)


def schema_uses(bot: Bot) -> Findings:
    uploads = {s for s in bot.schemas.values() if any(f.data == "file" for f in s.items)}
    for node in bot.nodes.values():
        for side in ("input", "output"):
            for name in node.written(side):
                yield from bot.unknown("C002", "schema", name.data, name.span, bot.schemas)
            schema = bot.schema(node, side)
            if schema and not schema.items:
                yield warning("C140", node[side].span, f"{schema.label} has no fields")
            asks = node.kind == "human" and bot.interaction(node) != "llm"
            if schema and schema in uploads and not (asks and side == "output"):
                hint = "use it only as the output of a human node that a person answers"
                yield error("C129", node[side].span, f"{schema.label} has a 'file' field", hint)
    for schema in uploads:
        if "_attachments" in schema:
            message = "a schema with a 'file' field cannot declare '_attachments'"
            yield error("C130", schema["_attachments"].key.span, message, "rename the field")


RULES = (
    media_types, secret_names, secret_hosts, file_secrets, mcp_transports, mcp_authentication,
    supervisors, schema_uses,
)  # fmt: skip
