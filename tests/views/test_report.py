import os
import re
import shutil
from dataclasses import replace

import lightgbm
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright
from sklearn.linear_model import Ridge

import varimp
from tests.support import plain_table
from varimp.analysis.explain import explain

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


@pytest.fixture(scope="module")
def results(analysis, tmp_path_factory):
    """One of each kind that has a page, with names that are hostile, long and wide."""
    X, y = plain_table(n_rows=900, n_classes=3)
    levels = np.array([HOSTILE, "W" * 50, "日本語の長い名前" * 4, *map(str, range(9))])
    X = X.assign(
        level=pd.Categorical(levels[np.digitize(X["c"], np.linspace(-1.5, 1.5, 11))]), big=1e7 * X["b"]
    )
    X = X.rename(columns={"a": "number_of_days_since_the_last_contact_with_support_desk"}).drop(columns="c")
    money = 1e6 * X.iloc[:, 0] * (X["level"] == "3") + X["big"] / 10
    model, folder = (
        lightgbm.LGBMRegressor(n_estimators=20, verbose=-1).fit(X, money),
        tmp_path_factory.mktemp("m"),
    )
    model.booster_.save_model(folder / "model.txt")
    before = varimp.permutation(model, X, money)
    return {
        "analysis": analysis,
        "classes": varimp.analyze(X.assign(y=levels[y]), "y", segments=X["b"] > 0),
        "effects": varimp.effects(model, X, pairs=[(X.columns[0], "level"), ("level", "big")]),
        "explain": explain(folder / "model.txt", X.assign(y=money), "y"),
        "importance": before,
        "diff": varimp.difference(before, varimp.permutation(model, X, X["big"] / 10)),
        "row": varimp.shap(model, X[:1]),
        "select": varimp.select(Ridge(), *plain_table()),
    }


def opened(browser, result, path, **options):
    result.save(path)
    page, trouble = browser.new_page(**options), []
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.goto(path.as_uri())
    return page, trouble


CUT_OR_OVERLAPPING = """() => {
  const faults = [];
  for (const box of document.querySelectorAll(".scroll"))
    if (box.scrollWidth > box.clientWidth && innerWidth < 600) faults.push("table");
  for (const figure of document.querySelectorAll("figure")) {
    const frame = figure.getBoundingClientRect();
    const boxes = [...figure.querySelectorAll("text")]
      .map((text) => [text.textContent, text.getBoundingClientRect()]);
    boxes.forEach(([text, a], place) => {
      if (a.left < frame.left - 3 || a.right > frame.right + 3) faults.push(`cut: ${text}`);
      for (const [other, b] of boxes.slice(0, place))
        if (a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 5 && b.top < a.bottom - 5)
          faults.push(`${text} on ${other}`);
    });
  }
  return faults;
}"""


@pytest.mark.parametrize(("width", "theme"), [(390, "dark"), (390, "light"), (1200, "dark"), (1200, "light")])
def test_every_page_fits_and_works_offline(results, browser, width, theme, tmp_path):
    for name, result in results.items():
        options = {"viewport": {"width": width, "height": 800}, "color_scheme": theme}
        page, trouble = opened(browser, result, tmp_path / "page.html", **options)
        page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        assert page.evaluate(CUT_OR_OVERLAPPING) == [], name
        assert (
            page.locator("figure").count() == page.locator("figure > svg[role=img][aria-label]").count() > 0
        )
        ink = page.evaluate("getComputedStyle(document.querySelector('svg text')).fill")
        assert ink == ("rgb(255, 255, 255)" if theme == "dark" else "rgb(0, 0, 0)")
        assert (trouble, page.locator("img").count()) == ([], 0), name
        page.close()


def test_the_first_screen_has_the_answer_and_a_name_stays_beside_its_verdict(analysis, browser, tmp_path):
    page, _ = opened(browser, analysis, tmp_path / "page.html", viewport={"width": 390, "height": 844})
    assert HOSTILE in page.locator(".lead").inner_text()
    assert re.match(
        rf"High {re.escape(HOSTILE)} raises the chance of y by \d+ points \(",
        page.locator(".point").first.inner_text(),
    )
    chart = page.locator("figure").first.bounding_box()
    assert chart["y"] + chart["height"] < 844
    page.get_by_text("Every column", exact=True).click()
    name, verdict = (cell.bounding_box() for cell in page.locator("details[open] tbody td").all()[:2])
    assert name["y"] == verdict["y"]
    assert verdict["x"] + verdict["width"] <= 390


