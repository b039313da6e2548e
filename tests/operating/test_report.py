from pathlib import Path

import pytest


def test_the_numbers_add_up_per_node(failed):
    report = failed.json("report")
    metrics, nodes = report["metrics"], {node["node_id"]: node for node in report["nodes"]}
    assert (metrics["model_calls"], metrics["total_tokens"], metrics["loop_edges"]) == (5, 1260, 1)
    assert (nodes["write"]["visits"], nodes["write"]["tokens"]) == (2, 1230)
    assert sum(n["cost_usd"] for n in nodes.values()) == pytest.approx(metrics["total_cost_usd"])
    assert metrics["total_cost_usd"] > 0 and "file" not in report


def test_markdown_keeps_text_as_text(failed):
    from markdown_it import MarkdownIt

    path = failed("report").stdout.removeprefix("Report written to ").strip()
    html = MarkdownIt().enable("table").render(Path(path).read_text())
    for heading in ("Summary", "Cost per node", "Artifacts", "Timeline", "Step 3: write (agent)"):
        assert f"{heading}</h" in html
    assert "&lt;script&gt;" in html and "| **bold**" in html
    assert not any(tag in html for tag in ("<script", "<img", "<a ", "<strong"))


def test_the_page_stands_alone_and_shows_the_path_taken(failed, browser, tmp_path):
    failed("report", "--output", tmp_path / "report.html")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert len(requests) == 1 and page.locator("script, img, a").count() == 0

    def nodes(status):
        return set(page.locator(f".node.{status} text:not(.kind)").all_text_contents())

    assert nodes("failed") == {"publish"} and nodes("idle") == {"done", "fail"}
    assert (page.locator(".edge.taken").count(), page.locator(".edge.idle").count()) == (8, 2)
    assert page.locator(".timeline i").count() == 9
    assert "<img src=x> | offline" in page.locator(".cause").inner_text()
    assert page.locator("table tr").nth(1).inner_text().startswith("write")
