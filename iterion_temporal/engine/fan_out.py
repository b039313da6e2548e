"""Split a branch into lanes, let them run as slots allow, and join what they made."""

from collections import Counter

from ..errors import NodeError
from ..lang.ir import Agent, Human, JsonObject, Node, Router, Subbot, Tool
from .halting import discard, interrupt, is_quiet
from .here import Here
from .routing import cross
from .run import Run, Waiting
from .state import Branch, FanOut, Lane, Results, Visit
from .steps import Failure

MAX_LIVE_BRANCHES = 500
_ERROR_CHARACTERS = 500


def split(here: Here, edges: list[int], items: list[JsonObject] | None = None) -> None:
    """One lane per edge or, given `items`, per item along the only edge."""
    run, branch, router = here.run, here.branch, here.visit.node
    targets = [run.program.edges[index].target for index in edges]
    join = run.graph.joins.of(targets)

    stops = {join, *branch.ends_at}
    reached = [[run.program.nodes[name] for name in run.graph.reached(t, stops)] for t in targets]
    reviewed = any(_is_review(run, node) for nodes in reached for node in nodes)

    def writes(node: Node) -> bool:
        if isinstance(node, Agent):
            return node.name in run.setup.writers
        if isinstance(node, Subbot):
            return not node.isolated or (node.auto_merge and reviewed)
        return (isinstance(node, Tool) and not node.parallel_safe) or _is_review(run, node)

    writing = [any(map(writes, nodes)) for nodes in reached]
    _forget_inner_loops(run, branch, targets, join)
    # Where several branches may be at this router at once, only their own ids tell lanes apart.
    prefix = f"{branch.id}/" * _may_have_a_twin(run, branch) + f"branch_{router}_"
    if items is None:
        names = [f"{t}_{n}" if t in targets[:n] else t for n, t in enumerate(targets)]
        lanes = [
            Lane(edge=edge, id=prefix + name, writes=flag)
            for edge, name, flag in zip(edges, names, writing, strict=True)
        ]
    else:
        lanes = [
            Lane(
                edge=edges[0],
                id=f"{prefix}{n}",
                writes=writing[0],
                item=x,
                after=x.get("after", []),
            )
            for n, x in enumerate(items)
        ]
    branch.fan_out = FanOut(join=join, lanes=lanes, queued=list(range(len(lanes))))


def _is_review(run: Run, node: Node) -> bool:
    """It merges the worktree, which must stay as it was shown."""
    return isinstance(node, Human) and node.interaction == "review" and bool(run.setup.worktree)


def _forget_inner_loops(run: Run, branch: Branch, targets: list[str], join: str) -> None:
    """A new branch counts for itself, not on from where one of the last pass stopped."""
    router, edges = branch.visit.node, run.program.edges
    inside = {name for target in targets for name in run.graph.region(router, target, join)}
    shared = {edge.loop for edge in edges if not {edge.source, edge.target} <= inside}
    for name in run.program.loops.keys() - shared:
        branch.results.loops.pop(name, None)


def _may_have_a_twin(run: Run, branch: Branch) -> bool:
    router = branch.visit.node
    for parent in list(run.lineage(branch))[1:]:
        assert parent.fan_out
        lanes = parent.fan_out.lanes
        if lanes[0].item is not None or parent.visit.node == router:
            return True
        starts = [run.program.edges[lane.edge].target for lane in lanes]
        if sum(router in run.graph.reached(start, {parent.fan_out.join}) for start in starts) > 1:
            return True
    return False


def advance(here: Here) -> None:
    run, fan_out = here.run, here.branch.fan_out
    assert fan_out
    tolerant = run.program.nodes[fan_out.join].awaits == "best_effort"
    for index in list(fan_out.live):
        _collect(here, fan_out, index, tolerant)
    if fan_out.failure and is_quiet(run, here.branch):
        raise NodeError(fan_out.failure.message, fan_out.failure.code)
    here.proceed()
    is_lane = bool(here.branch.parent)
    if (
        is_lane
        and here.branch.parked
        and (fan_out.queued or "slot" in _waits_of_lanes(run, fan_out))
    ):
        raise Waiting("slot")
    _admit(here, fan_out)
    if is_lane and _waits_of_lanes(run, fan_out) == {"event"}:
        raise Waiting("event")  # it gives up its turn, as all its own lanes have
    if fan_out.live or fan_out.queued:
        raise Waiting("branches")
    _join(here, fan_out)


def _waits_of_lanes(run: Run, fan_out: FanOut) -> set[str]:
    return {run.state.branches[fan_out.lanes[index].id].waits for index in fan_out.live}


def _collect(here: Here, fan_out: FanOut, index: int, tolerant: bool) -> None:
    run, lane = here.run, fan_out.lanes[index]
    child = run.state.branches[lane.id]
    start = run.program.edges[lane.edge].target
    if child.ended:
        lane.results, lane.arrived_by = child.results, child.visit.edges
        if lane.item is not None:
            lane.item = {}
            del child.results.outputs[here.visit.node]
        joined = {"join_node": fan_out.join} if child.visit.node == fan_out.join else {}
        run.emit("branch_finished", lane.id, start, **joined)
    elif not child.failure or run.is_halting(here.branch):
        return
    elif not tolerant:
        run.emit("branch_finished", lane.id, start, error=child.failure.message)
        message = f"{lane.id} failed at '{child.visit.node}': {child.failure.message}"
        code = child.failure.code if _is_authors_code(run, child) else "EXECUTION_FAILED"
        fan_out.failure = Failure(code=code, message=message)
        interrupt(run, here.branch)
        return
    elif is_quiet(run, child):
        lane.failure = child.failure
        run.emit("branch_finished", lane.id, start, error=child.failure.message)
    else:
        return
    discard(run, child)
    fan_out.live.remove(index)


