"""Sampling, sparse tables, Parquet folders and limits."""

import gzip
import json
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.model_selection import PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

import varimp
from tests.support import awkward_table, class_counts, forest_for, plain_table, seeds
from varimp import InputError
from varimp.analysis.dataset import load_dataset
from varimp.analysis.learners import problem_for
from varimp.analysis.sampling import choose_rows
from varimp.evaluation.problem import Options


@given(seeds, st.lists(st.integers(1, 3000), min_size=1, max_size=5), st.booleans())
def test_a_sample_keeps_every_class_at_its_true_weight(seed, sizes, weighted):
    rng = np.random.default_rng(seed)
    strata = rng.permutation(np.repeat(np.arange(len(sizes) + 1), [5000, *sizes]))
    weight = rng.choice([1.0, 4.0], len(strata)) if weighted else np.ones(len(strata))
    rows, standing = choose_rows(strata, weight, 600, seed)
    counts, totals = np.bincount(strata[rows]), np.bincount(strata[rows], standing)
    assert len(rows) <= 1.25 * 600
    assert (counts >= np.minimum(np.bincount(strata), 10)).all()
    np.testing.assert_allclose(totals / totals.sum(), np.bincount(strata, weight) / weight.sum(), rtol=0.1)


@pytest.mark.parametrize("heavy", [1, 20, 499])
def test_a_few_heavy_rows_leave_room_for_the_rest(heavy):
    weight = np.where(np.arange(6000) < heavy, 1e8, 1.0)
    rows, standing = choose_rows(np.zeros(6000, int), weight, 500, 0)
    assert (len(rows), rows[:heavy].tolist()) == (500, list(range(heavy)))
    assert standing[heavy:].sum() / standing[0] == pytest.approx((6000 - heavy) / 1e8)


def test_folds_and_the_gap_are_about_the_whole_table():
    table = long_table(6000).assign(y=lambda rows: rows["a"])
    problem = problem_for(
        load_dataset(table, "y", None, Options(time=np.arange(6000), gap=100), max_rows=500), None
    )
    for train, test in problem.with_splits().splits:
        assert 100 < problem.structure.time[test].min() - problem.structure.time[train].max() < 400
    folds = PredefinedSplit(np.arange(6000) % 3)
    assert "3 folds" in varimp.analyze(table, "y", cv=folds, max_rows=500, max_trees=20).model


def long_table(n_rows=30_000):
    X, _ = plain_table(n_rows=n_rows)
    y = np.where(X["c"] > 3.2, "rare", np.where(X["a"] > 0, "up", "down"))
    return X.assign(row=np.arange(n_rows) + 7, flag=np.arange(n_rows) == 9, y=y)


@pytest.mark.parametrize("model", [None, KNeighborsClassifier()])
def test_analyze_says_that_it_sampled_and_a_rare_class_survives(model):
    table = long_table()
    result = varimp.analyze(table, "y", model, max_rows=1000, max_trees=40)
    assert f"sample of {result.n_rows:,} of the 30,000 rows" in " ".join(result.notes)
    assert {one.label: one.n_rows for one in result.classes}["rare"] == (table["y"] == "rare").sum() < 30
    assert result.reference.n_rows <= result.n_rows < 1100
    reasons = {column.name: column.reason for column in result.columns}
    assert (reasons["row"], reasons["flag"]) == (
        "identifier: counts the rows",
        "constant in the sampled rows",
    )


def test_a_samples_intervals_are_wider_and_one_option_uses_every_row(monkeypatch):
    monkeypatch.setattr("varimp.analysis.sampling.MOST_ROWS", 500)
    X, y = plain_table(n_rows=8000)
    sampled, whole = (
        varimp.analyze(X.assign(y=y), "y", max_rows=rows, max_trees=40) for rows in ("auto", None)
    )
    assert (sampled.n_rows, whole.n_rows) == (500, 8000)
    assert not any("sample of" in note for note in whole.notes)
    assert 3 < sampled.reference.errors[0] / whole.reference.errors[0] < 5.5


def test_a_parquet_folder_gives_what_its_table_gives(tmp_path):
    table = long_table(3000)
    for number, start in enumerate(range(0, 3000, 250)):
        table[start : start + 250].to_parquet(
            tmp_path / f"part.{number}.parquet", row_group_size=100, index=number % 2 == 0
        )
    (tmp_path / "_SUCCESS").touch()
    options = {"max_rows": 400, "max_trees": 20}
    assert varimp.analyze(tmp_path, "y", **options) == varimp.analyze(table, "y", **options)
    table.drop(columns="b").to_parquet(tmp_path / "stray.parquet", index=True)
    with pytest.raises(InputError, match=r"stray\.parquet, only one has 'b'"):
        varimp.analyze(tmp_path, "y")


@given(seeds, class_counts, st.sampled_from(["difference", "ratio"]))
def test_sums_per_step_give_the_intervals_that_single_rows_give(seed, n_classes, form):
    """With each row a group of its own, the same estimate is made from every row's influence."""
    X, y = awkward_table(seed, 160, n_classes)
    model, X, y = forest_for(n_classes, 5).fit(X[70:], y[70:]), X[:70], y[:70]
    metrics = ["brier", "log_loss", "balanced_accuracy"] if n_classes else ["mse", "rmse", "r2"]
    options = {"metric": metrics[: 2 + (form != "ratio")], "form": form, "sample_weight": np.arange(70) % 4}
    summed, by_row = (
        varimp.permutation(model, X, y, cv_groups=groups, **options) for groups in (None, np.arange(70))
    )
    for name in options["metric"]:
        ours, theirs = summed.by_metric[name], by_row.by_metric[name]
        for one, other in zip(
            [ours, *ours.by_class.values()], [theirs, *theirs.by_class.values()], strict=True
        ):
            np.testing.assert_allclose(one.values, other.values, rtol=1e-9, atol=1e-12)
            np.testing.assert_allclose(one.errors, other.errors, rtol=1e-6, atol=1e-9)


