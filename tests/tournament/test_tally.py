from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iterion_temporal.engine.tally import Verdict, matches_due, tally

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def table(results):
    """`0>1:70` is a win, by 50 if no margin is given, and `0=1` a draw."""
    verdicts = {}
    for result in results.split():
        a, b, margin = int(result[0]), int(result[2]), int(result[4:] or 50)
        verdicts[a, b] = Verdict(a, margin)
        verdicts[b, a] = Verdict(b if result[1] == "=" else a, margin)
    return tally(1 + max(map(max, verdicts)), verdicts)


@pytest.mark.parametrize(
    ("results", "winner", "tie_break", "cycles"),
    [
        ("1>0", 1, None, []),
        ("0=1", None, None, []),
        ("2>0 2>1 0>1", 2, None, []),
        ("0=1 0>2:40 1>2:70", 1, "margin", []),
        ("0=1 0>2:40 1>2:40", None, None, []),
        ("1>0:1 0>2:99 0>3:99 1=2 1=3 2=3", 1, "head-to-head", []),
        ("0>1:99 1>2:10 2>0:10", None, None, [[0, 1, 2]]),
        ("0>1 0>2 0>3 1>3 3>2 2>1", 0, None, [[1, 3, 2]]),
        # The most points, but tangled in a cycle.
        ("0>1 0>2 0>3 4>0 1>4 2>4 3>4 1=2 1=3 2=3", None, None, [[0, 1, 4], [0, 2, 4], [0, 3, 4]]),
        ("0>1 1>2 2>3 3>0 0=2 1=3", None, None, [[0, 1, 2, 3]]),
    ],
)
def test_who_wins(results, winner, tie_break, cycles):
    found = table(results)
    assert (found["winnerIdx"], found["tieBreak"], found["cycles"]) == (winner, tie_break, cycles)


def test_standings():
    keys = ("idx", "rank", "wins", "losses", "draws", "points", "margin", "strengthOfOpposition")
    rows = [(2, 1, 2, 0, 0, 2, 100, 1), (0, 2, 0, 1, 1, 0.5, 0, 2.5), (1, 2, 0, 1, 1, 0.5, 0, 2.5)]
    assert table("2>0:30 2>1:70 0=1")["standings"] == [
        dict(zip(keys, r, strict=True)) for r in rows
    ]


def test_a_pair_that_is_judged_twice_counts_once():
    top = tally(2, {(0, 1): Verdict(0, 20), (1, 0): Verdict(0, 45)})["standings"][0]
    assert (top["wins"], top["margin"]) == (1, 32.5)


def test_only_close_pairs_and_cycles_are_contested():
    first = {(0, 1): (0, 60), (0, 2): (0, 59), (0, 3): (0, 90)}
    first |= {(1, 2): (1, 90), (2, 3): (2, 90), (1, 3): (3, 90)}
    verdicts = {pair: Verdict(*said) for pair, said in first.items()}
    due = {mode: set(matches_due(4, verdicts, mode, 60)) for mode in ("off", "contested", "all")}
    assert due["off"] == set(first)
    assert due["contested"] - set(first) == {(2, 0), (2, 1), (3, 2), (3, 1)}
    assert len(due["all"]) == 12


@st.composite
def judges(draw):
    """The number of candidates, and a verdict for each order of each pair."""
    count, verdicts = draw(st.integers(2, 8)), {}
    margins = st.sampled_from([0.1, 0.2, 0.7, 30, 60, 90])
    for a, b in combinations(range(count), 2):
        picks = draw(st.sampled_from([(a, a), (a, a), (a, a), (b, b), (a, b), (b, a)]))
        verdicts[a, b], verdicts[b, a] = (Verdict(pick, draw(margins)) for pick in picks)
    return count, verdicts


@quick
@given(judges(), st.randoms())
def test_the_order_of_candidates_does_not_matter(judge, random):
    count, verdicts = judge
    to = random.sample(range(count), count)
    moved = {(to[a], to[b]): Verdict(to[v.picked], v.margin) for (a, b), v in verdicts.items()}

    def named(result, names):
        return (
            None if result["winnerIdx"] is None else names[result["winnerIdx"]],
            result["tieBreak"],
            {names[row.pop("idx")]: row for row in result["standings"]},
            {
                frozenset((names[a], names[b]) for a, b in pairwise([*c, c[0]]))
                for c in result["cycles"]
            },
        )

    assert named(tally(count, verdicts), to) == named(tally(count, moved), range(count))


@quick
@given(judges(), st.sampled_from(["off", "contested", "all"]), st.randoms())
def test_the_order_of_verdicts_does_not_matter(judge, mode, random):
    count, verdicts = judge

    def play(choose):
        heard = {}
        while missing := [m for m in matches_due(count, heard, mode, 60) if m not in heard]:
            order = choose(missing)
            heard[order] = verdicts[order]
        return heard, tally(count, heard)

    heard, result = play(random.choice)
    assert (heard, result) == play(min)
    assert sum(row["points"] for row in result["standings"]) == count * (count - 1) / 2
    if mode == "contested":
        assert all({(a, b), (b, a)} <= set(heard) for c in result["cycles"] for a, b in pairwise(c))
