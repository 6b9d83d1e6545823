"""The varimp command. Each command imports what it needs, so that --help starts at once."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from varimp.cli.options import (
    Clusters,
    File,
    Folds,
    Gap,
    Ignore,
    Jobs,
    Keep,
    Method,
    Metric,
    Model,
    ModelName,
    NoTime,
    Outputs,
    Seed,
    Target,
    TaskName,
    Time,
    Weights,
)
from varimp.errors import InputError
from varimp.views.text import printable, show

if TYPE_CHECKING:
    from varimp.results.base import Result

BAD_INPUT, INTERRUPTED = 2, 130

app = typer.Typer(
    help="Which columns matter, and whether to believe the ranking.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def analyze(
    file: File,
    target: Target,
    model: ModelName = Model.forest,
    task: TaskName = None,
    keep: Keep = None,
    ignore: Ignore = None,
    metric: Metric = None,
    weights: Weights = None,
    cv: Folds = None,
    cv_groups: Clusters = None,
    time: Time = None,
    no_time: NoTime = False,
    gap: Gap = 0,
    max_trees: Annotated[
        int, typer.Option(help="Trees are added until the ranking is stable, up to this.")
    ] = 8000,
    output: Outputs = None,
    jobs: Jobs = None,
    seed: Seed = 0,
) -> None:
    """Rank a table's columns by what a refit loses without each, and check the quick methods."""
    with _running(output, [file]):
        from varimp.analysis.analyze import analyze

        options = _options(
            task, keep, ignore, metric, weights, cv, cv_groups, False if no_time else time, gap, jobs, seed
        )
        _deliver(analyze(file, target, model.value, max_trees=max_trees, **options), output)


@app.command()
def select(
    file: File,
    target: Target,
    tolerance: Annotated[
        float, typer.Option(help="The loss that may be added, as a share of the full model's.")
    ] = 0.01,
    method: Annotated[Method, typer.Option(help="What ranks the columns.")] = Method.drop_column,
    model: ModelName = Model.forest,
    task: TaskName = None,
    keep: Keep = None,
    ignore: Ignore = None,
    metric: Metric = None,
    weights: Weights = None,
    cv: Folds = None,
    cv_groups: Clusters = None,
    time: Time = None,
    no_time: NoTime = False,
    gap: Gap = 0,
    output: Outputs = None,
    jobs: Jobs = None,
    seed: Seed = 0,
) -> None:
    """Find the columns that can go together, and what that costs."""
    with _running(output, [file]):
        from varimp.analysis.select_table import select_from_table

        options = _options(
            task, keep, ignore, metric, weights, cv, cv_groups, False if no_time else time, gap, jobs, seed
        )
        _deliver(select_from_table(file, target, model.value, tolerance, method.value, **options), output)


def _options(*values: Any) -> dict[str, Any]:
    """The options that analyze and select share, under their Python names."""
    names = (
        "task",
        "keep",
        "ignore",
        "metric",
        "sample_weight",
        "cv",
        "cv_groups",
        "time",
        "gap",
        "n_jobs",
        "random_state",
    )
    return {name: value for name, value in zip(names, values, strict=True) if value is not None}


@app.command()
def explain(
    model: Annotated[
        Path, typer.Argument(help="A saved LightGBM, XGBoost or CatBoost model.", readable=False)
    ],
    file: Annotated[
        Path | None, typer.Argument(help="Rows that it wasn't trained on.", readable=False)
    ] = None,
    target: Annotated[str | None, typer.Option("--target", "-t", help="The file's target column.")] = None,
    metric: Metric = None,
    output: Outputs = None,
    jobs: Jobs = None,
    seed: Seed = 0,
) -> None:
    """Show a saved model's built-in importances side by side and, given rows, permutation too."""
    with _running(output, [model, *([file] if file else [])]):
        from varimp.analysis.explain import explain

        _deliver(explain(model, file, target, metric=metric, n_jobs=jobs, random_state=seed), output)


@app.command()
def demo(output: Outputs = None) -> None:
    """Analyse a generated table whose true causes are known."""
    with _running(output, []):
        from varimp.analysis.analyze import analyze
        from varimp.cli.demo import STORY, TARGET, customers

        typer.echo(STORY)
        _deliver(analyze(customers(), TARGET), output)


@contextmanager
def _running(outputs: list[Path] | None, inputs: list[Path]) -> Iterator[None]:
    """Check the outputs before any work, and turn refusals and Ctrl-C into exit codes."""
    try:
        from varimp.results.files import check_output

        for path in outputs or ():
            check_output(path)
            if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
                raise InputError(f"{path} is an input, and saving would overwrite it. Choose another name.")
        yield
    except InputError as error:
        typer.echo(f"varimp: {printable(' '.join(str(error).splitlines()))}", err=True)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        typer.echo("varimp: stopped.", err=True)
        os._exit(INTERRUPTED)  # A normal exit would wait for a thread that may be compiling.


def _deliver(result: "Result", outputs: list[Path] | None) -> None:
    try:
        for path in outputs or ():
            result.save(path)
    finally:
        if sys.stdout.isatty():
            show(result.document(), Console())
        else:
            typer.echo(repr(result))


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    log = logging.getLogger("varimp")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    app(prog_name="varimp")
