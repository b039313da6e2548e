"""The stated most node executions: exact where it can be counted by hand, and never too low."""

import random
from itertools import combinations

import pytest
from simulation import Simulation, failure, reply

from iterion_temporal.lang.bound import most_executions, possible_joins
from iterion_temporal.lang.compiler import compile_path, compile_source
from iterion_temporal.lang.graph import Graph

KINDS = {
    "t": 'tool {}:\n  command: "echo ok"',
    "j": 'tool {}:\n  command: "echo ok"\n  await: best_effort',
    "f": "router {}:\n  mode: fan_out_all",
    "r": "router {}:\n  mode: round_robin",
    "m": 'router {}:\n  mode: llm\n  multi: true\n  model: "openai/gpt-5"',
    "e": 'router {}:\n  mode: fan_out_each\n  over: "{{{{vars.jobs}}}}"',
    "s": 'subbot {}:\n  source: "child.bot"',
}


def source(edges):
    """A node's first letter gives its kind, and the first node is the entry."""
    lines = [line.strip() for line in edges.split(";")]
    names = dict.fromkeys(w for line in lines for w in line.split() if w[1:].isdigit())
    nodes = "\n".join(KINDS[name[0]].format(name) for name in names)
    head = f"workflow w:\n  vars:\n    n: int = 4\n    jobs: json\n  entry: {next(iter(names))}"
    return "\n  ".join([f"{nodes}\n{head}", *lines])


def bound(edges):
    compiled = compile_source(source(edges))
    assert compiled.valid, compiled.errors
    return str(most_executions(compiled))


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ("t1 -> t2 -> done", "at most 2"),
        ("t1 -> t2 when ok; t1 -> t3 -> t4 -> done; t2 -> fail", "at most 3"),
        ("t1 -> t2 -> done; t2 -> t1 as a(3)", "at most 8"),
        ("t1 -> done when ok; t1 -> t2 as a(3); t2 -> t1", "at most 7"),
        ("t1 -> t2 -> t3 -> done; t2 -> t2 as inner(2); t3 -> t1 as outer(1)", "at most 10"),
        ("t1 -> t2 -> done; t1 -> t1 as kept(2); t2 -> t1 as outer(1)", "at most 6"),
        (
            "t1 -> done; t1 -> t2 when a as a(2); t1 -> t3 when b as b(2); t2 -> t1;"
            "t3 -> t4 -> t5 -> t1",
            "at most 13",
        ),
        ("f1 -> t1 -> j1; f1 -> t2 -> t3 -> j1 -> done; j1 -> f1 as a(2)", "at most 15"),
        ("f1 -> t1 -> j1; f1 -> t2 -> j1 -> done; t2 -> t2 as a(5)", "at most 9"),
        ("m1 -> t1 -> j1; m1 -> t2 -> j1; m1 -> t3 -> j1 -> done", "at most 5"),
        ('t1 -> done; t1 -> t1 as a("{{vars.n}}")', "at most 5 (with the default of vars.n)"),
        ("t1 -> done; t1 -> t1 as a(unbounded 9)", "at most 10"),
        ('t1 -> done; t1 -> t1 as a("vars.n * 2")', "depends on the cap of the loop 'a'"),
        ("e1 -> t1 -> j1 -> done", "depends on the length of {{vars.jobs}}"),
        ("t1 -> t2 -> t1; t2 -> t2 when ok as a(1)", "unbounded: no loop counts the cycle"),
        (f"t1 -> done; t1 -> t1 as a({2**62})", "practically unbounded"),
    ],
)
def test_graphs_counted_by_hand(edges, expected):
    found = bound(edges)
    assert found == expected if expected.startswith("at") else found.startswith(expected)


def test_subbots_count_at_each_visit_and_to_the_deepest_nesting(tmp_path):
    (tmp_path / "main.bot").write_text(source("s1 -> done; s1 -> s1 as a(2)"))
    (tmp_path / "child.bot").write_text(source("t1 -> t2 -> done"))
    assert most_executions(compile_path(tmp_path / "main.bot")).count == 9
    (tmp_path / "child.bot").write_text(source("s1 -> done"))
    assert most_executions(compile_path(tmp_path / "child.bot")).count == 9


def random_bots(seed, count):
    """Forward edges follow the order of the nodes. Loop edges go anywhere, and share names."""
    rng = random.Random(seed)
    while count:
        names = [f"{rng.choice('ttttjjffrm')}{n}" for n in range(rng.randint(3, 9))]
        caps, edges = {loop: rng.randint(1, 3) for loop in "abc"}, []
        for index, name in enumerate(names):
            later = [*names[index + 1 :], "done"]
            steps = [(to, "") for to in (later[0], *rng.choices(later[:4], k=rng.randint(0, 2)))]
            for loop in rng.choices(
                "abc", k=rng.choice([0, 0, 1, 1, 2] if name[0] in "tj" else [0] * 7 + [1])
            ):
                steps.append((rng.choice(names[: index + 2]), f" as {loop}({caps[loop]})"))
            for number, (to, loop) in enumerate(steps):
                when = f' when "pick == {number}"' if number and name[0] in "tj" else ""
                edges.append(f"{name} -> {to}{when}{loop}")
        if (compiled := compile_source(source(";".join(edges)))).valid:
            count -= 1
            yield compiled, rng


def executions(program, rng, most):
    run = Simulation(program)

    def count():
        return sum("kind" in said for said in run.data("node_started"))

    while run.pending and len(run.started) <= most:
        step = rng.choice(list(run.pending.values()))
        edges = [program.edges[index] for index in program.edges_from[step.node]]
        if step.node[0] == "m":
            routes = step.work.brief.reply_schema["properties"]["selected_routes"]["items"]["enum"]
            outcome = reply(selected_routes=rng.sample(routes, rng.randint(1, len(routes))))
        elif rng.random() < 0.03:
            outcome = failure()
        else:
            weights = [6 if edge.loop else 1 for edge in edges]
            outcome = {"pick": rng.choices(range(len(edges)), weights)[0]}
        run.deliver(step, outcome)
    return count()


def test_no_run_of_the_engine_goes_past_it(seed=1, count=250):
    bounded = reached = 0
    for compiled, rng in random_bots(seed, count):
        if (most := most_executions(compiled).count) is not None:
            longest = max(executions(compiled.program, rng, most) for _ in range(3))
            assert longest <= most, compiled.bot.main.text
            bounded, reached = bounded + 1, reached + (longest == most)
    assert bounded > count / 2
    assert reached > bounded / 10


def test_joins_are_those_of_the_engine(seed=2, count=150):
    for compiled, _ in random_bots(seed, count):
        bot, graph = compiled.bot, Graph(compiled.program)
        for router in bot.routers("fan_out_all", "llm"):
            edges, foreseen = bot.edges_from[router.name], list(possible_joins(bot, router))
            for size in range(1, len(edges) + 1) if router.get("multi") else [len(edges)]:
                for chosen in combinations(edges, size):
                    join = graph.joins.of([edge.target.data for edge in chosen])
                    fits = (found == join and {*chosen} <= {*lanes} for found, lanes in foreseen)
                    assert any(fits), bot.main.text
