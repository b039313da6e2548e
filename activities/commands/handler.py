"""Run a part of a tool node, and make its stdout the node's output."""

import asyncio
import re
import time

from iterion_temporal.engine.scope import TREE_NOISE
from iterion_temporal.engine.steps import Exit, Outcome, RunCommand
from iterion_temporal.engine.values import INLINE_BYTES, as_text, compact, has_stub, parse_json
from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import JsonObject, Tool
from iterion_temporal.lang.tools import names_a_tool
from iterion_temporal.sandboxing import sandbox_for, secret_paths

from ..context import StepContext
from ..outcomes import clip
from .detached import Finished, Options, sink_of
from .interpreters import run_source
from .rendering import Source, render

_DIRECTIVE = re.compile(
    r"^\[iterion\] (attachment|preview_url|preview_screenshot)=.*\n?", re.MULTILINE
)
_NOTE_CHARACTERS = 100_000
_TOO_LONG_HINT = (
    "A program takes at most 128 KiB in one argument or variable. Pipe a larger value to it "
    "(`printf %s {{…}} | program`), or use a `script:`."
)


async def run_command(context: StepContext, work: RunCommand) -> Outcome:
    node = context.node
    assert isinstance(node, Tool)
    scope = await context.restore(work.scope)
    call = _Call(context, node, work)
    try:
        if work.part == "recipe" and names_a_tool(node):
            finished = await call.run_named_tool(scope.get("input") or {})
        else:
            finished = await call.run_text(scope)
        if len(finished.stdout) + len(finished.stderr) <= INLINE_BYTES:
            return call.conclude(finished)
        return await asyncio.to_thread(call.conclude, finished)
    except NodeError as error:
        call.note("tool_error", error=clip(context.plan.secrets.hide(str(error))))
        raise


class _Call:
    def __init__(self, context: StepContext, node: Tool, work: RunCommand) -> None:
        self._context, self._node, self._work = context, node, work
        self._is_named = work.part == "recipe" and names_a_tool(node)
        self._is_script = work.part == "recipe" and bool(node.script)
        self._input = ""
        self._started = time.monotonic()

    async def run_named_tool(self, arguments: JsonObject) -> Finished:
        from ..tools import call_named_tool

        await asyncio.to_thread(lambda: self._begin(compact(arguments)))
        try:
            text = await call_named_tool(self._context, self._node.command, arguments)
        except NodeError as error:
            if self._node.postcondition and error.code == "EXECUTION_FAILED":
                return Finished(1, "", str(error))
            raise
        return Finished(0, text, "")

    async def run_text(self, scope: JsonObject) -> Finished:
        plan, node = self._context.plan, self._node
        sandbox = sandbox_for(plan.launch, node.sandbox, plan.env)
        # A node's own `sandbox:` can move the file secrets from where the run expects them.
        paths = secret_paths(plan.program, plan.private, sandboxed=sandbox is not None)
        scope = {**scope, "secrets": {**scope.get("secrets", {}), **paths}}
        repair = await self._context.restore(self._work.repair)
        env = plan.secrets.environment_for(sink_of(self._context), plan.env)
        template = (
            node.postcondition
            if self._work.part == "postcondition"
            else node.script or node.command
        )
        if "ITERION_TREE_NOISE" in template:
            env["ITERION_TREE_NOISE"] = " ".join(TREE_NOISE)

        def build() -> Source:
            if self._work.part == "repair":
                source = Source("command", (as_text(repair),))
            else:
                language = node.language if self._is_script else "command"
                source = render(template, language, scope, env, node, plan.program)
            self._begin(source.shown)
            return source

        source = await asyncio.to_thread(build) if has_stub(self._work.scope) else build()
        return await run_source(self._context, source, Options(env=env, sandbox=sandbox))

    def conclude(self, finished: Finished) -> Outcome:
        node, stdout = self._node, finished.stdout
        if not self._is_named and "[iterion] " in stdout:
            stdout = _DIRECTIVE.sub("", stdout)
        if finished.code and not node.postcondition:
            raise NodeError(self._describe_failure(finished))
        output = None if node.prints_text else _parse_object(stdout)
        if output is None:
            if node.output and stdout.strip() and not node.postcondition and not self._is_named:
                raise NodeError(
                    f"'{node.name}' declares `output: {node.output}`, so it must print one JSON "
                    f"object, but it printed:\n{self._hidden(stdout)}"
                )
            output = {"result": stdout if self._is_named else stdout.strip()}
        shown = self._hidden(finished.stdout, _NOTE_CHARACTERS)
        if finished.code:
            self.note("tool_error", output=shown, error=self._describe_failure(finished))
        else:
            self.note("tool_called", output=shown)
        if node.postcondition:
            ending = Exit(
                code=finished.code, command=self._input, stdout=stdout, stderr=finished.stderr
            )
            return Outcome(output=output, exit=ending)
        declared = self._context.plan.program.schemas.get(node.output, ())
        if missing := [field.name for field in declared if field.name not in output]:
            message = f"'{node.name}' did not print {', '.join(missing)} of its output schema"
            self._context.note("warning", message=message)
        return Outcome(output=output)

    def note(self, type: str, **data: str) -> None:
        duration = round((time.monotonic() - self._started) * 1000)
        self._context.note(type, **self._identity(), duration_ms=duration, **data)

    def _begin(self, text: str) -> None:
        self._input = text
        shown = self._hidden(text, _NOTE_CHARACTERS)
        self._context.note("tool_started", **self._identity(), input=shown)

    def _identity(self) -> JsonObject:
        node = self._node
        if self._is_named:
            tool = node.command
        elif self._is_script:
            tool = f"script:{node.language}:{node.name}"
        else:
            tool = (
                f"{'postcondition' if self._work.part == 'postcondition' else 'shell'}:{node.name}"
            )
        return {"tool": tool, "input_size": len(self._input)}

    def _describe_failure(self, finished: Finished) -> str:
        lines = [f"'{self._node.name}' exited with status {finished.code}"]
        if "Argument list too long" in finished.stderr:
            lines.append(_TOO_LONG_HINT)
        for name, text in (("stdout", finished.stdout), ("stderr", finished.stderr)):
            if text.strip():
                lines.append(f"{name}: {self._hidden(text).strip()}")
        return "\n".join(lines)

    def _hidden(self, text: str, *limit: int) -> str:
        return clip(self._context.plan.secrets.hide(text), *limit)


def _parse_object(stdout: str) -> JsonObject | None:
    text = stdout.removeprefix("\ufeff").strip()
    if text == "null":
        return {}
    try:
        return dict(parse_json(text)) if text.startswith("{") else None
    except ValueError:
        return None
