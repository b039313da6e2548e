"""Worktrees, the review gate and bundles, through the command."""

import subprocess

import pytest

COMMITS = """
    tool build:
      command: `echo new >> feature.txt && git add -A && git commit -qm "Add the feature"`
"""
GATED = f"""{COMMITS}
    human gate:
      interaction: human

    workflow main:
      entry: build
      worktree: auto
      build -> gate
      gate -> done
"""
REVIEWED = f"""{COMMITS}
    schema verdict:
      decision: string

    human gate:
      interaction: review
      model: "anthropic/claude-sonnet-4-6"
      output: verdict

    workflow main:
      entry: build
      build -> gate
      gate -> done
"""


@pytest.fixture
def git(iterion):
    def run(command):
        options = {"cwd": iterion.project, "env": iterion.env, "text": True}
        return subprocess.check_output(f"git {command}", shell=True, **options).strip()

    run("init -q")
    return run


def test_merge_flags_and_the_sub_folder_survive_a_resume(iterion, git):
    iterion.write("app/main.bot", GATED)
    git("add -A && git commit -qm Start")
    flags = ["--branch-name", "feature", "--merge-strategy", "merge"]
    run_id = iterion.json("run", "main.bot", *flags, cwd="app")["run_id"]
    merge = iterion.json("resume", "--run-id", run_id, "--answer", "ok=yes")["merge"]
    assert (merge["merge_status"], merge["final_branch"]) == ("merged", "feature")
    assert git("rev-parse main") == git("rev-parse feature") == merge["merged_commit"]
    assert git("ls-files").split() == ["app/feature.txt", "app/main.bot"]
    assert len(git("worktree list").splitlines()) == 1


def test_review_gate_whose_merge_fails_merges_once_the_checkout_is_clean(iterion, git, models):
    turn = {"decision": "approved", "needs_human_input": True, "message": "Try it."}
    models.load({"": [{"object": turn}]})
    iterion.write("main.bot", REVIEWED)
    git("add -A && git commit -qm Start")
    run_id = iterion.json("run", "main.bot")["run_id"]
    assert "+new" in models.requests[0].text
    stray = iterion.write("stray.txt", "mine")
    answers = ["--answer=__review_action=approve_merge", "--answer=__review_message=Ship it"]
    failed = iterion("resume", "--run-id", run_id, *answers, "--json").json
    assert failed["status"] == "failed_resumable" and "stray.txt" in failed["error"]
    stray.unlink()
    assert iterion.json("resume", "--run-id", run_id)["merge"]["merge_status"] == "merged"
    assert git("log --format=%s").splitlines() == ["Ship it", "Start"]


def test_packed_bundle_brings_its_skills_and_attachments_but_commits_neither(iterion, git):
    iterion.write("kit/manifest.yaml", "attachments:\n  brief: brief.txt\n")
    iterion.write("kit/attachments/brief.txt", "the brief\n")
    iterion.write("kit/skills/style/SKILL.md", "the skill\n")
    source = """
        attachments:
          brief: file
            required: true

        tool build:
          command: `cat {{attachments.brief}} .claude/skills/*/* > both; git add -A; git commit -m x`
          deliverables: ["both"]

        workflow main:
          entry: build
          worktree: auto
          build -> done
    """
    iterion.write("kit/main.bot", source)
    iterion.json("bundle", "pack", "kit")
    git("add kit.botz && git commit -qm Start && git clean -qfd")
    result = iterion.json("run", "kit.botz")
    assert "worktree_kept" not in result["merge"]
    assert git("ls-files").split() == ["both", "kit.botz"]
    assert (iterion.project / "both").read_text() == "the brief\nthe skill\n"
    events = iterion.json("inspect", "--run-id", result["run_id"], "--events")["events"]
    assert {"workspace_snapshot", "deliverable_saved"} <= {event["type"] for event in events}
