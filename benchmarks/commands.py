"""Each job through Python and through the command, on a small and a long table, with all cores."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.datasets import make_friedman1

import varimp
from benchmarks.timing import compile_kernels, header, row, timed

SIZES = (1000, 300_000)


def seconds_for(n_rows, folder):
    """By job: in Python, and for the whole command if there is one."""
    X, y = make_friedman1(n_rows + 10_000, 15, noise=1, random_state=2)
    X = pd.DataFrame(X.round(5)).add_prefix("x")
    model, X, y = LGBMRegressor(verbose=-1).fit(X[n_rows:], y[n_rows:]), X[:n_rows], y[:n_rows]
    model.booster_.save_model(folder / "model.txt")
    X.assign(y=y).to_csv(folder / "rows.csv", index=False)
    (before := varimp.permutation(model, X, y)).save(folder / "before.json")
    (after := varimp.permutation(model, X[::2], y[::2])).save(folder / "after.json")
    jobs = {
        "`analyze`, with its page": (
            lambda: varimp.analyze(X.assign(y=y), "y").save(folder / "page.html"),
            "analyze rows.csv -t y -o page.html",
        ),
        "`share`": (partial(varimp.share, X, y), None),
        "`discover`": (partial(varimp.discover, X, y), "discover rows.csv -t y"),
        "`difference`": (partial(varimp.difference, before, after), "diff before.json after.json"),
        "`effects`": (partial(varimp.effects, model, X), None),
        "`sage`": (partial(varimp.sage, model, X, y), None),
        "`shap`, against all rows": (partial(varimp.shap, model, X, background=X), None),
        "One row's SHAP values": (partial(varimp.shap, model, X[:1]), "explain model.txt rows.csv --row 0"),
        "`explain`, with its page": (None, "explain model.txt rows.csv -t y -o page.html"),
    }
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    return {
        name: (
            call and timed(call, 2, 15)[0],
            words and timed(partial(run, [sys.executable, "-m", "varimp", *words.split()]), 2, 5)[0],
        )
        for name, (call, words) in jobs.items()
    }


if __name__ == "__main__":
    compile_kernels()
    with TemporaryDirectory() as folder:
        found = [seconds_for(n_rows, Path(folder)) for n_rows in SIZES]
    header("15 columns", *(f"{n_rows:,} rows, {way}" for n_rows in SIZES for way in ("Python", "command")))
    for job in found[0]:
        row(job, *(f"{float(f'{one:.2g}'):g} s" if one else "" for size in found for one in size[job]))
