import textwrap
from pathlib import Path

import pytest
from simulation import Simulation, program_of, reply

from iterion_temporal.errors import IterionError
from iterion_temporal.lang.compiler import compile_source
from iterion_temporal.lang.variables import check_constraints, resolve_variables

PICK = """\
initial: draft
inputs:
  - { name: goal, default: speed }
states:
  draft:
    type: ai_agent
    model: claude-haiku-4-5
    prompt: Ideas for {{ goal }}, café.
    on: { done: pick }
  pick:
    type: round_robin
    label: Pick
    model: claude-haiku-4-5
    criterion: >-
      Best for
      {{ goal }}?
    candidatesFrom: '{{ draft.response }}'
    swapMode: off
    on:
      decided: ship-it
      tie: no-luck
  ship-it: { type: end, message: "Won: {{ pick.winner.label }}" }
  no-luck: { type: end, outcome: failure, message: Level. }
"""


def compiled(text):
    return compile_source(textwrap.dedent(text), "pick.yaml")


def program(text):
    result = compiled(text)
    assert result.diagnostics == []
    return result.program


def test_it_gives_the_same_node_as_a_bot():
    bot = program_of("""
        vars:
          goal: string = "speed"
        agent draft:
          model: "claude-haiku-4-5"
        tournament pick:
          description: "Pick"
          model: "claude-haiku-4-5"
          criterion: "Best for {{vars.goal}}?"
          candidates_from: "{{outputs.draft.text}}"
          swap_mode: off
        workflow main:
          entry: draft
          draft -> pick
          pick -> done
    """)
    ours = program(PICK)
    assert (ours.name, ours.nodes["pick"], ours.vars) == ("pick", bot.nodes["pick"], bot.vars)


def test_the_manuals_example_is_valid():
    manual = (Path(__file__).parents[2] / "docs/tournament.md").read_text()
    assert program(manual.split("```yaml\n")[1].split("```")[0]).name == "channels"


def test_a_file_saved_on_windows_is_the_same():
    assert program("\ufeff" + PICK.replace("\n", "\r\n")) == program(PICK)


@pytest.mark.parametrize(
    ("old", "new", "place", "says"),
    [
        ("draft.response", "draft.respnse", "Y004 17:22", "did you mean 'response'"),
        ("draft.response", "drafts.response", "Y004 17:22", "did you mean 'draft'"),
        ("{{ goal }}?", "{{ gaol }}?", "Y004 16:7", "neither an input nor a state"),
        ("{{ goal }}?", "{{ goal.x }}?", "Y004 16:7", "has no keys"),
        ("{{ goal }}?", "{{! goal }}?", "Y004 16:7", "neither"),
        ("{{ goal }},", "{{ pick.winner }},", "C036 8:23", "cannot have run before"),
        ("winner.label", "winner.name", "Y004 22:40", "produces no 'winner.name'"),
        ("'{{ draft.response }}'", "{{ draft.response }}", "Y002 17:21", "put quotes around"),
        ("type: ai_agent", "type: consensus", "Y003 6:11", "round_robin, ai_agent, script or end"),
        ("swapMode: off", "swapMode: of", "Y002 18:15", "did you mean 'off'"),
        ("swapMode: off", "swap_mode: off", "Y002 18:5", "did you mean 'swapMode'"),
        ("swapMode: off", "maxRetries: 4", "T004 18:17", "'maxRetries' must be from 0 to 3"),
        ("swapMode: off", "maxRetries: few", "Y002 18:17", "a whole number"),
        ("swapMode: off", "label: Again", "Y002 18:5", "also written at pick.yaml:12:5"),
        ("swapMode: off", "candidates: [a, b]", "T002 10:3", "exactly one source"),
        ("candidatesFrom: '{{ draft.response }}'", "candidates: [a]", "T003 17:17", "two to eight"),
        ("candidatesFrom: '{{ draft.response }}'", "generate: {count: 3}", "T001 17:5", "'prompt'"),
        ("      tie: no-luck\n", "", "Y002 19:5", "needs one 'tie' transition"),
        ("tie: no-luck", "tie: no-lock", "Y005 21:12", "did you mean 'no-luck'"),
        ("initial: draft", "initial: nothing", "Y005 1:10", "no state 'nothing'"),
        ("    prompt: Ideas for {{ goal }}, café.\n", "", "Y002 5:3", "needs a 'prompt'"),
        ("outcome: failure", "outcome: failed", "Y002 23:34", "'failure'"),
        ("default: speed", "default: x, type: number", "Y002 3:28", "a number"),
        ("    label: Pick", "\tlabel: Pick", "Y001 12:1", "not valid YAML"),
        ("initial: draft", "initial:\xa0draft", "Y001 1:9", "a no-break space"),
    ],
)
def test_mistakes(old, new, place, says):
    assert old in PICK
    [found] = compiled(PICK.replace(old, new)).diagnostics
    assert "{} {}:{}".format(found.code, *found.span.begins) == place
    assert says in found.render()


