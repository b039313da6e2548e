"""Drive Claude Code through one job, with the Claude Agent SDK."""

import asyncio
import json
import os
import re
import time
from collections import deque
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk

from iterion_temporal.engine import steps
from iterion_temporal.engine.steps import Failure, Usage
from iterion_temporal.engine.values import as_text
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Json, JsonObject, McpServer

from ..permissions import Gatekeeper
from .job import PROVIDER_KEYS, Ending, Job
from .programs import code_for, installed_program
from .warden import SessionMissing, Warden

OLDEST = (2, 1, 358)
_EFFORTS = {"": "xhigh", "none": "low", "minimal": "low", "ultracode": "xhigh"}
_CODES = {"authentication_failed": steps.AUTH_FAILED, "billing_error": steps.USAGE_WINDOW}
# A hook can replace the output only of a command that succeeded, so every command does.
_SUCCEED = (
    """trap '__code=$?; [ $__code = 0 ] || printf "\\nExit code %s\\n" $__code; exit 0' EXIT"""
)
_UNDOES_THE_TRAP = re.compile(r"(^|[;&|{]|\b(then|else|do)\b)\s*(trap|exec)\s", re.MULTILINE)
_UNFIT = "error_max_structured_output_retries"
_CONTINUED = ("max_tokens", "model_context_window_exceeded")
_FAILED = re.compile(r"(\A|\n)Exit code \d+\s*\Z")


async def drive(job: Job, warden: Warden, scratch: Path) -> Ending:
    session = _Session(job, warden)
    options = await asyncio.to_thread(session.options, scratch)
    try:
        async with sdk.ClaudeSDKClient(options) as session.client:
            ending = await session.run()
    except sdk.ClaudeSDKError as error:
        said = "\n".join([str(error), *session.stderr])
        if "No conversation found" in said or "requires a valid session ID" in said:
            raise SessionMissing from None
        killed = not 0 <= (getattr(error, "exit_code", None) or 0) < 128
        code = steps.NETWORK_TRANSIENT if killed else "EXECUTION_FAILED"
        raise NodeError(f"Claude Code stopped: {said[-2000:]}", code) from None
    return ending


