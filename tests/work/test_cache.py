import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import varimp
from tests.support import awkward_table, plain_table
from varimp import InputError
from varimp.evaluation import fitting
from varimp.evaluation.refits import learner
from varimp.forest import worlds
from varimp.work.files import read_sealed
from varimp.work.fingerprints import fingerprint

SCRIPT = """
import os, signal, sys
import numpy as np, pandas as pd, varimp
from sklearn.linear_model import Ridge

class Learner(Ridge):
    def fit(self, X, y):
        os.write(1, b".")
        os.environ["FITS"] = os.environ.get("FITS", "") + "."
        if len(os.environ["FITS"]) == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(X.assign(**{n: X[n].isin({"p", "q"}) for n in X if n == "kind"}), y)

    def predict(self, X):
        return super().predict(X.assign(**{n: X[n].isin({"p", "q"}) for n in X if n == "kind"}))

X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=["a", "b"])
X["kind"] = list("pqr") * 30
result = varimp.drop_column(Learner(), X, X["a"] + X.index % 5, cache=sys.argv[2], cache_key="1", n_jobs=1)
result.save(sys.argv[2] + ".json")
"""


def test_a_killed_run_repeats_only_unfinished_refits(tmp_path):
    (tmp_path / "run.py").write_text(SCRIPT)

    def fits(fatal, cache):
        command = [sys.executable, "run.py", str(fatal), cache]
        return len(subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=not fatal).stdout)

    # 5 folds of 4 fits. Each kill loses the one fit that it interrupts.
    assert [fits(3, "resumed"), fits(9, "resumed"), fits(0, "resumed"), fits(0, "fresh")] == [3, 9, 10, 20]
    assert varimp.load(tmp_path / "resumed.json") == varimp.load(tmp_path / "fresh.json")


@pytest.fixture
def fits(monkeypatch):
    """One entry for each real fit or batch of trees."""
    counted = []

    def counting(function):
        return lambda *given: counted.append(1) or function(*given)

    monkeypatch.setattr(fitting, "fit", counting(fitting.fit))
    monkeypatch.setattr(learner, "_run", counting(learner._run))
    monkeypatch.setattr(worlds, "grow_forest", counting(worlds.grow_forest))
    return counted


def scaled(factor):
    return make_pipeline(FunctionTransformer(partial(np.multiply, factor)), Ridge())


@pytest.mark.parametrize(
    "model", [scaled(1), LGBMRegressor(n_estimators=5, verbose=-1), varimp.ForestRegressor(9)]
)
def test_any_change_misses_and_no_change_hits(model, fits, tmp_path):
    X, y = plain_table(n_rows=120)
    first = {"model": model, "X": X, "y": y, "cv": 2}
    changes = [
        {},
        {"X": X.mask(X.iloc[7, 0] == X, 3.0)},
        {"X": X[["b", "a", "c"]]},
        {"y": y + (np.arange(120) == 5)},
        {"cv": KFold(2)},
        {"random_state": 1},
        {"sample_weight": np.linspace(1, 2, 120)},
        {"groups": {"both": ["a", "b"]}},
        {"model": scaled(0.01)},
        {"model": varimp.ForestRegressor(9, min_samples_leaf=9)},
    ]
    for change in changes:
        expected = varimp.drop_column(**first | change)
        assert varimp.drop_column(**first | change, cache=tmp_path) == expected
        assert fits
        fits.clear()
        assert (
            varimp.drop_column(**first | change | {"X": (first | change)["X"].copy()}, cache=tmp_path)
            == expected
        )
        assert not fits


def test_a_metric_that_needs_other_predictions_misses(fits, tmp_path):
    X, y = plain_table(n_classes=2)
    for metric, fitted in (("brier", True), ("log_loss", False), ("accuracy", True)):
        expected = varimp.drop_column(LogisticRegression(), X, y, metric=metric)
        fits.clear()
        assert varimp.drop_column(LogisticRegression(), X, y, metric=metric, cache=tmp_path) == expected
        assert bool(fits) == fitted


