"""Reading a model and giving its importances, beside trees_to_dataframe and treelite's load."""

import tracemalloc

import treelite
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from xgboost import XGBRegressor

import varimp
from benchmarks.tables import benchmark_table
from benchmarks.timing import header, row, timed

# How to make each model, load it into treelite, and turn it into a frame.
LIBRARIES = {
    "Random forest": (
        lambda n: RandomForestRegressor(n, max_leaf_nodes=32, max_features=4, n_jobs=-1),
        treelite.sklearn.import_model,
        None,
    ),
    "Histogram boosting": (
        lambda n: HistGradientBoostingRegressor(max_iter=n, learning_rate=10 / n, early_stopping=False),
        treelite.sklearn.import_model,
        None,
    ),
    "LightGBM": (
        lambda n: LGBMRegressor(n_estimators=n, learning_rate=10 / n, verbose=-1),
        lambda model: treelite.frontend.from_lightgbm(model.booster_),
        lambda model: model.booster_.trees_to_dataframe(),
    ),
    "XGBoost": (
        lambda n: XGBRegressor(n_estimators=n, learning_rate=10 / n),
        lambda model: treelite.frontend.from_xgboost(model.get_booster()),
        lambda model: model.get_booster().trees_to_dataframe(),
    ),
    "CatBoost": (lambda n: CatBoostRegressor(n, silent=True, allow_writing_files=False), None, None),
}


def measure(name, model, n_trees, peers):
    ours = timed(lambda: varimp.builtin(model), 9)[0]
    tracemalloc.start()
    varimp.builtin(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ratios = [f"{timed(lambda peer=peer: peer(model))[0] / ours:.1f}x" if peer else "" for peer in peers]
    row(name, f"{n_trees:,}", f"{ours * 1000:.1f} ms", f"{peak / 1e6:.0f} MB", *ratios)


def main():
    X, y = benchmark_table(3000, 20)
    header("Model", "Trees", "varimp", "Peak memory", "Against treelite", "Against trees_to_dataframe")
    for name, (make, *peers) in LIBRARIES.items():
        for n_trees in (300, 5000):
            measure(name, make(n_trees).fit(X, y), n_trees, peers)


if __name__ == "__main__":
    main()