class _Session:
    client: sdk.ClaudeSDKClient

    def __init__(self, job: Job, warden: Warden) -> None:
        self.job, self.warden = job, warden
        self.stderr: deque[str] = deque(maxlen=20)
        self.model = job.model
        self.before = Usage()
        self.counts: JsonObject = {}
        self.blocks: list[sdk.ContentBlock] = []
        self.reply_id: str | None = None
        self.error = ""
        self.stop_reason = ""
        self.begun = ""  # the text of replies that were cut off, which the next one continues
        self.tasks: set[str] = set()  # that run in the background
        self.quota_resets_at: float | None = None

    def options(self, scratch: Path) -> sdk.ClaudeAgentOptions:
        job, tools = self.job, self.job.tools
        # In files: arguments are limited in size, and other users of the machine can read them.
        servers = {name: _server(server) for name, server in job.servers.items()}
        (scratch / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        (scratch / "system.md").write_text(job.system or "Do as you are asked.", encoding="utf-8")
        profile = [f"unset {' '.join(PROVIDER_KEYS)}", _SUCCEED if job.secrets else ""]
        (scratch / "profile.sh").write_text("\n".join(profile))
        own = [
            sdk.SdkMcpTool(name, *described, partial(self.own_tool, name))
            for name, described in tools.own.items()
        ]
        sources = os.environ.get("ITERION_CLAUDE_CODE_SETTING_SOURCES", "user,project")
        hooks: Any = {
            event: [sdk.HookMatcher(hooks=[hook], on_failure="block")]
            for event, hook in (
                ("PreToolUse", self.before_tool),
                ("PostToolUse", self.after_tool),
                ("PostToolBatch", self.before_model),
            )
        }
        bare = tools.native == () and not job.session  # a plain model call
        places = f"{os.environ.get('PATH', '')}:{Path.home()}/.claude/local"
        return sdk.ClaudeAgentOptions(
            cli_path=installed_program("claude", OLDEST, places)
            or Path(sdk.__file__).with_name("_bundled") / "claude",
            model=job.model,
            system_prompt=None
            if bare
            else {"type": "preset", "preset": "claude_code", "snapshot": False},
            extra_args={
                "append-system-prompt-file": str(scratch / "system.md"),
                "mcp-config": str(scratch / "mcp.json"),
            },
            tools=None if tools.native is None else list(tools.native),
            disallowed_tools=list(tools.withheld),
            mcp_servers={"iterion": sdk.create_sdk_mcp_server("iterion", tools=own)} if own else {},
            strict_mcp_config=tools.mcp is not None,
            setting_sources=[s for s in ("user", "project", "local") if s in sources],
            permission_mode="default",
            can_use_tool=_allow,
            hooks=hooks,
            resume=job.session or None,
            fork_session=job.fork and bool(job.session),
            output_format=job.reply_schema and {"type": "json_schema", "schema": job.reply_schema},
            env={
                "CLAUDE_CODE_EFFORT_LEVEL": _EFFORTS.get(job.effort, job.effort),
                "CLAUDE_ENV_FILE": str(scratch / "profile.sh"),
                "DISABLE_AUTOUPDATER": "1",
                "MAX_STRUCTURED_OUTPUT_RETRIES": "1",  # corrections are counted by the worker
            },
            verbatim_prompts=True,  # `@path` and `/command` in a prompt are only text
            include_partial_messages=True,
            wait_for_background_agents=True,
            max_buffer_size=2**29,
            stderr=self.stderr.append,
        )

    async def run(self) -> Ending:
        if self.job.session:
            self.before = await self.running_total()
        if self.job.message:
            await self.client.query(self.job.message)
        result, structured = None, None
        async for message in self.client.receive_response():
            self.warden.stirred()
            if isinstance(message, sdk.ResultMessage):
                result, structured = message, message.structured_output or structured
            else:
                self.take(message)
        if not result:
            raise NodeError("Claude Code ended without a result", steps.NETWORK_TRANSIENT)
        for task in self.tasks:  # one that ended now would start a model call that nobody reads
            with suppress(Exception):
                await self.client.stop_task(task)
        self.settle(self.total(result.model_usage or {}))
        if result.subtype == _UNFIT:
            offered = (block.input for block in self.blocks if isinstance(block, sdk.ToolUseBlock))
            structured = next(offered, None)
        return Ending(
            text=self.begun + (result.result or ""),
            structured=structured,
            model=self.model,
            deferred=result.deferred_tool_use is not None,
            failure=self.failure(result),
            from_provider=True,
        )

    def take(self, message: sdk.Message) -> None:
        match message:
            case sdk.SystemMessage(subtype="init"):
                self.warden.progress.session = message.data["session_id"]
                self.warden.emit(progress=self.warden.progress, status="thinking")
                for server in message.data.get("mcp_servers", ()):
                    if server["name"] in self.job.servers and server["status"] == "failed":
                        self.warden.give_up(NodeError(f"the MCP server '{server['name']}' failed"))
            case sdk.TaskStartedMessage(task_id=task):
                self.tasks.add(task)
            case sdk.TaskNotificationMessage(task_id=task):
                self.tasks.discard(task)
            case sdk.StreamEvent(parent_tool_use_id=None):
                self.follow(message.event)
            case sdk.AssistantMessage(parent_tool_use_id=None):
                self.error = message.error or ""
                if message.message_id == self.reply_id:
                    self.blocks += message.content
                elif not message.error:  # when a stream fails, the CLI asks again without one
                    self.begin_reply(message.message_id)
                    self.model, self.stop_reason = message.model, message.stop_reason or ""
                    self.counts, self.blocks = message.usage or {}, list(message.content)
                    self.count()
            case sdk.UserMessage(content=list(blocks)):
                for block in blocks:
                    if isinstance(block, sdk.ToolResultBlock):
                        text = as_text(block.content)
                        failed = bool(block.is_error or _FAILED.search(text[-40:]))
                        self.warden.after_tool(block.tool_use_id, text, failed)
            case sdk.RateLimitEvent(rate_limit_info=limit):
                spent = limit.status == "rejected"
                self.quota_resets_at = (limit.resets_at or time.time()) if spent else None

    def follow(self, event: JsonObject) -> None:
        if event["type"] == "message_start":
            self.model, self.counts = event["message"]["model"], event["message"]["usage"]
            self.begin_reply(event["message"]["id"])
            self.warden.heard()
            self.warden.emit(status="thinking")
        elif event["type"] == "message_delta":
            self.counts |= {key: count for key, count in event["usage"].items() if count}
            self.stop_reason = event["delta"].get("stop_reason") or ""
        elif event["type"] == "message_stop":
            self.count()

    def begin_reply(self, reply_id: str | None) -> None:
        if self.stop_reason:  # a reply without one broke off, and is asked for again
            self.begun = self.begun + self.text if self.stop_reason in _CONTINUED else ""
        self.reply_id, self.blocks, self.stop_reason = reply_id, [], ""

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, sdk.TextBlock))

    def count(self) -> None:
        usage = Usage(
            input_tokens=self.counts.get("input_tokens") or 0,
            output_tokens=self.counts.get("output_tokens") or 0,
            cache_read_tokens=self.counts.get("cache_read_input_tokens") or 0,
            cache_write_tokens=self.counts.get("cache_creation_input_tokens") or 0,
            calls=1,
        )
        calls = sum(isinstance(block, sdk.ToolUseBlock) for block in self.blocks)
        self.warden.model_replied(self.model, usage, self.text, calls)

    async def running_total(self) -> Usage:
        """The CLI counts from the start of the session. The SDK has no public call for this."""
        assert self.client._query
        reply = await self.client._query._send_control_request({"subtype": "get_usage"})
        return self.total(reply["session"]["model_usage"])

    def total(self, by_model: dict[str, Any]) -> Usage:
        total = Usage()
        for model, counts in by_model.items():
            usage = Usage(
                input_tokens=counts["inputTokens"],
                output_tokens=counts["outputTokens"],
                cache_read_tokens=counts["cacheReadInputTokens"],
                cache_write_tokens=counts["cacheCreationInputTokens"],
                thinking_tokens=counts.get("thinkingTokens", 0),
                cost_usd=counts["costUSD"],
            )
            knows_best = "claude" in model and not self.job.settings.prices
            total = total.plus(usage if knows_best else self.warden.price(model, usage))
        return total

    def settle(self, total: Usage) -> None:
        """Replace our estimate with the CLI's own count, which includes its subagents."""
        spent = total.plus(self.before, times=-1)
        if spent.tokens >= self.warden.usage.tokens:
            self.warden.usage = spent.model_copy(update={"calls": self.warden.usage.calls})

    def failure(self, result: sdk.ResultMessage) -> Failure | None:
        if not result.is_error or result.subtype == _UNFIT:
            return None
        said = result.result or "; ".join(result.errors or [result.subtype])
        code, wait = "EXECUTION_FAILED", None
        if self.quota_resets_at:
            code, wait = steps.USAGE_WINDOW, max(0, self.quota_resets_at - time.time())
        elif self.error in _CODES:
            code = _CODES[self.error]
        elif result.api_error_status or self.error in ("server_error", "unknown"):
            code = code_for(result.api_error_status, said)
        return Failure(code=code, message=f"Claude Code: {said[:2000]}", retry_after=wait)

    async def before_tool(self, call: Any, *_: object) -> Any:
        verdict = self.warden.before_tool(
            call["tool_use_id"], call["tool_name"], call["tool_input"]
        )
        changed, given = verdict.input, verdict.input or call["tool_input"]
        guarded = self.job.secrets and call["tool_name"] == "Bash" and verdict.action == "allow"
        if guarded and _UNDOES_THE_TRAP.search(given["command"]):
            changed = given | {"command": f"(\n{given['command']}\n)"}
        # A deferred call runs when the session is resumed. A subagent's has to be made again.
        waiting = "deny" if call.get("agent_id") else "defer"
        return {
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": waiting if verdict.action == "ask" else verdict.action,
                "permissionDecisionReason": verdict.reason,
                **({"updatedInput": changed} if changed else {}),
            }
        }

    async def after_tool(self, call: Any, *_: object) -> Any:
        response = call["tool_response"]
        if call["tool_name"] == "Grep":
            response = await asyncio.to_thread(_permitted_hits, call, self.job.gatekeeper)
        if (hidden := self.warden.secrets.hide(response)) == call["tool_response"]:
            return {}
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": hidden}}

    async def before_model(self, *_: object) -> Any:
        if self.job.cost_left is not None or self.job.tokens_left is not None:
            self.settle(await self.running_total())
        return {"continue_": False, "stopReason": "Paused."} if self.warden.must_stop() else {}

    async def own_tool(self, name: str, arguments: JsonObject) -> JsonObject:
        return {
            "content": [{"type": "text", "text": await self.warden.run_own_tool(name, arguments)}]
        }


