"""Which method can be trusted? Every method against a stable drop-column reference, and against known truth.

Usage: python -m benchmarks.study [runs of each generated table]. It also draws docs/images/study.png.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import spearmanr

import varimp
from benchmarks.timing import compile_kernels, header, row, timed
from tests.tables import REAL_FOLDER, REAL_TABLES, autoregression, real_table

FIGURE = Path(__file__).parents[1] / "docs" / "images" / "study.png"
QUIET = {"n_jobs": 1, "progress": False}
REFERENCE = "drop-column"
N_ROWS, MOST_REAL_ROWS, QUICK_TREES = 600, 2000, 300
KINDS = [
    "split_count",
    "total_cover",
    "mean_cover",
    "total_gain",
    "mean_gain",
    "impurity",
    "prediction_change",
]


def forest(classes, n_trees, seed):
    kind = varimp.ForestClassifier if classes else varimp.ForestRegressor
    return kind(n_trees, max_features=0.7, min_samples_leaf=5, random_state=seed, n_jobs=1)


def discovered(X, y, **options):
    """In the order of strength, above 0 where found, and with the q-values as its test."""
    found = varimp.discover(X, y, **options)
    values = len(found.found) + 0.5 - np.array(found.ranks)
    return varimp.Importance.of("discover", found.features, values, p_values=found.q_values)


def every_method(X, y, classes, n_trees, seed=0, time=None):
    """Each method's result, and its cost in fits of the forest that the quick methods read."""
    fitting, model = timed(partial(forest(classes, QUICK_TREES, seed + 1).fit, X, y), 1)
    booster = (LGBMClassifier if classes else LGBMRegressor)(num_leaves=16, learning_rate=0.06, verbose=-1)
    coded = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    scored = QUIET | {"time": time}
    calls = {
        **{kind: partial(varimp.builtin, model, kind=kind) for kind in KINDS},
        "surrogate": partial(varimp.surrogate, model, X, y, **QUIET),
        "shap": partial(varimp.shap, model, X[:500], **QUIET),
        "loss_change": partial(
            varimp.builtin,
            forest(classes, 60, seed + 1),
            X,
            y,
            "loss_change",
            cv=5,
            metric="brier" if classes else "mse",
            **scored,
        ),
        "oob_impurity": partial(varimp.builtin, model, X, y, "oob_impurity", **QUIET),
        "permutation, training rows": partial(varimp.permutation, model, X, y, oob=False, **QUIET),
        "permutation": partial(varimp.permutation, model, X, y, **scored),
        "conditional": partial(varimp.conditional, model, X, y, **scored),
        "sage": partial(varimp.sage, model, X, y, tolerance=0.03, **QUIET),
        "share": partial(varimp.share, X, y, **scored),
        "discover": partial(discovered, X, y, **scored),
        "shuffle and refit": partial(
            varimp.permutation, forest(classes, 100, seed + 1), X, y, refit=True, **scored
        ),
        "drop-column, LightGBM": partial(varimp.drop_column, booster, coded, y, **scored),
        "drop-column, 100 trees": partial(varimp.drop_column, forest(classes, 100, seed + 2), X, y, **scored),
        REFERENCE: partial(varimp.drop_column, forest(classes, n_trees, seed), X, y, **scored),
    }
    found = {name: timed(call, 1) for name, call in calls.items()}
    return {name: result for name, (_, result) in found.items()}, {
        name: found[name][0] / fitting for name in found
    }


def titanic_one_hot():
    X, y, classes = real_table("titanic")
    X = X.drop(columns="Ticket").assign(Cabin=X["Cabin"].str[0])
    return (
        pd.get_dummies(X, columns=["Pclass", "Sex", "SibSp", "Parch", "Cabin", "Embarked"], dtype=float),
        y,
        classes,
    )


def on_other_rows(X, y, classes):
    """How well each method agrees with itself between the even and the odd rows."""
    first, second = (every_method(X[start::2], y[start::2], classes, 1000)[0] for start in (0, 1))
    return pd.Series({name: spearmanr(first[name].values, second[name].values).statistic for name in first})


def on_real_table(name):
    X, y, classes = titanic_one_hot() if name == "titanic, one-hot" else real_table(name)
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:MOST_REAL_ROWS])
    X, y = X.iloc[rows].reset_index(drop=True), y.iloc[rows].to_numpy()
    results, costs = every_method(X, y, classes, 2000 if X.size > 50_000 else 8000)
    comparison, reference = varimp.compare(results, REFERENCE), results[REFERENCE]
    clear = (reference.low > 0) | (reference.high < 0)
    repeats = on_other_rows(X, y, classes)
    summary = comparison.summary.assign(
        repeats=repeats,
        sign_errors=lambda found: found["sign_errors"] / X.shape[1],
        clear_errors=pd.Series(
            {
                name: np.sum(((one.values >= 0) != (reference.values >= 0))[clear])
                for name, one in results.items()
            }
        ),
        cost=pd.Series(costs),
    )
    return (
        summary,
        (
            f"{len(X):,} x {X.shape[1]}",
            clear.sum(),
            comparison.reliability,
            comparison.ceiling,
            repeats[REFERENCE],
            repeats["share"],
        ),
        costs[REFERENCE],
    )


