"""Decide which backend and model serve a speaker, and refuse what cannot work before it is paid."""

import re
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path

from .engine.steps import Usage
from .engine.values import as_text
from .errors import IterionError
from .lang.ir import Agent, JsonObject, Program
from .lang.node_grammar import BACKENDS, PROVIDERS, provider_of
from .lang.tools import BUILTIN_TOOLS, MEMORY_TOOLS, canonical_tool, is_cli_tool, split_mcp_name
from .lang.variables import expand
from .permission_rules import check_rules
from .pricing import cost_of
from .settings import SETTINGS_FILE, load_settings

Env = Mapping[str, str]

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultracode")

_CLI_PROVIDERS = {"claude_code": "anthropic", "codex": "openai"}
_EXTRAS = {"claude_code": ("claude_agent_sdk", "claude"), "codex": ("openai_codex", "codex")}
# In order of preference: a variable that shows that a provider is set up, and its default model.
_DEFAULT_MODELS = {
    "ANTHROPIC_API_KEY": "anthropic/claude-opus-4-8",
    "ANTHROPIC_AUTH_TOKEN": "anthropic/claude-opus-4-8",
    "ZAI_API_KEY": "anthropic/glm-5.2",
    "OPENAI_API_KEY": "openai/gpt-5.4-mini",
}
_VAR = re.compile(r"\{\{\s*vars\.(\w+)\s*\}\}")


@dataclass(frozen=True)
class Target:
    backend: str
    provider: str
    model: str  # without the provider; empty for the default of `codex`
    written: str  # the model as the bot names it
    effort: str = ""  # the node's own, if it is one of EFFORTS
    hints: tuple[tuple[str, str], ...] = ()  # the `provider:` chain: hint, model; either may be ""

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}"


def resolve_setting(text: str, env: Env, vars: JsonObject) -> str:
    filled = _VAR.sub(lambda found: as_text(vars.get(found[1])), text)
    return expand(filled, env).strip()


def resolve_target(speaker: Agent, program: Program, env: Env, vars: JsonObject) -> Target:
    def setting(text: str) -> str:
        value = resolve_setting(text, env, vars)
        return "" if value == "auto" else value

    hints = _hints(setting(speaker.provider))
    written = (
        (hints[0][1] if hints else "")
        or setting(speaker.model)
        or env.get("ITERION_DEFAULT_SUPERVISOR_MODEL", "")
    )
    default = setting(program.default_backend) or setting("$ITERION_DEFAULT_BACKEND")
    backend = setting(speaker.backend) or _unnamed_backend(default, written, env)
    if backend not in BACKENDS:
        hint = did_you_mean(backend, BACKENDS)
        raise IterionError(f"'{speaker.name}' has the unknown backend '{backend}'; {hint}")
    if backend == "claw":
        usable = (model for variable, model in _DEFAULT_MODELS.items() if env.get(variable))
        written = written or next(usable, _DEFAULT_MODELS["ANTHROPIC_API_KEY"])
        if (provider := provider_of(written)) not in PROVIDERS:
            raise IterionError(
                f"'{speaker.name}' has the model '{written}', whose provider is not one of "
                f"{', '.join(PROVIDERS)}; for an OpenAI-compatible server, write "
                f"'openai/{written}' and set OPENAI_BASE_URL"
            )
    else:
        provider = _CLI_PROVIDERS[backend]
        written = written or ("claude-opus-4-8" if backend == "claude_code" else "")
    effort = setting(speaker.reasoning_effort).lower()
    model = written.removeprefix(f"{provider}/")
    return Target(backend, provider, model, written, effort if effort in EFFORTS else "", hints)


def needs_vars(speaker: Agent, program: Program) -> bool:
    """Those of a sub-bot are not known before it starts."""
    return "{{" in speaker.model + speaker.backend + speaker.provider + program.default_backend