def test_tables_sort_on_true_values_and_filter_by_keyboard(browser, tmp_path):
    values = np.array([1000.0, 0.0002, 0.0003, 0.0001, -5, 20, 3, 4])
    result = varimp.Importance.of("gain", tuple(f"my col{n}" for n in range(8)), values)
    page, _ = opened(browser, result, tmp_path / "page.html")
    names, ranked = page.locator("tbody tr:visible td:first-child"), result.to_frame().index.tolist()
    page.get_by_role("button", name="column").click()
    assert names.all_inner_texts() == list(result)
    page.keyboard.press("Tab")
    for expected in (ranked, ranked[::-1]):
        page.keyboard.press("Enter")
        assert names.all_inner_texts() == expected
    page.get_by_role("searchbox").fill("  MY   col3 ")
    assert (names.all_inner_texts(), page.get_by_role("status").inner_text()) == (
        ["my col3"],
        "1 of 8 rows match",
    )
    result.save(tmp_path / "other.html")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    expect(names).to_have_count(1 if page.get_by_role("searchbox").input_value() else 8)


def test_printing_opens_what_is_folded(analysis, browser, tmp_path):
    page, _ = opened(browser, analysis, tmp_path / "page.html")
    page.evaluate(
        "addEventListener('beforeprint', () => (window.shut = "
        "document.querySelectorAll('details:not([open])').length))"
    )
    assert page.pdf().startswith(b"%PDF")
    assert (page.evaluate("window.shut"), page.locator("details[open]").count()) == (0, 0)


def test_a_report_gives_no_row_away(tmp_path):
    X, y = plain_table()
    X["who"] = np.where(X["a"] > 0, "many", "more")
    X.loc[:3, "who"], X.loc[0, "a"] = "Rare Name", 987654.0
    result = varimp.analyze(X.assign(y=y), "y")
    for ending in ("html", "json"):
        result.save(path := tmp_path / f"report.{ending}")
        assert not re.search("Rare Name|987,?654", path.read_text(encoding="utf-8"))
    assert not X["a"].isin(result.effects["a"]["value"]).any()


def test_classes_and_segments_are_on_the_page(results, browser, tmp_path):
    page, _ = opened(browser, results["classes"], tmp_path / "page.html")
    titles = page.locator("h2, h3").all_inner_texts()
    assert {"By segment", *map(str, results["classes"].ranking.by_class)} <= set(titles)


def test_an_interval_above_zero_is_never_called_no_evidence(analysis):
    reports = [replace(one, verdict="no evidence") for one in analysis.columns]
    lines = repr(replace(analysis, columns=tuple(reports))).splitlines()
    assert next(line for line in lines if line.startswith("twin ")).endswith("borderline")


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
        part.strip().startswith((".varimp", "@media", "@container"))
        for selector in selectors
        for part in selector.split(",")
    )
    assert "<script" not in html
    assert '<svg role="img"' in html


def test_a_file_lists_every_column_and_a_screen_the_top(tmp_path):
    result = varimp.Importance.of("gain", tuple(f"c{n}" for n in range(500)), np.arange(500.0))
    result.save(tmp_path / "wide.html")
    assert (tmp_path / "wide.html").read_text().count("<tr>") == 501
    assert "470 more columns" in repr(result)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_every_plot_draws_on_the_given_axes(analysis, results):
    selection = varimp.select(Ridge(), *plain_table())
    per_fold = varimp.permutation(Ridge(), *plain_table(), cv=3)
    plots = [(analysis, {"kind": kind}) for kind in ("ranking", "methods", "dependence")]
    plots += [(analysis.comparison, {"shifts": "impurity"}), (per_fold, {"kind": "spread"}), (selection, {})]
    plots += [(result, {}) for result in results.values()]
    plots += [(results["effects"], {"feature": name}) for name in ("level", "big", ("level", "big"))]
    for result, options in plots:
        figure, ax = plt.subplots()
        assert result.plot(ax, **options) is ax
        assert ax.has_data()
        figure.canvas.draw()
        plt.close(figure)
    assert [bar.get_width() for bar in per_fold.plot().patches] == pytest.approx(
        sorted(per_fold.values, reverse=True)
    )
