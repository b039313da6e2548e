"""Tournaments through the command, on a real Temporal server."""

import json
import os
import re
from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest
from agent_clis import CLAUDE, using
from harness import kill, until
from judging import FRUIT, marker, preferring, shown, tournament, verdict

EXAMPLES = Path(__file__).parents[2] / "examples/tournament"
DESCRIPTION = os.environ.get("ITERION_TEST_YAML_DESCRIPTION")  # a page with ```yaml examples


def test_a_judge_that_favours_the_first_position_gets_a_tie(iterion, models):
    models.load({"": [verdict("A", 95)]})
    iterion.write("pick.bot", tournament("swap_mode: all"))
    output = iterion.json("run", "pick.bot")["outputs"]["pick"]
    assert (output["outcome"], output["decided"], output["winner"]) == ("tie", False, None)
    assert [(row["rank"], row["draws"]) for row in output["standings"]] == [(1, 3)] * 4
    assert len(output["matches"]) == len(models.requests) == 12
    assert all(m["winnerIdx"] is None and m["pickedIdx"] == m["aIdx"] for m in output["matches"])


def test_a_consistent_judge_finds_the_same_winner_in_every_order(iterion, models):
    models.load(preferring(["cherry", "apple", "damson", "banana"]))
    lists = [FRUIT[turn:4] + FRUIT[:turn] for turn in range(4)]
    each = f"""vars:\n  lists: json = `{json.dumps(lists)}`
router feed:\n  mode: fan_out_each\n  over: "{{{{vars.lists}}}}"
tool note:\n  command: "echo {{{{outputs.pick.winner.text}}}} {{{{outputs.pick.winnerIdx}}}} >> won"
  parallel_safe: true"""
    settings = ("swap_mode: all", 'candidates_from: "{{outputs.feed.item}}"')
    edges = "pick -> note\n  note -> done"
    iterion.write("pick.bot", tournament(*settings, candidates=None, before=each, workflow=edges))
    iterion.json("run", "pick.bot")
    won = sorted((iterion.project / "won").read_text().splitlines())
    assert won == [f"cherry {index}" for index in range(4)]


def test_a_killed_worker_repeats_no_finished_match(private_iterion, models):
    iterion, held = private_iterion, [("apple", "banana"), ("cherry", "damson")]
    models.load(preferring(FRUIT[:4]))
    models.load({marker(*pair): [verdict("A", delay=60), verdict("A")] for pair in held})
    iterion.write("pick.bot", tournament())
    running = iterion.start("run", "pick.bot", "--run-id", "cup", "--json")
    until(lambda: len(models.requests) == 6)

    def finished():
        events = iterion.json("inspect", "--run-id", "cup", "--events")["events"]
        return [event for event in events if event["type"] == "match_finished"]

    until(lambda: len(finished()) == 4)
    kill(iterion.machine.pids()["worker"])
    output = running.result().json["outputs"]["pick"]
    assert (output["winnerIdx"], len(output["matches"])) == (0, 6)
    assert Counter(shown(models.requests)) == Counter([*combinations(FRUIT[:4], 2), *held])


def test_a_resume_asks_only_the_missing_match(iterion, models):
    models.load(preferring(FRUIT[:3]))
    models.load({marker("apple", "banana"): [{"error": 400}, verdict("A")]})
    models.load({marker("apple", "cherry"): [{"text": ""}, verdict("C"), verdict("A")]})
    iterion.write("pick.bot", tournament("max_retries: 2", candidates=FRUIT[:3]))
    failed = iterion("run", "pick.bot", "--json").json
    assert (failed["status"], len(models.requests)) == ("failed_resumable", 5)
    assert (
        len(iterion.json("resume", "--run-id", failed["run_id"])["outputs"]["pick"]["matches"]) == 3
    )
    assert shown(models.requests[5:]) == [("apple", "banana")]


def test_large_candidates_and_reasons_stay_out_of_the_workflow(iterion, models):
    texts = [f'{name} "é\n' + name * 20_000 for name in FRUIT[:3]]
    iterion.write("ideas", json.dumps(texts))
    long = {"object": {"winner": "B", "margin": 99, "reasoning": "because " * 10_000}}
    models.load({"": [long]})
    before = """tool feed:\n  command: "cat ideas"
tool keep:\n  command: "printf %s {{outputs.pick.winner.text}} | cat > won\""""
    source = 'candidates_from: "{{outputs.feed.result}}"'
    edges = "pick -> keep\n  keep -> done"
    iterion.write("pick.bot", tournament(source, candidates=None, before=before, workflow=edges))
    output = iterion.json("run", "pick.bot")["outputs"]["pick"]
    assert sorted(shown(models.requests)) == list(combinations(texts, 2))
    assert (iterion.project / "won").read_text() == output["winner"]["text"] == texts[2]
    assert output["matches"][0]["reasoning"] == long["object"]["reasoning"]


