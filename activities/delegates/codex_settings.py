"""A job in the terms of Codex's configuration."""

import os

from iterion_temporal.engine.steps import AUTH_FAILED
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import JsonObject, McpServer

from .job import PROVIDER_KEYS, Job

# These would reach the network unasked, retry for ever, or spend where the turn does not count it.
_UNWANTED = (
    "plugins", "apps", "remote_plugin", "daemon_updates", "unbounded_connection_retries",
    "multi_agent", "goals", "image_generation", "shell_snapshot",
)  # fmt: skip
PROCESS_SETTINGS = (
    "features.hooks=true",
    "analytics.enabled=false",
    "feedback.enabled=false",
    "check_for_update_on_startup=false",
    'otel.metrics_exporter="none"',
    "tools.experimental_request_user_input.enabled=false",
    *(f"features.{feature}=false" for feature in _UNWANTED),
)
_EFFORTS = {"ultracode": "xhigh", "max": "xhigh"}


def thread_settings(job: Job) -> JsonObject:
    tools = job.tools
    writes = "Write" not in tools.withheld and any(map(tools.has, ("Bash", "Write", "Edit")))
    config: JsonObject = {
        "shell_environment_policy.exclude": PROVIDER_KEYS,
        "sandbox_workspace_write.writable_roots": job.writable or (),
        "sandbox_workspace_write.network_access": tools.has("Bash"),
        **{f"mcp_servers.{name}": _server(name, server) for name, server in job.servers.items()},
    }
    if not tools.has("WebSearch"):
        config["web_search"] = "disabled"
    if tools.native == ():
        config |= {f"features.{name}": False for name in ("shell_tool", "view_image", "sleep_tool")}
    confined = "workspace-write" if job.writable is not None else "danger-full-access"
    return {
        "model": job.model or None,
        "cwd": os.getcwd(),
        "developerInstructions": job.system,
        "sandbox": confined if writes else "read-only",
        "approvalPolicy": "never",  # the warden has ruled already
        "config": config,
    }


def turn_settings(job: Job) -> JsonObject:
    settings: JsonObject = {"effort": _EFFORTS.get(job.effort, job.effort) or None}
    if job.tools.native == ():
        settings["environments"] = []  # without one, not even apply_patch is offered
    if job.reply_schema and _is_strict(job.reply_schema):
        settings["outputSchema"] = job.reply_schema | {"additionalProperties": False}
    return settings


def keyed_provider(logged_in: bool) -> JsonObject:
    """Codex does not read OPENAI_API_KEY or OPENAI_BASE_URL unless a provider names them."""
    key, url = os.environ.get("OPENAI_API_KEY"), os.environ.get("OPENAI_BASE_URL")
    if logged_in and not url:
        return {}
    if not (key or url):
        raise NodeError(
            "Codex is not logged in: run `codex login`, or set OPENAI_API_KEY", AUTH_FAILED
        )
    provider = {
        "name": "iterion",
        "base_url": url or "https://api.openai.com/v1",
        "wire_api": "responses",
        "request_max_retries": 0,
        "stream_max_retries": 0,
        **({"env_key": "OPENAI_API_KEY"} if key else {}),
    }
    return {"model_provider": "iterion", "model_providers.iterion": provider}


def _is_strict(schema: JsonObject) -> bool:
    """Codex sends a schema in OpenAI's strict mode, which has no free-form or optional fields."""
    fields = schema.get("properties", {})
    kinds = {field.get("items", field).get("type") for field in fields.values()}
    return set(schema.get("required", ())) == set(fields) and kinds <= {
        "string", "boolean", "integer", "number",
    }  # fmt: skip


def _server(name: str, server: McpServer) -> JsonObject:
    common = {"required": True, "default_tools_approval_mode": "approve"}
    if server.transport == "stdio":
        return common | server.model_dump(include={"command", "args", "env"})
    if server.transport == "sse":
        raise NodeError(f"the MCP server '{name}' uses sse, which Codex does not speak; use http")
    return common | {"url": server.url, "http_headers": server.headers}
