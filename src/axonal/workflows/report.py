"""One HTML page, with no script and nothing to fetch, on how far to trust a model."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from axonal.data.columns.specification import Ignored
from axonal.data.rows import Rows
from axonal.store.atomic import PathLike, replacing
from axonal.workflows import summary
from axonal.workflows.results import Assessment
from axonal.workflows.scores import class_places, forecasts, main_loss

_IMPORTANCE_ROWS = 2000
# Shuffling costs a prediction of all columns for each column, so wide tables use fewer rows.
_IMPORTANCE_CELLS = 50_000_000
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Axonal report</title><style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2026; overflow-wrap: anywhere;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin-top: 2rem } p { margin: .3rem 0 }
table { border-collapse: collapse }
th, td { text-align: left; padding: .2rem 1.5rem .2rem 0; border-bottom: 1px solid #dde }
.warning { background: #fff4e0; border-left: 4px solid #d9730d; padding: .5rem; margin: 1rem 0 }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)) }
img { width: 100% }
</style><h1>Axonal report</h1>
"""


def write_report(result: Assessment, path: PathLike) -> None:
    assert result.evidence is not None
    parts = [_HEAD]
    parts += (
        f"<p>{escape(line)}</p>"
        for line in (*summary.reading_lines(result), *summary.task_lines(result))
    )
    parts += (f'<p class="warning">{escape(line)}</p>' for line in summary.warning_lines(result))
    for title, rows in summary.score_tables(result):
        parts += f"<h2>{escape(title)}</h2>", _table(rows)
    for target, images in _figures(*result.evidence):
        parts += (
            f"<h2>Figures for {escape(repr(target))}</h2>",
            f'<div class="figures">{"".join(images)}</div>',
        )
    parts += "<h2>Columns</h2>", _table([("column", "used as"), *result.columns.items()])
    with replacing(path) as draft:
        draft.write_text("\n".join(parts), encoding="utf-8")


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th", *["td"] * len(rows)], rows, strict=False)
    )
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _figures(model: Any, rows: Rows) -> Iterator[tuple[str, list[str]]]:
    from axonal.plots import diagnostics

    rises = permutation_importance(model, rows)
    parts = model.ensembles_ * (len(rows.targets) // len(model.ensembles_))
    for (target, y), forecast, part in zip(
        rows.targets.items(), forecasts(model, rows.table), parts, strict=True
    ):
        if forecast.classes is None or forecast.probabilities is None:
            images = [_image(diagnostics.residuals, forecast.values, y)]
        else:
            actual, chosen = (
                class_places(forecast.classes, values) for values in (y, forecast.values)
            )
            judged = np.full(len(y), forecast.positive) if len(forecast.classes) == 2 else chosen
            given = forecast.probabilities[np.arange(len(y)), judged]
            images = [
                _image(diagnostics.confusion, actual, chosen, forecast.classes.tolist()),
                _image(diagnostics.calibration, given, actual == judged),
            ]
        loss = "RMSE" if forecast.classes is None else "log loss"
        images.append(_image(diagnostics.importances, rises[target], loss))
        yield target, [*images, _image(diagnostics.learning_curves, part.curves)]


def _image(draw: Any, *arguments: Any) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, svg = Figure((5.2, 4), layout="constrained"), io.BytesIO()
    title = draw(figure.subplots(), *arguments).get_title()
    # The browser draws the text, and has fonts for scripts that Matplotlib's lack.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Data has no positive")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    content = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{content}">'


def permutation_importance(model: Any, rows: Rows) -> dict[str, dict[str, float]]:
    """By target and column: how much the loss rises when that column is shuffled."""
    names = [column.name for column in model.encoding_.columns if not isinstance(column, Ignored)]
    random = np.random.default_rng(0)
    count = max(50, min(_IMPORTANCE_ROWS, _IMPORTANCE_CELLS // max(1, len(names)) ** 2))
    sample = rows.take(random.permutation(rows.table.rows) < count)

    def losses(changed: dict[str, Any]) -> Any:
        table = sample.table._replace(columns=sample.table.columns | changed)
        return np.array(list(map(main_loss, forecasts(model, table), sample.targets.values())))

    before = losses({})
    rises = {n: losses({n: random.permutation(sample.table.columns[n])}) - before for n in names}
    return {
        target: {n: float(rises[n][index]) for n in names}
        for index, target in enumerate(rows.targets)
    }
