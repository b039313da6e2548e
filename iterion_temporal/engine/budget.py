"""One ledger for the whole run: its branches, its resumes and its sub-bots."""

from ..errors import NodeError
from ..lang.ir import Agent, Human, JsonObject, Node, Router, Tool, Tournament
from .run import Run
from .state import Branch, Ceiling, Spend

BUDGET_EXCEEDED = "BUDGET_EXCEEDED"
_WARNING, _HARD_LIMIT = 0.8, 0.9
_FLAGS = {"iterations": "--max-iterations", "tokens": "--max-tokens"}
_FLAGS |= {"cost_usd": "--max-cost-usd", "duration": "--max-duration"}


def is_counted(node: Node) -> bool:
    if isinstance(node, Router):
        return node.mode in ("condition", "llm")
    if isinstance(node, Human):
        return node.interaction in ("llm", "llm_or_human")
    return isinstance(node, Agent | Tool | Tournament)


def _amounts(spend: Spend) -> dict[str, float]:
    usage = spend.usage
    return {"iterations": spend.iterations, "tokens": usage.tokens, "cost_usd": usage.cost_usd}


def used(run: Run) -> dict[str, float]:
    return {**_amounts(run.state.spend), "duration": run.elapsed}


def ceilings(run: Run) -> list[Ceiling]:
    own = {
        "iterations": run.limits.max_iterations,
        "tokens": run.limits.max_tokens,
        "cost_usd": run.limits.max_cost_usd,
        "duration": run.setup.max_duration,
    }
    found = [Ceiling(dimension=name, limit=limit) for name, limit in own.items() if limit]
    return found + run.state.ceilings


def ceilings_for_child(run: Run, spent_by_child: Spend) -> list[Ceiling]:
    """The parent's own clock bounds a child's time."""
    total, inside = _amounts(run.state.spend), _amounts(spent_by_child)
    return [
        ceiling.model_copy(update={"outside": round(ceiling.outside + total[d] - inside[d], 9)})
        for ceiling in ceilings(run)
        if (d := ceiling.dimension) in total
    ]


def _levels(run: Run) -> list[tuple[str, float, float]]:
    spent = used(run)
    return [(c.dimension, c.outside + spent[c.dimension], c.limit) for c in ceilings(run)]


def left(run: Run, dimension: str) -> float | None:
    """Until `check` refuses."""
    rooms = (
        limit * _HARD_LIMIT - spent for name, spent, limit in _levels(run) if name == dimension
    )
    return min(rooms, default=None)


def _event(dimension: str, spent: float, limit: float) -> JsonObject:
    if dimension == "duration":
        spent, limit = round(spent * 1e9), round(limit * 1e9)
    elif dimension != "cost_usd":
        spent, limit = round(spent), round(limit)
    return {"dimension": dimension, "used": spent, "limit": limit}


def check(run: Run, branch: Branch) -> None:
    """Before a counted node, and before each model call."""
    levels = _levels(run)
    for share in (1, _HARD_LIMIT):
        for dimension, spent, limit in levels:
            if spent / limit >= share:
                data = _event(dimension, spent, limit) | (
                    {} if share == 1 else {"hard_limit": True}
                )
                run.emit("budget_exceeded", branch.id, branch.visit.node, **data)
                unit = "s" * (dimension == "duration")
                raise NodeError(
                    f"budget for {dimension}: {round(spent, 4):.10g}{unit} of {limit:.10g}{unit} "
                    f"used; resume with a higher {_FLAGS[dimension]} to go on",
                    BUDGET_EXCEEDED,
                )


def count(run: Run, branch: Branch) -> None:
    """After a counted node."""
    run.state.spend.iterations += 1
    warnings = {
        dimension: _event(dimension, spent, limit)
        for dimension, spent, limit in _levels(run)
        if _WARNING <= spent / limit < _HARD_LIMIT
    }
    if 0 < (limit := run.limits.warn_tokens) <= (tokens := run.state.spend.usage.tokens):
        warnings["warn_tokens"] = _event("tokens", tokens, limit) | {"reason": "warn_tokens"}
    for name, data in warnings.items():
        if name not in run.state.warned:
            run.state.warned.append(name)
            run.emit("budget_warning", branch.id, branch.visit.node, **data)


def unaffordable(run: Run, mark: dict[str, float], scale: float) -> JsonObject | None:
    """The limit that one more pass, priced like the one since `mark`, would come too close to."""
    now = used(run)
    for dimension, spent, limit in _levels(run):
        price = (now[dimension] - mark.get(dimension, 0)) * scale
        if price and (spent + price) / limit >= _HARD_LIMIT:
            return _event(dimension, spent, limit)
    return None
