"""What the program holds for each construct."""

from textwrap import dedent

import pytest

from iterion_temporal.lang import ir
from iterion_temporal.lang.compiler import compile_source


def program(text, settings=""):
    text = dedent(text).lstrip("\n")
    if "workflow w" not in text:
        text += f"\nworkflow w:\n  entry: a\n  a -> done\n{settings}"
    compiled = compile_source(text)
    assert compiled.valid, "\n".join(found.render() for found in compiled.errors)
    return compiled.program


@pytest.mark.parametrize(
    ("header", "written", "text"),
    [
        ("", r'"a\n\"b"', r"a\n\"b"),
        ("", '"a \\\nb"', "a \\\nb"),
        ("dsl: 2\n", r'"a\n\"b\\"', 'a\n"b\\'),
        ("## strict-escape: on\n", r'"a\tb"', "a\tb"),
        ("\n" * 30 + "## strict-escape = on\n", r'"a\tb"', "a\tb"),
        ("\n" * 31 + "## strict-escape: on\n", r'"a\tb"', r"a\tb"),
        ("# note\n" * 200 + "dsl: 2\n", r'"a\tb"', "a\tb"),
        ("dsl: 2\n", "`a\\n\n\t# b`", "a\\n\n\t# b"),
        ("", "| # note\n\n    one\n      # two\n  \n    \tthree\n", "one\n  # two\n\n\tthree\n\n"),
    ],
)
def test_strings(header, written, text):
    source = f"{header}tool a:\n  script: {written}\nworkflow w:\n  entry: a\n"
    assert compile_source(source).program.nodes["a"].script == text


@pytest.mark.parametrize(("header", "gap"), [("", "\n"), ("dsl: 2\n", "\n\n")])
def test_prompt_bodies(header, gap):
    source = f'{header}prompt p:\n\n  ## "Title\n   \n    `x  \n\nworkflow w:\n  entry: done'
    assert compile_source(source).program.prompts == {"p": f'## "Title{gap}  `x  '}


def test_a_windows_file_gives_the_same_program_and_hash():
    text = "prompt p:\n  Café\n  deux\nworkflow w:\n  entry: a\ntool a:\n  script: |\n    ls"
    plain, saved = map(compile_source, (text, "\ufeff" + text.replace("\n", "\r\n")))
    assert (saved.program, saved.source_hash) == (plain.program, plain.source_hash)
    assert compile_source(text + "\n").program == plain.program


def test_agents_inherit_the_workflows_settings():
    bot = program("""
        mcp_server one:
          transport: stdio
          command: "one"
        mcp_server two:
          transport: sse
          url: "http://localhost/"
        agent a:
          model: "x/y"
          interaction: none
          interaction_prompt: ghost
          tool_policy: []
        judge b:
          backend: claw
          interaction: human
          permission: DENY
          allow: ["Read"]
          tools: []
          compaction:
            threshold: 0.5
          mcp:
            servers: [two]
            disable: [one]
        human c:
          model: "x/y"
          interaction_model: "x/z"
          output: s
          review_url: "{{unchecked"
        schema s:
          ok: bool
        workflow w:
          entry: a
          interaction: llm
          permission: ask
          allow: ["Bash"]
          deny: ["Write"]
          compaction:
            threshold: 0.9
            preserve_recent: 4
          mcp:
            servers: [one]
          a -> b -> c -> done
    """)
    a, b, c = (bot.nodes[name] for name in "abc")
    assert (a.interaction, a.interaction_prompt, a.tools, a.tool_policy) == ("llm", "", None, None)
    assert a.permissions == ir.Permissions(mode="ask", allow=("Bash",), deny=("Write",))
    assert b.permissions == ir.Permissions(mode="deny", allow=("Read",), deny=("Write",))
    assert (b.interaction, b.tools) == ("human", ())
    assert (a.compaction_threshold, b.compaction_threshold) == (0.9, 0.5)
    assert b.compaction_preserve_recent == 4
    assert (a.mcp_servers, b.mcp_servers) == (("one",), ("two",))
    assert c == ir.Human(name="c", kind="human", interaction="llm", model="x/z", output="s")


def test_lists_in_every_spelling():
    a = program("""
        agent a:
          model: "x/y"
          tools:
            - bash
            - "grep"  # a comment
            - mcp.files.*
          tool_policy: [*]
          deliverables:
          - "out/a.pdf"
          max_tokens: 007
    """).nodes["a"]
    assert (a.tools, a.tool_policy) == (("bash", "grep", "mcp.files.*"), ("*",))
    assert (a.deliverables, a.max_tokens) == (("out/a.pdf",), 7)


def test_tools():
    a = program("""
        tool a:
          script: "print(1)"
          language: py
          env_expansion: none
          idempotent: true parallel_safe: true
          postcondition: "test -f x"
          policy: recover
    """).nodes["a"]
    assert (a.language, a.expand_env, a.idempotent, a.parallel_safe) == (
        "python",
        False,
        True,
        True,
    )
    assert a.recovery == ir.Recovery(max_repair_attempts=1)


