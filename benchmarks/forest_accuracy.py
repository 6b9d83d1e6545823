"""Held-out loss of the embedded forest beside scikit-learn's, with defaults on both sides."""

import numpy as np
from scipy.stats import gmean
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import KFold, cross_val_score

from benchmarks.tables import REAL_TABLES, real_table, with_codes
from benchmarks.timing import header, row
from varimp import ForestClassifier, ForestRegressor


def held_out_loss(model, X, y, classes):
    scoring = "neg_brier_score" if classes else "neg_mean_squared_error"
    y = np.unique(y, return_inverse=True)[1] if classes else y
    return -cross_val_score(model, X, y, scoring=scoring, cv=KFold(5, shuffle=True, random_state=0)).mean()


def main():
    header("Table", "varimp", "scikit-learn", "Ratio")
    ratios = []
    for name in REAL_TABLES:
        X, y, classes = real_table(name)
        ours = held_out_loss(ForestClassifier() if classes else ForestRegressor(), X, y, classes)
        peer = (RandomForestClassifier if classes else RandomForestRegressor)(random_state=0, n_jobs=-1)
        theirs = held_out_loss(peer, with_codes(X), y, classes)
        ratios.append(ours / theirs)
        row(name, f"{ours:.4g}", f"{theirs:.4g}", f"{ratios[-1]:.3f}")
    row("Geometric mean", "", "", f"{gmean(ratios):.3f}")


if __name__ == "__main__":
    main()
