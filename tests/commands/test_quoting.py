"""Values stay data in every context, checked against the real interpreters."""

import json
import random
import shutil

import pytest
from iterion_temporal.activities.commands.handler import run_command
from iterion_temporal.activities.commands.script_syntax import JavaScriptScan, PythonScan
from iterion_temporal.activities.commands.shell_syntax import HOLE, ShellScan

from iterion_temporal.errors import NodeError
from iterion_temporal.lang.ir import Var

FRAGMENTS = [
    *"'\"`\\$\n \t;#(){}*!&|é\u2028😀\ra", "%s", "$(touch hit)", "`touch hit`", "; touch hit; ",
    "\nEOF\ntouch hit\n", "'" * 3, '"' * 3, "*/", "${HOME}", "{{input.x}}", "\\'", "\\x41",
    "'+open('hit','w').name+'",
]  # fmt: skip
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")


def values(count):
    chance = random.Random(7)
    mixed = ["".join(chance.choices(FRAGMENTS, k=chance.randint(1, 7))) for _ in range(count)]
    return ["plain", "", "".join(FRAGMENTS), *mixed]


def same(value):
    return value


def word(value):
    return "'" + value.replace("'", "'\\''") + "'"


def as_json(value):
    return json.dumps(value, ensure_ascii=False)


def line(show, start=""):
    return lambda value: start + show(value) + "\n"


# Text that prints a value, and what it should print in a command and in a script.
SHELL = [
    ("printf %s @", same, same),
    ("v=@; printf %s \"$v\"", same, same),
    ("printf %s '@'", same, as_json),
    ('printf %s "@"', word, same),
    ('printf %s "$@"', lambda v: "$" + word(v), lambda v: "$" + v),
    ('printf %s "\\@"', lambda v: "\\" + word(v), lambda v: "\\" + v),
    ('v=$(printf %s. @); printf %s "${v%.}"', same, same),
    ('v="`printf %s. @`"; printf %s "${v%.}"', same, same),
    ('v="$(case a in a) printf %s. @;; esac)"; printf %s "${v%.}"', same, same),
    ("# it's @\nprintf %s @ # \"@", same, same),
    ("cat <<EOF\n@\nEOF", line(word), line(as_json)),
    ("cat <<'EOF'\n`$a\\ @\nEOF", line(word, "`$a\\ "), line(as_json, "`$a\\ ")),
    ("cat <<-\\A; cat <<B\n\t'\n\tA\n@\nB", line(word, "'\n"), line(as_json, "'\n")),
    ("printf %s ${none-@}", same, same),
    ('printf %s "${none-@}"', word, same),
    ('v=@.; printf %s "${v#@}"', lambda v: ".", lambda v: "."),
    ("printf %s $((1 << 2))@", lambda v: "4" + v, lambda v: "4" + v),
    ("sh -c 'printf %s @'", same, same),
    ('sh -c "printf %s @"', same, same),
    ("env bash -ec 'printf %s \"@\"'", same, same),
    ("sh -c \"printf %s '@'\"", same, same),
    ("sh -c \"sh -c 'printf %s @'\"", same, same),
    ("sh -c 'printf %s \"$1\"' sh @", same, same),
    ("eval printf %s @", same, same),
    ('eval "printf %s @"', same, same),
    ("(trap 'printf %s @' EXIT)", same, same),
    ("sh <<'EOF'\nprintf %s @\nEOF", same, same),
    ("cat <<'EOF' | tee /dev/null |\nprintf %s @\nEOF\nnice sh", same, same),
    ("sh -c -e \"$(cat <<'EOF'\nprintf %s @\nEOF\n)\"", same, same),
    ("eval \"$(printf %s @ | wc -c >/dev/null)\"; printf %s @", same, same),
    ("printf %s @. | grep -cv python >/dev/null; printf %s @", same, same),
]  # fmt: skip
BASH = [
    ("printf %s $'\\t@\\t'", lambda v: f"\t{v}\t", lambda v: f"\t{as_json(v)}\t"),
    ("cat <<< @", line(same), line(same)),
    ("cat <(printf %s @)", same, same),
    (". <(cat <<< 'printf %s @')", same, same),
    ("bash -s <(printf %s @) <<< 'cat $1'", same, same),
    ("while read -r v; do :; done < <(echo @); printf %s @", same, same),
    ("$BASH -c 'printf %s @'", same, same),
    ("a=(@); [[ ${a[0]} == @ ]] && printf %s \"${a[0]}\"", same, same),
    ("f() { printf %s @; }; export -f f; bash -c f", same, same),
]  # fmt: skip


def with_reference(text):
    return text.replace("@", "{{input.x}}")


