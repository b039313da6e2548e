"""On random graphs, neither the order of results nor a save and reload changes the outcome."""

import hashlib
import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st
from simulation import Simulation, failure, program_of, reply

from iterion_temporal.engine.steps import Converse
from iterion_temporal.engine.values import compact


class RandomBot:
    """Nested sequences, choices, loops and fan-outs, in which every node reads an earlier one."""

    def __init__(self, rng):
        self.rng, self.nodes, self.edges, self.count = rng, [], [], 0
        first = self.node("tool", 'command: "echo start"')
        last = self.block(first, rng.randint(2, 4), in_items=False)
        header = "dsl: 2\n" * rng.randint(0, 1)
        lines = [f"entry: {first}", *self.edges, f"{last} -> done"]
        if limit := rng.choice([0, 0, 1, 2]):
            lines.insert(0, f"budget:\n    max_parallel_branches: {limit}")
        body = "".join(f"  {line}\n" for line in lines)
        self.source = f"{header}{''.join(self.nodes)}workflow random:\n{body}"

    def node(self, kind, *properties):
        self.count += 1
        name = f"{kind}{self.count}"
        self.nodes.append(f"{kind} {name}:\n" + "".join(f"  {text}\n" for text in properties))
        return name

    def link(self, source, target, clause=""):
        mapping = f'with {{ from_{source}: "{{{{outputs.{source}.seen}}}}" }}'
        self.edges.append(f"{source} -> {target} {clause} {mapping}")
        return target

    def leaf(self, after, *extra):
        kind = self.rng.choice(["tool", "tool", "agent", "compute", "human"])
        properties = {
            "tool": [
                f'command: "echo {{{{input.from_{after}}}}}"',
                f"parallel_safe: {self.rng.choice(['true', 'false'])}",
            ],
            "agent": ['model: "anthropic/m"'],
            "compute": ["expr:", '  seen: "length(input) + 1"'],
            "human": ["min_answers: 1"],
        }
        return self.node(kind, *extra, *properties[kind])

    def block(self, after, depth, in_items):
        shapes = ["sequence", "choice", "loop", "fan_out", "items"] + ["turns"] * (not in_items)
        shape = self.rng.choice(shapes) if depth else "leaf"

        def inner(start):
            return self.block(start, self.rng.randint(0, depth - 1), in_items or shape == "items")

        if shape == "leaf":
            return self.link(after, self.leaf(after))
        if shape == "sequence":
            return inner(inner(after))
        if shape == "loop":
            entry = self.link(after, self.leaf(after))
            end = self.link(inner(entry), self.leaf(entry))
            self.link(end, entry, f"as loop_{end}({self.rng.randint(1, 2)})")
            return self.link(end, self.leaf(end))
        if shape == "choice":
            fork = self.link(after, self.node("tool", 'command: "echo choose"'))
            clauses, joining = ["when odd", "when not odd"], []
        else:
            mode = {"fan_out": "fan_out_all", "turns": "round_robin", "items": "fan_out_each"}
            over = []
            if shape == "items":
                after = self.link(after, self.node("tool", 'command: "echo list"'))
                over = [f'over: "{{{{outputs.{after}.items}}}}"']
            fork = self.link(after, self.node("router", f"mode: {mode[shape]}", *over))
            clauses = [""] * (1 if over else self.rng.randint(2, 3))
            strategy = self.rng.choice(["wait_all", "best_effort"])
            joining = [f"await: {strategy}"] * (shape != "turns")
        ends = [inner(self.link(fork, self.leaf(fork), clause)) for clause in clauses]
        join = self.leaf(ends[0], *joining)
        for end in ends:
            self.link(end, join)
        return join


def fingerprint(node, value):
    text = compact([node, value])
    return int(hashlib.sha256(text.encode()).hexdigest()[:8], 16)


def result_of(simulation, step):
    """Decided by the node and what it was given, so a wrong input shows further on."""
    model = isinstance(step.work, Converse)
    seen = fingerprint(
        step.node, simulation.whole(step.work.brief.message if model else step.work.scope)
    )
    large = "x" * 40_000 * (seen % 7 == 0)
    output = {"seen": f"{seen}{large}", "odd": bool(seen % 2), "items": list(range(seen % 3))}
    return reply(**output) if model else output


def play(program, rng, disturbed):
    simulation, delivered = Simulation(program), Counter()
    while simulation.status != "finished":
        chance = rng.random() if disturbed else 1
        if chance < 0.2:
            simulation.reload()
        elif chance < 0.24 and not simulation.machine.state.halt:
            simulation.ask("cancel", "on a whim")
        if simulation.status == "cancelled":
            simulation.ask("resume")
            continue
        choices = [*simulation.pending.values(), *simulation.gates]
        assert choices, f"stuck while {simulation.status}: {simulation.events[-3:]}"
        choice = rng.choice(choices) if disturbed else choices[0]
        if choice in simulation.gates:
            seen = fingerprint(choice.node, simulation.whole(choice.questions))
            simulation.ask("answer", choice.id, {"seen": seen})
        elif choice.key in simulation.stopping and rng.random() < 0.5:
            simulation.deliver(choice, failure("INTERRUPTED"))
            continue
        else:
            simulation.deliver(choice, result_of(simulation, choice))
        delivered[choice.node] += 1
    finished = Counter(
        (event["node_id"], event.get("branch_id"), compact(simulation.whole(event.get("data"))))
        for event in simulation.events
        if event["type"] == "node_finished"
    )
    state = simulation.machine.state
    return finished, delivered, state.spend, state.turns, state.branches["main"].results.outputs


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(graph=st.integers(0, 10**6), order=st.integers(0, 10**6))
def test_the_outcome_is_the_same_in_any_order_and_across_reloads_and_cancellations(graph, order):
    program = program_of(RandomBot(random.Random(graph)).source)
    assert play(program, random.Random(order), True) == play(program, random.Random(0), False)