OWN_CODE = {
    "a function": "def change(X): return X * SIZE",
    "a cached function": "import functools as f\nsize = f.cache(lambda: SIZE)\nchange = lambda X: X * size()",
    "a partial": "import functools\nchange = functools.partial(lambda _, X: X * SIZE, 0)",
    "a library's name": "import functools, numpy\nchange = functools.wraps(numpy.exp)(lambda X: X * SIZE)",
    "an object": "class Change:\n    def __call__(self, X): return X * SIZE\nchange = Change()",
    "a method": "class Change:\n    def apply(self, X): return X * SIZE\nchange = Change().apply",
}


@pytest.mark.parametrize("code", OWN_CODE.values(), ids=OWN_CODE)
def test_own_code_is_never_cached_without_a_key(code, tmp_path, caplog):
    exec(code, space := {"__name__": "notebook"})
    X, y = plain_table()
    model, found = make_pipeline(FunctionTransformer(space["change"]), Ridge()), []
    for space["SIZE"] in (1, 0.001):
        found.append(varimp.drop_column(model, X, y, cv=2, cache=tmp_path))
        assert found[-1] == varimp.drop_column(model, X, y, cv=2)
    assert not list(tmp_path.iterdir())
    assert "Give a cache_key" in caplog.text


def test_a_key_answers_for_own_code(fits, tmp_path):
    X, y = plain_table()
    model = make_pipeline(FunctionTransformer(lambda X: X), Ridge())
    for key, fitted in (("1", True), ("1", False), ("2", True)):
        fits.clear()
        varimp.drop_column(model, X, y, cv=2, cache=tmp_path, cache_key=key)
        assert bool(fits) == fitted


def test_a_file_named_in_a_setting_needs_a_key_too():
    assert fingerprint(LGBMRegressor(forcedsplits_filename="splits.json")).own_code
    assert not fingerprint(LGBMRegressor()).own_code


def test_the_digest_sees_what_get_params_hides():
    models = [StandardScaler(), StandardScaler().set_output(transform="pandas")]
    assert fingerprint(models[0]) == fingerprint(StandardScaler()) != fingerprint(models[1])
    assert fingerprint(pd.Series([1], dtype=object)) != fingerprint(pd.Series(["1"], dtype=object))


def test_damaged_entries_are_recomputed_and_none_is_a_pickle(fits, tmp_path):
    X, y = plain_table()
    expected = varimp.permutation(Ridge(), X, y, refit=True, cache=tmp_path)
    entries = sorted(tmp_path.iterdir())
    whole = [entry.read_bytes() for entry in entries]
    assert all(content[32:34] == b"PK" and b"'descr': '|O'" not in content for content in whole)
    entries[0].write_bytes(whole[0][:-9])
    entries[1].write_bytes(whole[1][:300] + bytes([whole[1][300] ^ 1]) + whole[1][301:])
    entries[2].write_bytes(whole[3])
    entries[4].write_bytes(b"")
    assert varimp.permutation(Ridge(), X, y, refit=True, cache=tmp_path) == expected
    assert all(read_sealed(entry) for entry in entries)
    fits.clear()
    assert varimp.permutation(Ridge(), X, y, refit=True, cache=tmp_path) == expected
    assert not fits


def test_a_stopped_forest_goes_on_from_its_last_trees(tmp_path, monkeypatch):
    X, y = awkward_table(0, 200, 3)
    table, grown, grow = X.drop(columns="wild").assign(y=y), [], worlds.grow_forest
    analyze = partial(varimp.analyze, table, "y", varimp.ForestClassifier(), max_trees=96, n_jobs=1)
    expected = analyze()

    def stopping(training, rules, seeds, *rest):
        if len(grown) == 8 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise KeyboardInterrupt
        grown.append(len(seeds))
        return grow(training, rules, seeds, *rest)

    monkeypatch.setattr(worlds, "CELLS_PER_CHECKPOINT", 0)
    monkeypatch.setattr(worlds, "grow_forest", stopping)
    with pytest.raises(KeyboardInterrupt):
        analyze(cache=tmp_path)
    assert analyze(cache=tmp_path) == expected
    assert sum(grown) == 96


def test_selection_resumes_too(fits, tmp_path):
    X, y = plain_table()
    X["kind"] = pd.Categorical(X["c"] > 0)
    expected = varimp.select(Ridge(), X, y, cache=tmp_path)
    fits.clear()
    assert varimp.select(Ridge(), X, y, cache=tmp_path) == expected
    assert not fits


def test_a_cache_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="as the cache folder"):
        varimp.drop_column(Ridge(), *plain_table(), cache=tmp_path / "taken")
