"""What a review gate lets into the user's branch, and what it keeps out."""

import pytest
from operated import git, make_repository
from small_bots import chain, tool

APPROVE = "--answer=__review_action=approve_merge"
REJECT = "--answer=__review_action=request_changes"
VERDICT = "schema verdict:\n  decision: string\n"
BESIDE = """
router split:
  mode: fan_out_all
tool join:
  await: wait_all
  command: `true;`
workflow main:
  entry: first
  first -> split
  split -> gate
  split -> other
  gate -> join
  other -> join
  join -> done
"""


def gate(name="gate"):
    model = 'model: "anthropic/claude-sonnet-4-6"'
    return f"human {name}:\n  interaction: review\n  {model}\n  output: verdict\n"


def commit(name, file="f"):
    return tool(name, f"echo {name} > {file} && git add -A && git commit -qm {name}")


@pytest.fixture
def start(iterion, models):
    """Runs a bot to its first gate, and returns the arguments that name the run."""
    turn = {"decision": "approved", "needs_human_input": True, "message": "Look."}
    models.load({"": [{"object": turn}]})

    def run(source):
        iterion.write("main.bot", VERDICT + source)
        make_repository(iterion)
        return ("--run-id", iterion.json("run", "main.bot")["run_id"])

    return run


def merged(iterion):
    return git(iterion, "show", "main:f")


def test_work_that_was_turned_down_is_not_merged_at_the_end(iterion, start):
    run = start(chain(commit("one"), gate()))
    result = iterion.json("resume", *run, REJECT)
    assert (result["status"], result["merge"]["merge_status"]) == ("finished", "pending")
    assert git(iterion, "log", "--format=%s") == "first"


def test_a_bad_strategy_or_a_change_of_mind_merges_nothing(iterion, start):
    run = start(chain(commit("one"), gate()))
    refused = iterion("resume", *run, APPROVE, "--answer=__review_merge_strategy=rebase")
    assert "squash or merge" in refused.stderr
    stray = iterion.write("stray", "")
    assert iterion("resume", *run, APPROVE, "--json").json["status"] == "failed_resumable"
    stray.unlink()
    refused = iterion("resume", *run, REJECT)
    assert "no open review gate" in refused.stderr
    assert git(iterion, "log", "--format=%s") == "first"


def test_work_begun_from_the_base_again_takes_nothing_approved_away(iterion, start):
    back = tool("back", "git checkout -q --detach HEAD~1")
    run = start(chain(commit("one"), gate(), back, commit("two", file="g"), gate("second")))
    iterion.json("resume", *run, APPROVE)
    iterion.json("resume", *run, APPROVE)
    assert git(iterion, "ls-files").split() == ["f", "g", "main.bot"]


def test_what_a_sub_bot_s_gate_turned_down_is_not_merged_by_its_parent(iterion, start):
    iterion.write("child.bot", VERDICT + chain(commit("one"), gate()))
    run = start(chain('subbot helper:\n  source: "child.bot"\n'))
    assert iterion.json("resume", *run, REJECT)["merge"]["merge_status"] == "pending"


def test_nor_by_a_fork_in_the_branch_beside_the_gate(iterion, start):
    other = tool("other", "true;") + "  parallel_safe: true\n"
    run = start(commit("first") + gate() + other + BESIDE)
    iterion.json("resume", *run, REJECT)
    fork = iterion.json("fork", *run, "--node", "other")["new_run_id"]
    assert iterion.json("resume", "--run-id", fork)["merge"]["merge_status"] == "pending"


def test_a_fork_knows_what_a_gate_has_merged(iterion, start):
    run = start(chain(commit("one"), gate(), commit("two"), gate("second"), commit("three")))
    iterion.json("resume", *run, APPROVE)
    fork = ("--run-id", iterion.json("fork", *run, "--node", "second")["new_run_id"])
    iterion.json("resume", *fork)
    assert iterion.json("resume", *fork, APPROVE)["merge"]["merge_status"] == "pending"
    again = iterion.json("fork", *fork, "--node", "three", "--rewind-code")["new_run_id"]
    assert iterion.json("resume", "--run-id", again)["merge"]["merge_status"] == "pending"
    assert merged(iterion) == "two"


@pytest.mark.parametrize("in_a_sub_bot", [False, True])
def test_no_branch_commits_behind_the_reviewer_s_back(iterion, start, in_a_sub_bot):
    other = commit("other", file="unseen")
    if in_a_sub_bot:
        iterion.write("child.bot", chain(other))
        other = 'subbot other:\n  source: "child.bot"\n  isolated: true\n  auto_merge: true\n'
    run = start(commit("first") + gate() + other + BESIDE)
    assert iterion.json("resume", *run, APPROVE)["merge"]["merge_status"] == "pending"
    assert merged(iterion) == "first" and "unseen" not in git(iterion, "ls-files")