ALIASES = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "empty"),
        ("services: {}", "no states"),
        ("- a", "no states"),
        ("a: 1\n---\nb: 2", "single document"),
        ("a: \x00", "not valid YAML"),
        ("a0: &a0 x\n" + ALIASES, "aliases written out"),
        ("states: &s {a: *s}", "aliases written out"),
        ("[" * 5000, "30 levels"),
        ("#" * 600_000, "524,288 characters"),
        ("states: !!python/object/apply:os.getcwd []", "no states"),
    ],
    ids=lambda text: text[:20],
)
def test_files_that_are_no_workflow(text, says):
    assert any(says in found.message for found in compiled(text).errors)


def test_a_fragment_starts_at_its_first_state_and_ends_at_those_it_only_names():
    fragment = compiled(PICK.removeprefix("initial: draft\n").partition("  ship-it: {")[0])
    assert [(d.code, d.severity) for d in fragment.diagnostics] == [("Y005", "warning")] * 2
    assert (fragment.program.entry, fragment.program.nodes["no-luck"].kind) == ("draft", "done")


def test_a_tie_can_lead_back_or_fail_the_run():
    looping = PICK.replace("tie: no-luck", "tie: draft").rpartition("  no-luck")[0]
    for text, running, status in [(looping, ["draft"], "running"), (PICK, [], "failed")]:
        run = Simulation(program(text.replace("swapMode: off", "swapMode: all")))
        run.deliver("draft", reply(text='["a", "b"]'))
        for _ in range(2):
            run.deliver("pick", reply(winner="A", margin=1, reasoning=""))
        assert (run.running, run.status) == (running, status)


def test_scripts_anchors_and_words_that_yaml_takes_for_booleans():
    run = Simulation(
        program("""
        defaults: { timeoutMs: 30000 }
        states:
          step: &script { type: script, script: cat list, on: { done: again } }
          again: { <<: *script, on: { success: pick } }
          pick:
            type: round_robin
            model: claude-haiku-4-5
            criterion: '{{ step.stdout }} {{ again.stdout }} {{"{{"}}'
            candidates: [No, 1.10]
            on: { decided: done, tie: fail }
          done: { type: end, message: "{{ pick.winner.text }}" }
        """)
    )
    run.deliver("step", {"result": "plain"})
    run.deliver("again", {"result": '{"an":"object"}'})
    shown = {"A": "No", "B": "1.10", "criterion": 'plain {"an":"object"} {{'}
    assert run.step("pick").work.brief.message == shown
    assert run.machine.next_deadline == run.now + 30
    run.deliver("pick", reply(winner="A", margin=99, reasoning=""))
    assert (run.status, run.output("done_")) == ("finished", {"message": "No"})


def test_inputs():
    ours = program("""
        inputs:
          - { name: topic }
          - { name: note, optional: true }
          - { name: rounds, type: number, default: 2 }
          - { name: options, type: json, default: [a, 1, "1", { b: null }] }
        states:
          end: { type: end }
    """)
    values = resolve_variables(ours, {}, "", {}, {})[0]
    assert values == {"note": "", "rounds": 2, "options": ["a", 1, "1", {"b": None}]}
    with pytest.raises(IterionError, match="--var topic="):
        check_constraints(ours, values)
