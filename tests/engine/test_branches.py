"""Fan-outs, items, events and resources."""

import json

from simulation import Simulation, failure, reply

from iterion_temporal.contracts import plain
from iterion_temporal.engine.state import Report
from iterion_temporal.engine.steps import Outcome, Question, Turn
from iterion_temporal.lang.compiler import compile_source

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


def tools(*names):
    return "".join(f'tool {name}:\n  command: "echo {name}"\n' for name in names)


def test_each_pass_of_a_fan_out_gives_its_branches_fresh_loops_and_clears_their_outputs():
    run = Simulation(
        tools("test", "fix", "lint")
        + """
router split:
  mode: fan_out_all
compute join:
  await: wait_all
  expr:
    fixed: "outputs.fix.n"
workflow w:
  entry: split
  split -> test
  split -> lint -> join
  test -> fix when not ok as mend(1)
  test -> join
  fix -> test
  join -> split as again(2)
  join -> done
"""
    )
    for number in (1, 2):
        for node, output in [("test", {}), ("fix", {"n": number}), ("test", {}), ("lint", {})]:
            run.deliver(node, output)
        assert run.output("join") == {"fixed": number}
    run.deliver("test", {"ok": True})
    run.deliver("lint", {})
    assert run.output("join") == {"fixed": None}


def test_one_route_of_a_multi_router_ends_where_the_others_would_have_met_it():
    run = Simulation(
        tools("a", "b", "merge", "x", "y")
        + """
router pick:
  mode: llm
  model: "anthropic/m"
  multi: true
router later:
  mode: fan_out_all
compute last:
  await: wait_all
  expr:
    n: "1"
workflow w:
  entry: pick
  pick -> a -> merge
  pick -> b -> merge -> later
  later -> x -> last
  later -> y -> last -> done
"""
    )
    run.deliver("pick", reply(selected_routes=["a"]))
    run.deliver("a", {})
    assert run.data("branch_finished") == [{"join_node": "merge"}]


def test_an_inner_branch_that_comes_to_the_outer_join_brings_its_mapping():
    run = Simulation(
        "dsl: 2\n"
        + tools("a", "b", "c")
        + """
router outer:
  mode: fan_out_all
router inner:
  mode: fan_out_all
human join:
  await: wait_all
workflow w:
  entry: outer
  outer -> inner -> a -> join with { a: "1" }
  inner -> b -> done
  outer -> c -> join with { c: "2" }
  join -> done
"""
    )
    for node in "abc":
        run.deliver(node, {})
    assert run.gates[0].questions == {"a": "1", "c": "2"}


def test_two_branches_that_publish_under_one_name_are_warned_of():
    publishers = tools("a", "b").replace('"\n', '"\n  publish: notes\n')
    run = Simulation(
        f"{publishers}router split:\n  mode: fan_out_all\nworkflow w:\n  entry: split\n"
        "  split -> a -> done\n  split -> b -> done"
    )
    run.deliver("a", {})
    run.deliver("b", {})
    assert run.status == "finished" and "'notes'" in run.data("warning")[0]["message"]


def test_a_sub_bot_that_spends_its_own_budget_fails_only_its_branch(tmp_path):
    (tmp_path / "child.bot").write_text(tools("a") + "workflow c:\n  entry: a\n  a -> done")
    work = ITEMS[ITEMS.index("tool work") : ITEMS.index("compute gather")]
    parent = ITEMS.replace(work, 'subbot work:\n  source: "child.bot"\n%s\n') % ("", "", "")
    run = Simulation(compile_source(parent, tmp_path / "main.bot").program)
    run.deliver("plan", {"jobs": [1]})
    spent = failure("BUDGET_EXCEEDED").failure
    child = run.other_effects[0].run_id
    run.ask("child_reported", Report(run_id=child, status="failed_resumable", failure=spent))
    assert run.status == "finished" and run.output("gather") == {"sizes": [-1]}


NESTED_WAIT = """
router outer:
  mode: fan_out_all
router inner:
  mode: fan_out_all
wait hear:
  event: "built"
  timeout: "5m"
tool other:
  command: "echo other"
tool after:
  command: "echo after"
compute met:
  await: wait_all
  expr:
    n: "1"
tool build:
  command: "echo build"
emit say:
  event: "built"
tool tidy:
  command: "echo tidy"
compute end:
  await: wait_all
  expr:
    n: "1"
workflow w:
  entry: outer
  outer -> inner
  outer -> build
  inner -> hear
  inner -> other
  hear -> after
  after -> met
  other -> met
  met -> end
  build -> say
  say -> tidy
  tidy -> end
  end -> done
"""


def test_a_fan_out_whose_lanes_all_wait_gives_up_its_turn_to_write_and_takes_it_again():
    run = Simulation(NESTED_WAIT)
    for node in ("other", "build", "tidy", "after"):
        run.reload()
        assert run.running == [node]
        run.deliver(node, {})
    assert run.status == "finished"


ASKING_ITEMS = """
tool plan:
  command: "echo plan"
router each:
  mode: fan_out_each
  over: "{{outputs.plan.jobs}}"
agent ask:
  model: "anthropic/claude-sonnet-4-6"
  interaction: async
await_answers replies:
  from: ask
  timeout: "5m"
compute gather:
  await: wait_all
  expr:
    n: "1"
workflow w:
  entry: plan
  plan -> each
  each -> ask
  ask -> replies
  replies -> gather
  gather -> done
"""


def test_an_item_awaits_only_its_own_answers():
    run = Simulation(ASKING_ITEMS)
    run.deliver("plan", {"jobs": ["a", "b"]})
    for name in "ab":
        turn = Turn(conversation=name, next="end", posted=(Question(id="q", question=name),))
        run.deliver("ask", Outcome(turn=turn, output={"text": "asked"}))
    run.answer("ask", ask_user_response="for a")
    assert [each["answer"] for each in run.output("replies")["answers"]] == ["for a"]
    assert len(run.gates) == 1
