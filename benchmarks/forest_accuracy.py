"""Held-out loss of the embedded forest beside scikit-learn's, with defaults on both sides."""

from scipy.stats import gmean
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.timing import header, row
from tests.tables import REAL_TABLES, held_out_loss, real_table, with_codes
from varimp import ForestClassifier, ForestRegressor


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
