"""One HTML page, with no script and nothing to fetch, on how far to trust a model."""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from html import escape
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from axonal.engine.buffers import Array
from axonal.evaluation.forecasts import Forecast, class_places
from axonal.models.images.estimators import ImageModel
from axonal.store.atomic import PathLike, replacing
from axonal.workflows import summary
from axonal.workflows.results import Assessment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 50
# Matplotlib's settings and the filters of warnings belong to the whole process.
_SAVING = threading.Lock()
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Axonal report</title><style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2026; overflow-wrap: anywhere;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin-top: 2rem } p { margin: .3rem 0 }
table { border-collapse: collapse }
th, td { text-align: left; padding: .2rem 1.5rem .2rem 0; border-bottom: 1px solid #dde;
  white-space: pre-wrap }
.warning { background: #fff4e0; border-left: 4px solid #d9730d; padding: .5rem; margin: 1rem 0 }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr));
  gap: 1.5rem }
img { width: 100% }
.mistakes { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr)) }
.mistakes figure { margin: 0; font-size: .9rem } .mistakes img { width: 50% }
</style><h1>Axonal report</h1>
"""


def write_report(result: Assessment, model: Any, path: PathLike) -> None:
    """Writes a page with what was read, the warnings, the scores and the figures."""
    lines = summary.reading_lines(result), summary.task_lines(result), summary.advice_lines(result)
    parts = [_HEAD, *(f"<p>{escape(line)}</p>" for line in chain(*lines))]
    parts += (f'<p class="warning">{escape(line)}</p>' for line in summary.warning_lines(result))
    for title, body in _sections(result, model):
        parts += f"<h2>{escape(title)}</h2>", body
    with replacing(path) as draft:
        draft.write_text("\n".join(parts), encoding="utf-8")


def _sections(result: Assessment, model: Any) -> Iterator[tuple[str, str]]:
    from axonal.plots.curves import learning_curves
    from axonal.workflows import figures

    for title, rows in summary.score_tables(result):
        yield title, _table(rows)
    first = result.evidence[0]
    for (name, y), forecast in zip(first.rows.targets.items(), first.forecasts, strict=True):
        if forecast.classes is not None:
            rows = _by_class(forecast, y, first.jackknife.weights, result.unit)
            yield f"Scores by class of {name!r}, the worst first", _table(rows)
    for test, evidence in zip(result.scores, result.evidence, strict=True):
        for index, name in enumerate(evidence.rows.targets):
            title = f"Errors for {name!r} on {summary.rows_of(test, result.unit)}"
            yield title, _figures(figures.errors(evidence, index))
    if isinstance(model, ImageModel):
        from axonal.workflows.mistakes import worst_mistakes

        yield from worst_mistakes(first)
        training = list(figures.image_curves(first.folds[0][0], result.curve))
    else:
        yield from ((title, _figures(each)) for title, each in figures.columns(model, first))
        training = [partial(learning_curves, model)]
    if training:
        yield "Learning curves", _figures(training)
    if result.columns:
        yield "Columns", _table([("column", "used as"), *result.columns.items()])


def _by_class(forecast: Forecast, y: Array, weights: Array, unit: str) -> list[list[str]]:
    classes = forecast.classes
    assert classes is not None
    actual, chosen = (class_places(classes, each) + 1 for each in (y, forecast.values))
    counts = np.bincount(actual, minlength=len(classes) + 1)[1:]
    present = np.bincount(actual, weights, len(classes) + 1)[1:]
    called = np.bincount(chosen, weights, len(classes) + 1)[1:]
    right = np.bincount(actual, weights * (actual == chosen), len(classes) + 1)[1:]
    rows = [["class", unit, "found (recall)", "right when predicted (precision)"]]
    for n in sorted(np.flatnonzero(counts), key=lambda n: right[n] / present[n])[:_MOST_CLASSES]:
        precision = f"{right[n] / called[n]:.0%}" if called[n] else "never predicted"
        rows.append([str(classes[n]), f"{counts[n]:,}", f"{right[n] / present[n]:.0%}", precision])
    return rows


def _table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    lines = []
    for number, row in enumerate(rows):
        tag = "td" if number else "th"
        lines.append("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row))
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def _figures(drawings: Iterable[Callable[["Axes"], "Axes"]]) -> str:
    return f'<div class="figures">{"".join(map(_figure, drawings))}</div>'


def _figure(draw: Callable[["Axes"], "Axes"]) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, svg = Figure((5.2, 4), layout="constrained"), io.BytesIO()
    title = draw(figure.subplots()).get_title()
    # The browser draws the text, and has fonts for scripts that Matplotlib's lack.
    with _SAVING, rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Data has no positive")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    content = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{content}">'