def test_matches_run_on_claude_code(iterion, models):
    models.load({"tastier": [verdict("B")]})
    iterion.write("pick.bot", tournament('backend: "claude_code"', candidates=FRUIT[:2]))
    with using(CLAUDE, iterion):
        output = iterion.json("run", "pick.bot")["outputs"]["pick"]
    assert (output["winner"]["text"], output["_backend"]) == ("banana", "claude_code")


def test_the_example_drafts_judges_and_acts_on_the_winner(iterion, models):
    headlines = ["Flaky tests, found", "It's $(not) `you`", "Trust red again"]
    models.load(preferring([headlines[1], headlines[0], headlines[2]]))
    models.load({"separate options": [{"object": {"candidates": headlines}}]})
    models.load({"Write five": [{"text": "\n".join(f"- {line}" for line in headlines)}]})
    result = iterion("run", EXAMPLES / "main.bot")
    assert result.code == 0, result
    assert (iterion.project / "HEADLINE.txt").read_text() == f"{headlines[1]}\n"
    assert "Standings: #1 wins" in result.stdout
    assert "Crosstable" in result.stdout


def test_the_yaml_example(iterion, models):
    names = ["Again", '"; touch pwned; $(touch pwned) `touch pwned`']
    models.load(preferring(names[::-1]) | {"for a kite": [{"object": {"candidates": names}}]})
    outputs = iterion.json("run", EXAMPLES / "name.yaml", "--var", "project=a kite")["outputs"]
    assert outputs["named"] == {"message": f"The project is called {names[1]}."}
    assert [path.name for path in iterion.project.iterdir()] == ["NAME.txt"]


@pytest.mark.parametrize("example", ["main.bot", "name.yaml"])
def test_the_allow_list_is_checked_before_a_run_starts(iterion, models, example):
    iterion.write("iterion.toml", 'allowed_models = ["openai/*"]')
    result = iterion("run", EXAMPLES / example)
    assert (result.code, models.requests) == (1, [])
    assert "does not allow" in result.stderr


@pytest.mark.skipif(not DESCRIPTION, reason="ITERION_TEST_YAML_DESCRIPTION names no file")
def test_the_original_descriptions_examples_run_as_printed(iterion, models):
    # The page has lost its line breaks; only they and the indentation are put back.
    blocks = re.findall(r"```yaml (.*?) ```", Path(DESCRIPTION).read_text())
    levels = {"name": 0, "version": 0, "initial": 0, "inputs": 0, "states": 0}
    levels |= dict.fromkeys(("pick", "ideate", "decided-end", "tie-end"), 1)

    def unflattened(block):
        block = block.replace("description: A round", "\ndescription:\0A round")
        block = re.sub(
            r"\{ (?:done|decided):.*?\}", lambda found: found[0].replace(": ", ":\0"), block
        )
        block = block.replace("- name: ", "\n  - name:\0")
        block = re.sub(r" - (?=[A-Z])", "\n      - ", block)

        def broken(found):
            level = levels.get(found[1], 3 if found[1] in ("decided", "tie") else 2)
            return f"\n{'  ' * level}{found[1]}:"

        return re.sub(r"(?:^| )([\w-]+):(?= |\n)", broken, block).replace("\0", " ")

    channels = {"object": {"candidates": ["email", "push"]}}
    models.load({'{"A":': [verdict("A")], "separate options": [channels], "": [{"text": "Prose."}]})
    iterion.write("ideate.yaml", unflattened(blocks[1]))
    iterion.write("worked.yaml", unflattened(blocks[2]))
    outputs = iterion.json("run", "ideate.yaml")["outputs"]
    assert (outputs["pick"]["winner"]["text"], "ship" in outputs) == ("email", True)
    outputs = iterion.json("run", "worked.yaml", "--var", "criterion=Cheapest?")["outputs"]
    assert (len(outputs["pick"]["matches"]), "decided-end" in outputs) == (10, True)
    assert json.loads(models.requests[-1].user)["criterion"] == "Cheapest?"
