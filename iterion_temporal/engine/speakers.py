"""Every model call is made by an agent. For other nodes, and for helpers, one is made up."""

from ..lang.ir import Agent, Human, Node, Router, Tool, Tournament
from .steps import Role

_DEFAULT_MODEL = "anthropic/claude-sonnet-4-6"
_SUPERVISOR = f"${{ITERION_DEFAULT_SUPERVISOR_MODEL:-{_DEFAULT_MODEL}}}"
_REPAIRER = f"${{ITERION_VERIFIED_ACTION_MODEL:-{_DEFAULT_MODEL}}}"


def speaker_for(node: Node, role: Role = "node", route: int = 0) -> Agent:
    """Its model and backend may still be empty, or hold `${…}`: the worker resolves them."""
    toolless = Agent(kind="judge", name=node.name, tools=(), readonly=True)
    settings: dict[str, object]
    match node, role:
        case Agent(), "node":
            if not route:
                return node
            fallback = node.fallbacks[route - 1]
            named = {key: getattr(fallback, key) for key in ("backend", "model", "provider")}
            return node.model_copy(update={key: value for key, value in named.items() if value})
        case Agent(), _:
            model = node.interaction_model or _SUPERVISOR
            settings = {"model": model, "backend": "claw", "system": node.interaction_prompt}
        case Human(), _:
            settings = {"model": node.model, "backend": "claw", "system": node.system}
        case Tool(), _:
            settings = {"model": node.recovery.model or _REPAIRER, "sandbox": node.sandbox}
            if role == "recovery":
                tools = node.recovery.agent_tools
                settings |= {"kind": "agent", "tools": tools, "readonly": False}
        case Router() | Tournament(), _:
            shared = ("backend", "provider", "reasoning_effort", "system", "user")
            settings = {key: getattr(node, key) for key in shared}
            on_a_cli = node.backend in ("claude_code", "codex")
            settings["model"] = node.model or ("" if on_a_cli else _SUPERVISOR)
        case _:
            raise ValueError(f"a {node.kind} node calls no model")
    return toolless.model_copy(update=settings)


def speakers_of(node: Node) -> list[Agent]:
    """Everyone who may speak for the node, its own speaker first."""
    match node:
        case Agent():
            routes = [n for n, route in enumerate(node.fallbacks, 1) if not route.skip]
            found = [speaker_for(node, route=n) for n in (0, *routes)]
            answered = node.interaction in ("llm", "llm_or_human")
            return [*found, speaker_for(node, "answerer")] if answered else found
        case Tool(policy="recover"):
            return [speaker_for(node, "recovery" if node.recovery.max_agent_attempts else "repair")]
        case Router(mode="llm") | Tournament():
            return [speaker_for(node)]
        case Human() if node.interaction != "human":
            return [speaker_for(node)]
    return []
