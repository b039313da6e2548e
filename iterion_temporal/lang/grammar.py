"""The declarations of a `.bot` file, as data for the parser, the checks and editors."""

from dataclasses import replace

from .forms import Body, Property, block, choice, table
from .node_grammar import AGENT_SETTINGS, MAPPING, NODES, ignored_switch

P = Property
TERMINALS = ("done", "fail")
SINKS = ("prompt", "agent", "command", "params", "file", "egress")
_TYPES = ("string", "bool", "int", "float", "json", "string[]")
_DESCRIPTION = {"description": P("string", "What it is for.")}

_VARS = table("Values that a launch can set.", P("variable", "A variable.", _TYPES, code="E021"))
_ATTACHMENT = Body({
    **_DESCRIPTION,
    "accept_mime": P("strings", "The media types allowed, such as `image/*`."),
    "required": P("bool", "The run does not start without it."),
})  # fmt: skip
_ATTACHMENTS = table(
    "Files that a launch can supply.",
    replace(choice("An attachment.", "file image", "E021"), body=_ATTACHMENT),
)
_SECRET = Body({
    **_DESCRIPTION,
    "value": P("string", "The secret, usually `${NAME}`."),
    "as": choice("Whether commands get the value or a file's path.", "value file", "C094"),
    "mount_path": P("string", "Where a file secret lies."),
    "env": P("string", "An environment variable set to a file secret's path."),
    "optional": P("bool", "It may have no value."),
    "hosts": P("strings", "The hosts that it may be sent to."),
    "sinks": P("names", "Where it may be used.", SINKS, code="C322"),
})  # fmt: skip
_MCP_SERVER = {
    "transport": choice("How the server is reached.", "stdio http sse"),
    "command": P("string", "The program of a `stdio` server."),
    "args": P("strings", "Its arguments."),
    "url": P("string", "The address of an `http` or `sse` server."),
    "auth": block("OAuth 2 settings.", {
        "type": P("string", "Always `oauth2`.", ("oauth2",)),
        "auth_url": P("string", "The authorisation endpoint."),
        "token_url": P("string", "The token endpoint."),
        "revoke_url": P("string", "The revocation endpoint."),
        "client_id": P("string", "The client's id."),
        "scopes": P("strings", "The scopes to ask for."),
    }),
}  # fmt: skip
_CURSOR = {
    **_DESCRIPTION,
    "values": table("Named settings, from lowest to highest.", P("string", "Text for the prompt.")),
    "bands": table('Ranges such as `"0..0.4"`.', P("string", "Text for the prompt."), True),
}
_SUPERVISOR = {
    "watches": P("names", "The agents that it watches.", refers="node"),
    "model": P("string", "Its model."),
    "system": P("prompt", "Its system prompt.", refers="prompt"),
    "cooldown": P("string", "The least time between two evaluations."),
    "max_evals": P("int", "The most evaluations in a run."),
    "monitors": P("strings", "Event patterns that wake it."),
}
_PORT = P("type", "A port.", (*_TYPES, "file"), code="E021", body=Body({
    **_DESCRIPTION,
    "required": P("bool", "It must have a value."),
    "nullable": P("bool", "Its value may be null."),
    "default": P("json", "Its default."),
    "min_items": P("int", "The fewest elements."),
    "max_items": P("int", "The most elements."),
    "from": P("node", "For an output: `node` or `node.field`.", refers="node"),
    "file": block("What the file must be like.", {
        "media_type": P("string", "Its media type."),
        "min_bytes": P("int", "Its least size."),
        "schema": P("string", "The schema of its content."),
    }),
}))  # fmt: skip
_CONTRACT = {
    "display_name": P("string", "The bot's name for people."),
    "responsibility": P("string", "What the bot answers for."),
    "version": P("token", "The contract's version."),
    "inputs": table("The variables that a caller sets.", _PORT),
    "outputs": table("What a parent's `subbot` node receives.", _PORT),
    "criteria": table("What a good result is. Never evaluated.", block("A criterion.", {
        **_DESCRIPTION,
        "kind": P("token", "The kind of test."),
        "port": P("token", "The port that it tests."),
        "params": P("json", "Its parameters."),
    })),
    "effects": table("What the bot changes.", block("An effect.", {
        **_DESCRIPTION, "paid": P("bool", "It costs money."),
    })),
}  # fmt: skip
_BUDGET = {
    "max_parallel_branches": P("int", "The most branches that run at once."),
    "max_iterations": P("int", "The most node executions."),
    "max_tokens": P("int", "The most tokens."),
    "max_cost_usd": P("number", "The most spend, in US dollars."),
    "max_duration": P("string", "The longest active time, such as `2h`."),
    "warn_tokens": P("int", "Emits one warning at this many tokens."),
    "on_exceeded": choice("What reaching a cap does.", "fail pause", "C311"),
}
_WORKFLOW = {
    **AGENT_SETTINGS,
    "entry": P("node", "The node that runs first.", refers="node"),
    "vars": _VARS,
    "attachments": _ATTACHMENTS,
    "default_backend": P("string", "The backend of nodes that name none."),
    "worktree": replace(
        choice("Whether the run gets a git worktree.", "auto none", "C142"),
        any_case=True, newer=True,
    ),
    "budget": block("Caps on the whole run.", _BUDGET),
    "loop_budget_guard": choice("Leave a loop before it spends the budget.", "on off", "C133"),
    "resources": table("What nodes can hold.", P("capacity", "A count, or named members.")),
    "contract": P("name", "The contract that this bot keeps.", refers="contract"),
    "repo_devbox": ignored_switch("Installs the repository's toolchain.", "C134"),
    "workspace_checkpoint": ignored_switch("Pushes backup branches.", "C139"),
}  # fmt: skip

# Written `vars:`, with no name, once a file.
SECTIONS = {
    "vars": _VARS,
    "presets": table("Named sets of values.", table("A preset.", P("literal", "A value."))),
    "attachments": _ATTACHMENTS,
    "secrets": table("Values never recorded.", P("string", "A secret.", body=_SECRET, bare=True)),
}
# Written `kind name:`.
DECLARATIONS = {
    **NODES,
    "prompt": P("template", "Text for a model or a person, indented below."),
    "schema": table("Typed fields.", P("type", "A field.", (*_TYPES, "file"), code="E021")),
    "cursor": block("A dial that adds text to an agent's prompt.", _CURSOR),
    "mcp_server": block("An MCP server that agents can use.", _MCP_SERVER),
    "supervisor": block("A model that watches agents. Not supported.", _SUPERVISOR),
    "contract": block("The bot's inputs and outputs.", _CONTRACT),
    "group": P("block", "Nodes and edges that `use` copies.", body=Body(edges=True)),
    "workflow": P("block", "The graph and its settings.", body=Body(_WORKFLOW, edges=True)),
}
# One line each, with a syntax of their own.
STATEMENTS = {
    "dsl": P("int", "`dsl: 2` on the first line selects the newer reading of the file."),
    "import": P("string", '`import "lib/steps.bot"` adds the declarations of a fragment.'),
    "use": P("name", "`use group as prefix with { … }` copies a group.", refers="group"),
}
# What may follow `a -> b`.
CLAUSES = {
    "when": P("expression", "`when field`, `when not field` or a quoted expression."),
    "else": P("bool", "Taken when no `when` edge holds."),
    "as": P("name", '`as name(3)`, `as name(unbounded)` or `as foreach name(x in "{{…}}")`.'),
    "guard": choice("Whether the budget may end this loop early.", "on off", "C178"),
    "sized_by": P("expression", "A number that the cost of a pass is proportional to."),
    "with": MAPPING,
}
