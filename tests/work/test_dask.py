"""On a real cluster of two worker processes, on loopback."""

import os
import signal
import subprocess
import sys

import cloudpickle
import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from xgboost import XGBClassifier, XGBRegressor

import varimp
from tests.support import awkward_table, class_counts, forest_for, plain_table, seeds
from tests.zoo import built, cat_r
from varimp import InputError
from varimp.cli.cluster import connected

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    # The memory manager may drop a worker's copy of the table between steps, at times of its own choosing.
    with (
        dask.config.set({"distributed.scheduler.active-memory-manager.start": False}),
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        yield client


def cut(data, borders):
    """A Dask collection with exactly these partitions, each indexed from 0 as Parquet files are."""
    data = data if isinstance(data, pd.DataFrame) else pd.Series(np.asarray(data))
    ends = zip([0, *borders], [*borders, len(data)], strict=True)
    return dd.from_map(lambda end: data.iloc[slice(*end)].reset_index(drop=True), list(ends), meta=data[:0])


def assert_same(found, expected):
    for name in ("features", "directions", "notes", "route", "n_rows"):
        assert getattr(found, name) == getattr(expected, name), name
    for name in ("values", "low", "high", "p_values"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9, atol=1e-9)
    assert (found.baseline or 0) == pytest.approx(expected.baseline or 0, rel=1e-9)
    for kind in ("by_class", "by_metric") if expected.other_metrics else ("by_class",):
        assert list(getattr(found, kind)) == list(getattr(expected, kind))
        for key, one in getattr(expected, kind).items():
            assert_same(getattr(found, kind)[key], one)


borders = st.lists(st.integers(0, 80), max_size=11).map(sorted)


@settings(max_examples=12)
@given(seeds, class_counts, borders, borders)
def test_any_partitioning_gives_the_local_result(seed, n_classes, rows, labels):
    X, y = awkward_table(seed, 200, n_classes)
    model, X, y = forest_for(n_classes, 6).fit(X[80:], y[80:]), X[:80], y[:80]
    weight = np.random.default_rng(seed).choice([0, 0.5, 3], 80)
    metric = ["log_loss", "balanced_accuracy"] if n_classes else ["rmse", "r2", "mae"]
    with dask.config.set(scheduler="sync"):
        found = varimp.permutation(
            model, cut(X, rows), cut(y, labels), metric=metric, sample_weight=cut(weight, rows)
        )
        sizes = varimp.shap(model, cut(X, rows), sample_weight=cut(weight, labels))
    assert found.route == "exact"
    assert_same(found, varimp.permutation(model, X, y, metric=metric, sample_weight=weight))
    assert_same(sizes, varimp.shap(model, X, sample_weight=weight))


def sorted_table(n_classes=0):
    """Sorted, so that no partition holds all of a column's values or all the classes."""
    X, y = plain_table(n_rows=900, n_classes=n_classes)
    X["kind"] = pd.Categorical(np.array(["low", "mid", "top"])[np.digitize(X["a"] + X["c"], [-1, 1])])
    order = np.argsort(y[:500], kind="stable")
    return (X[500:], y[500:]), X.iloc[order], y[order]


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LGBMClassifier(n_estimators=15, verbose=-1), 3),
        (XGBRegressor(n_estimators=15, enable_categorical=True), 0),
        (lambda: cat_r(iterations=15, cat_features=["kind"], one_hot_max_size=9), 0),
        (
            make_pipeline(
                make_column_transformer((OrdinalEncoder(), ["kind"]), remainder="passthrough"),
                RandomForestRegressor(8),
            ),
            0,
        ),
    ],
    ids=lambda one: type(one).__name__,
)
def test_each_library_on_the_cluster(client, model, n_classes):
    model = built(model)
    train, X, y = sorted_table(n_classes)
    model.fit(*train)
    assert_same(
        varimp.permutation(model, cut(X, [1, 150, 400]), cut(y, [300])), varimp.permutation(model, X, y)
    )
    assert_same(varimp.shap(model, cut(X, [1, 150]), groups="auto"), varimp.shap(model, X, groups="auto"))


def test_a_model_file_takes_its_labels_from_the_whole_target(client, tmp_path):
    train, X, y = sorted_table(3)
    XGBClassifier(n_estimators=5, enable_categorical=True).fit(*train).get_booster().save_model(
        path := tmp_path / "m.ubj"
    )
    y = np.array(["one", "three", "two"])[y]
    for options in ({}, {"metric": "roc_auc"}):
        found = varimp.permutation(path, cut(X, [100]), cut(y, [100]), **options)
        expected = varimp.permutation(path, X, y, **options)
        np.testing.assert_allclose(found.values, expected.values, atol=1e-9)
        assert set(found.notes) == set(expected.notes)


