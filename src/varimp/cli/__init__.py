"""The varimp command. Each command imports what it needs, so that --help starts at once."""

import csv
import errno
import gc
import logging
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from varimp.analysis.choices import Method
from varimp.cli.cluster import connected
from varimp.cli.options import (
    CLUSTER,
    LARGE,
    PROBLEM,
    READING,
    SCORING,
    File,
    ModelName,
    Outputs,
    Positive,
    TargetName,
    as_flag,
    given,
    taking,
)
from varimp.errors import InputError, spelling_options
from varimp.views.text import printable, show

if TYPE_CHECKING:
    from varimp.results.base import Result

BAD_INPUT, INTERRUPTED = 2, 130
# Searching the libraries' many objects for cycles, while importing and at exit, takes a tenth of a short run.
GC_THRESHOLD = 200_000

app = typer.Typer(
    help="Which columns matter, and whether to believe the ranking.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
@taking(SCORING, PROBLEM, LARGE, CLUSTER, READING)
def analyze(
    file: File,
    target: TargetName,
    model: ModelName = "forest",
    group: Annotated[
        list[str] | None,
        typer.Option(help="A family of columns, measured together too: NAME=COLUMN,COLUMN. Repeatable."),
    ] = None,
    segments: Annotated[
        str | None, typer.Option(help="A column of labels. Each gets its own figures.")
    ] = None,
    positive: Positive = None,
    max_trees: Annotated[
        int | None,
        typer.Option(help="Add trees until drop-column's ranking is stable, up to this."),
    ] = None,
    output: Outputs = None,
    **options: Any,
) -> None:
    """Rank a table's columns by their share of the signal, and say what a refit loses without each."""
    with _running(output, [file]), connected(options.pop("scheduler")):
        from varimp.analysis.analyze import analyze

        groups = {
            name: next(csv.reader([members]), [])
            for name, _, members in (one.partition("=") for one in group or ())
        }
        result = analyze(
            file,
            target,
            model,
            groups=groups,
            segments=segments,
            positive=positive,
            max_trees=max_trees,
            **given(options),
        )
        typed = [Path(word).name if Path(word) in (file, *(output or ())) else word for word in sys.argv[1:]]
        _deliver(replace(result, command=shlex.join(["varimp", *typed])), output)


@app.command()
@taking(SCORING, PROBLEM, LARGE, CLUSTER, READING)
def select(
    file: File,
    target: TargetName,
    tolerance: Annotated[
        float, typer.Option(help="The loss that may be added, as a share of the full model's.")
    ] = 0.01,
    method: Annotated[Method, typer.Option(help="What ranks the columns.")] = "drop_column",
    model: ModelName = "forest",
    output: Outputs = None,
    **options: Any,
) -> None:
    """Find the columns that can go together, and what that costs."""
    with _running(output, [file]), connected(options.pop("scheduler")):
        from varimp.analysis.select_table import select_from_table

        _deliver(select_from_table(file, target, model, tolerance, method, **given(options)), output)


@app.command()
@taking(SCORING, CLUSTER, READING)
def explain(
    model: Annotated[
        Path, typer.Argument(help="A saved LightGBM, XGBoost or CatBoost model.", readable=False)
    ],
    file: Annotated[
        Path | None, typer.Argument(help="Rows that it wasn't trained on.", readable=False)
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option("--target", "-t", help="The file's target column.")
    ] = None,
    row: Annotated[
        int | None,
        typer.Option(help="Explain just this row's prediction, counting from 0."),
    ] = None,
    positive: Positive = None,
    output: Outputs = None,
    **options: Any,
) -> None:
    """Show a saved model's built-in importances and, given rows, permutation, SHAP and effects."""
    with _running(output, [model, *([file] if file else [])]), connected(options.pop("scheduler")):
        from varimp.analysis.explain import explain

        _deliver(explain(model, file, target or None, row=row, positive=positive, **given(options)), output)


@app.command()
def report(
    saved: Annotated[Path, typer.Argument(help="A result saved as .json.", readable=False)],
    output: Outputs = None,
) -> None:
    """Show a saved result again, or turn it into another format. It needs neither model nor data."""
    with _running(output, [saved]):
        from varimp.results.loading import load

        _deliver(load(saved), output)


@app.command()
def diff(
    before: Annotated[Path, typer.Argument(help="A result saved as .json.", readable=False)],
    after: Annotated[Path, typer.Argument(help="Another, by the same method and metric.", readable=False)],
    method: Annotated[
        str | None, typer.Option(help="Which of two analyses' methods. By default share.")
    ] = None,
    output: Outputs = None,
) -> None:
    """Show how each column's importance changed between two periods or two models."""
    with _running(output, [before, after]):
        from varimp.methods.difference import difference
        from varimp.results.loading import load

        _deliver(difference(load(before), load(after), method), output)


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
        with spelling_options(as_flag):
            yield
    except InputError as error:
        typer.echo(f"varimp: {printable(' '.join(str(error).splitlines()))}", err=True)
        raise typer.Exit(BAD_INPUT) from None
    except MemoryError:
        typer.echo("varimp: out of memory. Give fewer rows or columns, or lower --jobs.", err=True)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        typer.echo("varimp: stopped.", err=True)
        os._exit(INTERRUPTED)  # A normal exit would wait for a thread that may be compiling.


def _deliver(result: Result, outputs: list[Path] | None) -> None:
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
    gc.set_threshold(GC_THRESHOLD)
    try:
        app(prog_name="varimp")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        # Python would try the unwritten text again at exit, and complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        typer.echo(f"varimp: Can't write the output: {error.strerror}.", err=True)
        sys.exit(BAD_INPUT)
    finally:
        gc.freeze()
