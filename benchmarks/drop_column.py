"""Forest drop-column beside scikit-learn's refits: one fit's time, times p + 1."""

import math

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import varimp
from benchmarks.tables import REAL_FOLDER, benchmark_table, real_table, with_codes
from benchmarks.timing import header, row, timed

SHAPES = [(891, 35, 2), (10_000, 20, 0), (10_000, 100, 2), (2_000, 500, 2), (300, 8, 0), (5_000, 30, 6)]


def measure(label, X, y, classes, peer_X):
    n_columns = X.shape[1]
    settings = {
        "max_features": math.isqrt(n_columns) if classes else n_columns // 3,
        "min_samples_split": 2 if classes else 6,
        "random_state": 0,
    }
    forest = (varimp.ForestClassifier if classes else varimp.ForestRegressor)(**settings)
    peer = (RandomForestClassifier if classes else RandomForestRegressor)(**settings)
    one, result = timed(lambda: varimp.drop_column(forest, X, y, n_jobs=1, progress=False))
    two, threaded = timed(lambda: varimp.drop_column(forest, X, y, n_jobs=2, progress=False))
    assert result == threaded
    refits = timed(lambda: peer.fit(peer_X, y), 2)[0] * (n_columns + 1)

    peer.set_params(oob_score=True).fit(peer_X, y)
    if classes:
        errors = peer.oob_decision_function_ - (np.asarray(y)[:, None] == peer.classes_)
        peer_loss = np.square(errors).sum(axis=1).mean() / (2 if len(peer.classes_) == 2 else 1)
    else:
        peer_loss = np.square(peer.oob_prediction_ - y).mean()
    ratios = (f"{refits / one:.0f}x", f"{one / two:.2f}x", f"{result.baseline / peer_loss:.3f}")
    row(label, f"{one:.2f} s", f"{refits:.1f} s", *ratios)


def main():
    varimp.drop_column(varimp.ForestRegressor(2), *benchmark_table(50, 5))
    header("Table", "varimp", "scikit-learn", "Speed-up", "Two threads", "Out-of-bag loss, ratio")
    for n_rows, n_columns, classes in SHAPES:
        X, y = benchmark_table(n_rows, n_columns, classes=classes)
        measure(
            f"{n_rows:,} x {n_columns}, {f'{classes} classes' if classes else 'regression'}", X, y, classes, X
        )
    for name in ("ames", "adult") if REAL_FOLDER.is_dir() else ():
        X, y, classes = real_table(name)
        measure(f"{name}, {len(X):,} x {X.shape[1]}", X, y, classes, with_codes(X))


if __name__ == "__main__":
    main()
