"""The named choices of analyze and select. They stand apart so that --help can list them at once."""

from typing import Literal

TaskName = Literal["classification", "regression"]
Model = Literal["forest", "lightgbm", "xgboost", "catboost", "hgb"]
Method = Literal["drop_column", "permutation"]
