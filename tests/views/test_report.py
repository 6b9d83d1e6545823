import os
import re
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from sklearn.linear_model import Ridge

import varimp
from tests.support import plain_table

HOSTILE = "<img src=//x.invalid/a onerror=alert(1)> | **b** [c](d) $e$ 名前"


@pytest.fixture(scope="module")
def analysis():
    X, y = plain_table(n_classes=2)
    return varimp.analyze(X.assign(twin=X["b"], y=y).rename(columns={"a": HOSTILE}), "y", max_trees=100)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None and not os.environ.get("CI"):
        pytest.skip("there is no Chromium on PATH")
    assert path, "CI must have Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def test_the_report_works_offline_in_a_browser(analysis, browser, tmp_path):
    analysis.save(path := tmp_path / "report.html")
    page = browser.new_page(viewport={"width": 375, "height": 700})
    requests = []
    errors = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.goto(path.as_uri())
    assert page.locator("p").first.inner_text().startswith(f"What carries the signal for y: {HOSTILE}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    table = page.locator("table").first
    names = table.locator("tbody tr:visible td:first-child")
    ranked = analysis.to_frame().index.tolist()
    assert names.all_inner_texts() == ranked
    table.get_by_role("button", name="share").click()
    assert names.all_inner_texts()[-1] == ranked[0]
    page.get_by_role("searchbox").first.fill("TWIN")
    assert names.all_inner_texts() == ["twin"]
    assert (requests, errors) == ([path.as_uri()], [])


def test_markdown_shows_names_as_text(analysis, tmp_path):
    analysis.save(tmp_path / "report.md")
    html = (
        MarkdownIt("commonmark").enable("table").render((tmp_path / "report.md").read_text(encoding="utf-8"))
    )
    assert f"<td>{HOSTILE.replace('<', '&lt;').replace('>', '&gt;')}</td>" in html
    assert not re.search("<(img|a|strong)", html)


def test_a_notebook_gets_only_confined_styles(analysis):
    html = analysis._repr_html_()
    selectors = re.findall(r"([^{}]+)\{", re.search("<style>(.*)</style>", html, re.DOTALL)[1])
    assert all(
        part.strip().startswith((".varimp", "@media"))
        for selector in selectors
        for part in selector.split(",")
    )
    assert "<script" not in html


def test_a_file_lists_every_column_and_a_screen_the_top(tmp_path):
    result = varimp.Importance.of("gain", tuple(f"c{n}" for n in range(500)), np.arange(500.0))
    result.save(tmp_path / "wide.html")
    assert (tmp_path / "wide.html").read_text().count("<tr>") == 501
    assert "470 more columns" in repr(result)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_every_plot_draws_on_the_given_axes(analysis):
    selection = varimp.select(Ridge(), *plain_table())
    per_fold = varimp.permutation(Ridge(), *plain_table(), cv=3)
    plots = [(analysis, {"kind": kind}) for kind in ("ranking", "methods", "dependence")]
    plots += [(analysis.comparison, {"shifts": "impurity"}), (per_fold, {"kind": "spread"}), (selection, {})]
    for result, options in plots:
        figure, ax = plt.subplots()
        assert result.plot(ax, **options) is ax
        assert ax.has_data()
        figure.canvas.draw()
        plt.close(figure)
    assert [bar.get_width() for bar in per_fold.plot().patches] == pytest.approx(
        sorted(per_fold.values, reverse=True)
    )
