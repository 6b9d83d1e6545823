"""Timing and reporting shared by the benchmarks."""

import time

import varimp
from tests.tables import benchmark_table


def compile_kernels():
    X, y = benchmark_table(3000, 5)
    for depth in (2, None):
        forest = varimp.ForestRegressor(40, max_depth=depth).fit(X, y)
        for options in ({}, {"groups": {"pair": ["x0", "x1"]}}):
            varimp.permutation(forest, X, y, **options)
        varimp.effects(forest, X, "partial")
    varimp.shap(forest, X[:9], background=X[:9])
    varimp.sage(forest, X[:99], y[:99])
    (
        varimp.shap(forest, X[:9]),
        varimp.surrogate(forest, X, y),
        varimp.builtin(forest, X, y, kind="oob_impurity"),
    )


def timed(function, repeats=5, budget=1.5):
    """The seconds of the quickest call, and the last result. It stops once `budget` seconds are spent."""
    seconds = []
    while len(seconds) < repeats and sum(seconds) < budget:
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def header(*titles):
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
