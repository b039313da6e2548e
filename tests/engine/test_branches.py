"""Fan-outs, items, events and resources."""

import json

from simulation import Simulation, failure

from iterion_temporal.contracts import plain

ITEMS = """
tool plan:
  command: "echo plan"
router each:
  mode: fan_out_each
  over: "{{outputs.plan.jobs}}"
  %s
tool work:
  command: "echo {{outputs.each.item}}"
  parallel_safe: true
  %s
compute gather:
  await: best_effort
  expr:
    sizes: "map(outputs.each.results, r => if(r, length(r.text), -1))"
workflow w:
  entry: plan
  %s
  plan -> each
  each -> work
  work -> gather
  gather -> done
"""


def item_of(run, step):
    return run.whole(step.work.scope)["outputs"]["each"]["item"]


def test_two_thousand_large_items_leave_the_state_small_and_the_results_in_order():
    run = Simulation(ITEMS % ("", "", ""))
    run.deliver("plan", {"jobs": [{"n": n, "notes": "x" * 2000} for n in range(2000)]})
    assert len(run.pending) == 500
    while run.pending:
        step = next(reversed(run.pending.values()))
        run.deliver(step, {"text": "y" * (2000 + item_of(run, step)["n"])})
        if len(run.started) == 2001 and len(run.pending) == 1:
            assert len(json.dumps(plain(run.machine.state))) < 2_000_000
    assert run.output("gather")["sizes"] == list(range(2000, 4000))


def test_an_item_whose_prerequisite_failed_counts_as_failed():
    run = Simulation(ITEMS % ("key: id\n  depends_on: after", "", ""))
    jobs = [{"id": 3, "after": [2]}, {"id": 2, "after": ["1"]}, {"id": 1}, {"id": 4}]
    run.deliver("plan", {"jobs": jobs})
    run.deliver("work", failure())
    run.deliver("work", {"text": "ok"})
    assert run.output("gather")["sizes"] == [-1, -1, -1, 2] and len(run.started) == 3


def test_items_that_depend_on_each_other_fail_before_any_starts():
    run = Simulation(ITEMS % ("key: id\n  depends_on: after", "", ""))
    run.deliver("plan", {"jobs": [{"id": "a", "after": ["b"]}, {"id": "b", "after": ["a"]}]})
    assert "depend on each other" in run.data("run_failed")[0]["error"] and run.started == ["plan"]


def test_no_items_go_straight_to_the_collector():
    run = Simulation(ITEMS % ("", "", ""))
    run.deliver("plan", {"jobs": []})
    assert run.output("gather")["sizes"] == []


def test_a_resource_is_released_when_its_node_fails():
    run = Simulation(ITEMS % ("", "needs: gpu", "resources:\n    gpu: 2"))
    run.deliver("plan", {"jobs": [1, 2, 3, 4]})
    assert len(run.pending) == 2
    run.deliver("work", failure())
    assert [item_of(run, step) for step in run.pending.values()] == [2, 3]


def test_a_waiting_writer_gives_up_its_turn_and_takes_it_again():
    run = Simulation("""
        router split:
          mode: fan_out_all
        wait hear:
          event: "built"
          timeout: "1h"
        tool ship:
          command: "echo {{outputs.hear.tag}}"
        tool build:
          command: "echo build"
        emit tell:
          event: "built"
          with { tag: "{{outputs.build.tag}}" }
        tool tidy:
          command: "echo tidy"
        workflow w:
          entry: split
          split -> hear
          split -> build
          hear -> ship
          build -> tell
          tell -> tidy
          ship -> done
          tidy -> done
    """)
    run.deliver("build", {"tag": "v1"})
    assert run.running == ["tidy"]
    run.deliver("tidy", {})
    assert run.step("ship").work.scope == {"outputs": {"hear": {"tag": "v1"}}}


def test_a_branch_that_fails_leaves_nothing_from_the_pass_before():
    run = Simulation("""
        router split:
          mode: fan_out_all
        tool a:
          command: "echo a"
        tool b:
          command: "echo b"
        compute join:
          await: best_effort
          expr:
            a: "outputs.a.n"
            failed: "length(outputs.join._failed_branches)"
        workflow w:
          entry: split
          split -> a
          split -> b
          a -> join
          b -> join
          join -> split as again(1)
          join -> done
    """)
    for outcome in ({"n": 1}, failure()):
        run.deliver("a", outcome)
        run.deliver("b", {})
    assert run.output("join") == {"a": None, "failed": 1}