def test_edges_and_loops():
    bot = program("""
        dsl: 2
        vars:
          passes: int = 0
          names: string[] = ""
        tool ask:
          command: "echo ok"
        workflow w:
          entry: ask
          ask -> ask when not ok as foreach(3) with { n: 03, ok: true,
              text: "x"
              }
          ask -> ask when "n > 1" as more("vars.passes - 1") guard: off sized_by "vars.passes"
          ask -> ask when a as spin(unbounded 5)
          ask -> ask as foreach post(name in "{{vars.names}}")
          ask -> done else
    """)
    assert bot.edges[0].mapping == (("n", "03"), ("ok", "true"), ("text", "x"))
    assert (bot.edges[0].when_field, bot.edges[0].negated) == ("ok", True)
    assert (bot.edges[1].when_expression, bot.edges[4].is_else) == ("n > 1", True)
    assert bot.loops == {
        "foreach": ir.Loop(cap=3),
        "more": ir.Loop(cap="vars.passes - 1", guard=False, sized_by="vars.passes"),
        "spin": ir.Loop(cap=5, unbounded=True),
        "post": ir.Loop(each="{{vars.names}}"),
    }
    assert [var.default for var in bot.vars.values()] == [0, ""]
    assert (bot.dsl, bot.loop_budget_guard, bot.worktree) == (2, True, "")


def test_each_use_of_a_group_has_its_own_nodes_prompts_and_loops():
    bot = program("""
        prompt brief:
          Probe {{params.host}}, pass {{loop.retry.iteration}}, after {{outputs.ping.text}}
        prompt shared:
          Be brief.
        group probe(host, tries):
          agent ping:
            model: "x/y"
            system: shared
            user: brief
          ping -> ping when "outputs.ping.text == 'outputs.ping'" as retry("{{params.tries}}")
        use probe as eu with { host: "{{run.id}}", tries: 2 }
        use probe as us with { host: "ohio", tries: 3 }
        workflow w:
          entry: eu.ping
          eu.ping -> us.ping -> done
    """)
    eu = bot.nodes["eu.ping"]
    assert bot.prompts[eu.user] == (
        "Probe {{run.id}}, pass {{loop.eu_retry.iteration}}, after {{outputs.eu.ping.text}}"
    )
    assert (eu.system, "brief" in bot.prompts) == ("shared", False)
    assert bot.edges[3].when_expression == "outputs.us.ping.text == 'outputs.ping'"
    assert {name: loop.cap for name, loop in bot.loops.items()} == {
        "eu_retry": "2",
        "us_retry": "3",
    }


def test_equal_inline_prompts_share_a_name():
    bot = program('agent a:\n  model: "x/y"\n  system: "Same"\n  user: `Same`')
    assert bot.nodes["a"].system == bot.nodes["a"].user
    assert bot.prompts == {bot.nodes["a"].user: "Same"}


def test_tournament():
    bot = program("""
        tournament a:
          model: "x/y"
          criterion: "Best?"
          contested_margin: 0
          max_retries: 0
          swap_mode: all
          generate:
            prompt: "Ideas"
            count: 4
    """)
    a = bot.nodes["a"]
    assert (a.contested_margin, a.max_retries, a.swap_mode) == (0, 0, "all")
    assert (a.generate_prompt, a.generate_count, a.timeout_seconds) == ("Ideas", 4, 120)
    assert ir.Field(name="decided", type="bool") in bot.schemas[a.output]


def test_sandbox_lists_what_only_a_container_could_do():
    block = """
  sandbox:
    image: "x"
    env: { A: one }
    network:
      mode: allowlist
"""
    assert program('tool a:\n  command: "echo a"', block).sandbox == ir.Sandbox(
        mode="inline", demands=("image", "network"), env={"A": "one"}
    )


def test_unsupported_features_are_listed():
    bot = program("""
        supervisor boss:
          monitors: ["cost_gt=5"]
        agent a:
          backend: pi
          rtk: off
          codemode:
            max_calls: 3
          capabilities: [board.read]
          fallbacks:
            other:
              backend: kimi
        tool b:
          action: vendor.thing.verb
          timeout: 1m30s
          params:
            "x-id": "{{run.id}}"
            count: 3
        subbot c:
          source: "bot://pack/name"
        workflow w:
          entry: a
          repo_devbox: off
          workspace_checkpoint: on
          a -> b -> c -> done
    """)
    assert bot.ignored == (
        "supervisor 'boss'",
        "'workspace_checkpoint' on workflow 'w'",
        "'codemode' on agent 'a'",
        "'capabilities' on agent 'a'",
        "the fallback to 'kimi' on agent 'a'",
    )
    assert bot.refused == (
        "the backend 'pi' on agent 'a'",
        "'action' on tool 'b'",
        "the shared bundle 'bot://pack/name' on subbot 'c'",
    )
    assert bot.nodes["a"].fallbacks == ()


def test_a_comment_may_follow_a_prompts_colon_under_the_newer_profile():
    text = "dsl: 2\nprompt p: # why\n  # Title\n  Text\nworkflow w:\n  entry: done"
    assert compile_source(text).program.prompts["p"] == "# Title\nText"