@pytest.mark.parametrize("language", ["command", "bash", "sh"])
async def test_shell_gets_the_exact_value_in_every_context(bench, language):
    cases = SHELL + (BASH if language != "sh" else [])
    text = with_reference("\n".join(f"exec >out{n}\n{case[0]}" for n, case in enumerate(cases)))
    node = {"command": text} if language == "command" else {"script": text, "language": language}
    for value in values(8):
        await bench.run(value, **node)
        for number, (source, in_command, in_script) in enumerate(cases):
            expected = (in_command if language == "command" else in_script)(value)
            assert (bench.work / f"out{number}").read_bytes().decode() == expected, source
        assert not (bench.work / "hit").exists()


PYTHON = [
    ("@", same), ('"@"', same), ("'@'", as_json), ('"""\n@"""', lambda v: "\n" + v),
    ("'''@'''", as_json), ('r"\\d@\\d"', lambda v: f"\\d{v}\\d"), ("r'''@'''", as_json),
    ('b"@".decode()', same), ('rb"@".decode()', same), ('f"{1}@{2:>1}"', lambda v: f"1{v}2"),
    ('f"{ @ }"', same), ("rf'{ [ @ ][0] }'", same), ('"\\@"', lambda v: "\\" + v),
    ("(# it's @\n@)", same), ("'#' + @", lambda v: "#" + v),
]  # fmt: skip
JAVASCRIPT = [
    ("@", same), ('"@"', same), ("'@'", as_json), ("`@`", as_json), ("String.raw`@`", as_json),
    ("`${ @ }`", same), ("`${ {a: `${ @ }`}.a }`", same), ("/* it's @ */ @", same),
    ("// \"@\n@", same), ("/['\"]/.test('') || @", same), ("(4 / 2) + '/' + @", lambda v: "2/" + v),
    ("/^@$/.test(JSON.stringify(@))", lambda v: True),
]  # fmt: skip


@pytest.mark.parametrize(
    ("language", "cases", "frame"),
    [
        ("python", PYTHON, "import json\nprint(json.dumps(dict(all=[%s])))"),
        pytest.param(
            "node", JAVASCRIPT, "console.log(JSON.stringify({all: [%s]}))", marks=needs_node
        ),
    ],
)
async def test_script_gets_the_exact_value_in_every_context(bench, language, cases, frame):
    script = with_reference(frame % ",\n".join(source for source, _ in cases))
    for value in [*values(8), "nul \0 byte"]:
        output = await bench.run(value, script=script, language=language)
        assert output["all"] == [expected(value) for _, expected in cases]


@pytest.mark.parametrize(
    "command",
    [
        'python3 -c "import json; print(json.dumps(dict(v=@)))"',
        "python3 -c 'import json; print(json.dumps(dict(v=\"@\")))'",
        "python3 - <<'PY'\nimport json\nprint(json.dumps(dict(v=@)))\nPY",
        "cat <<PY | python3\nimport json\nprint(json.dumps(dict(v=@)))\nPY",
        "python3 -c \"$(cat <<'PY'\nimport json\nprint(json.dumps(dict(v=@)))\nPY\n)\"",
        "X=@ python3 -c 'import json, os; print(json.dumps(dict(v=os.environ[\"X\"])))'",
        pytest.param('node -e "console.log(JSON.stringify({v: @ }))"', marks=needs_node),
    ],
)
async def test_program_inside_a_command_gets_the_exact_value(bench, command):
    for value in values(1):
        assert await bench.run(value, command=with_reference(command)) == {"v": value}


async def test_harmless_values_give_what_plain_pasting_gives(bench):
    text = "\n".join(source for source, *_ in SHELL if "\\@" not in source and "$@" not in source)
    for value in ("word", "a/b-1.txt"):
        pasted = await bench.result(command=text.replace("@", f"'{value}'"))
        assert await bench.result(value, command=with_reference(text)) == pasted


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (["a b", 2, True], "[a b][2][true]"),
        ([], "[]"),
        (None, "[]"),
        (1234567.0, "[1234567]"),
        ({"b": [1], "a": "é"}, '[{"a":"é","b":[1]}]'),
        ([[1], 2], "[[[1],2]]"),
    ],
)
async def test_words_of_a_value(bench, value, words):
    assert await bench.result(value, command="printf '[%s]' {{input.x}}") == words


async def test_list_in_an_assignment_runs_nothing(bench):
    command = 'v={{input.x}}; echo "$v"'
    assert await bench.result(["a", "touch", "hit"], command=command) == "a touch hit"


