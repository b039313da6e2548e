"""The node in the engine alone, with the test as its judge."""

import json
import random

import pytest
from judging import FRUIT, tournament
from simulation import Simulation, failure, reply

from iterion_temporal.engine.candidates import find_candidates
from iterion_temporal.engine.run import Refused
from iterion_temporal.engine.steps import Usage
from iterion_temporal.standings import tables

FED = 'candidates_from: "{{outputs.feed.result}}"'
FEEDER = 'tool feed:\n  command: "cat ideas"'


def matches(run):
    shown = ((step.work.brief.message, step) for step in run.pending.values())
    return {(message["A"], message["B"]): step for message, step in shown}


def judge(run, order, winner=None, margin=90):
    """By default, the earlier in the alphabet wins."""
    winner = winner or ("A" if order[0] < order[1] else "B")
    run.deliver(matches(run)[order], reply(winner=winner, margin=margin, reasoning="r", _model="m"))


def judge_all(run, **verdict):
    for order in matches(run):
        judge(run, order, **verdict)


def error_of(run):
    assert run.status == "failed_resumable"
    return run.data("run_failed")[-1]


def fed(value):
    run = Simulation(tournament(FED, candidates=None, before=FEEDER))
    run.deliver("feed", {"result": value})
    return run


def test_output():
    run = Simulation(tournament(candidates=["banana", "apple"]))
    run.wait(1.5)
    judge(run, ("banana", "apple"))
    output = run.output("pick")
    assert [row["idx"] for row in output.pop("standings")] == [1, 0]
    assert output == {
        "outcome": "decided",
        "decided": True,
        "winnerIdx": 1,
        "winner": {"label": "apple", "text": "apple"},
        "ideas": [{"label": "banana", "text": "banana"}, {"label": "apple", "text": "apple"}],
        "tieBreak": None,
        "cycles": [],
        "swapMode": "contested",
        "matches": [
            {"aIdx": 0, "bIdx": 1, "winnerIdx": 1, "pickedIdx": 1, "margin": 90, "reasoning": "r",
             "swapped": False, "status": "completed", "durationMs": 1500}
        ],
        "_model": "m",
        "_tokens": 10,
        "_cost_usd": 0,
    }  # fmt: skip


@pytest.mark.parametrize(("mode", "count"), [("off", 28), ("contested", 28), ("all", 56)])
def test_matches_start_together(mode, count):
    assert len(Simulation(tournament(f"swap_mode: {mode}", candidates=FRUIT)).pending) == count


def test_agent_clis_take_turns():
    class OnClis(Simulation):
        def _setup(self):
            return super()._setup().model_copy(update={"on_agent_cli": ("pick",)})

    run = OnClis(tournament(candidates=FRUIT))
    for left in range(28, 0, -1):
        assert len(run.pending) == min(8, left)
        judge(run, next(iter(matches(run))))
        run.wait(10)  # in all, longer than one match may take
    assert run.status == "finished"


def test_a_close_pair_or_a_cycle_is_judged_again_at_once():
    run = Simulation(tournament())
    judge(run, ("apple", "damson"), margin=59)
    assert ("damson", "apple") in matches(run)
    judge(run, ("apple", "banana"))
    judge(run, ("banana", "cherry"))
    assert len(run.pending) == 4
    judge(run, ("apple", "cherry"), "B")
    assert {("banana", "apple"), ("cherry", "banana"), ("cherry", "apple")} < set(matches(run))


def test_verdicts_may_arrive_in_any_order_and_across_executions():
    def play(seed):
        run, dice = Simulation(tournament(candidates=FRUIT[:6])), random.Random(seed)
        while run.pending:
            order = dice.choice(list(matches(run)))
            opinion = random.Random(str(order))
            judge(run, order, opinion.choice("AB"), opinion.randrange(101))
            if dice.random() < 0.2:
                run.reload()
        return run.output("pick")

    assert play(1) == play(2) == play(3)


