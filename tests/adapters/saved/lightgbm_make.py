"""Save a tiny model and its predictions. Run it in this folder, with the old release installed."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

rng = np.random.RandomState(0)
X = pd.DataFrame({"size": rng.normal(size=200).round(2), "town": rng.choice(["Köln", "Oslo", "東京"], 200)})
y = X["size"] + 2 * (X["town"] == "Köln") + rng.normal(size=200) > 0.5
X.loc[::9, "size"] = np.nan
settings = {"objective": "binary", "num_leaves": 4, "min_data_per_group": 5, "num_threads": 1, "verbose": -1}
frame = X.astype({"town": "category"})
booster = lightgbm.train(settings, lightgbm.Dataset(frame, y.astype(int)), 3)
stem = f"lightgbm-{lightgbm.__version__}"
booster.save_model(f"{stem}.txt")
expected = {"rows": X[:20].to_dict("list"), "predictions": booster.predict(frame[:20]).tolist()}
Path(f"{stem}.expected.json").write_text(json.dumps(expected) + "\n")
