"""Damage model files and saved results at random, and use whatever still opens.

`NUMBA_BOUNDSCHECK=1 python -m tests.fuzz TRIALS SEED` prints every failure that isn't an InputError.
"""

import json
import re
import sys
import traceback
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import varimp
from tests.support import awkward_table, forest_for, hide_libraries
from tests.zoo import fitted
from varimp.trees import curves

MODELS = [
    ("lightgbm", ".txt"),
    ("lightgbm, one against all", ".txt"),
    ("xgboost", ".json"),
    ("xgboost, dart", ".ubj"),
    ("xgboost, vector leaves", ".ubj"),
    ("xgboost, vector leaves", ".json"),
    ("catboost", ".json"),
    ("catboost, lossguide", ".json"),
]
NUMBERS = [0, 1, -1, 2, 3, 7, -2, 255, 65536, 2**31 - 1, 2**31, -(2**31), 2**63, 0.5, 1e308, -1e308, 1e-320]
STRANGERS = [None, True, "", "x", "1", [], {}, [[]], [1], {"a": 1}, [None], [[1, 2], [3]]]


def pick(rng, options):
    return options[rng.integers(len(options))]


def with_bytes_changed(content, rng):
    start = rng.integers(len(content))
    end, other = start + pick(rng, [1, 1, 4, 40]), rng.integers(len(content))
    new = pick(
        rng, [b"", rng.bytes(end - start), b"\xff" * (end - start), content[other : other + end - start]]
    )
    return content[:start] + new + content[end:]


def with_a_number_changed(content, rng):
    found = pick(rng, list(re.finditer(rb"-?\d[\d.e-]*", content)))
    return content[: found.start()] + str(pick(rng, NUMBERS)).encode() + content[found.end() :]


def with_a_line_changed(content, rng):
    lines = content.split(b"\n")
    place = rng.integers(len(lines))
    key, _, numbers = lines[place].partition(b"=")
    lines[place] = pick(
        rng, [b"", pick(rng, lines), key + b"=", key + b"=" + numbers[2:], lines[place] + b" 1"]
    )
    return b"\n".join(lines)


def with_a_member_changed(content, rng):
    parent = document = json.loads(content)
    while True:
        key = pick(rng, list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.88):
            break
        parent = parent[key]
    if rng.random() < 0.25:
        del parent[key]
    else:
        parent[key] = pick(rng, [*NUMBERS, *STRANGERS, [parent[key]] * 2])
    return json.dumps(document).encode()


DAMAGES = {
    ".json": [with_bytes_changed, with_a_number_changed, with_a_member_changed, with_a_member_changed],
    ".txt": [with_bytes_changed, with_a_number_changed, with_a_number_changed, with_a_line_changed],
    ".ubj": [with_bytes_changed],
}


def model_uses(X, y):
    return [
        varimp.builtin,
        lambda path: varimp.builtin(
            path, X, y, kind="loss_change", metric="brier" if y.dtype.kind == "i" else "mse"
        ),
        lambda path: varimp.builtin(path, kind="prediction_change"),
        lambda path: varimp.permutation(path, X, y),
        lambda path: varimp.permutation(path, X, y, n_repeats=1),
    ]


def show_result(path):
    result = varimp.load(path)
    result.to_frame()
    result.save(path.with_name("again.json"))
    return repr(result), result.document(full=True)


def run_other_kernels(seed):
    X, y = awkward_table(seed, 10 + seed % 150, n_classes := (0, 2, 4)[seed % 3])
    forest = forest_for(n_classes, 12, min_samples_leaf=1 + seed % 2, random_state=seed).fit(X, y)
    for method in (varimp.drop_column, varimp.surrogate, varimp.permutation):
        method(forest, X, y)
    varimp.builtin(forest, X, y, kind="oob_impurity")


def failures(n_trials, seed, folder):
    rng, originals = np.random.default_rng(seed), []
    for name, ending in MODELS:
        model, X, y = fitted(name)
        as_json = {"format": "json"} if name.startswith("catboost") else {}
        getattr(model, "booster_", model).save_model(str(path := folder / f"model{ending}"), **as_json)
        originals.append((name, path, path.read_bytes(), model_uses(X[:40], y[:40])))
    for path in sorted(Path(__file__).with_name("saved").iterdir()):
        originals.append((path.name, folder / "result.json", path.read_bytes(), [show_result]))

    for trial in range(n_trials):
        curves.LEVEL_COST = 1e12 * (trial % 3 > 0)  # Both ways of walking get their turn.
        if trial % 20 == 0:
            run_other_kernels(seed + trial)
        for name, path, content, uses in originals:
            path.write_bytes(pick(rng, DAMAGES[path.suffix])(content, rng))
            for use in uses:
                try:
                    use(path)
                except varimp.InputError as error:
                    if "damaged" in str(error):
                        break
                except Exception:  # noqa: BLE001  Finding these is the point.
                    yield f"{name}, trial {trial}: {traceback.format_exc(limit=-2)}"
                    break


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    hide_libraries(pytest.MonkeyPatch())  # varimp's own readers are the ones on trial.
    with TemporaryDirectory() as name:
        found = [print(failure, flush=True) for failure in failures(*map(int, sys.argv[1:3]), Path(name))]
    sys.exit(bool(found))