def test_a_forests_training_rows_are_still_scored_out_of_bag(client):
    X, y = plain_table()
    model = RandomForestRegressor(20).fit(X, y)
    assert_same(
        found := varimp.permutation(model, cut(X, [90]), cut(y, [90])), varimp.permutation(model, X, y)
    )
    assert "out of bag" in found.notes[1]


def test_other_models_get_donors_from_the_whole_table(client, monkeypatch):
    monkeypatch.setattr("varimp.methods.permutation.partitioned.PILE_CELLS", 0)
    monkeypatch.setattr("varimp.methods.permutation.partitioned.FEWEST_PILE_ROWS", 1000)
    X, y = plain_table(n_rows=6000, n_classes=2)
    model, order = LogisticRegression().fit(X, y), np.argsort(X["a"].to_numpy())
    X = X.iloc[order]
    y = y[order]
    options = {"metric": ["brier", "roc_auc"], "groups": {"rest": ["b", "c"]}}
    found, again = (
        varimp.permutation(model, cut(X, at), cut(y, at), **options) for at in (range(500, 6000, 500), [17])
    )
    assert_same(found, again)
    assert "6 piles" in found.notes[-1]
    local = varimp.permutation(model, X, y, **options)
    for ours, theirs in (
        (found, local),
        (found.by_metric["roc_auc"], local.by_metric["roc_auc"]),
        (found.by_class[1], local.by_class[1]),
    ):
        assert (np.abs(ours.values - theirs.values) < 2 * theirs.errors).all()
        np.testing.assert_allclose(ours.errors, theirs.errors, rtol=0.1)
        assert (ours.directions, ours.n_rows) == (theirs.directions, theirs.n_rows)


def test_what_reaches_the_client_does_not_grow_with_the_rows(client, monkeypatch):
    sizes, compute = [], dask.compute

    def measured(*tasks, **options):
        found = compute(*tasks, **options)
        sizes.append(len(cloudpickle.dumps(found)))
        return found

    X, y = plain_table(n_rows=100_000)
    model = LGBMRegressor(n_estimators=5, verbose=-1).fit(X[:2000], y[:2000])
    monkeypatch.setattr(dask, "compute", measured)
    varimp.permutation(model, cut(X, [50_000]), cut(y, [50_000]))
    varimp.shap(model, cut(X, [50_000]))
    assert 0 < sum(sizes) < X.memory_usage().sum() / 50


@pytest.mark.parametrize("reorder", ["shuffle", "sort_values"])
@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_rows_stay_paired_after_dask_has_reordered_them(client, reorder, method):
    X, y = plain_table(n_rows=3000)
    model = LGBMRegressor(n_estimators=9, verbose=-1).fit(X, y)
    with dask.config.set(scheduler="threads" if method == "disk" else client):
        rows = dd.from_pandas(X.assign(y=y, key=np.arange(3000) % 5), 12)
        rows = getattr(rows, reorder)("key", shuffle_method=method)
        for labels in (rows["y"], rows["y"].repartition(npartitions=2)):
            assert_same(varimp.permutation(model, rows[list(X)], labels), varimp.permutation(model, X, y))


def test_columns_read_from_parquet_stay_paired(tmp_path):
    """Dask merges more files into a partition the fewer columns it reads."""
    X, y = plain_table(n_rows=600)
    model = LGBMRegressor(n_estimators=9, verbose=-1).fit(X, y)
    dd.from_pandas(X.assign(y=y, **dict.fromkeys("uvw", 0.5)), 12).to_parquet(tmp_path)
    rows = dd.read_parquet(tmp_path)
    with dask.config.set(scheduler="sync"):
        assert_same(varimp.permutation(model, rows[list(X)], rows["y"]), varimp.permutation(model, X, y))


