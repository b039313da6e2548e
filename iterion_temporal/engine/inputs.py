"""Build a node's input from the edges that lead to it."""

from ..lang.ir import Edge, JsonObject, Router
from .here import Here


def build_input(here: Here) -> JsonObject:
    program, visit, setup = here.run.program, here.visit, here.run.setup
    taken = sorted(set(visit.edges), key=lambda index: (bool(program.edges[index].loop), index))
    others = [
        index
        for index in program.edges_into[visit.node]
        if index not in taken
        and program.edges[index].mapping
        and here.run.output(here.branch, program.edges[index].source) is not None
    ]
    if program.dsl > 1:
        looped = any(program.edges[index].loop for index in taken)
        others = [index for index in others if looped and not program.edges[index].loop]
    mapped = _agreed(here) if program.dsl > 1 else {}
    for index in others + taken:
        mapped |= _mapping(here, index)
    found: JsonObject = {}
    if visit.node == program.entry and (program.dsl > 1 or not mapped):
        found |= setup.inputs | setup.vars
    for index in taken:
        if _hands_on(here, edge := program.edges[index]):
            found |= here.run.output(here.branch, edge.source) or {}
    return found | mapped | _leased(here)


def _mapping(here: Here, index: int) -> JsonObject:
    edge = here.run.program.edges[index]
    return here.mapped(edge.mapping, here.run.output(here.branch, edge.source) or {}, str(index))


def _agreed(here: Here) -> JsonObject:
    """What the edges of branches that never came would give, where they do not disagree."""
    mappings = [_mapping(here, index) for index in here.visit.absent]
    return {
        key: value
        for mapping in mappings
        for key, value in mapping.items()
        if all(other.get(key, value) == value for other in mappings)
    }


def _hands_on(here: Here, edge: Edge) -> bool:
    """Only at a router does an edge without `with` carry anything."""
    source = here.run.program.nodes[edge.source]
    return not edge.mapping and (
        (isinstance(source, Router) and source.mode != "llm")
        or (isinstance(here.node, Router) and here.node.mode == "condition")
    )


def _leased(here: Here) -> JsonObject:
    return {
        f"_lease_{name}": pool[here.run.state.leases[name][here.branch.id]]
        for name in here.node.needs
        if isinstance(pool := here.run.program.resources[name], tuple)
    }
