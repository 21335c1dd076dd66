"""The commands. Each imports its workflow only when it runs, so that `--help` is quick."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from axonal.cli.wrapping import plain_messages, with_reading_options
from axonal.data.options import ReadOptions
from axonal.version import __version__

app = typer.Typer(
    help="Train a neural network on a table or on images, and use it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

File = Annotated[
    Path,
    Argument(
        help="CSV, TSV, JSON Lines (also gzipped), xlsx, a Parquet file, folder or glob, a "
        "folder of images, or - for standard input."
    ),
]
Model = Annotated[Path, Argument(help="A model file.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Report = Annotated[Path | None, Option(help="Also write an HTML report here.")]
Jobs = Annotated[int | None, Option(help="Threads. By default, all cores.")]
Names = list[str] | None


def _column(text: str) -> Any:
    return Option(metavar="COLUMN", help=text)


def _columns(text: str) -> Any:
    return _column(f"{text} May repeat.")


def _threshold(text: str) -> float | str:
    return text if text == "auto" else float(text)


def _levels(text: str | None) -> list[float]:
    try:
        return [float(level) for level in text.split(",")] if text else []
    except ValueError:
        raise ValueError(f"--quantiles takes numbers such as 0.1,0.5,0.9, not {text!r}.") from None


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
@plain_messages()
def demo() -> None:
    """Train on a small bundled table and print a held-out score."""
    from axonal.cli.printing import show
    from axonal.workflows.demo import demo

    show(demo(progress=True))
    print("\nNext, train on a table of your own: axonal train FILE.csv --target COLUMN")


@app.command()
@plain_messages()
@with_reading_options
def train(
    context: typer.Context,
    file: File,
    target: Annotated[Names, _columns("A table's column to predict, or its position.")] = None,
    output: Annotated[
        Path | None, Option(help="By default FILE's name, ending in .axonal.")
    ] = None,
    start_from: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Train this model further on FILE.")
    ] = None,
    task: Annotated[str | None, Option(help="classification or regression.")] = None,
    preset: Annotated[str, Option(help="fast, default or best.")] = "default",
    time_limit: Annotated[float | None, Option(help="Seconds for all of the training.")] = None,
    drop: Annotated[Names, _columns("A column to leave out.")] = None,
    categorical: Annotated[Names, _columns("A column of codes.")] = None,
    group: Annotated[str | None, _column("Hold out whole groups of this column.")] = None,
    time_column: Annotated[str | None, _column("Hold out the latest rows by this column.")] = None,
    weight: Annotated[str | None, _column("A column of how much each row counts.")] = None,
    exposure: Annotated[
        str | None, _column("A column of the time at risk. Predict the rate for 1 of it.")
    ] = None,
    offset: Annotated[str | None, _column("A column of the known part of each prediction.")] = None,
    censored: Annotated[
        str | None, _column("A column that is true where a time has not ended yet.")
    ] = None,
    text: Annotated[Names, _columns("A column of free text.")] = None,
    no_text: Annotated[bool, Option("--no-text", help="Read no column as text.")] = False,
    increasing: Annotated[Names, _columns("A column with which predictions only rise.")] = None,
    decreasing: Annotated[Names, _columns("A column with which they only fall.")] = None,
    loss: Annotated[
        str | None, Option(help="squared, absolute, huber, quantile, poisson, gamma or tweedie.")
    ] = None,
    scoring: Annotated[
        str | None, Option(help="Stop and select the networks by this score, such as roc_auc.")
    ] = None,
    tweedie_power: Annotated[float | None, Option(help="From 1 to 2. By default 1.5.")] = None,
    quantile: Annotated[float | None, Option(help="Predict this quantile, such as 0.9.")] = None,
    positive: Annotated[str | None, Option(help="Of two classes, the one to look for.")] = None,
    threshold: Annotated[
        str,
        Option(
            parser=_threshold,
            metavar="NUMBER",
            help="Predict it above this probability. auto chooses one.",
        ),
    ] = "0.5",
    seed: Annotated[int, Option(help="The same seed gives the same model.")] = 0,
    jobs: Jobs = None,
    checkpoint: Annotated[
        Path | None, Option(help="Keep progress here, and resume from it.")
    ] = None,
    memory_limit: Annotated[
        float | None,
        Option(help="Stream a table that needs more gigabytes. By default half the memory."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train on this Dask scheduler's workers.")
    ] = None,
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
    image: Annotated[
        str | None, _column("A column of paths to photos, relative to the table.")
    ] = None,
    size: Annotated[
        int | None, Option(help="For images: pixels on the longer side. By default, at most 64.")
    ] = None,
    architecture: Annotated[
        str | None, Option(help="For images: lenet5, or resnet18 to resnet152.")
    ] = None,
    pretrained: Annotated[
        str | None,
        Option(
            help="For images: resnet18, resnet50, a folder of weights, or none. By default "
            "photos use ImageNet's weights."
        ),
    ] = None,
    report: Report = None,
    json: Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Train a model on a table, or on a sub-folder of images for each class; score and save it."""
    from axonal.cli.printing import show
    from axonal.workflows.training import TrainOptions, train

    # Each option of the command is the field of that name.
    given = {f.name: context.params.get(f.name) for f in fields(TrainOptions)}
    given |= {"progress": True, "reading": reading}
    options = TrainOptions(**{name: v for name, v in given.items() if v is not None})
    show(train(file, target or (), output, options, report), json)


