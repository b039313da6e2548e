"""The kinds of node and their properties, as data for the parser, the checks and editors."""

from dataclasses import replace

from .forms import Body, Property, block, choice, table

P = Property
BACKENDS = ("claw", "claude_code", "codex")
PROVIDERS = ("anthropic", "openai", "foundry")
EFFORTS = ("none", "low", "medium", "high", "xhigh", "max", "ultracode")
LANGUAGES = {
    "sh": "sh", "bash": "bash", "py": "python", "python": "python", "python3": "python",
    "js": "node", "node": "node",
}  # fmt: skip
FAILURE_CLASSES = ("usage_window", "unavailable", "auth", "transient_exhausted", "any")
VISIBILITIES = ("bot", "project", "cross_project", "user", "org", "global")
MAPPED = P("scalar", "A template; exactly one reference keeps its type.")
MAPPING = P("with", "Values to hand over, as templates.", body=Body(entries=MAPPED))
_MAP = Body(entries=P("string", "A value."))


def provider_of(model: str) -> str:
    if "/" in model:
        return model.partition("/")[0]
    return {"claude": "anthropic", "gpt": "openai"}.get(model.partition("-")[0], "")


def ignored_switch(doc: str, code: str) -> Property:
    return P("word", f"{doc} Not supported.", ("on", "off"), code=code, unsupported="ignored")


_COMPRESS = P(
    "word", "Compress command output. Not supported.", ("on", "off", "ultra"),
    code="C102", any_case=True, unsupported="ignored",
)  # fmt: skip
_NETWORK = {
    "mode": choice("How `rules` are read.", "allowlist denylist open", ""),
    "preset": P("string", "A named set of rules."),
    "inherit": choice("How a node's rules join the workflow's.", "merge replace append", ""),
    "rules": P("texts", "Hosts; `!host` excludes one."),
}
_BUILD = {
    "dockerfile": P("string", "The Dockerfile's path."),
    "context": P("string", "The build context."),
    "args": P("map", "Build arguments.", body=_MAP),
}
_SANDBOX_MODE = choice("Where commands run.", "none auto inline", "C044")
_SANDBOX = {
    "mode": _SANDBOX_MODE,
    "image": P("string", "The container image."),
    "build": block("How to build the image.", _BUILD),
    "user": P("string", "The user inside the container."),
    "workspace_folder": P("string", "Where the workspace is mounted."),
    "post_create": P("string", "A command run once the container exists."),
    "host_state": choice("Whether the host's agent state is mounted.", "auto none", "C044"),
    "env": P("map", "Environment variables.", body=_MAP),
    "mounts": P("texts", "Further mounts."),
    "network": block("Which hosts can be reached.", _NETWORK),
}
_MCP = {
    "servers": P("names", "Servers to add.", refers="mcp_server"),
    "disable": P("names", "Servers to take away.", refers="mcp_server"),
    "autoload_project": P("bool", "On the workflow: start from the servers of `.mcp.json`."),
    "inherit": P("bool", "On a node: start from the workflow's servers."),
}
_COMPACTION = {
    "threshold": P("number", "The share of the context window at which to compact, up to 1."),
    "preserve_recent": P("int", "How many recent messages are kept whole."),
}
_MEMORY = {
    "enabled": P("bool", "Without it the block does nothing."),
    "scope": P("string", "The memory folder's name."),
    "autoload": P("strings", "Globs of files added to the system text."),
    "read": P("bool", "Offer the tools that read memory."),
    "write": P("bool", "Offer the tool that writes memory."),
    "pre_compact_inject": P("bool", "Add the memory again before a compaction."),
    "project_root": P("bool", "Key the memory on the main repository. Not under `dsl: 2`."),
    "visibility": P("string", "Who shares this memory.", VISIBILITIES),
}
_MODEL = {
    "model": P("string", "The model, as `provider/model-id`."),
    "backend": P("string", "What runs the model.", BACKENDS),
}
_PROVIDER = {"provider": P("string", "A comma-separated chain of `hint` or `hint:model`.")}
_ROUTE = {
    **_MODEL,
    **_PROVIDER,
    "on": P("names", "The failures that lead here.", FAILURE_CLASSES),
    "when": P("expression", "A condition on `vars` for using this route."),
    "action": choice("`skip` lets the node succeed with zero values.", "skip", "C173"),
    "metered": P("bool", "A credential hint. Not supported.", unsupported="ignored"),
}
_RECOVERY = {
    "max_repair_attempts": P("int", "How often a model may rewrite the command."),
    "max_agent_attempts": P("int", "How often an agent may try to reach the goal."),
    "model": P("string", "The model that repairs."),
    "agent_tools": P("names", "The recovering agent's tools."),
}

