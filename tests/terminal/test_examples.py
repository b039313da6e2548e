from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def shell(iterion):
    def shell(command):
        result = iterion.spawn(["sh", "-c", command]).result()
        assert result.code == 0, result
        return result.stdout

    return shell


@pytest.fixture
def repository(iterion, shell):
    iterion.write("app.py", "print('hi')  # TODO: more\n")
    shell("git init && git add . && git commit -m 'Say hi'")


def test_init_keeps_what_is_there_and_its_bot_runs(iterion, run_id):
    iterion.write("new/.gitignore", "mine\n")
    assert iterion.json("init", "new") == {
        "dir": str(iterion.project / "new"),
        "files_created": ["hello.bot", ".env.example"],
        "files_skipped": [".gitignore"],
    }
    assert (iterion.project / "new/.gitignore").read_text() == "mine\n"
    first = iterion.json("run", "new/hello.bot", "--run-id", run_id)
    assert first["questions"] == {"greeting": "Hello, world!"}
    resume = ("resume", "--run-id", run_id, "--answer")
    assert iterion.json(*resume, "name=O'Neil")["questions"] == {"greeting": "Hello, O'Neil!"}
    assert iterion.json(*resume, "approved=false")["questions"] == {"greeting": "Hello, world!"}
    assert iterion.json(*resume, "approved=true")["status"] == "finished"


def test_demo_in_an_empty_folder(iterion):
    result = iterion("run", EXAMPLES / "demo.bot")
    assert (result.code, result.stderr) == (0, "")
    assert "score: 0 of 100" in result.stdout


def test_demo_in_a_repository(iterion, repository):
    report = iterion.json("run", EXAMPLES / "demo.bot")["outputs"]["report"]
    assert report["commits_by_week"].startswith("1, 0, 0, 0")
    assert (report["notes_left_in_code"], report["score"]) == (1, "20 of 100")


def test_dual_model_takes_turns_and_merges(iterion, models, repository):
    no, yes = ({"object": {"approved": ok, "problems": ["thin"][ok:]}} for ok in (False, True))
    write = {"name": "write_file", "input": {"path": "quiet.py", "content": "pass\n"}}
    models.load(
        {
            "Would this plan": [no | {"times": 4}, yes],
            "Carry out": [{"tool_calls": [write]}, {"object": {"summary": "Add quiet"}}],
            "Review the last": [no | {"times": 2}, yes],
            "": [{"object": {"steps": ["edit"], "risks": []}}],
        }
    )
    result = iterion.json("run", EXAMPLES / "dual_model.bot", "--var", "task=Add --quiet")

    def speakers(words):
        return [request.model[:3] for request in models.requests if words in request.user]

    assert speakers("Rewrite the plan") == ["cla", "gpt"]
    assert speakers("Carry out") == ["cla", "cla", "gpt"]
    assert not any("{{" in request.user for request in models.requests)
    assert result["merge"]["merge_status"] == "merged" and (iterion.project / "quiet.py").exists()


def test_release_tags_only_what_was_approved(iterion, models, repository, shell, run_id):
    models.load({"shorter": [{"text": "# It's short"}], "Say hi": [{"text": "Long notes"}]})
    paused = iterion.json(
        "run", EXAMPLES / "release.bot", "--var=version=1.4.0", "--run-id", run_id
    )
    assert "Long notes" in paused["gates"][0]["instructions"]
    resume = ("resume", "--run-id", run_id, "--answer")
    iterion.json(*resume, "decision=rewrite", "--answer", "comment=shorter")
    assert shell("git commit -q --allow-empty -m later && git tag") == ""
    assert iterion.json(*resume, "decision=release")["status"] == "finished"
    assert (
        shell("git tag -l --format='%(tag) %(subject) %(*subject)'")
        == "v1.4.0 # It's short Say hi\n"
    )


def test_audit_runs_a_sub_bot_for_each_file_and_outlives_a_failure(iterion, models):
    for name in ("a.py", "b.py", "c.py"):
        iterion.write(name, "pass\n")
    models.load({"b.py": [{"error": 400}], "": [{"object": {"problems": ["line 1"]}}]})
    summary = iterion.json("run", EXAMPLES / "audit/main.bot")["outputs"]["summary"]
    assert (summary["audited"], summary["not_audited"]) == (2, 1)
    assert summary["findings"] == ["a.py: line 1", "c.py: line 1"]
