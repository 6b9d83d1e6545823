"""A file's cells are read as the saved model knows them."""

import numpy as np
import pandas as pd
import pytest

import varimp
from tests.support import hide_libraries, plain_table
from tests.zoo import cat_c, cat_r, light_c, light_r, xg_r
from varimp import InputError
from varimp.analysis.explain import explain

LEVELS = {
    "spaces": [" p", "p", "q "],
    "flag words": ["true", "false", "TRUE"],
    "number words": ["1.0", "2.0", "02"],
    "date words": ["2024-01-01", "2024-01-02", "2024-02-01"],
    "missing words": ["NA", "None", "Zürich"],
    "whole numbers": [7, 3, 10],
    "flags": [True, False],
    "floats": [0.5, 1.0, 2.0],
    "dates": list(pd.date_range("2024-01-01", periods=3)),
}
REFUSED = {"xgboost": {"flags", "floats", "dates"}, "catboost": {"floats", "dates"}, "lightgbm": {"dates"}}


@pytest.fixture(autouse=True)
def trusted_files(monkeypatch):
    for name in REFUSED:
        monkeypatch.setattr(f"varimp.adapters.{name}.try_apart", lambda *_: None)


def saved(library, levels, folder):
    rng = np.random.default_rng(0)
    codes = rng.integers(len(levels), size=300)
    X = pd.DataFrame({"a": rng.normal(size=300), "kind": pd.Categorical.from_codes(codes, levels)})
    y, path = X["a"] + 4 * (codes == 0), folder / "model.json"
    if library == "catboost":
        model = cat_r(cat_features=["kind"], one_hot_max_size=9).fit(X, y)
        model.save_model(str(path))
    else:
        model = (light_r if library == "lightgbm" else xg_r)().fit(X, y)
        getattr(model, "booster_", model).save_model(path)
    return model, path, X.assign(y=y)


@pytest.mark.parametrize(
    ("library", "name"),
    [(library, name) for library in REFUSED for name in LEVELS if name not in REFUSED[library]],
)
def test_a_csv_gives_what_the_frame_does(library, name, tmp_path):
    model, path, rows = saved(library, LEVELS[name], tmp_path)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    found = explain(path, tmp_path / "rows.csv", "y").reference
    expected = varimp.permutation(model, rows[["a", "kind"]], rows["y"])
    assert expected["kind"] > 0.5
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-5)
    assert not any("match none" in note for note in found.notes)


@pytest.mark.parametrize("library", REFUSED)
@pytest.mark.parametrize(("levels", "spelt"), [([7, 3], ["7.0", "3.0"]), (["yes", "no"], [" yes", "no "])])
def test_another_spelling_of_a_level_matches(library, levels, spelt, tmp_path):
    model, path, rows = saved(library, levels, tmp_path)
    rows.assign(kind=rows["kind"].cat.rename_categories(spelt)).to_csv(tmp_path / "rows.csv", index=False)
    expected = varimp.permutation(model, rows[["a", "kind"]], rows["y"])
    assert explain(path, tmp_path / "rows.csv", "y").reference["kind"] == pytest.approx(
        expected["kind"], rel=1e-5
    )


@pytest.mark.parametrize("with_library", [True, False])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_few_strange_cells_are_counted(library, with_library, tmp_path, monkeypatch):
    _, path, rows = saved(library, ["p", "q"], tmp_path)
    if not with_library:
        hide_libraries(monkeypatch)
    rows["kind"] = ["r"] * 9 + ["NA", ""] + rows["kind"].tolist()[11:]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    notes = explain(path, tmp_path / "rows.csv", "y").reference.notes
    assert notes[-1].startswith("9 cells of 'kind', such as 'r', match none")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("library", REFUSED)
def test_a_column_of_strange_cells_is_an_error(library, ending, tmp_path):
    _, path, rows = saved(library, ["p", "q"], tmp_path)
    rows["kind"] = rows["kind"].cat.rename_categories(["north", "south"])
    getattr(rows, f"to_{ending}")(tmp_path / f"rows.{ending}", index=False)
    with pytest.raises(InputError, match=r"'kind'.*none of"):
        explain(path, tmp_path / f"rows.{ending}", "y")


@pytest.mark.parametrize("library", ["lightgbm", "catboost"])
@pytest.mark.parametrize(
    "labels", [["10%", "5%"], [" b", "a"], ["$10", "$5"], ["01/02/2024", "01/03/2023"], [9, 10]]
)
def test_labels_and_a_spaced_header_are_read_as_the_model_saw_them(library, labels, tmp_path):
    X, y = plain_table(n_classes=2)
    X, y = X.set_axis(["a", " b", " c"], axis=1), np.array(labels)[y]
    model = (light_c if library == "lightgbm" else cat_c)().fit(X, y)
    getattr(model, "booster_", model).save_model(str(tmp_path / "model"))
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    found = explain(tmp_path / "model", tmp_path / "rows.csv", "y").reference
    np.testing.assert_allclose(found.values, varimp.permutation(model, X, y).values)
    assert "guessing" not in found.notes[0]


def test_a_model_that_is_worse_than_guessing_says_so_first(tmp_path):
    _, path, rows = saved("lightgbm", ["p", "q"], tmp_path)
    rows.assign(y=-rows["y"]).to_csv(tmp_path / "rows.csv", index=False)
    assert "no better than guessing" in explain(path, tmp_path / "rows.csv", "y").reference.notes[0]


def test_catboosts_levels_match_in_another_case_or_are_counted(tmp_path):
    model, path, rows = saved("catboost", ["UK", "US", "New York"], tmp_path)
    lower = rows["kind"].astype(str).str.lower()
    rows.assign(kind=lower).to_csv(tmp_path / "rows.csv", index=False)
    expected = varimp.permutation(model, rows[["a", "kind"]], rows["y"])
    assert explain(path, tmp_path / "rows.csv", "y").reference["kind"] == pytest.approx(expected["kind"])
    rows.assign(kind=lower.replace({"us": "USA", "new york": "NY"})).to_csv(
        tmp_path / "rows.csv", index=False
    )
    assert "are new to the model" in explain(path, tmp_path / "rows.csv", "y").reference.notes[-1]
