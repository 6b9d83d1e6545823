"""The options that several commands share, under their Python names."""

import inspect
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from varimp.analysis.choices import Model, TaskName
from varimp.errors import InputError

File = Annotated[
    Path,
    Argument(
        help="CSV or other text, Excel, Parquet, Feather, JSON lines, ARFF, Stata, SPSS, SAS, or sequences "
        "in .npz.",
        readable=False,
    ),
]
TargetName = Annotated[
    list[str], Option("--target", "-t", help="The column to explain. Repeat it for several yes-or-no labels.")
]
ModelName = Annotated[
    Model, Option(help="The learner. Any but the forest is fitted once per column and fold.")
]
Positive = Annotated[
    str | None,
    Option(help="The class that effects are about. By default yes, true or 1, or else the rarest."),
]
Outputs = Annotated[
    list[Path] | None, Option("--output", "-o", help="Also save as .html, .md, .csv or .json. Repeatable.")
]


def _panel(title: str, **options: tuple[Any, ...]) -> dict[str, Any]:
    """Each option is its type, its help, and its flags if they aren't its name."""
    return {
        name: Annotated[kind | None, Option(*flags, help=text, rich_help_panel=title, show_default=False)]
        for name, (kind, text, *flags) in options.items()
    }


SCORING = _panel(
    "Options",
    metric=(str, "By default brier for classes, mse for numbers, or what the model is for."),
    n_jobs=(int, "Threads. By default, all cores.", "--jobs", "-j"),
    random_state=(int, "The same seed gives the same result.", "--seed"),
) | _panel(
    "Special targets",
    event=(str, "The target is a time, and this column says who had the event: COLUMN or COLUMN=VALUE."),
    exposure=(str, "The target is a count or amount, in proportion to this column."),
    offset=(str, "A column that is added to the raw score."),
    query=(str, "The target is a relevance. Rows with the same value of this column are ranked together."),
)
PROBLEM = _panel(
    "Columns",
    task=(TaskName, "By default, told from the target's values."),
    keep=(list[str], "Use a column that would be set aside. Repeatable."),
    ignore=(list[str], "Leave a column out. Repeatable."),
    sample_weight=(str, "The column of row weights.", "--weights"),
) | _panel(
    "Folds",
    cv=(int, "The number of folds. By default 5, or none for the forest."),
    cv_groups=(str, "Keep rows with the same value of this column together."),
    no_cv_groups=(bool, "Treat even copies and one subject's rows as independent.", "--no-cv-groups"),
    time=(str, "The column that orders the rows. Folds then go forward."),
    no_time=(bool, "Shuffle even rows that look ordered in time.", "--no-time"),
    gap=(int, "Rows to leave out between training and test."),
)
LARGE = _panel(
    "Large tables",
    max_rows=(int, "Sample a longer table down to this. By default, about a million cells."),
    all_rows=(bool, "Never sample.", "--all-rows"),
    cache=(Path, "A folder that keeps finished refits, so that a stopped run resumes."),
)
CLUSTER = _panel("Large tables", scheduler=(str, "The address of a Dask scheduler to run on."))
READING = _panel(
    "Reading the file",
    sheet=(str, "A workbook's sheet. By default the first with any cells."),
    encoding=(str, "Python's name for it, if text is neither UTF-8 nor marked UTF-16."),
    separator=(str, "One character, tab or space."),
    header=(bool, "Whether the first row holds names.", "--header/--no-header"),
    decimal=(str, "The decimal mark: . or ,"),
    dates=(str, "The order of day and month: dmy or mdy."),
    missing=(list[str], "A value that means missing. Repeatable."),
    categorical=(list[str], "Read a column as labels. Repeatable."),
)


def taking[Command: Callable[..., None]](*panels: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Show Typer these options in place of a command's **options."""

    def extend(command: Command) -> Command:
        signature = inspect.signature(command)
        shared = {name: kind for panel in panels for name, kind in panel.items()}
        own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
        extra = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in shared.items()
        ]
        command.__signature__ = signature.replace(parameters=own + extra)  # type: ignore[attr-defined]
        command.__annotations__ |= shared
        return command

    return extend


_RENAMED = {"n_jobs": "jobs", "random_state": "seed", "sample_weight": "weights"}


def as_flag(name: str, value: object) -> str:
    """How the command spells a keyword with this value, or with `...` for none."""
    flag = _RENAMED.get(name, name).replace("_", "-")
    if (name, value) == ("max_rows", None):
        return "--all-rows"
    if value is ... or isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    values = value if isinstance(value, list) else [value]
    return " ".join(f"--{flag} {shlex.quote(str(one))}" for one in values)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were set, as keywords for the library."""
    found = {name: value for name, value in options.items() if value is not None}
    meanings = {
        "no_time": ("time", False),
        "no_cv_groups": ("cv_groups", False),
        "all_rows": ("max_rows", None),
    }
    for flag, (name, value) in meanings.items():
        if found.pop(flag, False):
            if name in found:
                raise InputError(f"--{flag} and --{name} contradict each other.".replace("_", "-"))
            found[name] = value
    return found