def test_bad_input_is_refused_by_name(client):
    X, y = plain_table()
    model = LGBMRegressor(n_estimators=3, verbose=-1).fit(X, y)
    rows = cut(X, [9])
    labels = cut(y, [9])
    for message, call in {
        "y has 399": lambda: varimp.permutation(model, rows, cut(y[1:], [9])),
        "but y isn't": lambda: varimp.permutation(model, rows, y),
        "y is missing": lambda: varimp.permutation(model, rows, cut(np.append(y[1:], np.nan), [9])),
        "needs 'b'": lambda: varimp.shap(model, rows.drop(columns="b")),
        "without refit, cv": lambda: varimp.permutation(model, rows, labels, cv=3),
        "weight is zero": lambda: varimp.shap(model, rows, sample_weight=labels * 0),
        "per_row": lambda: varimp.shap(model, rows, per_row=True),
        "only as a frame": lambda: varimp.permutation(model, rows.to_dask_array(), labels),
        "X.compute": lambda: varimp.drop_column(model, rows, labels),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


def learner_with_spies(folder, dies=False):
    """Local classes travel by value. Each notes what happens to it as files in the folder."""

    class Arrival(float):
        def __reduce__(self):
            return arrived, (float(self),)

    def arrived(value):
        (folder / f"table-{os.getpid()}-{os.urandom(4).hex()}").touch()
        return Arrival(value)

    class Learner(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            (folder / f"fit-{os.getpid()}-{os.urandom(4).hex()}").touch()
            if dies and "b" not in X:
                die_once(folder)
            self.ridge_ = Ridge().fit(X, y)
            return self

        def predict(self, X):
            return self.ridge_.predict(X)

    die_once = killer()
    return Learner(), Arrival


def killer():
    home = os.getpid()

    def die_once(folder):
        if os.getpid() != home and not (folder / "died").exists():
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    return die_once


def test_refits_run_on_the_workers_and_the_table_travels_once(client, tmp_path):
    (X, y), (learner, arrival) = plain_table(), learner_with_spies(tmp_path)
    expected = varimp.drop_column(Ridge(), X, y, cv=20)
    X = X.astype(object)
    X.iloc[0, 0] = arrival(X.iloc[0, 0])
    with joblib.parallel_config(backend="dask"):
        found = varimp.drop_column(learner, X, y, cv=20)
    workers = set(map(str, client.run(os.getpid).values()))
    fits, tables = (
        [path.name.split("-")[1] for path in tmp_path.glob(f"{kind}-*")] for kind in ("fit", "table")
    )
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-12)
    assert (len(fits), set(fits)) == (80, workers)
    assert sorted(pid for pid in tables if pid in workers) == sorted(workers)


@pytest.mark.parametrize(
    "model", [varimp.ForestRegressor(50), XGBRegressor(n_estimators=10)], ids=lambda one: type(one).__name__
)
@pytest.mark.parametrize("backend", ["dask", "loky"])
def test_results_do_not_depend_on_the_backend(client, model, backend):
    X, y = plain_table()
    expected = varimp.drop_column(model, X, y)
    before = sum(client.run(executed).values())
    with joblib.parallel_config(backend=backend):
        assert varimp.drop_column(model, X, y) == expected
    assert (sum(client.run(executed).values()) > before + 5) == (backend == "dask")


def test_selection_on_the_cluster_is_the_local_one(client):
    X, y = plain_table()
    expected = varimp.select(Ridge(), X, y, cv=2)
    with joblib.parallel_config(backend="dask"):
        assert varimp.select(Ridge(), X, y, cv=2) == expected


executed = lambda dask_worker: dask_worker.state.executed_count  # noqa: E731  A lambda travels by value.


def test_the_command_reads_a_folder_and_uses_the_scheduler(client, tmp_path):
    X, y = plain_table(n_rows=600)
    cut(X.assign(y=y), [100, 350]).to_parquet(tmp_path / "rows", write_index=False)
    LGBMRegressor(n_estimators=9, verbose=-1).fit(X, y).booster_.save_model(tmp_path / "model.txt")

    def run(*words):
        command = [sys.executable, "-m", "varimp", *words, "rows", "--target", "y"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    for words in (["analyze", "--max-trees", "40"], ["explain", "model.txt"]):
        before = sum(client.run(executed).values())
        assert run(*words, "--scheduler", client.scheduler.address) == run(*words)
        assert sum(client.run(executed).values()) > before + 5


def test_killing_a_worker_midway_changes_nothing(client, tmp_path):
    (X, y), (learner, _) = plain_table(), learner_with_spies(tmp_path, dies=True)
    expected = varimp.drop_column(learner, X, y)
    with joblib.parallel_config(backend="dask"):
        assert varimp.drop_column(learner, X, y) == expected
    (tmp_path / "died").unlink()

    die_once, model = killer(), LGBMRegressor(n_estimators=9, verbose=-1).fit(X, y)

    def fatal_in_the_second_pass(rows):
        if len(rows) == 150 and rows.shape[1]:
            if (tmp_path / "read").exists():
                die_once(tmp_path)
            (tmp_path / "read").touch()
        return rows

    rows = cut(X, [100, 250, 300]).map_partitions(fatal_in_the_second_pass, meta=X[:0])
    assert_same(varimp.permutation(model, rows, cut(y, [200])), varimp.permutation(model, X, y))
    assert (tmp_path / "died").exists()


def test_a_lost_scheduler_gets_one_line():
    cluster = LocalCluster(n_workers=1, processes=False, protocol="tcp://", **LOOPBACK)

    def run():
        with connected(cluster.scheduler_address):
            never = Client.current().submit(abs, 1, resources={"absent": 1})
            cluster.close()
            never.result()

    with pytest.raises(InputError, match="was lost"):
        run()


def test_a_dask_frame_works_without_a_cluster():
    script = """
import dask.dataframe as dd, varimp
from tests.support import plain_table
X, y = plain_table()
print(varimp.shap(varimp.ForestRegressor(2).fit(X, y), dd.from_pandas(X, 2)).n_rows)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "400\n"
