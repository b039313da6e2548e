"""Failures, retries, time limits, cancellation, and what a resume keeps."""

import pytest
from simulation import Simulation, failure, program_of, reply

from iterion_temporal.engine import walk
from iterion_temporal.engine.run import Refused
from iterion_temporal.engine.setup import Launch
from iterion_temporal.engine.steps import Exit, Outcome, Question, Turn, Usage


def fan_out(
    strategy="wait_all", left="", right='tool right:\n  command: "echo r"\n  parallel_safe: true'
):
    return f"""
router split:
  mode: fan_out_all
tool left:
  command: "echo l"
  {left}
{right}
tool join:
  command: "echo j"
  await: {strategy}
workflow w:
  entry: split
  split -> left
  split -> right
  left -> join
  right -> join
  join -> done
"""


def lone(node):
    return f"{node}\nworkflow w:\n  entry: a\n  a -> done\n"


AGENT = 'agent a:\n  model: "anthropic/m"\n'
TOOL = 'tool a:\n  command: "echo a"\n'


def test_a_failed_branch_stops_its_sibling_and_both_go_on_after_a_resume():
    run = Simulation(fan_out())
    run.deliver("left", failure())
    assert run.status == "running" and run.stopping == {run.step("right").key}
    run.let_stop()
    assert run.status == "failed_resumable"
    run.ask("resume")
    assert run.running == ["left", "right"]


def test_a_sibling_that_finishes_while_it_is_being_stopped_is_not_run_again():
    run = Simulation(fan_out())
    run.deliver("left", failure())
    run.deliver("right", {"result": "in time"})
    run.ask("resume")
    assert run.running == ["left"]


def test_no_join_tolerates_an_unknown_outcome_and_a_resume_must_name_the_step():
    run = Simulation(fan_out("best_effort"))
    key = run.step("left").key
    run.deliver("left", failure("OUTCOME_UNKNOWN"))
    run.deliver("right", {})
    assert run.data("run_failed")[0]["step"] == key and "join" not in run.started
    with pytest.raises(Refused, match=key):
        run.ask("resume")
    run.ask("resume", key)
    assert run.running == ["left"] and run.step("left").key != key


def test_an_unknown_outcome_is_not_hidden_by_an_earlier_failure():
    run = Simulation(fan_out())
    run.deliver("left", failure())
    run.deliver("right", failure("OUTCOME_UNKNOWN"))
    assert run.data("run_failed")[0]["code"] == "OUTCOME_UNKNOWN"


def test_an_idempotent_command_is_repeated_but_not_for_ever():
    run = Simulation(lone(TOOL + "  idempotent: true"))
    while run.pending:
        run.deliver("a", failure("OUTCOME_UNKNOWN"))
    assert len(run.started) == 11 and run.status == "failed_resumable"


def test_a_recipe_that_was_cut_off_is_not_repeated_if_its_postcondition_holds():
    def exited(code):
        return Outcome(output={}, exit=Exit(code=code, command="", stdout="", stderr=""))

    run = Simulation(lone(TOOL + '  postcondition: "test -f x"'))
    run.deliver("a", exited(1))
    run.deliver("a", failure("OUTCOME_UNKNOWN"))
    assert run.step("a").work.part == "postcondition"
    run.deliver("a", exited(0))
    assert run.status == "finished"


def test_a_retry_waits_as_long_as_the_provider_asks_across_a_reload():
    run = Simulation(lone(AGENT))
    run.deliver("a", failure("RATE_LIMITED", retry_after=30))
    run.reload()
    assert run.machine.next_deadline == run.now + 30
    run.wait(29)
    assert not run.pending
    run.wait(1)
    assert run.running == ["a"]


def test_a_rate_limit_that_lasts_pauses_the_run_and_a_bare_resume_tries_again():
    run = Simulation(lone(AGENT))
    while run.pending:
        run.deliver("a", failure("RATE_LIMITED"))
        run.wait(60)
    assert (len(run.started), run.status) == (4, "paused_waiting_human")
    run.ask("resume")
    run.deliver("a", reply(text="at last"))
    assert run.status == "finished"


