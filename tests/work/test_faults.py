"""Interrupts, failing models, threads, forks, and the compiled cache."""

import os
import shutil
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info

import varimp
from tests.support import awkward_table, needs, plain_table
from varimp import InputError

ROOT = Path(__file__).parents[2]


class Fussy(Ridge):
    """Goes wrong in one way, and only on the second of two plain folds."""

    def __init__(self, fault=None):
        super().__init__()
        self.fault = fault

    def fit(self, X, y):
        self.second_ = 0 in X.index
        if self.fault == "fit" and self.second_ and "b" not in X:
            raise RuntimeError("no convergence")
        return super().fit(X, y)

    def predict(self, X):
        changed = "b" not in X or ("c" in X and (X["b"] != X["c"]).any())
        return np.where(self.second_ and changed and self.fault == "nan", np.nan, super().predict(X))


@pytest.mark.parametrize(
    ("method", "fault", "message"),
    [
        (varimp.drop_column, "fit", "without 'b' on fold 2 failed: no convergence"),
        (varimp.drop_column, "nan", "without 'b' on fold 2 predicted NaN"),
        (varimp.permutation, "nan", "NaN or infinity with 'b' shuffled on fold 2"),
    ],
)
def test_a_failure_names_the_column_and_the_fold(method, fault, message):
    X, y = plain_table()
    halves = np.arange(400).reshape(2, -1)
    with pytest.raises(InputError, match=message):
        method(Fussy(fault), X.assign(c=X["b"]), y, cv=[halves[::-1], halves])


def test_a_metric_that_breaks_down_names_the_column():
    X = np.repeat([[0, 0], [1, 0], [0, 1], [1, 1]], 30, axis=0)
    model = LGBMRegressor(verbose=-1).fit(X, 5 - 10 * X[:, 0] * X[:, 1])
    with pytest.raises(InputError, match="isn't finite for 'x0', 'x1'"):
        varimp.permutation(model, X[:90], np.ones(90), metric="neg_mean_poisson_deviance")


