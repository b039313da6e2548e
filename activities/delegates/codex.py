"""Drive Codex through one job, with the client of its SDK that can answer the server's requests."""

import asyncio
import json
import os
import re
import shlex
import sys
from pathlib import Path

from openai_codex.client import CodexClient, CodexConfig, default_codex_home
from openai_codex.errors import CodexError, TransportClosedError
from pydantic import BaseModel, RootModel

from iterion_temporal.engine import steps
from iterion_temporal.engine.steps import Failure, Usage
from iterion_temporal.engine.values import as_text
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Json, JsonObject

from .codex_settings import PROCESS_SETTINGS, keyed_provider, thread_settings, turn_settings
from .job import Ending, Job
from .programs import code_for, installed_program
from .warden import SessionMissing, Warden

OLDEST = (0, 173, 0)
_HOOKS = ("PreToolUse", "PostToolUse", "PreModelRequest")
_CODES = {
    "unauthorized": steps.AUTH_FAILED,
    "modelNotFound": steps.MODEL_UNAVAILABLE,
    "rateLimitExceeded": steps.RATE_LIMITED,
    **dict.fromkeys(
        ("serverOverloaded", "internalServerError", "flexUnavailable", "policyCapacityUnavailable"),
        steps.NETWORK_TRANSIENT,
    ),
}
# Its kind is "other". A reply that the provider itself ended early would only end so again.
_BROKEN_STREAM = re.compile(r"stream disconnected before completion: (?!Incomplete response)")
_NO_SANDBOX = (
    "Codex cannot start its own sandbox here ({}). It needs user namespaces, and a CODEX_HOME "
    "outside the temporary folder; --sandbox none lets a node that may write run without it"
)


async def drive(job: Job, warden: Warden, scratch: Path) -> Ending:
    session, address = _Session(job, warden), str(scratch / "hooks")
    hook = shlex.join(
        [sys.executable, "-IS", str(Path(__file__).with_name("codex_hook.py")), address]
    )
    command = json.dumps(f"{hook} || exit 2", ensure_ascii=False)  # 2 blocks the call
    handlers = f'[{{hooks=[{{type="command",command={command}}}]}}]'
    Path(os.environ.get("CODEX_HOME") or default_codex_home()).mkdir(parents=True, exist_ok=True)
    config = CodexConfig(
        codex_bin=await asyncio.to_thread(installed_program, "codex", OLDEST),
        config_overrides=(*PROCESS_SETTINGS, *(f"hooks.{event}={handlers}" for event in _HOOKS)),
    )
    try:
        async with await asyncio.start_unix_server(session.serve_hook, address):
            with CodexClient(config, session.serve_request) as session.client:
                return await session.run()
    except CodexError as error:
        if "no rollout found" in str(error) or "invalid session id" in str(error):
            raise SessionMissing from None
        killed = isinstance(error, TransportClosedError) and warden.progress.session
        code = steps.NETWORK_TRANSIENT if killed else "EXECUTION_FAILED"
        raise NodeError(f"Codex stopped: {str(error)[-2000:]}", code) from None


