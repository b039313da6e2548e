"""The two pictures of a report: the graph with the path taken, as SVG, and the timeline."""

from bisect import bisect_right
from collections import Counter
from html import escape
from itertools import pairwise

from ..lang.durations import format_duration
from ..lang.ir import Edge, JsonObject, Program
from .layout import Point, lay_out
from .visits import Visit, seconds_of

_LAYER, _HEIGHT, _MARGIN, _CHARACTER = 44, 40, 24, 7.3
_LABEL = 28
_STOPS = ("run_paused", "run_failed", "run_cancelled")


def graph(program: Program, visits: list[Visit], events: list[JsonObject]) -> str:
    counts, last = Counter(visit.node for visit in visits), {v.node: v.status for v in visits}
    taken = _crossings(program, events)
    linked = {name for edge in program.edges for name in (edge.source, edge.target)}
    captions = {
        name: program.nodes[name].kind
        + f" \N{MULTIPLICATION SIGN}{counts[name]}" * (counts[name] > 1)
        for name in [program.entry, *sorted(linked)]
    }
    labels = [_label(edge, taken[index]) for index, edge in enumerate(program.edges)]
    nodes, routes = lay_out(
        {name: _width(max(name, caption, key=len)) + 28 for name, caption in captions.items()},
        [(e.source, e.target, _width(text)) for e, text in zip(program.edges, labels, strict=True)],
    )
    shapes = []
    for index in sorted(range(len(routes)), key=lambda index: bool(taken[index])):
        style, middle = "taken" if taken[index] else "idle", routes[index][1]
        shapes.append(f'<path class="edge {style}" d="{_path(routes[index])}"/>')
        if labels[index]:
            place = f'x="{middle.x:.0f}" y="{middle.layer * _LAYER + 4}"'
            shapes.append(f'<text class="label {style}" {place}>{escape(labels[index])}</text>')
    shapes.sort(key=lambda shape: shape.startswith("<text"))
    for name, point in nodes.items():
        shapes.append(
            f'<g class="node {last.get(name, "idle")}" '
            f'transform="translate({point.x:.0f} {point.layer * _LAYER})">'
            f'<rect x="{-point.width / 2:.0f}" y="{-_HEIGHT // 2}" width="{point.width:.0f}" '
            f'height="{_HEIGHT}" rx="8"/><text y="-2">{escape(name)}</text>'
            f'<text class="kind" y="13">{captions[name]}</text></g>'
        )
    points = [*nodes.values(), *(point for route in routes for point in route)]
    width = max(point.x + point.width / 2 for point in points) + 2 * _MARGIN
    height = max(point.layer for point in points) * _LAYER + 2 * _MARGIN
    arrows = "".join(
        f'<marker id="{style}" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="9" orient="auto" '
        f'markerHeight="9" markerUnits="userSpaceOnUse"><path d="M0 0L8 4L0 8z"/></marker>'
        for style in ("taken", "idle")
    )
    return (
        f'<svg role="img" aria-label="The graph" width="{width:.0f}" height="{height}" '
        f'viewBox="{-_MARGIN} {-_MARGIN} {width:.0f} {height}">{arrows}{"".join(shapes)}</svg>'
    )


def _crossings(program: Program, events: list[JsonObject]) -> Counter[int]:
    """How often each edge was taken. Those out of a fan-out show only as branches that start."""
    taken = Counter[int]()
    for event in events:
        data, indexes = event.get("data", {}), []
        if event["type"] == "edge_selected":
            said = (data["to"], data.get("loop", ""), data.get("condition", ""))
            indexes = [
                index
                for index in program.edges_from.get(data["from"], ())
                if ((edge := program.edges[index]).target, edge.loop, edge.when_field) == said
                and edge.when_expression == data.get("expression", "")
                and edge.negated == data.get("negated", False)
            ]
        elif event["type"] == "branch_started":
            indexes = [
                index
                for index in program.edges_into.get(event["node_id"], ())
                if f"branch_{program.edges[index].source}_" in event["branch_id"].split("/")[-1]
            ]
        taken.update(indexes[:1])
    return taken


def _label(edge: Edge, times: int) -> str:
    condition = "not " * edge.negated + edge.when_field or edge.when_expression
    text = ", ".join(filter(None, [condition, edge.loop and f"loop {edge.loop}"]))
    text = text if len(text) <= _LABEL else text[: _LABEL - 1] + "…"
    return (text + f" \N{MULTIPLICATION SIGN}{times}" * (times > 1)).strip()


def _width(text: str) -> float:
    return len(text) * _CHARACTER


def _path(route: list[Point]) -> str:
    def on_border(node: Point, towards: Point) -> tuple[float, float]:
        reach = node.width / 2 - 12
        x = node.x + max(-reach, min(reach, (towards.x - node.x) / 3))
        return x, node.layer * _LAYER + _HEIGHT / 2 * (1 if towards.layer > node.layer else -1)

    places = [(point.x, float(point.layer * _LAYER)) for point in route]
    places[0], places[-1] = on_border(route[0], route[1]), on_border(route[-1], route[-2])
    if route[0] is route[-1]:
        (x, y), (tip, low) = places[:2]
        return f"M{x - 8:.0f} {y:.0f}C{tip - 40:.0f} {low} {tip + 40:.0f} {low} {x + 8:.0f} {y:.0f}"
    curves = (
        f"C{x:.0f} {(y + to_y) / 2:.0f} {to_x:.0f} {(y + to_y) / 2:.0f} {to_x:.0f} {to_y:.0f}"
        for (x, y), (to_x, to_y) in pairwise(places)
    )
    return f"M{places[0][0]:.0f} {places[0][1]:.0f}{''.join(curves)}"


def timeline(visits: list[Visit], events: list[JsonObject]) -> str:
    """A row for each node and a bar for each visit. A night at a gate must not dwarf the work."""
    moments = [seconds_of(event) for event in events]
    gaps, stopped = [], False
    for event, (earlier, later) in zip(events, pairwise(moments), strict=False):
        stopped = event["type"] in _STOPS or (stopped and event["type"] != "run_resumed")
        gaps.append((later - earlier, stopped))
    longest_stop = max(sum(gap for gap, stopped in gaps if not stopped) / 10, 0.001)
    places = [0.0]
    for gap, stopped in gaps:
        places.append(places[-1] + (min(gap, longest_stop) if stopped else gap))

    def percent(event: JsonObject) -> float:
        return 100 * places[bisect_right(moments, seconds_of(event)) - 1] / (places[-1] or 1)

    rows: dict[str, list[str]] = {}
    for visit in visits:
        start, end = percent(visit.events[0]), percent(visit.end or events[-1])
        tip = f"{visit.id}: {visit.status}, {format_duration(visit.seconds)}"
        rows.setdefault(visit.node, []).append(
            f'<i class="{visit.status}" style="left:{start:.2f}%;width:{end - start:.2f}%" '
            f'title="{escape(tip)}"></i>'
        )
    return "".join(
        f"<span>{escape(n)}</span><div>{''.join(bars)}</div>" for n, bars in rows.items()
    )