@app.command()
@plain_messages()
@with_reading_options
def predict(
    model: Model,
    file: File,
    output: Annotated[
        Path | None, Option(help=".csv, .tsv or .parquet. By default, print CSV.")
    ] = None,
    keep: Annotated[Names, _columns("A column to copy over.")] = None,
    interval: Annotated[
        float | None, Option(help="Add bounds of this coverage, such as 0.9.")
    ] = None,
    quantiles: Annotated[
        str | None, Option(help="Add these quantiles, such as 0.1,0.5,0.9.")
    ] = None,
    explain: Annotated[int, Option(help="Add this many of each row's largest reasons.")] = 0,
    jobs: Jobs = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a prediction for each row of a table, or each image in a folder."""
    from axonal.cli.printing import show_prediction
    from axonal.workflows.prediction import predict

    extras: dict[str, Any] = {"quantiles": _levels(quantiles), "explain": explain}
    show_prediction(predict(model, file, output, keep or (), interval, reading, jobs, **extras))


@app.command()
@plain_messages()
@with_reading_options
def evaluate(
    model: Model,
    file: File,
    target: Annotated[Names, _column("By default, as in training.")] = None,
    weight: Annotated[
        str | None, _column("A column of how much each row counts. By default, as in training.")
    ] = None,
    exposure: Annotated[
        str | None, _column("A column of the time at risk. By default, as in training.")
    ] = None,
    offset: Annotated[
        str | None, _column("The offset's column. By default, as in training.")
    ] = None,
    censored: Annotated[str | None, _column("The censoring's. By default, as in training.")] = None,
    group: Annotated[
        str | None, _column("A column of groups, whose rows are not independent.")
    ] = None,
    time_column: Annotated[
        str | None, _column("Also give the loss by period of this column.")
    ] = None,
    report: Report = None,
    json: Json = False,
    jobs: Jobs = None,
    *,
    reading: ReadOptions,
) -> None:
    """Score a model on a table that has the target, or on images in class folders."""
    from axonal.cli.printing import show
    from axonal.workflows.evaluation import evaluate

    roles = {"weight": weight, "exposure": exposure, "group": group, "time_column": time_column}
    roles |= {"offset": offset, "censored": censored}
    result = evaluate(model, file, target or (), reading, report, jobs, **roles)
    show(result, json, columns=False)


@app.command()
@plain_messages()
def info(model: Model, json: Json = False) -> None:
    """Describe a saved model."""
    from axonal.cli.printing import show
    from axonal.workflows.results import info

    show(info(model), json)


@app.command()
@plain_messages()
@with_reading_options
def distill(
    model: Model,
    file: Annotated[
        Path, Argument(help="A table of rows like those to predict. No target is needed.")
    ],
    output: Annotated[Path, Option(help="The small model's file.")],
    json: Json = False,
    jobs: Jobs = None,
    *,
    reading: ReadOptions,
) -> None:
    """Teach one small network to predict as a table's model does, and compare the two."""
    from axonal.cli.printing import show_distillation
    from axonal.workflows.distilling import distill

    show_distillation(distill(model, file, output, reading, jobs), json)


@app.command()
@plain_messages()
def export(model: Model, output: Annotated[Path, Option(help="The ONNX file to write.")]) -> None:
    """Write a model as ONNX, with the encoding of its columns inside."""
    from axonal.workflows.exporting import export

    export(model, output)


def main() -> None:
    """On Windows, Typer would expand a pattern such as 'sales/*.parquet' into many arguments."""
    app(prog_name="axonal", windows_expand_args=False)
