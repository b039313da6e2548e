"""Place a graph in layers, from top to bottom, for a page that runs no script.

Nodes take every second layer. An edge has a point in each layer between its ends, so that it
passes beside the nodes there, and one of these points makes room for its label.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

_GAP, _SWEEPS = 18, 4


@dataclass(eq=False)
class Point:
    layer: int
    width: float
    x: float = 0  # of its centre
    above: list["Point"] = field(default_factory=list)
    below: list["Point"] = field(default_factory=list)


def lay_out(
    widths: Mapping[str, float], edges: Sequence[tuple[str, str, float]]
) -> tuple[dict[str, Point], list[list[Point]]]:
    """The first node is the entry. An edge is its source, its target and its label's width.

    Returns the nodes' points and each edge's, from source to target. The label's is the second.
    """
    order = _depth_first_order(list(widths), edges)
    above: dict[str, set[str]] = {name: set() for name in order}
    for source, target, _ in edges:
        if source != target:
            upper, lower = sorted((source, target), key=order.__getitem__)
            above[lower].add(upper)
    nodes: dict[str, Point] = {}
    for name in TopologicalSorter(
        {name: sorted(over) for name, over in above.items()}
    ).static_order():
        nodes[name] = Point(max((nodes[o].layer + 2 for o in above[name]), default=0), widths[name])
    routes = [_route(nodes[source], nodes[target], width) for source, target, width in edges]
    layers: dict[int, list[Point]] = {}
    for point in dict.fromkeys([*nodes.values(), *(p for route in routes for p in route)]):
        layers.setdefault(point.layer, []).append(point)
    rows = [layers[number] for number in sorted(layers)]
    for sweep in range(2 * _SWEEPS + 1):
        for row in rows[::-1] if sweep % 2 else rows:
            _arrange(row, upwards=bool(sweep % 2))
    left = min(point.x - point.width / 2 for row in rows for point in row)
    for point in (point for row in rows for point in row):
        point.x -= left
    return nodes, routes


def _depth_first_order(names: list[str], edges: Sequence[tuple[str, str, float]]) -> dict[str, int]:
    """Reverse post-order, in which only the edges that close a cycle point backwards."""
    following: dict[str, list[str]] = {name: [] for name in names}
    for source, target, _ in reversed(edges):
        following[source].append(target)
    seen, ended = set[str](), list[str]()
    for start in names:
        path = [] if start in seen else [start]
        while path:
            seen.add(name := path[-1])
            if not following[name]:
                ended.append(path.pop())
            elif (other := following[name].pop()) not in seen:
                path.append(other)
    return {name: place for place, name in enumerate(reversed(ended))}


def _route(source: Point, target: Point, label: float) -> list[Point]:
    step = 1 if target.layer > source.layer else -1
    layers = range(source.layer + step, target.layer, step) or [source.layer + 1]
    route = [source, *(Point(layer, 0) for layer in layers), target]
    route[1].width = label
    for ends in pairwise(route):
        upper, lower = sorted(ends, key=lambda point: point.layer)
        upper.below.append(lower)
        lower.above.append(upper)
    return route


def _arrange(row: list[Point], upwards: bool) -> None:
    """Each point as near to its neighbours in the last layer as the others in its own allow."""
    wanted = {p: fmean(o.x for o in (p.below if upwards else p.above) or [p]) for p in row}
    row.sort(key=wanted.__getitem__)
    offset, blocks = 0.0, list[list[tuple[Point, float]]]()

    def origin(block: list[tuple[Point, float]]) -> float:
        return fmean(wanted[point] - place for point, place in block)

    for point in row:  # points that would overlap form a block, which is moved as one
        blocks.append([(point, offset + point.width / 2)])
        offset += point.width + _GAP
        while len(blocks) > 1 and origin(blocks[-2]) > origin(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    for block in blocks:
        start = origin(block)
        for point, place in block:
            point.x = start + place