def test_a_failed_judge_is_no_draw_and_a_resume_asks_only_what_is_missing():
    run = Simulation(tournament())
    run.deliver(matches(run)["apple", "banana"], failure())
    judge(run, ("cherry", "damson"), margin=10)
    assert (run.status, len(run.pending), run.stopping) == ("running", 4, set())
    judge_all(run)
    assert "match 0 vs 1" in error_of(run)["error"]
    run.reload()
    run.ask("resume")
    assert set(matches(run)) == {("apple", "banana"), ("damson", "cherry")}
    judge_all(run)
    assert (run.output("pick")["winnerIdx"], len(run.output("pick")["matches"])) == (0, 7)


@pytest.mark.parametrize("retries", [0, 1, 3])
def test_a_malformed_verdict_is_asked_again(retries):
    run = Simulation(tournament(f"max_retries: {retries}", candidates=FRUIT[:2]))
    empty = failure().model_copy(update={"usage": Usage(input_tokens=9, calls=1)})
    for bad in (failure("SCHEMA_VALIDATION"), empty):
        for _ in range(retries + 1):
            run.deliver("pick", bad)
        assert error_of(run)
        run.ask("resume")
    assert len(run.started) == 2 * (retries + 1) + 1


def test_a_match_has_a_deadline_of_its_own():
    run = Simulation(tournament("timeout_seconds: 10", candidates=FRUIT[:3]))
    run.wait(6)
    judge(run, ("apple", "banana"), margin=5)
    judge(run, ("apple", "cherry"))
    run.wait(6)
    assert run.stopping == {matches(run)["banana", "cherry"].key}
    run.let_stop()
    judge(run, ("banana", "apple"))
    assert error_of(run)["code"] == "TIMEOUT"
    run.ask("resume")
    run.wait(9)
    judge(run, ("banana", "cherry"))
    assert run.status == "finished"


def test_the_deadline_also_ends_a_wait_for_a_retry():
    run = Simulation(tournament("timeout_seconds: 10", candidates=FRUIT[:2]))
    run.deliver("pick", failure("RATE_LIMITED", retry_after=60))
    assert run.machine.next_deadline == run.now + 10
    run.wait(10)
    assert error_of(run)["code"] == "TIMEOUT"


def test_the_budget_applies():
    run = Simulation(tournament(workflow="budget:\n    max_tokens: 35\n  pick -> done"))
    judge_all(run, margin=10)
    assert len(run.pending) == 3
    judge_all(run)
    assert error_of(run)["code"] == "BUDGET_EXCEEDED"
    assert len(run.data("budget_exceeded")) == 1


def test_a_cancelled_tournament_shows_how_far_it_came():
    run = Simulation(tournament())
    judge(run, ("apple", "banana"))
    run.ask("cancel", "enough")
    run.let_stop()
    [said] = run.data("tournament_cancelled")
    output = said["output"]
    assert (output["outcome"], output["winnerIdx"], len(output["matches"])) == (
        "cancelled",
        None,
        1,
    )
    assert "cancelled" in tables(output)[0][0]
    run.ask("resume")
    assert len(run.pending) == 5


AGAIN = "pick -> pick as again(9)\n  pick -> done"


def test_max_iterations():
    run = Simulation(tournament("max_iterations: 2", candidates=FRUIT[:2], workflow=AGAIN))
    judge_all(run)
    judge_all(run)
    assert (error_of(run)["code"], len(run.started)) == ("LOOP_EXHAUSTED", 2)


