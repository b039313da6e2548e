"""Routers: their output, and the edges that they pick."""

from ...lang.ir import Field, JsonObject, Router
from ..fan_out import share_of
from ..here import Here
from ..routing import is_spent, no_edge
from ..schemas import object_schema
from .talks import brief_for, talk


def describe_router(here: Here, node: Router) -> JsonObject:
    """What `node_started` says. A round_robin router makes its pick here, once."""
    if node.mode != "round_robin":
        return {} if node.mode == "condition" else {"mode": node.mode}
    run, progress = here.run, here.visit.progress
    if "turn" not in progress:
        targets = _targets(here, conditional=False)
        progress["turn"] = turn = run.state.turns.get(node.name, 0)
        progress["pick"] = turn % len(targets)
        run.state.turns[node.name] = turn + 1
    target = run.program.edges[chosen_edges(here, node)[0]].target
    return {"mode": node.mode, "round_robin_index": progress["turn"], "selected_target": target}


def _targets(here: Here, conditional: bool = True) -> list[int]:
    edges, indexes = here.run.program.edges, here.run.program.edges_from[here.visit.node]
    wanted = [index for index in indexes if conditional or not edges[index].conditional]
    if found := [index for index in wanted if not is_spent(here, index)]:
        return found
    raise no_edge(here)


def run_router(here: Here, node: Router) -> JsonObject:
    if node.mode == "llm":
        return _ask_model(here, node)
    if node.mode == "round_robin":
        program = here.run.program
        target = program.edges[chosen_edges(here, node)[0]].target
        for index in program.edges_from[node.name]:
            if (other := program.edges[index].target) != target:
                here.branch.results.outputs[other] = None
        here.emit("router_selected", counter=here.visit.progress["turn"], to=target)
    return here.input


def _ask_model(here: Here, node: Router) -> JsonObject:
    names = tuple(dict.fromkeys(here.run.program.edges[i].target for i in _targets(here)))
    field = Field(name="selected_route", type="string", enum=names)
    if node.multi:
        field = Field(name="selected_routes", type="string[]", enum=names)
    instruction = (
        f"Choose {'one or more' if node.multi else 'exactly one'} of these routes, "
        f"and give your reasoning: {', '.join(names)}"
    )
    output = talk(
        here,
        "route",
        lambda: brief_for(
            here,
            instruction=instruction,
            message={key: value for key, value in here.input.items() if not key.startswith("_")},
            reply_schema=object_schema([field, Field(name="reasoning", type="string")]),
            corrections=0,
        ),
    )
    picked = here.query("mapping", f"{{{{input.{field.name}}}}}", input=output, tag="reply")
    if not picked or not set(picked if node.multi else [picked]) <= set(names):
        here.start_over(f"the model chose {picked!r}, and the routes are: {', '.join(names)}")
    return output | {field.name: picked}


def chosen_edges(here: Here, node: Router) -> list[int]:
    if node.mode == "round_robin":
        targets = _targets(here, conditional=False)
        return [targets[here.visit.progress["pick"] % len(targets)]]
    if node.mode != "llm":
        return _targets(here)
    output, first = here.visit.output or {}, dict[str, int]()
    picked = output.get("selected_routes", []) if node.multi else [output.get("selected_route")]
    for index in _targets(here):
        if (target := here.run.program.edges[index].target) in picked:
            first.setdefault(target, index)
    if not first:
        raise no_edge(here)
    return list(first.values())


def items_of(here: Here, node: Router) -> list[JsonObject] | None:
    if node.mode != "fan_out_each":
        return None
    inline = share_of(here.branch.inline, here.query("count", node.over))
    given = [node.key, node.depends_on]
    items: list[JsonObject] = here.query("items", node.over, given=given, inline=inline)
    return items
