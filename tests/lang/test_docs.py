"""The examples in the docs compile, and the docs name every part of the grammar.

A ```bot block with a workflow is compiled as it stands. One without is a fragment, of which only
the syntax is checked: declarations, or else edges. A block whose first line is a comment such as
`# lib/steps.bot` is also saved under that name, for the other examples of its page.
"""

import re
import textwrap
from pathlib import Path

import pytest

from iterion_temporal.lang.compiler import compile_source
from iterion_temporal.lang.expressions import FUNCTIONS
from iterion_temporal.lang.grammar import CLAUSES, DECLARATIONS, SECTIONS, STATEMENTS
from iterion_temporal.lang.lints import with_lints

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
REFERENCE = ("language.md", "flow.md", "expressions.md")


def examples(page):
    return re.findall(r"(?ms)^```bot\n(.*?)^```", PAGES[page])


@pytest.mark.parametrize("page", sorted(filter(examples, PAGES)))
def test_examples_compile(page, tmp_path):
    for text in examples(page):
        if name := re.match(r"# (\S+\.bot)\n", text):
            (tmp_path / name[1]).parent.mkdir(exist_ok=True)
            (tmp_path / name[1]).write_text(text)
    for text in examples(page):
        whole = re.search(r"(?m)^workflow ", text)
        if re.match(r"\s*[\w.]+ ->", text):
            text = "workflow w:\n" + textwrap.indent(text, "  ")
        found = with_lints(compile_source(text, tmp_path / "example.bot"))
        faults = [d for d in found if d.code != "C144" and (whole or d.code.startswith("E"))]
        assert not faults, "\n".join(d.render() for d in faults)


def names_in(rules):
    for name, rule in rules.items():
        yield name
        bodies = [rule.body]
        for body in bodies:
            if body:
                yield from names_in(body.properties)
                bodies.append(body.entries and body.entries.body)


def test_the_reference_names_every_declaration_property_and_function():
    text = "".join(PAGES[page] for page in (*REFERENCE, "tournament.md"))
    code = re.findall(r"(?s)```.*?```|`[^`\n]+`", text)
    tables = (DECLARATIONS, SECTIONS, STATEMENTS, CLAUSES)
    wanted = {*FUNCTIONS, *(name for table in tables for name in names_in(table))}
    assert len(wanted) > 150
    assert wanted - set(re.findall(r"\w+", " ".join(code))) == set()


@pytest.mark.parametrize("page", [*REFERENCE, "diagnostics.md", "editors.md"])
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w-]+\.md)?(?:#([\w-]+))?\)", PAGES[page]):
        headings = re.findall(r"(?m)^#+ (.*)", PAGES[name or page])
        anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
        assert anchor in ("", *anchors), f"{name}#{anchor}"
