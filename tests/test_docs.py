"""Every example in the README and the manual runs."""

import re
import shlex
from pathlib import Path

import pytest
from distributed import LocalCluster
from typer.testing import CliRunner
from xgboost import XGBClassifier

from varimp.cli import app
from varimp.cli.demo import TARGET, customers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@each_page
def test_python_examples_run(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)
        assert capsys.readouterr().out


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files that the examples name."""
    folder = tmp_path_factory.mktemp("examples")
    table = customers(300).drop(columns="postcode")
    for name in ("customers", "test"):
        table.to_csv(folder / f"{name}.csv", index=False)
    table.to_excel(folder / "customers.xlsx", index=False)
    (folder / "rows").mkdir()
    table.to_parquet(folder / "rows" / "part.0.parquet")
    model = XGBClassifier(n_estimators=5).fit(table.select_dtypes("number"), table[TARGET] == "yes")
    model.get_booster().save_model(folder / "model.json")
    return folder


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address


@each_page
def test_commands_run(page, folder, scheduler, monkeypatch):
    monkeypatch.chdir(folder)
    for line in "".join(blocks(page, "sh")).replace("tcp://scheduler:8786", scheduler).splitlines():
        if line.startswith("varimp "):
            result = CliRunner().invoke(app, shlex.split(line, comments=True)[1:])
            assert (result.exit_code, "column" in result.stdout) == (0, True), f"{line}: {result.output}"


def test_the_readmes_links_lead_somewhere():
    links = re.findall(r"\]\(([\w./-]+)[#)]", PAGES[0].read_text(encoding="utf-8"))
    assert links
    assert [link for link in links if not (ROOT / link).exists()] == []