def test_detect_stall():
    run = Simulation(tournament("detect_stall: true", candidates=FRUIT[:2], workflow=AGAIN))
    for winner in "AABBB":
        judge_all(run, winner=winner)
    assert "same winner 3 times" in error_of(run)["error"]
    run.ask("resume")
    assert (len(run.data("node_finished")), len(run.started)) == (5, 6)


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        (["a", " a ", "", None, "A", 3], ["a", "A", "3"]),
        (["é", "e\u0301", "b"], ["é", "b"]),
        ([{"label": "L", "text": "t"}, {"label": "only"}, {"id": 1}], ["t", "only", '{"id":1}']),
        ("\ufeff[1, 2]\r\n", ["1", "2"]),
        ('As [1] says:\n```json\n["a", "b]"]\n```\n- [ ] done', ["a", "b]"]),
        ({"ideas": ["a", "b"], "_tokens": 3}, ["a", "b"]),
        (" \n", []),
        ("- a [1, 2]\n- b []", None),
        ('Either ["a", "b"] or ["c", "d"]', None),
        ('["a", "b"', None),
        ('x ["a", ' * 5000, None),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_finding_candidates(value, texts):
    note, *ideas = find_candidates(value, 8)
    assert (None if note["found"] is None else [idea["text"] for idea in ideas]) == texts


def test_candidates_past_eight_are_dropped_and_reported():
    run = fed(json.dumps([*FRUIT, "apple", "kiwi", "lime"]))
    assert len(matches(run)) == 28
    assert run.data("candidates_dropped") == [{"found": 10, "kept": 8, "dropped": 2}]


def test_prose_takes_one_call_and_is_never_made_into_a_fake_board():
    run = fed("Sorry, what do you mean?")
    assert run.step("pick").work.brief.message == {"text": "Sorry, what do you mean?"}
    run.deliver("pick", reply(candidates=["sorry", "sorry"]))
    assert "{{outputs.feed.result}} gave 1: Sorry, what do you mean?" in error_of(run)["error"]
    run.ask("resume")
    run.deliver("pick", reply(candidates=["a", "b"]))
    assert list(matches(run)) == [("a", "b")]


def test_a_short_list_fails_without_a_call():
    run = fed(["one"])
    assert 'gave 1: ["one"]' in error_of(run)["error"]
    assert run.started == ["feed"]


def test_generating():
    run = Simulation(tournament('generate:\n    prompt: "Fruit"\n    count: 2', candidates=None))
    run.deliver("pick", failure("SCHEMA_VALIDATION"))
    assert error_of(run)
    run.ask("resume")
    run.deliver(
        "pick", reply(candidates=[{"label": "Pear", "text": "Green."}, "fig", "one too many"])
    )
    [step] = run.pending.values()
    named = {"label": "Pear", "text": "Green."}
    assert step.work.brief.message == {"A": named, "B": "fig", "criterion": "Which is tastier?"}


def test_handed_back_matches_are_gates():
    run = Simulation(tournament("swap_mode: all", candidates=FRUIT), hand_back=True)
    assert (len(run.gates), run.started, run.status) == (56, [], "paused_waiting_human")
    assert '{"A":"apple","B":"banana","criterion":"Which is tastier?"}' in run.gates[0].instructions
    with pytest.raises(Refused, match="margin"):
        run.answer("pick", winner="A", margin=101, reasoning="")
    run.wait(10_000)
    for _ in range(56):
        run.answer("pick", winner="A", margin="70", reasoning="long " * 1000)
    assert run.output("pick")["outcome"] == "tie"
    assert len(run.data("run_paused")) == 1


def test_tables():
    run = Simulation(tournament(candidates=["cherry", "banana", "apple"]))
    judge(run, ("cherry", "banana"), "A", margin=20)
    judge(run, ("banana", "cherry"), "A")
    judge(run, ("cherry", "apple"), margin=40)
    judge_all(run)
    standings, crosstable = tables(run.output("pick"))
    assert standings[0] == "Standings: #2 wins"
    assert standings[2][:2] == [
        ["1", "#2 apple", "2", "0", "0", "2", "155", "1"],
        ["2", "#0 cherry", "0", "1", "1", "0.5", "0", "2.5"],
    ]
    assert crosstable[1:] == (
        ["Candidate", "#2", "#0", "#1"],
        [
            ["#2 apple", "-", "W 40/90", "W 90"],
            ["#0 cherry", "L 40/90", "-", "D"],
            ["#1 banana", "L 90", "D", "-"],
        ],
    )
    assert tables({"swapMode": 1, "standings": [1]}) == tables({"text": "x"}) == tables(None) == []