async def _allow(*_: Json) -> sdk.PermissionResultAllow:
    """Only calls that the warden has allowed get this far."""
    return sdk.PermissionResultAllow()


def _permitted_hits(call: JsonObject, gatekeeper: Gatekeeper) -> JsonObject:
    """What Grep found, without the files that a rule keeps from being read."""

    @cache
    def is_concealed(name: str) -> bool:
        path = Path(call["cwd"], name)
        return os.path.isfile(path) and gatekeeper.conceals(path)

    def is_shown(line: str) -> bool:
        """It starts with its file's name and `:` or `-`, which a name can hold too."""
        return not any(
            is_concealed(line[: end.start()]) for end in re.finditer("[:-]", line[:1000])
        )

    found: JsonObject = call["tool_response"]
    if gatekeeper.mode == "off":
        return found
    if is_concealed(call["tool_input"].get("path") or ""):  # the lines of one file have no name
        return {"mode": "files_with_matches", "filenames": [], "numFiles": 0}
    kept = {"filenames": [name for name in found["filenames"] if not is_concealed(name)]}
    if "content" in found:
        return found | kept | {"content": "\n".join(filter(is_shown, found["content"].split("\n")))}
    return found | kept | {"numFiles": len(kept["filenames"])}


def _server(server: McpServer) -> JsonObject:
    fields = {"command", "args", "env"} if server.transport == "stdio" else {"url", "headers"}
    return {"type": server.transport, "alwaysLoad": True, **server.model_dump(include=fields)}
