"""A bot for the tests of the operator's commands, and a repository to run it in."""

import uuid

# It loops once, fans out, asks a person, and fails at `publish` unless the file `online` exists.
RELEASE = """
    vars:
      audience: string = "users"

    schema notes:
      text: string

    schema verdict:
      approved: bool

    prompt editor:
      You write release notes.

    prompt write_prompt:
      @write@ Write the notes for {{vars.audience}}.

    prompt check_prompt:
      @check@ Are these good? {{outputs.write.text}}

    agent write:
      model: "anthropic/claude-sonnet-4-6"
      system: editor
      user: write_prompt
      tools: [bash]
      output: notes
      publish: notes

    judge check:
      model: "anthropic/claude-sonnet-4-6"
      user: check_prompt
      output: verdict

    router split:
      mode: fan_out_all

    tool web:
      command: `echo web >> log; head -c 40000 /dev/zero | tr '\\0' w`

    tool mail:
      command: `echo mail >> log`

    human approve:
      await: wait_all
      output: verdict

    tool publish:
      command: `echo publish {{vars.audience}} >> log; test -e online || { echo '<img src=x> | offline' >&2; exit 7; }`

    workflow release:
      entry: write
      default_backend: "claw"
      worktree: none
      write -> check
      check -> split when approved
      check -> write when not approved as redo(3)
      split -> web
      split -> mail
      web -> approve
      mail -> approve
      approve -> publish when approved
      approve -> fail when not approved
      publish -> done
"""
HOSTILE = "Second <script>alert(1)</script> [a link](http://127.0.0.1:9/) | **bold**"
SCRIPT = {
    "@check@ Are these good? First": [{"object": {"approved": False}}],
    "@check@": [{"object": {"approved": True}}],
    "@write@": [
        {"object": {"text": "First draft"}},
        {"tool_calls": [{"name": "bash", "input": {"command": "echo looked | tee -a log"}}]},
        {"object": {"text": HOSTILE}, "usage": {"input": 1000, "output": 200}},
    ],
}


def new_id(name):
    return f"{name}-{uuid.uuid4().hex[:8]}"


def git(iterion, *arguments, cwd=None):
    result = iterion.spawn(["git", *arguments], cwd=cwd).result()
    assert result.code == 0, result
    return result.stdout.strip()


def make_repository(iterion):
    for command in ("init -q", "add -A", "commit -qm first"):
        git(iterion, *command.split())
