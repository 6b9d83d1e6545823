import lightgbm
import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from typer.testing import CliRunner

import varimp
from tests.support import plain_table
from varimp import InputError
from varimp.cli import app


@pytest.fixture(scope="module")
def booster():
    X, y = plain_table(n_classes=2)
    return lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(X, y), X, y


def test_a_row_keeps_its_signs_and_adds_up(booster):
    model, X, _ = booster
    place = int(X["a"].argmin())
    own = model.predict(X, pred_contrib=True)[place]
    row = varimp.shap(model, X, per_row=True).row(place)
    np.testing.assert_allclose(row.values, own[:-1])
    assert expit(row.prediction) == pytest.approx(model.predict_proba(X)[place, 1])
    assert float(row.to_frame()["value"]["a"]) == pytest.approx(X["a"][place], rel=1e-3)
    assert own[0] < 0
    alone = varimp.shap(model, X.iloc[[place]])
    assert f"{own[0]:.2f}" in repr(alone)
    assert [bar.get_width() for bar in alone.plot().patches] == pytest.approx(
        row.to_frame()["contribution"].tolist()
    )
    assert alone.row(0, positive=0).prediction == pytest.approx(-row.prediction)


@pytest.mark.parametrize("forest", [RandomForestClassifier, varimp.ForestClassifier])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_forests_row_adds_up_to_the_chance_of_any_class(forest, n_classes):
    X, y = plain_table(n_classes=n_classes)
    model = forest(5, min_samples_leaf=9, random_state=0).fit(X, np.array(list("uvw"))[y])
    result, chances = varimp.shap(model, X[:4], per_row=True), model.predict_proba(X[:4])[2]
    assert [result.row(2, label).prediction for label in model.classes_] == pytest.approx(chances, abs=1e-9)
    assert result.row(2, "u").scale == "the chance of u"
    if n_classes > 2:
        assert result.row(2).prediction == pytest.approx(chances.max())


def test_a_saved_result_has_no_cells_and_bad_rows_are_refused(booster, tmp_path):
    model, X, _ = booster
    result = varimp.shap(model, X[:3], per_row=True)
    result.save(tmp_path / "all.json")
    result.row(1).save(tmp_path / "one.json")
    assert varimp.load(tmp_path / "all.json").row(1).cells == ("", "", "")
    assert varimp.load(tmp_path / "one.json") == result.row(1)
    with pytest.raises(InputError, match="count from 0 to 2"):
        result.row(3)
    with pytest.raises(InputError, match="per_row=True"):
        varimp.shap(model, X).row(0)


@pytest.mark.parametrize("target", [[], ["-t", "y"]])
def test_the_command_explains_a_row_of_the_file(booster, target, tmp_path):
    model, X, y = booster
    model.booster_.save_model(tmp_path / "model.txt")
    X.assign(y=np.where(np.arange(len(y)) < 2, None, np.array(["No", "Yes"])[y])).to_csv(
        tmp_path / "rows.csv", index=False
    )
    files = [str(tmp_path / name) for name in ("model.txt", "rows.csv", "row.json")]
    done = CliRunner().invoke(app, ["explain", *files[:2], *target, "--row", "7", "-o", files[2]])
    assert f"Row 7: the log-odds of {'Yes' if target else 'class 1'}" in done.output
    np.testing.assert_allclose(varimp.load(files[2]).values, model.predict(X, pred_contrib=True)[7, :-1])
    assert "no row 400" in CliRunner().invoke(app, ["explain", *files[:2], "--row", "400"]).output


@pytest.mark.parametrize("options", [{"features": ["a"]}, {"groups": {"ab": ["a", "b"], "ac": ["a", "c"]}}])
def test_a_row_has_the_true_prediction_whatever_is_measured(booster, options):
    model, X, _ = booster
    assert varimp.shap(model, X[:1], **options).row(0).prediction == pytest.approx(
        model.predict(X[:1], raw_score=True)[0]
    )


def test_a_row_is_about_the_rarer_class_and_scales_are_not_mixed():
    X, _ = plain_table()
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X, np.where(X["a"] > 1, "churn", "stay"))
    assert varimp.shap(model, X[:1]).row(0).scale == "the log-odds of churn"
    with pytest.raises(InputError, match="different scales"):
        varimp.difference(varimp.shap(model, X), varimp.shap(model, X, output="probability"))