_INTERACTION = choice(
    "Who answers questions.", "none human llm llm_or_human review async human_or_host"
)
_COMMAND_SETTINGS = {
    "sandbox": replace(_SANDBOX_MODE, body=Body(_SANDBOX)),
    "rtk": _COMPRESS,
    "compress": _COMPRESS,
    "permission": replace(
        choice("What happens to a tool call that no rule matches.", "off ask deny", "C110"),
        any_case=True,
    ),
    "capabilities": P("names", "Board and connector access. Not supported.", unsupported="ignored"),
}
# Written on the workflow for all its agents, or on one of them.
AGENT_SETTINGS = {
    **_COMMAND_SETTINGS,
    "interaction": _INTERACTION,
    "tool_policy": P("names", "Patterns of the tools that may be called."),
    "allow": P("strings", "Rules for tool calls that go ahead."),
    "ask": P("strings", "Rules for tool calls that a person must approve."),
    "deny": P("strings", "Rules for tool calls that are refused."),
    "mcp": block("Which MCP servers are active.", _MCP),
    "compaction": block("When a long conversation is summarised.", _COMPACTION),
    "skills": P("strings", "Skills from a library. Not supported.", unsupported="ignored"),
    "auto_memory": ignored_switch("An agent CLI's own memory.", "C131"),
    "codemode": replace(
        ignored_switch("The model calls its tools from programs.", "E020"),
        body=Body(entries=P("token", "A limit.")),
    ),
    "ambient_context": replace(
        choice("Instruction files to read. Not supported.", "none workspace operator all", "C184"),
        unsupported="ignored",
    ),
}

_ANY = {"description": P("string", "A label for reports.")}
_NEEDS = {"needs": P("needs", "Resources held while the node runs.", refers="resource")}
_OUTPUT = {"output": P("name", "The schema of the node's output.", refers="schema")}
_STEP = {
    **_ANY,
    "publish": P("name", "The artifact under which the output is stored."),
    "artifact_labels": P("names", "Tags for the published artifact."),
    "await": choice("Makes this the node where branches meet.", "wait_all best_effort"),
}
_TYPED = {**_STEP, **_OUTPUT, "input": P("name", "The schema of its input.", refers="schema")}
_SYSTEM = {"system": P("prompt", "The system prompt.", refers="prompt")}
_PROMPTED = {
    **_MODEL,
    **_PROVIDER,
    **_SYSTEM,
    "user": P("prompt", "The user prompt.", refers="prompt"),
    "reasoning_effort": P("string", "How hard the model thinks.", EFFORTS),
}
_ASKING = {
    "interaction": _INTERACTION,
    "interaction_prompt": P("name", "The prompt of the model that answers.", refers="prompt"),
    "interaction_model": P("string", "The model that answers."),
}
_DELIVERABLES = {"deliverables": P("strings", "Workspace files to keep with the run.")}
_MERGE_STRATEGY = choice("How the branch is merged.", "squash merge", "C156")
_MERGE_INTO = P("string", "`current`, `none` or a branch's name.")
_TIMEOUT = {"timeout": P("string", "How long the node may take, such as `10m`.")}
_EVENT = {"event": P("string", "The event's name.")}

