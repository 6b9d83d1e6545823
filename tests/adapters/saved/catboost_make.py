"""Save tiny models and their predictions. Run it in this folder, with the old release installed."""

import json
from pathlib import Path

import catboost
import numpy as np
import pandas as pd

rng = np.random.RandomState(0)
X = pd.DataFrame({"size": rng.normal(size=200).round(2), "town": rng.choice(["Köln", "Oslo", "東京"], 200)})
y = np.where(X["size"] + 2 * (X["town"] == "Köln") + rng.normal(size=200) > 0.5, "yes", "no")
X.loc[::9, "size"] = np.nan
settings = {"iterations": 3, "depth": 2, "thread_count": 1, "silent": True, "allow_writing_files": False}
for kind, one_hot_max_size, file_format in (("one-hot", 3, "json"), ("statistics", 1, "cbm")):
    model = catboost.CatBoostClassifier(cat_features=["town"], one_hot_max_size=one_hot_max_size, **settings)
    metadata = model.fit(X, y).get_metadata()
    for key in ("catboost_version_info", "output_options", "training"):  # They tell of the machine.
        if key in metadata:
            del metadata[key]
    stem = f"catboost-{catboost.__version__}-{kind}"
    model.save_model(f"{stem}.{file_format}", format=file_format)
    expected = {"rows": X[:20].to_dict("list"), "predictions": model.predict_proba(X[:20])[:, 1].tolist()}
    Path(f"{stem}.expected.json").write_text(json.dumps(expected) + "\n")