class _Session:
    client: CodexClient

    def __init__(self, job: Job, warden: Warden) -> None:
        self.job, self.warden = job, warden
        self.loop = asyncio.get_running_loop()
        self.turn = self.model = self.text = self.reply = ""
        self.tool_calls = 0
        self.counted: Json = None
        self.asked = self.stopped = False

    async def request(self, method: str, params: JsonObject) -> JsonObject:
        answer = RootModel[JsonObject]
        return (
            await asyncio.to_thread(self.client.request, method, params, response_model=answer)
        ).root

    async def run(self) -> Ending:
        await asyncio.to_thread(self.client.initialize)
        self.warden.stirred()
        thread = self.warden.progress.session = await self.open_thread()
        self.warden.emit(progress=self.warden.progress, status="thinking")
        started = await asyncio.to_thread(
            self.client.turn_start, thread, self.job.message, turn_settings(self.job)
        )
        self.turn = started.turn.id
        while True:
            event = await asyncio.to_thread(self.client.next_turn_notification, self.turn)
            self.warden.stirred()
            if not isinstance(event.payload, BaseModel):
                continue
            data = event.payload.model_dump(
                mode="json", by_alias=True, exclude_none=True, warnings=False
            )
            if event.method == "turn/completed":
                return Ending(
                    text=self.text,
                    model=self.model,
                    failure=self.failure(data["turn"]),
                    from_provider=True,
                )
            if event.method == "thread/tokenUsage/updated":
                self.count(data["tokenUsage"])
            elif event.method == "item/completed":
                self.take(data["item"])

    async def open_thread(self) -> str:
        job, settings = self.job, thread_settings(self.job)
        listed = await self.request("hooks/list", {})
        ours = [hook for hook in listed["data"][0]["hooks"] if hook["source"] == "sessionFlags"]
        if len(ours) != len(_HOOKS):
            raise NodeError(
                "Codex's hooks are switched off, so the node's limits cannot be enforced"
            )
        # Codex runs only the hooks that it is told to trust. This holds for our thread alone.
        trust = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in ours}
        account = await self.request("account/read", {})
        logged_in = account.get("account") or not account["requiresOpenaiAuth"]
        settings["config"] |= {"hooks.state": trust, **keyed_provider(bool(logged_in))}
        if job.session:
            method = "thread/fork" if job.fork else "thread/resume"
            settings |= {"threadId": job.session, "excludeTurns": True}
        else:
            method = "thread/start"
            settings["dynamicTools"] = [
                {"type": "function", "name": name, "description": text, "inputSchema": schema}
                for name, (text, schema) in job.tools.own.items()
            ]
        opened = await self.request(method, settings)
        self.model, thread = opened["model"], str(opened["thread"]["id"])
        if job.session and job.system and not job.progress.calls:
            # Another node's thread keeps that node's instructions.
            content = [{"type": "input_text", "text": job.system}]
            item = {"type": "message", "role": "developer", "content": content}
            await self.request("thread/inject_items", {"threadId": thread, "items": [item]})
        return thread

    def take(self, item: JsonObject) -> None:
        if item["type"] == "agentMessage":
            self.text = self.reply = item["text"]
        elif item.get("status") == "failed":
            said = item.get("aggregatedOutput") or item.get("error") or item.get("result")
            self.warden.after_tool(item["id"], as_text(said), failed=True)

    def count(self, counts: JsonObject) -> None:
        """`total` runs on from earlier nodes, and `last` can be reported again."""
        if counts["total"] == self.counted or not self.asked:
            self.counted = counts["total"]
            return
        self.counted, last = counts["total"], counts["last"]
        read, written = last["cachedInputTokens"], last.get("cacheWriteInputTokens", 0)
        usage = Usage(
            input_tokens=last["inputTokens"] - read - written,
            output_tokens=last["outputTokens"],
            cache_read_tokens=read,
            cache_write_tokens=written,
            thinking_tokens=last["reasoningOutputTokens"],
            calls=1,
        )
        self.warden.model_replied(self.model, usage, self.reply, self.tool_calls)
        self.reply, self.tool_calls = "", 0

    def failure(self, turn: JsonObject) -> Failure | None:
        if turn["status"] == "completed" or self.stopped:
            return None
        error = turn.get("error") or {"message": f"the turn was {turn['status']}"}
        kind = error.get("codexErrorInfo", "")
        if isinstance(kind, dict):
            code = code_for(next(iter(kind.values())).get("httpStatusCode"), error["message"])
        elif kind == "usageLimitExceeded" or kind.endswith("SpendLimitExceeded"):
            code = steps.USAGE_WINDOW
        elif _BROKEN_STREAM.match(error["message"]):
            code = steps.NETWORK_TRANSIENT
        else:
            code = _CODES.get(kind, "EXECUTION_FAILED")
        return Failure(code=code, message=f"Codex: {error['message'][:2000]}")

    async def serve_hook(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            call = json.loads(await reader.read())
            self.warden.stirred()
            if call["hook_event_name"] == "PreModelRequest":
                await self.before_model()
                writer.write(b"{}")
            else:
                writer.write(json.dumps(self.answer(call)).encode())
        finally:
            writer.close()

    async def before_model(self) -> None:
        """This hook cannot refuse the call, but Codex waits for it, and can be interrupted."""
        if self.asked and self.warden.must_stop():
            self.stopped = True
            turn = {"threadId": self.warden.progress.session, "turnId": self.turn}
            await self.request("turn/interrupt", turn)
        self.asked = True

    def answer(self, call: JsonObject) -> JsonObject:
        warden, event = self.warden, call["hook_event_name"]
        if event == "PostToolUse":
            output = as_text(call["tool_response"])
            if call["tool_name"] == "Bash" and output.startswith("bwrap: "):
                warden.give_up(NodeError(_NO_SANDBOX.format(output.strip()[:200])))
            warden.after_tool(call["tool_use_id"], output, failed=False)
            hidden = warden.secrets.hide(output)
            # The model gets the reason for a block in place of the output.
            return {} if hidden == output else {"decision": "block", "reason": hidden}
        self.tool_calls += 1
        verdict = warden.before_tool(call["tool_use_id"], call["tool_name"], call["tool_input"])
        if verdict.action != "allow":
            warden.after_tool(call["tool_use_id"], verdict.reason, failed=True)
            said = {"permissionDecision": "deny", "permissionDecisionReason": verdict.reason}
            return {"hookSpecificOutput": {"hookEventName": event, **said}}
        if verdict.input:
            changed = {"permissionDecision": "allow", "updatedInput": verdict.input}
            return {"hookSpecificOutput": {"hookEventName": event, **changed}}
        return {}

    def serve_request(self, method: str, params: JsonObject | None) -> JsonObject:
        """Called on the client's own thread."""
        if method != "item/tool/call" or not params:
            return {"decision": "decline", "action": "decline"}
        work = self.warden.run_own_tool(params["tool"], params["arguments"])
        text = asyncio.run_coroutine_threadsafe(work, self.loop).result()
        return {"success": True, "contentItems": [{"type": "inputText", "text": text}]}
