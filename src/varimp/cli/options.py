"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


class Model(StrEnum):
    forest = "forest"
    lightgbm = "lightgbm"
    xgboost = "xgboost"
    catboost = "catboost"
    hgb = "hgb"


class Method(StrEnum):
    drop_column = "drop_column"
    permutation = "permutation"


_COLUMNS, _ROWS = "Columns", "Folds"

File = Annotated[Path, Argument(help="A table with a header row.", readable=False)]
Target = Annotated[str, Option("--target", "-t", help="The column to explain.")]
ModelName = Annotated[
    Model, Option(help="The learner. Any but the forest is fitted once per column and fold.")
]
TaskName = Annotated[Task | None, Option(help="By default, told from the target's values.")]
Metric = Annotated[str | None, Option(help="By default brier for classes and mse for numbers.")]
Outputs = Annotated[list[Path] | None, Option("--output", "-o", help="Also save to this file. Repeatable.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", help="Threads. By default, all cores.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]

Keep = Annotated[
    list[str] | None,
    Option(help="Use a column that would be set aside. Repeatable.", rich_help_panel=_COLUMNS),
]
Ignore = Annotated[list[str] | None, Option(help="Leave a column out. Repeatable.", rich_help_panel=_COLUMNS)]
Weights = Annotated[str | None, Option(help="The column of row weights.", rich_help_panel=_COLUMNS)]

Folds = Annotated[
    int | None,
    Option(help="The number of folds. By default 5, or none for the forest.", rich_help_panel=_ROWS),
]
Clusters = Annotated[
    str | None, Option(help="Keep rows with the same value of this column together.", rich_help_panel=_ROWS)
]
Time = Annotated[
    str | None, Option(help="The column that orders the rows. Folds then go forward.", rich_help_panel=_ROWS)
]
NoTime = Annotated[
    bool, Option("--no-time", help="Shuffle even rows that look ordered in time.", rich_help_panel=_ROWS)
]
Gap = Annotated[int, Option(help="Rows to leave out between training and test.", rich_help_panel=_ROWS)]
