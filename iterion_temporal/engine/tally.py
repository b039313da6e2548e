"""Score a round robin. Nothing here depends on the order of the candidates or of the verdicts."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from ..lang.ir import JsonObject

Order = tuple[int, int]  # two candidates as they are shown: A, then B


class Verdict(NamedTuple):
    picked: int
    margin: float


Verdicts = Mapping[Order, Verdict]
Wins = list[dict[int, float]]  # for each candidate: whom it beat, and by what margin


def matches_due(
    count: int, verdicts: Verdicts, swap_mode: str, contested_margin: int
) -> list[Order]:
    """The matches that these verdicts call for, judged or not. More verdicts only add to them."""
    pairs = list(combinations(range(count), 2))
    if swap_mode != "contested":
        return pairs + [(b, a) for a, b in pairs if swap_mode == "all"]
    first = {pair: verdicts[pair] for pair in pairs if pair in verdicts}
    wins = _wins(count, first)
    below = [_distances(wins, start) for start in range(count)]
    return pairs + [
        (b, a)
        for (a, b), verdict in first.items()
        if verdict.margin < contested_margin or (a in below[b] and b in below[a])
    ]


def winner_of(order: Order, verdicts: Verdicts) -> int | None:
    """None if the pair's two orders disagree."""
    picked = verdicts[order].picked
    reverse = verdicts.get((order[1], order[0]))
    return None if reverse and reverse.picked != picked else picked


def tally(count: int, verdicts: Verdicts) -> JsonObject:
    """`winnerIdx`, `tieBreak`, `standings` and `cycles`."""
    wins, everyone = _wins(count, verdicts), range(count)
    scores: list[dict[int, float]] = [{} for _ in everyone]
    for a, b in verdicts:
        scores[a][b] = 1 if b in wins[a] else 0 if a in wins[b] else 0.5
        scores[b][a] = 1 - scores[a][b]
    points = [sum(own.values()) for own in scores]
    criteria = [
        {
            "points": points[own],
            "head-to-head": _head_to_head(
                own, {i for i in everyone if points[i] == points[own]}, scores
            ),
            "margin": round(sum(sorted(wins[own].values())), 6),
            "strengthOfOpposition": sum(points[other] for other in scores[own]),
        }
        for own in everyone
    ]
    merits = [tuple(own.values()) for own in criteria]
    ranked = sorted(everyone, key=merits.__getitem__, reverse=True)
    cycles = sorted({cycle for start in everyone for cycle in _shortest_cycles(wins, start)})
    first, second = criteria[ranked[0]], criteria[ranked[1]]
    decided_by = next((name for name in first if first[name] != second[name]), None)
    if any(ranked[0] in cycle for cycle in cycles):
        decided_by = None
    return {
        "winnerIdx": ranked[0] if decided_by else None,
        "tieBreak": None if decided_by == "points" else decided_by,
        "cycles": [list(cycle) for cycle in cycles],
        "standings": [
            {
                "idx": own,
                "rank": 1 + sum(merit > merits[own] for merit in merits),
                "wins": len(wins[own]),
                "losses": sum(own in beaten for beaten in wins),
                "draws": list(scores[own].values()).count(0.5),
            }
            | {
                name: int(value) if value == int(value) else value
                for name, value in criteria[own].items()
                if not isinstance(value, tuple)
            }
            for own in ranked
        ],
    }


def _wins(count: int, verdicts: Verdicts) -> Wins:
    """A pair that was judged twice counts once, with the mean of its margins."""
    wins: Wins = [{} for _ in range(count)]
    for (a, b), verdict in verdicts.items():
        if (winner := winner_of((a, b), verdicts)) is not None:
            margin = (verdict.margin + verdicts.get((b, a), verdict).margin) / 2
            wins[winner][b if winner == a else a] = margin
    return wins


def _head_to_head(own: int, level: set[int], scores: list[dict[int, float]]) -> tuple[float, ...]:
    """Points won among those who are level, then among those who still are, and so on."""
    won = {one: sum(scores[one].get(other, 0) for other in level) for one in level}
    still_level = {one for one in level if won[one] == won[own]}
    return () if still_level == level else (won[own], *_head_to_head(own, still_level, scores))


def _distances(wins: Wins, start: int) -> dict[int, int]:
    """The fewest wins that lead from `start` to each candidate that it can reach."""
    found, queue = {start: 0}, [start]
    for winner in queue:
        for loser in wins[winner].keys() - found.keys():
            found[loser] = found[winner] + 1
            queue.append(loser)
    return found


def _shortest_cycles(wins: Wins, start: int) -> Iterator[tuple[int, ...]]:
    """In each, every candidate beats the next, and the lowest index comes first."""
    distances, paths = _distances(wins, start), [[start]]
    while paths and not any(start in wins[path[-1]] for path in paths):
        paths = [[*p, loser] for p in paths for loser in wins[p[-1]] if distances[loser] == len(p)]
    for path in paths:
        if start in wins[path[-1]]:
            lowest = path.index(min(path))
            yield (*path[lowest:], *path[:lowest])