def real_tables():
    names = ["titanic", "titanic, one-hot", *list(REAL_TABLES)[1:]]
    summaries, references, costs = zip(
        *Parallel(-1)(delayed(on_real_table)(name) for name in names), strict=True
    )
    names = [name.partition("_")[0] for name in names]
    header("Table", "Size", "Clear columns", "Reliability", "Ceiling", "Other rows", "Other rows, share")
    for name, (size, n_clear, *figures) in zip(names, references, strict=True):
        row(name, size, n_clear, *(f"{figure:.2f}" for figure in figures))
    print(f"\nThe reference costs a median of {np.median(costs):.0f} fits.\n")
    by_method = pd.concat(summaries, keys=names).groupby(level=1, sort=False)
    header(
        "Method",
        "With itself, on other rows",
        "With drop-column: mean",
        "lowest",
        "Same top k",
        "Sign errors",
        "on clear columns",
        "Cost in fits",
    )
    for method, one in by_method:
        agreement = (
            f"{one['spearman'].mean():.2f}",
            f"{one['spearman'].min():.2f}",
            f"{one['top_overlap'].mean():.0%}",
        )
        row(
            method,
            f"{one['repeats'].mean():.2f}",
            *agreement,
            f"{one['sign_errors'].mean():.0%}",
            one["clear_errors"].sum(),
            f"{one['cost'].median():.2g}",
        )
    return pd.concat([summary["spearman"] for summary in summaries], axis=1, keys=names)


def generated(case, rng):
    """A table, its target, whether that holds classes, and the columns that should outrank all others."""
    a, b, c, error, *spare = rng.normal(size=(10, N_ROWS))
    noise = pd.DataFrame(
        {"noise": spare[0], "noise, rounded": spare[1].round(), "noise, 0 or 1": 1.0 * (spare[2] > 0)}
    )
    if case == "many-level noise":
        levels = {f"noise, {n} levels": pd.Categorical(rng.integers(n, size=N_ROWS)) for n in (4, 20, 60)}
        return (
            noise.assign(**levels, flag=1.0 * (a > 0)),
            (a > 0) ^ (rng.random(N_ROWS) < 0.3),
            True,
            ["flag"],
        )
    if case == "copies":
        return noise.assign(a=a, copy=a, b=b), a + 0.5 * b + error, False, ["a", "copy", "b"]
    if case == "correlated group":
        echoes = {f"echo {number}": 0.9 * a + 0.44 * spare[3 + number] for number in range(3)}
        return noise.assign(**echoes, a=a, b=b), 1.5 * a + 0.4 * b + error, False, ["a", "b"]
    if case == "interaction":
        return noise.assign(a=a, b=b, c=c), np.sign(a) * np.sign(b) + 0.5 * c + error, False, ["a", "b", "c"]
    if case == "masked column":
        return (
            noise.assign(a=a, masked=a + 0.3 * c, b=b),
            2 * (a > 0) + 0.4 * b + 0.5 * error,
            False,
            ["a", "masked"],
        )
    X, y = autoregression(N_ROWS, rng)
    return (
        pd.concat([noise, X.rename(columns={"drift": "noise, drifting"})], axis=1),
        y,
        False,
        list(X.columns[:-1]),
    )


CASES = ["many-level noise", "interaction", "correlated group", "copies", "lags", "masked column"]


def on_generated_table(case, seed):
    X, y, classes, wanted = generated(case, np.random.default_rng(seed))
    results, _ = every_method(X, y, classes, 1000, 3 * seed, np.arange(N_ROWS) if case == "lags" else None)
    counts, starts = X.columns.isin(wanted), X.columns.str.startswith
    return [
        {
            "method": method,
            "case": case,
            "right": one.values[counts].min() > one.values[~counts].max(),
            **{
                kind: np.mean(one.p_values[starts(kind)] < 0.05)
                if starts(kind).any() and np.isfinite(one.p_values).all()
                else np.nan
                for kind in ("noise", "echo")
            },
        }
        for method, one in results.items()
    ]


def known_truth(n_runs):
    runs = Parallel(-1)(delayed(on_generated_table)(case, seed) for case in CASES for seed in range(n_runs))
    found = pd.DataFrame([one for run in runs for one in run])
    alarms = found.groupby("method", sort=False)[["noise", "echo"]].mean().dropna()
    header("Method", "Unrelated noise", "An echo of a cause")
    for method, rates in alarms.iterrows():
        row(method, *(f"{rate:.1%}" for rate in rates))
    right = found.pivot_table("right", "method", "case", sort=False).astype(float)
    print(f"\n{right.round(2).to_string()}")
    return right


def draw(agreement, right):
    _, panels = plt.subplots(1, 2, figsize=(13, 8), sharey=True, layout="constrained", width_ratios=[9, 6.5])
    titles = (
        "Real tables: Spearman agreement with drop-column",
        "Known truth: runs with the right columns on top",
    )
    for ax, grid, title, form in zip(
        panels, (agreement.reindex(right.index), right), titles, (".2f", ".0%"), strict=True
    ):
        ax.imshow(grid, cmap="RdYlBu", vmin=0, vmax=1, alpha=0.55, aspect="auto")
        for (y, x), value in np.ndenumerate(grid):
            ax.text(x, y, "" if np.isnan(value) else format(value, form), ha="center", va="center")
        ax.set_xticks(range(grid.shape[1]), grid.columns, rotation=30, ha="right")
        ax.set_yticks(range(len(grid)), grid.index)
        ax.set_title(title)
    plt.savefig(FIGURE, dpi=90)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    compile_kernels()
    right = known_truth(int(sys.argv[1]) if sys.argv[1:] else 20)
    print()
    if REAL_FOLDER.is_dir():
        draw(real_tables(), right)
