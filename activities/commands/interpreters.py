"""Run program text under its interpreter. The text lies in private files, never in arguments."""

import re
from typing import Unpack

from ..context import StepContext
from .data import shell_quote
from .detached import Finished, Invocation, Options, run_built, sink_of
from .process import Process
from .rendering import Source
from .script_values import fill, script_fillings
from .shell_values import bind_variables

# Both run the script as if it lay in the working directory, so that its imports resolve there.
# Python's tracebacks quote a copy of the script that has references in place of their values.
_PYTHON = """\
def _load(script, quoted, name):
    import os, sys
    del globals()["_load"]
    sys.path[0] = os.getcwd()
    sys.argv[:] = [globals().setdefault("__file__", os.path.abspath(name))]
    with open(script, encoding="utf-8") as file:
        return compile(file.read(), quoted, "exec")
exec(_load(*__import__("sys").argv[1:]))
"""
_NODE = """{
const [script, name] = process.argv.splice(1), Module = require("module");
const main = (process.mainModule = new Module("."));
process.argv[1] = main.filename = require("path").resolve(name);
main.paths = Module._nodeModulePaths(process.cwd());
main._compile(require("fs").readFileSync(script, "utf8"), main.filename);
}"""
_ES_MODULE = re.compile(
    r"""^(import\b\s*[\w{*"']|export\s|((const|let|var)\s[^=\n]*=\s*\(?)?await\s)""", re.MULTILINE
)


async def run_shell(context: StepContext, text: str, **options: Unpack[Options]) -> Finished:
    """Like `run_detached`, for text that bash runs. Its secrets' placeholders are revealed."""
    return await run_source(context, Source("command", (text,)), options)


async def run_source(context: StepContext, source: Source, options: Options) -> Finished:
    return await run_built(context, lambda process: _invoke(context, source, process), options)


def _invoke(context: StepContext, source: Source, process: Process) -> Invocation:
    text, data = source.revealed(context.plan.secrets, sink_of(context))
    language, name, script = source.language, context.step.node, process.file("script")
    if language == "python":
        quoted = process.file("py")
        files = {
            script: fill(text, script_fillings(language, text, data)),
            quoted: fill(text, [datum.label for datum in data]),
        }
        argv = ["python3", "-B", "-c", _PYTHON, script, quoted, f"{name}.py"]
        return Invocation(argv, files)
    if language == "node":
        files = {script: fill(text, script_fillings(language, text, data))}
        if _ES_MODULE.search(text):
            from_input = 'exec node --input-type=module <"$0"'
            return Invocation(["sh", "-c", from_input, script], files)
        return Invocation(["node", "-e", _NODE, script, f"{name}.js"], files)
    files, load_values = {}, ""
    if data:
        values = process.file("values")
        text, files = bind_variables(text, data, values)
        load_values = f". {shell_quote(values)}; "  # on the first line: lines keep their numbers
    if language == "command":
        argv = ["bash", "-c", f'{load_values}eval -- "$(<{shell_quote(script)})"']
        return Invocation(argv, {**files, script: text})
    return Invocation([language, script], {**files, script: load_values + text})