_AGENT = {
    **_TYPED, **_PROMPTED, **_ASKING, **AGENT_SETTINGS, **_NEEDS, **_DELIVERABLES, **_TIMEOUT,
    "session": choice(
        "Which conversation the node continues.",
        "fresh inherit inherit_if_available fork artifacts_only persist",
    ),
    "session_slot": P("string", "Shares one persistent conversation among nodes."),
    "tools": P("names", "The tools that the model can call."),
    "tool_max_steps": P("int", "The most rounds of tool calls."),
    "max_tokens": P("int", "The most tokens in one reply."),
    "readonly": P("bool", "Withholds every tool that writes files."),
    "memory": block("Notes kept between runs.", _MEMORY),
    "cursors": P("block", "Settings of declared cursors.", body=Body(
        {"enabled": P("bool", "False leaves the settings out of the prompt.")},
        entries=P("scalar", "A value's name, or a number from 0 to 1."),
    )),
    "fallbacks": table("Routes tried in order when the model fails.", block("A route.", _ROUTE)),
    "command": P("string", "Another agent CLI. Not supported.", unsupported="refused"),
    "full_access": P("bool", "For other agent CLIs. Not supported.", unsupported="refused"),
    "images": P("strings", "For other agent CLIs. Not supported.", unsupported="refused"),
}  # fmt: skip
_ROUTER = {
    **_ANY, **_PROMPTED, **_NEEDS,
    "mode": choice("How edges are chosen.", "fan_out_all fan_out_each condition round_robin llm"),
    "multi": P("bool", "Lets an `llm` router choose several edges."),
    "over": P("template", "The list that `fan_out_each` goes through."),
    "as": P("string", "The name of the element in the router's output."),
    "key": P("string", "The field that holds an element's id."),
    "depends_on": P("string", "The field that lists an element's prerequisites."),
}  # fmt: skip
_HUMAN = {
    **_TYPED, **_ASKING, **_SYSTEM, **_TIMEOUT,
    "instructions": P("prompt", "What the person is asked to do.", refers="prompt"),
    "min_answers": P("int", "The fewest fields that an answer must give."),
    "model": _MODEL["model"],
    "review_url": P("template", "Where the reviewer can see the work."),
    "posture": replace(
        choice("Whether a model's approval is enough.", "human_required agent_verdict_ok", "C156"),
        newer=True,
    ),
    "merge_strategy": replace(_MERGE_STRATEGY, newer=True),
    "merge_into": _MERGE_INTO,
    "max_turns": P("int", "The most rounds of a review."),
}  # fmt: skip
_TOOL = {
    **_TYPED, **_COMMAND_SETTINGS, **_NEEDS, **_DELIVERABLES,
    "command": P("template", "A shell line, or the name of a built-in tool."),
    "script": P("template", "A program in `language`."),
    "language": P("word", "The language of `script`.", tuple(LANGUAGES), code="C004"),
    "env_expansion": choice("`none` leaves `${NAME}` to the interpreter.", "braced none", "C004"),
    "idempotent": P("bool", "It is safe to run again when its outcome is unknown."),
    "parallel_safe": P("bool", "It may run beside branches that write."),
    "goal": P("string", "What the command is for, told to a model that repairs it."),
    "postcondition": P("template", "A shell check that the goal was reached."),
    "policy": choice("What an unmet postcondition does.", "required recover best_effort", "C103"),
    "recovery": block("How `policy: recover` goes about it.", _RECOVERY),
    "action": P("token", "A connector's action. Not supported.", unsupported="refused"),
    "connection": P("token", "The connection of `action`."),
    "params": table("The parameters of `action`.", P("json", "A parameter."), quoted_keys=True),
    "retry": P("token", "How often `action` is retried."),
    "timeout": P("token", "How long `action` may take."),
}  # fmt: skip
_SUBBOT = {
    **_STEP, **_OUTPUT, **_NEEDS,
    "source": P("string", "The bot to run, relative to this one."),
    "with": MAPPING,
    "isolated": P("bool", "Gives the child its own worktree."),
    "auto_merge": P("bool", "Merges the child's branch when it finishes."),
    "merge_strategy": _MERGE_STRATEGY,
    "merge_into": _MERGE_INTO,
}  # fmt: skip
_TOURNAMENT = {
    **_STEP, **_MODEL,
    "criterion": P("template", "What makes one candidate better than another."),
    "candidates": P("strings", "Two to eight candidates."),
    "candidates_from": P("template", "A list of candidates, or a text that holds them."),
    "generate": block("Has the model write the candidates.", {
        "prompt": P("template", "What to write."),
        "count": P("int", "How many candidates.", bounds=(2, 8), code="T004"),
    }),
    "swap_mode": choice("Which pairs are also judged in reverse.", "off contested all"),
    "contested_margin": P("int", "A closer pair is judged again.", bounds=(0, 100), code="T004"),
    "max_retries": P("int", "Retries after a malformed verdict.", bounds=(0, 3), code="T004"),
    "timeout_seconds": P("int", "The deadline of one match.", bounds=(1, 2147483), code="T004"),
    "max_iterations": P("int", "The most visits in one run.", bounds=(1, 50), code="T004"),
    "detect_stall": P("bool", "Fails the run on the same outcome three times running."),
}  # fmt: skip
_FAIL = {
    **_ANY,
    "code": P("string", "The run's failure code, such as `QUOTE_TOO_HIGH`."),
    "message": P("template", "The run's error."),
    "resumable": P("bool", "A resume runs the node before this one again."),
}

# Of two nodes with one name, the one whose kind comes first here is kept.
NODES = {
    "agent": block("A model call, with tools if it lists any.", _AGENT),
    "judge": block("An agent that gives a verdict.", _AGENT),
    "router": block("Chooses the edges to take.", _ROUTER),
    "human": block("Waits for a person's answer.", _HUMAN),
    "tool": block("Runs a command or a script.", _TOOL),
    "compute": block("Evaluates expressions.", {
        **_TYPED, "expr": table("Output fields.", P("expression", "The field's value.")),
    }),
    "subbot": block("Runs another bot as a child.", _SUBBOT),
    "tournament": block("Picks the best candidate, judging pair by pair.", _TOURNAMENT),
    "emit": block("Announces an event.", {**_STEP, **_EVENT, "with": MAPPING}),
    "wait": block("Waits for an event.", {**_STEP, **_OUTPUT, **_EVENT, **_TIMEOUT}),
    "await_answers": block("Waits until no question is open.", {
        **_STEP, **_TIMEOUT, "from": P("node", "The node that asked.", refers="node"),
    }),
    "fail": block("Ends the run with a code and a message.", _FAIL),
}  # fmt: skip