def _is_authors_code(run: Run, child: Branch) -> bool:
    """Only a named `fail` node gives its code to the fan-out."""
    return child.fan_out is not None or run.program.nodes[child.visit.node].kind == "fail"


def _admit(here: Here, fan_out: FanOut) -> None:
    """Writing lanes take turns, in order; the others run beside them."""
    run, lanes = here.run, fan_out.lanes
    live = [(lanes[index], run.state.branches[lanes[index].id]) for index in fan_out.live]
    active = [lane for lane, child in live if not child.parked]
    slots = (run.limits.max_parallel_branches or MAX_LIVE_BRANCHES) - len(active)
    writing = any(lane.writes for lane in active)
    for lane, child in live:
        if child.parked and child.waits == "slot" and slots > 0 and not (lane.writes and writing):
            child.parked, slots, writing = False, slots - 1, writing or lane.writes
            run.wake(child.id)
    leaving: set[int] = set()
    for index in fan_out.queued:
        lane = lanes[index]
        crowded = len(run.state.branches) > MAX_LIVE_BRANCHES and (active or leaving)
        if slots <= 0 or crowded or (lane.item is not None and lane.writes and writing):
            break
        if failed := next((lanes[other] for other in lane.after if lanes[other].failure), None):
            lane.failure = Failure(code="EXECUTION_FAILED", message=f"it depends on {failed.id}")
            run.wake(here.branch.id)  # lanes earlier in the queue may depend on this one
        elif (lane.writes and writing) or not all(lanes[other].results for other in lane.after):
            continue
        else:
            _start(here, fan_out, index)
            slots, writing = slots - 1, writing or lane.writes
        leaving.add(index)
    if leaving:
        fan_out.queued = [index for index in fan_out.queued if index not in leaving]


def _start(here: Here, fan_out: FanOut, index: int) -> None:
    run, lane, router = here.run, fan_out.lanes[index], here.node
    target = run.program.edges[lane.edge].target
    child = Branch(
        id=lane.id,
        parent=here.branch.id,
        visit=Visit(node=target, edges=[lane.edge]),
        ends_at=[fan_out.join, *here.branch.ends_at],
        inline=share_of(here.branch.inline, len(fan_out.lanes)),
    )
    if lane.item is not None and isinstance(router, Router):
        item = lane.item["item"]
        place = {router.item_name: item, "item": item, "index": index, "count": len(fan_out.lanes)}
        child.results.outputs[router.name] = {**(here.visit.output or {}), **place}
    run.state.branches[child.id] = child
    fan_out.live.append(index)
    cross(run, child, lane.edge, here.visit)
    run.emit("branch_started", child.id, target)
    run.wake(child.id)


def share_of(inline: int, count: int) -> int:
    """The wider a fan-out, the less each lane may keep in the workflow."""
    return max(1000, inline * 16 // max(count, 16))


def _join(here: Here, fan_out: FanOut) -> None:
    run, branch, router = here.run, here.branch, here.node
    program, own, join = run.program, branch.results, fan_out.join
    good = [lane for lane in fan_out.lanes if lane.results]
    came = {program.edges[lane.edge].target for lane in good}
    absent: set[str] = set()
    for target in run.graph.after(router.name):
        region = run.graph.region(router.name, target, join)
        own.outputs |= dict.fromkeys(region)  # nothing is left of an earlier pass
        absent |= set() if target in came else set(region)
    for lane in good:
        _merge(own, lane.results or Results())
    if isinstance(router, Router) and router.mode == "fan_out_each":
        lasts = [r and r.outputs.get(r.last) for r in (lane.results for lane in fan_out.lanes)]
        own.outputs[router.name] = {**(here.visit.output or {}), "results": lasts}
    else:
        published = Counter(
            name for lane in good if lane.results for name in lane.results.artifacts
        )
        for name in sorted(name for name, count in published.items() if count > 1):
            message = f"several branches published '{name}'; that of the last one written is kept"
            here.emit("warning", message=message)
    said: JsonObject = {"strategy": program.nodes[join].awaits or "wait_all"}
    if failed := [(lane.id, lane.failure) for lane in fan_out.lanes if lane.failure]:
        listed = [{"branch_id": id, "error": f.message[:_ERROR_CHARACTERS]} for id, f in failed]
        own.outputs[join], said["failed_branches"] = {"_failed_branches": listed}, listed
    run.emit("join_ready", branch.id, join, **said)
    arrived = {index for lane in good for index in lane.arrived_by}
    branch.fan_out, branch.previous = None, None
    # Lanes that met nowhere may have come to an outer join, and then this branch has too.
    outer = [program.edges[index].target for index in sorted(arrived) if join == "done"]
    goal = next((name for name in branch.ends_at if name in outer), join)
    into = program.edges_into[goal]
    branch.visit = Visit(
        node=goal,
        edges=[index for index in into if index in arrived],
        absent=[i for i in into if i not in arrived and program.edges[i].source in absent],
    )


def _merge(own: Results, other: Results) -> None:
    own.outputs |= {n: o for n, o in other.outputs.items() if o is not None or n not in own.outputs}
    own.artifacts |= other.artifacts
    own.loops |= other.loops
    own.sessions |= other.sessions
    own.last = other.last or own.last
    for node, outputs in other.history.items():
        own.history.setdefault(node, []).extend(outputs)