def test_time_at_a_gate_counts_against_neither_the_budget_nor_an_agents_timeout():
    source = (
        lone(AGENT + '  interaction: human\n  timeout: "10s"')
        + '  budget:\n    max_duration: "20s"'
    )
    run = Simulation(source)
    run.wait(6)
    asking = Turn(conversation="c", next="question", questions={"ask_user_response": "Port?"})
    run.deliver("a", Outcome(turn=asking, usage=Usage(calls=1)))
    run.wait(3600)
    run.answer("a", ask_user_response="80")
    run.wait(3)
    assert not run.stopping
    run.wait(1)
    run.let_stop()
    assert run.data("run_failed")[0]["code"] == "TIMEOUT"


def test_a_gate_that_times_out_opens_again_under_a_new_id():
    run = Simulation(lone('human a:\n  timeout: "1h"'))
    (first,) = run.gates
    run.wait(3600)
    assert (run.status, run.gates) == ("failed_resumable", [])
    run.ask("resume")
    with pytest.raises(Refused, match="is not open"):
        run.ask("answer", first.id, {"ok": True})
    run.answer("a", ok=True)
    assert run.status == "finished"


def test_a_late_answer_to_an_async_question_earns_one_more_turn():
    run = Simulation(lone(AGENT + "  interaction: async"))
    posted = Turn(conversation="c1", next="model", posted=(Question(id="q", question="Colour?"),))
    run.deliver("a", Outcome(turn=posted))
    run.answer("a", ask_user_response="teal")
    assert run.status == "running"
    run.deliver("a", reply(text="first thoughts"))
    assert run.step("a").work.replies[0].answer == "teal"
    run.deliver("a", reply(text="teal it is"))
    assert run.output("a")["text"] == "teal it is"


def test_an_edited_program_keeps_the_turns_of_an_agent_that_did_not_change():
    def stopped_in_the_second_turn():
        run = Simulation(lone(AGENT))
        run.deliver("a", Outcome(turn=Turn(conversation="turn 1", next="model")))
        run.deliver("a", failure())
        return run

    run = stopped_in_the_second_turn()
    run.ask("resume", None, Launch(program=program_of("vars:\n  x: int\n" + lone(AGENT))))
    assert run.step("a").work.conversation == "turn 1"
    run = stopped_in_the_second_turn()
    run.ask("resume", None, Launch(program=program_of(lone(AGENT + "  max_tokens: 9"))))
    assert run.step("a").work.brief


def test_an_edited_program_without_the_current_node_is_refused():
    run = Simulation(lone(TOOL))
    run.deliver("a", failure())
    with pytest.raises(Refused, match="needs node 'a'"):
        run.ask("resume", None, Launch(program=program_of("workflow w:\n  entry: done")))
    assert run.status == "failed_resumable"


def test_a_cycle_without_effects_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(walk, "MAX_NODES_WITHOUT_EFFECT", 3000)
    run = Simulation(lone('compute a:\n  expr:\n    x: "1"') + "  a -> a as spin(1000000)")
    assert "3,000 nodes ran in a row" in run.data("run_failed")[0]["error"]


def test_a_when_expression_that_raises_fails_the_node():
    run = Simulation(lone(TOOL) + '  a -> fail when "n > 1"')
    run.deliver("a", {"n": "one"})
    assert "a string and a number" in run.data("run_failed")[0]["error"]


def test_a_fallback_hears_the_answers_that_the_failed_model_was_given():
    fallback = '  fallbacks:\n    spare:\n      model: "openai/gpt-5.4-mini"\n'
    run = Simulation(lone(AGENT + "  interaction: async\n" + fallback))
    posted = Turn(conversation="c1", next="replies", posted=(Question(id="q", question="Colour?"),))
    run.deliver("a", Outcome(turn=posted))
    run.answer("a", ask_user_response="teal")
    run.deliver("a", Outcome(turn=Turn(conversation="c2", next="model")))
    run.deliver("a", failure("MODEL_UNAVAILABLE"))
    run.deliver("a", Outcome(turn=Turn(conversation="c3", next="model")))
    assert [reply.answer for reply in run.step("a").work.replies] == ["teal"]