def test_calls_from_several_threads_agree_and_leave_the_process_as_it_was():
    X, y = plain_table()
    booster = LGBMRegressor(n_estimators=20, verbose=-1).fit(X, y)
    forest = varimp.ForestRegressor(20)
    calls = [
        lambda: varimp.permutation(booster, X, y),
        lambda: varimp.conditional(booster, X, y),
        lambda: varimp.shap(booster, X),
        lambda: varimp.drop_column(booster, X, y, cv=2),
        lambda: varimp.drop_column(Ridge(), X, y),
        lambda: varimp.drop_column(forest, X, y),
        lambda: varimp.analyze(X.assign(y=y), "y", max_trees=20),
    ]
    expected = [call() for call in calls]
    before = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    filters = set(warnings.filters)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda call: call(), calls * 3)) == expected * 3
    assert [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"] == before
    assert [one for one in set(warnings.filters) - filters if one[0] == "ignore"] == []


FORK = """
import multiprocessing, varimp
from tests.zoo import fitted

def everything(_):
    found = [varimp.analyze(X.assign(y=y), "y", max_trees=20)]
    for model in models:
        found += [varimp.permutation(model, X, y), varimp.shap(model, X)]
        found.append(varimp.drop_column(model, X, y, cv=2, n_jobs=1))
    return found

models, (_, X, y) = [], fitted("lightgbm")
for name in ("lightgbm", "xgboost", "histogram"):
    model = fitted(name)[0]
    models.append(model.set_params(**{"n_jobs": 2} if name != "histogram" else {}).fit(X, y))
expected = everything(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map_async(everything, [0]).get(30) == [expected]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_calls_work_after_a_fork():
    assert subprocess.run([sys.executable, "-c", FORK], cwd=ROOT).returncode == 0


INTERRUPTED = """
import sys, time, joblib, numpy as np, varimp
from sklearn.linear_model import Ridge

class Slow(Ridge):
    def fit(self, X, y):
        open(f"fit-{time.time_ns()}", "w").close()
        time.sleep(0 if X.shape[1] == 2 else 3600)
        return super().fit(X, y)

X = np.random.default_rng(0).normal(size=(50, 2))
try:
    with joblib.parallel_config(backend="loky", n_jobs=2):
        varimp.drop_column(Slow(), X, X[:, 0], cv=2, cache="kept", cache_key="1")
except KeyboardInterrupt:
    print("stopped", flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX signals")
def test_an_interrupt_leaves_no_workers_and_no_partial_files(tmp_path):
    options = {"cwd": tmp_path, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-c", INTERRUPTED], **options) as run:
        while len(list(tmp_path.glob("fit-*"))) < 4 and run.poll() is None:
            time.sleep(0.05)
        workers = [child for child in run.children() if "LokyProcess" in " ".join(child.cmdline())]
        run.send_signal(signal.SIGINT)
        assert (run.stdout.readline(), len(workers)) == ("stopped\n", 2)
        assert not psutil.wait_procs(workers, timeout=30)[1]
    assert [path.suffix for path in (tmp_path / "kept").iterdir()] == [".refit"] * 2


DRAW = """
import numpy as np
from varimp.kernels.forest.worlds import count_draws
draws = np.empty((1, 50), np.{})
count_draws(np.ones(1, np.uint64), np.arange(50), draws)
print(sum(count_draws.stats.cache_hits.values()), *draws[0], sep=",")
"""


@pytest.fixture
def install(tmp_path):
    """Start a first run of a fresh copy of the package, whose home folder can't be written to."""
    shutil.copytree(
        Path(varimp.__file__).parent, tmp_path / "varimp", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "home").touch()
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "XDG"))}
    environment |= {
        "PYTHONPATH": str(tmp_path),
        "PYTHONDONTWRITEBYTECODE": "1",
        "HOME": str(tmp_path / "home"),
    }

    def start(dtype="uint32"):
        command = [sys.executable, "-c", DRAW.format(dtype)]
        run = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        return lambda: run.communicate()[0].split(",", 1)

    return start


def test_the_compiled_cache_survives_a_race_and_damage_but_not_an_upgrade(install, tmp_path):
    kernels = tmp_path / "varimp" / "kernels"

    def together():
        return [finish() for finish in [install("uint32"), install("int64"), install("uint32")]]

    first = together()
    draws = first[0][1]
    assert [found for _, found in first] == [draws] * 3
    assert together() == [["1", draws]] * 3

    for file in kernels.glob("**/__pycache__/*"):
        file.write_bytes(file.read_bytes()[:-100])
    assert install()() == ["0", draws]

    callee = kernels / "bits.py"
    callee.write_text(callee.read_text().replace("0x9E3779B97F4A7C15", "0x9E3779B97F4A7C17"))
    hits, changed = install()()
    assert (hits, changed != draws) == ("0", True)


def test_a_read_only_install_works(install, tmp_path):
    (
        tmp_path / "varimp" / "kernels" / "forest" / "__pycache__"
    ).touch()  # Even root can't make a folder here.
    hits, draws = install()()
    assert (hits, sum(map(int, draws.split(",")))) == ("0", 50)


def test_an_untested_numba_gets_only_its_public_interface(tmp_path):
    script = """
import sys, numba
numba.__version__ = "9.0.0"
import varimp
from tests.support import awkward_table
X, y = awkward_table(0)
print(varimp.drop_column(varimp.ForestRegressor(5), X, y).values.tolist())
assert not any("tuning" in name for name in sys.modules)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment, text=True)
    expected = varimp.drop_column(varimp.ForestRegressor(5), *awkward_table(0))
    assert printed.strip() == str(expected.values.tolist())


@pytest.mark.kernels
def test_fuzzed_files_give_only_input_errors():
    needs("catboost")
    command = [sys.executable, "-m", "tests.fuzz", "60", "0"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