def check_speaker(
    speaker: Agent,
    program: Program,
    env: Env,
    vars: JsonObject,
    cost_capped: bool,
    folder: str | Path = "",
) -> Target:
    """`folder` is the run's, where the search for settings starts; by default the program's."""
    target = resolve_target(speaker, program, env, vars)
    who = f"'{speaker.name}'"
    if not _is_installed(target.backend):
        raise IterionError(
            f"{who} uses the {target.backend} backend, which is an extra: "
            f"pip install 'iterion-temporal[{_EXTRAS[target.backend][1]}]'"
        )
    for name in served_tools(speaker, target.backend):
        _check_server(name, speaker, target)
    check_rules(speaker.permissions)
    settings = load_settings(folder or program.folder)
    if (allowed := settings.allowed_models) is not None:
        chain = [model for _, model in target.hints if model and target.backend == "claude_code"]
        for name in (target.name, *(f"anthropic/{m.removeprefix('anthropic/')}" for m in chain)):
            if not any(fnmatchcase(name, pattern) for pattern in allowed):
                raise IterionError(
                    f"{who} uses the model '{name}', which {SETTINGS_FILE} does not allow "
                    f"(allowed_models: {', '.join(allowed) or 'none'})"
                )
    reports_its_cost = target.backend == "claude_code"
    if cost_capped and not reports_its_cost and cost_of(Usage(), target.name, settings) is None:
        remedy = (
            f'add to {SETTINGS_FILE}, in dollars per million tokens: prices."{target.name}" = '
            "{ input = 0, output = 0 }"
        )
        raise IterionError(
            f"the run has a cost cap, but the price of the model of {who} is not known; "
            + (remedy if target.model else "give the node a `model:`")
        )
    return target


def served_tools(speaker: Agent, backend: str) -> list[str]:
    """The listed tools that only an MCP server can provide."""
    return [
        name
        for name in speaker.tools or ()
        if canonical_tool(name) not in _own_tools(speaker)
        and not (backend != "claw" and is_cli_tool(name))
    ]


def _own_tools(speaker: Agent) -> Collection[str]:
    return BUILTIN_TOOLS | (MEMORY_TOOLS if speaker.memory else set())


def _check_server(name: str, speaker: Agent, target: Target) -> None:
    """The worker asks the servers themselves, as it prepares the run."""
    if served := split_mcp_name(name):
        if served[0] not in speaker.mcp_servers:
            raise IterionError(
                f"'{speaker.name}' lists the tool '{name}', but the MCP server '{served[0]}' is "
                "not active on that node; add it under `mcp: servers:`"
            )
    elif not speaker.mcp_servers:
        raise IterionError(
            f"'{speaker.name}' lists the tool '{name}', which the {target.backend} backend does "
            f"not have; {did_you_mean(name, _own_tools(speaker))}"
        )


def did_you_mean(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, 1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(sorted(known))}"


def _hints(chain: str) -> tuple[tuple[str, str], ...]:
    found: list[tuple[str, str]] = []
    for item in filter(str.strip, chain.split(",")):
        hint, _, model = (part.strip() for part in item.partition(":"))
        if (entry := ("" if hint == "auto" else hint, model)) not in found[-1:]:
            found.append(entry)
    return tuple(found)


def _unnamed_backend(default: str, model: str, env: Env) -> str:
    provider = provider_of(model)

    def serves(backend: str) -> bool:
        return provider in ("", _CLI_PROVIDERS.get(backend, provider))

    if default:
        return default if serves(default) else "claw"
    keyed = {provider_of(name) for variable, name in _DEFAULT_MODELS.items() if env.get(variable)}
    if "/" in model or provider in keyed:
        return "claw"
    for name in (env.get("ITERION_BACKEND_PREFERENCE") or "claude_code,claw").split(","):
        backend = name.strip()
        if keyed if backend == "claw" else serves(backend) and _is_logged_in(backend, env):
            return backend
    return "claw"


def _is_installed(backend: str) -> bool:
    return backend not in _EXTRAS or find_spec(_EXTRAS[backend][0]) is not None


def _is_logged_in(backend: str, env: Env) -> bool:
    if backend not in _EXTRAS or not _is_installed(backend) or "HOME" not in env:
        return False
    home = Path(env["HOME"])
    if backend == "codex":
        return Path(env.get("CODEX_HOME") or home / ".codex", "auth.json").is_file()
    login = Path(env.get("CLAUDE_CONFIG_DIR") or home / ".claude", ".credentials.json")
    program = shutil.which("claude", path=f"{env.get('PATH', '')}:{home}/.claude/local")
    return bool(program and (env.get("CLAUDE_CODE_OAUTH_TOKEN") or login.is_file()))