def test_sparse_rows_give_the_dense_result_without_being_made_dense():
    rng = np.random.default_rng(0)
    X = sparse.random_array((60_000, 400), density=0.01, format="csr", random_state=rng)
    y = X @ rng.normal(size=400)
    model = LGBMRegressor(n_estimators=30, num_leaves=60, verbose=-1).fit(X, y)
    for options in ({}, {"n_repeats": 2}, {"cv_groups": np.arange(1500) // 3}):
        few = [
            varimp.permutation(model, rows, y[:1500], **options) for rows in (X[:1500], X[:1500].toarray())
        ]
        assert few[0] == few[1]
    tracemalloc.start()
    n_used = np.count_nonzero(varimp.permutation(model, X, y, n_jobs=1).values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 60_000 * n_used / 2


def test_limits_of_shape_are_refused_by_name(tmp_path):
    chain = np.eye(1100)
    (tmp_path / "nested.json").write_text('{"learner": ' + "[" * 100_000 + "]" * 100_000 + "}")
    (tmp_path / "result.json").write_text(
        json.dumps({"varimp_format": 1, "type": "Importance"})[:-1]
        + ', "result": '
        + '{"other_metrics": [' * 50_000
        + "]}" * 50_000
        + "}"
    )
    (book := openpyxl.Workbook()).active.append(["a", "y"])
    book.active["XFD1048576"] = "stray"
    book.save(tmp_path / "stray.xlsx")
    for message, call in {
        "2,000,000,001 rows": lambda: varimp.shap(len, np.broadcast_to(0, (2_000_000_001, 1))),
        "up to 10,000,000": lambda: varimp.shap(len, sparse.csr_array((5, 10_000_001))),
        "up to 20,000 can be": lambda: varimp.analyze(pd.DataFrame(np.zeros((30, 20_002))), 0),
        "too many for classes": lambda: varimp.analyze(
            pd.DataFrame({"a": range(900), "y": [f"c{i % 101}" for i in range(900)]}), "y"
        ),
        "up to 1,000. Merge": lambda: varimp.ForestClassifier().fit(
            np.zeros((4000, 1)), np.arange(4000) % 1001
        ),
        "up to 1,000,000 trees": lambda: varimp.drop_column(varimp.ForestRegressor(10**9), *plain_table()),
        "1,099 levels deep": lambda: varimp.shap(
            DecisionTreeRegressor().fit(chain, 1.02 ** np.arange(1100.0) * (-1) ** np.arange(1100)), chain
        ),
        "model is damaged: it is nested too deeply": lambda: varimp.builtin(tmp_path / "nested.json"),
        "result: it is nested too deeply": lambda: varimp.load(tmp_path / "result.json"),
        "Clear any stray cells": lambda: varimp.analyze(tmp_path / "stray.xlsx", "y"),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


CAPPED = """
import resource, psutil, numpy as np, pandas as pd, varimp
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

small = np.random.default_rng(0).normal(size=(300, 40))
tree, line = DecisionTreeRegressor().fit(small, small[:, 0] * small[:, 1]), Ridge().fit(small, small[:, 0])
tall, y = np.broadcast_to(small[0], (2_000_000, 40)), np.arange(2_000_000.0)
varimp.analyze(pd.DataFrame(small[:, :3]), 0, max_trees=20)
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(psutil.Process().cpu_times()[:2])) + 60,) * 2)
for call in [
    lambda: varimp.permutation(tree, tall, y),
    lambda: varimp.permutation(line, small, small[:, 0], n_repeats=10**7),
    lambda: varimp.conditional(line, tall, y),
    lambda: varimp.drop_column(line, tall, y),
    lambda: varimp.drop_column(varimp.ForestRegressor(), tall, y),
    lambda: varimp.drop_column(varimp.ForestRegressor(), sparse.eye_array(100_000, 50_000), y[:100_000]),
    lambda: varimp.ForestRegressor(100_000).fit(tall[:10_000], y[:10_000]),
    lambda: varimp.shap(tree, tall, per_row=True),
    lambda: varimp.analyze(pd.DataFrame(np.random.default_rng(0).normal(size=(25, 9000))), 0),
    lambda: varimp.analyze("packed.csv.gz", "y"),
    lambda: varimp.analyze("packed.zip", "y"),
    lambda: varimp.analyze("huge.csv", "y"),
    lambda: varimp.builtin("huge.csv"),
    lambda: varimp.load("huge.csv"),
]:
    try:
        call()
    except varimp.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory the Linux way")
def test_what_cannot_fit_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    lines = b"1,2\n" * 2**22
    (tmp_path / "packed.csv.gz").write_bytes(gzip.compress(lines, 1) * 400)
    with zipfile.ZipFile(tmp_path / "packed.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("table.csv", lines * 16)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**32 + 1)
    run = subprocess.run([sys.executable, "-c", CAPPED], cwd=tmp_path, capture_output=True, text=True)
    refusals = run.stdout.splitlines()
    assert len(refusals) == 14, run.stdout + run.stderr
    assert all("GB" in refusal for refusal in refusals), run.stdout
