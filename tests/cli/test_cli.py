import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import varimp
from tests.support import plain_table
from tests.zoo import fitted, table_for
from varimp.cli import app


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    X, y = plain_table(n_classes=2)
    X.assign(row=range(len(X)), bought=y).to_csv(tmp_path / "shop.csv", index=False)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "latin.csv").write_bytes("a,é\n1,2\n".encode("latin-1"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def test_analyze_prints_one_screen_in_order_and_saves():
    printed = run("analyze shop.csv --target bought -o out.csv -o out.json").stdout
    places = [
        printed.index(part)
        for part in ("for guessing", "By class", "refit loses", "Set aside: row", "Kendall")
    ]
    assert places == sorted(places)
    assert len(printed.splitlines()) <= 30
    saved = pd.read_csv("out.csv")
    assert saved.columns[:6].tolist() == [
        "feature",
        "verdict",
        "share",
        "drop_column",
        "permutation",
        "split_count",
    ]
    assert saved["feature"].tolist() == ["a", "b", "c", "row"]
    assert varimp.load("out.json").importances == varimp.analyze("shop.csv", "bought").importances


def test_the_demo_finds_its_causes():
    assert run("demo -o demo.json").exit_code == 0
    verdicts = varimp.load("demo.json").verdicts
    assert verdicts["contract"] == verdicts["support_calls"] == "needed"
    assert verdicts["age"] == verdicts["region"] == verdicts["postcode"] == "no evidence"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("analyze shp.csv -t bought", "Did you mean shop.csv?"),
        ("analyze shop.csv -t Bougt", "Did you mean 'bought'?"),
        ("analyze . -t bought", "Can't read"),
        ("analyze empty.csv -t bought", "is empty"),
        ("analyze latin.csv -t a", "UTF-8"),
        ("analyze shop.csv -t bought --metric mse", "for numbers"),
        ("analyze shop.csv -t bought -o shop.csv", "would overwrite"),
        ("analyze shop.csv -t bought -o nowhere/out.csv", "no folder"),
        ("analyze shop.csv -t bought -o out.doc", "End its name"),
        ("discover shop.csv -t bought --fdr 10", "--fdr must be"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(command, message):
    result = run(command)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_help_loads_nothing_heavy():
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "varimp", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in finished.stderr.splitlines()}
    assert "analyze" in finished.stdout
    assert "typer" in imported
    assert not imported & {"numba", "sklearn", "pandas"}


def test_explain_shows_every_kind_of_a_saved_model():
    model = fitted("xgboost")[0]
    model.save_model("model.ubj")
    assert "prediction_change" in run("explain model.ubj -o kinds.csv").stdout
    saved = pd.read_csv("kinds.csv", index_col="feature")
    assert saved.loc["smooth", "mean_cover"] == pytest.approx(
        model.get_booster().get_score(importance_type="cover")["smooth"]
    )
    assert "isn't a model" in run("explain shop.csv").stderr


@pytest.mark.parametrize("name", ["lightgbm, dart", "xgboost, dart", "catboost, one-hot"])
def test_explain_adds_permutation_given_rows(name):
    model, (X, y) = fitted(name)[0], table_for(name, 1)
    getattr(model, "booster_", model).save_model("model.ubj")
    X.iloc[:, ::-1].assign(note="unused", y=y).to_csv("rows.csv", index=False)
    assert "Agreement with permutation" in run("explain model.ubj rows.csv -t y -o out.json").stdout
    saved = varimp.load("out.json").importances["permutation"]
    assert saved.features == tuple(X)
    assert saved.values == pytest.approx(varimp.permutation(model, X, y).values)


def test_select_and_the_options_for_rows():
    # LightGBM's fits to 400 rows vary too much to show that noise costs under 5%.
    assert (
        "safe to drop them: c." in run("select shop.csv -t bought --model lightgbm --tolerance 0.05").stdout
    )
    assert run("select shop.csv -t bought --model lightgbm --tolerance 0.3 -o kept.csv").exit_code == 0
    assert pd.read_csv("kept.csv").query("keep")["feature"].tolist() == ["a", "b"]
    assert (
        "on 3 folds"
        in run("analyze shop.csv -t bought --time row --gap 5 --cv 3 --ignore c --max-trees 40").stdout
    )
    assert (
        "row (groups the rows)" in run("analyze shop.csv -t bought --cv-groups row --model hgb --cv 2").stdout
    )


def test_discover_screens_the_columns_and_saves(folder):
    printed = run("discover shop.csv -t bought --fdr 0.05 -o found.csv -o found.json -o found.html").stdout
    assert "Found 2 of 3 columns, at a false-discovery rate of 5%" in printed
    assert "Set aside: row (identifier" in printed
    assert pd.read_csv("found.csv").query("found")["feature"].tolist() == ["a", "b"]
    assert run("report found.json").stdout == printed
    assert "Found 2 of 3 columns" in (folder / "found.html").read_text()


def test_report_renders_a_saved_result_without_the_data(folder):
    printed = run("analyze shop.csv -t bought --max-trees 40 -o saved.json -o first.html").stdout
    (folder / "shop.csv").unlink()
    assert run("report saved.json -o again.html").stdout == printed
    assert (folder / "again.html").read_bytes() == (folder / "first.html").read_bytes()
