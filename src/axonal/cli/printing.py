"""Prints results. Text from users' files reaches the terminal with no control characters."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import IO, Any

from axonal.data.files.writing import printable
from axonal.workflows import summary
from axonal.workflows.files import writing_to_stdout
from axonal.workflows.results import Assessment

_SAME_CLASSES = (
    "{same_class:.1%} get the same class, and the probabilities differ by "
    "{probability_difference:.3f} on average."
)
_SAME_VALUES = (
    "the predictions differ by {rms_difference:.3g} (root mean square), and their standard "
    "deviation is {spread:.3g}."
)


def say(lines: Iterable[str], file: IO[str]) -> None:
    encoding = getattr(file, "encoding", None) or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=file)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


@writing_to_stdout()
def show(result: Assessment, as_json: bool = False, columns: bool = True) -> None:
    if as_json:
        print(json.dumps(result.as_dict(), indent=2, default=str))
        return
    lines = [*summary.reading_lines(result), *summary.task_lines(result)]
    if not result.file:
        settings = ", ".join(f"{name}={value}" for name, value in result.settings.items())
        lines.insert(0, f"{result.estimator}({settings}) with {result.weights:,} weights.")
    if columns and result.columns:
        lines += ["", "Columns:", *_aligned(list(result.columns.items()))]
    if result.schema:
        lines += ["", "Schema:", *_aligned(list(result.schema.items()))]
    for title, rows in summary.score_tables(result):
        lines += ["", f"{title}:", *_aligned(rows)]
    if warnings := [*summary.advice_lines(result), *summary.warning_lines(result)]:
        lines += ["", *warnings]
    say(lines, sys.stdout)
    if result.seconds:
        used = result.trained_rows or result.rows
        count = f"all {used:,}" if used == result.rows else f"the other {used:,}"
        saved = f" The model, trained on {count} {result.unit}, is in {result.model}."
        saved = saved if result.model else ""
        say(["", f"Training took {result.seconds:.1f} s.{saved}"], sys.stderr)


@writing_to_stdout()
def show_distillation(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result, indent=2))
        return
    rows = [["", "kB", "weights", "rows a second"]]
    for each in result["model"], result["distilled"]:
        figures = round(each["bytes"] / 1000), each["weights"], each["rows_a_second"]
        rows.append([each["file"], *(f"{figure:,}" for figure in figures)])
    lines = [f"Distilled on {result['rows']:,} rows and mixtures of them.", "", *_aligned(rows)]
    lines += ["", f"On {result['compared_rows']:,} other rows:"]
    for name, figures in result["agreement"].items():
        sentence = _SAME_CLASSES if "same_class" in figures else _SAME_VALUES
        lines.append(f"  {name}: {sentence.format(**figures)}")
    say(lines, sys.stdout)


def show_prediction(result: Assessment) -> None:
    say([*summary.reading_lines(result), *summary.warning_lines(result)], sys.stderr)
