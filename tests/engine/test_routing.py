"""Loop caps, the ways out of a loop, and `fail` nodes."""

from simulation import Simulation, reply


def bot(*edges, nodes=""):
    lines = "".join(f"  {edge}\n" for edge in edges)
    return f'dsl: 2\nagent a:\n  model: "anthropic/m"\n{nodes}\nworkflow w:\n  entry: a\n{lines}'


def test_a_cap_is_not_read_when_an_earlier_edge_is_taken():
    run = Simulation(bot("a -> done when ok", 'a -> a as again("{{outputs.a.tries}}")'))
    run.deliver("a", reply(ok=True))
    assert run.status == "finished"


def test_input_in_a_cap_is_the_runs_input():
    edges = ('a -> a as again("{{input.n}}") with { n: "0" }', "a -> done")
    run = Simulation(bot(*edges), inputs={"n": "2"})
    while run.pending:
        run.deliver("a", reply())
    assert run.started == ["a"] * 3


def test_a_loop_that_the_budget_ends_is_named_when_it_has_no_exit():
    run = Simulation(bot("budget:", "  max_tokens: 100", "a -> a as again(9)"))
    run.deliver("a", reply(tokens=50))
    assert "loop 'again' cannot afford another pass" in run.data("run_failed")[0]["error"]


def test_a_named_fail_with_no_code_has_that_of_its_kind():
    run = Simulation(bot("a -> stop", nodes='fail stop:\n  message: "no"'))
    run.deliver("a", reply())
    assert run.data("run_failed") == [{"code": "FAIL_NODE", "error": "no"}]


def test_a_resumable_fail_with_no_node_before_it_says_why_it_is_final():
    run = Simulation("fail stop:\n  resumable: true\nworkflow w:\n  entry: stop")
    assert run.status == "failed" and "no single node" in run.data("warning")[0]["message"]
