"""A bot that we did not write, which mixes Claude Code with a direct model, runs unmodified."""

import shutil
from pathlib import Path

import pytest
from agent_clis import CLAUDE, using

BOT = Path(__file__).parents[3] / "shared/corpus/e2e_dual_model_plan_implement_review.bot"
PLAN = {"summary": "s", "goals": [], "ordered_steps": [], "risks": [], "test_plan": []}
FINDINGS = {"issues": [], "strengths": [], "missing_requirements": []}
VERDICT = {"remaining_issues": [], "confidence": "high"}


@pytest.mark.skipif(not BOT.exists() or not shutil.which("node"), reason="needs the bot and node")
def test_refiners_alternate_until_the_plan_is_ready(iterion, models):
    replies = {
        "expert en planification": [PLAN],
        "specialise en synthese": [PLAN],
        "evaluateur de plans": [FINDINGS | {"approved": False}],
        "juge technique pragmatique": [
            VERDICT | {"ready": ready} for ready in (False, False, True)
        ],
        "expert en raffinage": [PLAN],
        "developpeur expert": [{"applied": True, "summary": "s", "files_changed": []}],
        "reviewer de code": [FINDINGS | {"summary": "s"}],
        "juge technique TRES": [VERDICT | {"approved": True}],
    }
    models.load({marker: [{"object": o} for o in objects] for marker, objects in replies.items()})
    report = "console.log(JSON.stringify({valid: true, errors: [], file_count: 0}))"
    iterion.write("_tools/validate_syntax.js", report)
    inputs = {"task_description": "t", "acceptance_criteria": "a"}
    with using(CLAUDE, iterion):
        result = iterion.json("run", BOT, *(f"--var={k}={value}" for k, value in inputs.items()))
    assert result["status"] == "finished"
    refiners = [call.model for call in models.requests if call.marker == "expert en raffinage"]
    assert refiners == ["claude-opus-4-7", "gpt-5.5"]