@pytest.mark.parametrize(("dsl", "words"), [(1, "<a><b>"), (2, '<["a","b"]>')])
async def test_declared_json_is_one_word_under_dsl_2(bench, dsl, words):
    bench.program = {"dsl": dsl, "vars": {"v": Var(type="json")}}
    context = bench.context({"vars": {"v": ["a", "b"]}}, command="printf '<%s>' {{vars.v}}")
    assert (await run_command(context, context.step.work)).output == {"result": words}


@pytest.mark.parametrize("language", ["python", pytest.param("node", marks=needs_node)])
async def test_scripts_get_typed_values(bench, language):
    script = {
        "python": "import json; print(json.dumps({'v': {{input.x}}, 'no': {{input.no}} }))",
        "node": "console.log(JSON.stringify({v: {{input.x}}, no: {{input.no}} }))",
    }[language]
    for value in (True, -1.5, {"__proto__": [None, False, "'"]}):
        assert await bench.run(value, script=script, language=language) == {"v": value, "no": None}


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("echo $(( @ + 1 ))", "3"),
        ("(( @ > 1 )) && echo more", "more"),
        ("s=abcd; echo ${s:@}", "cd"),
        ("a=(x y z); echo ${a[@]}", "z"),
        ("[[ @ -eq 2 ]] && echo two", "two"),
        ("n=@; echo $((n * 2))", "4"),
        ("let n=@+1; echo $n", "3"),
    ],
)
async def test_arithmetic_takes_numbers_and_refuses_commands(bench, command, result):
    assert await bench.result(2, command=with_reference(command)) == result
    with pytest.raises(NodeError, match=r"input\.x"):
        await bench.run("a[$(touch hit)]", command=with_reference(command))
    assert not (bench.work / "hit").exists()


async def test_what_cannot_be_quoted_is_refused(bench):
    texts = [
        "sh -c 'cat <<EOF\n@\nEOF'",
        'printf "echo @" | sh',
        "printf 'echo %s' @ | sh",
        "echo echo @ 2>/dev/null |& bash /dev/stdin",
        "{ echo echo @; } | sh",
        "(echo echo @) | sh",
        "for i in 1; do echo echo @; done | sh",
        'eval "$(echo echo @)"',
        'bash -c "echo $(basename @)"',
        "bash <<EOF\necho `echo @`\nEOF",
        "bash <(echo echo @)",
        "bash < <(echo echo @)",
    ]
    for nested in map(with_reference, texts):
        assert await bench.result("two words", command=nested) == "two words"
        with pytest.raises(NodeError, match="cannot be quoted safely"):
            await bench.run("\\047\nEOF\ntouch hit", command=nested)
    with pytest.raises(NodeError, match="NUL"):
        await bench.run("a\0b", command="echo {{input.x}}")


@pytest.mark.parametrize("scan", [ShellScan, PythonScan, JavaScriptScan])
def test_every_hole_is_found_in_any_text(scan):
    chance = random.Random(7)
    tokens = [
        *"'\"`\\$(){}[]#/<\n a:",
        HOLE,
        HOLE,
        "<<E",
        "<<'E'",
        "\nE\n",
        "$((",
        "${",
        "f'",
        "/*",
    ]
    for _ in range(3000):
        text = "".join(chance.choices(tokens, k=chance.randint(1, 14)))
        found = scan(text).places if scan is ShellScan else scan(text).spots
        assert len(found) == text.count(HOLE), repr(text)


async def test_author_can_ask_to_run_a_value(bench):
    for command in ("{{!input.x}}", "bash -c {{input.x}}", "printf %s {{input.x}} | sh"):
        assert await bench.result("echo a; echo b", command=command) == "a\nb"


async def test_variables_expand_first_and_only_in_the_authors_text(bench):
    bench.env |= {"SET": "{{input.x}}", "EMPTY": ""}
    command = (
        "own=1; echo '${SET}|${EMPTY:-d}|${NO:-d}|${NO}' ${own} ${NO:-{{input.x}}} {{input.x}}"
    )
    assert await bench.result("${SET}", command=command) == "{{input.x}}||d|${NO} 1 ${SET} ${SET}"
    assert await bench.result(command="echo '${SET}'", expand_env=False) == "${SET}"


async def test_large_value_reaches_builtins_and_scripts(bench):
    value = "it's 20 bytes long.\n" * 1_000_000
    assert await bench.result(value, command="printf %s {{input.x}} | wc -c") == "20000000"
    assert (
        await bench.result(value, script="print(len({{input.x}}))", language="python") == "20000000"
    )
    with pytest.raises(NodeError, match="Pipe a larger value"):
        await bench.run(value[:3_000_000], command="env true {{input.x}}")
