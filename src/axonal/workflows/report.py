"""One HTML page, with no script and nothing to fetch, on how far to trust a model."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from html import escape
from itertools import chain
from typing import TYPE_CHECKING

from axonal.models.tabular.model import TabularModel
from axonal.store.atomic import PathLike, replacing
from axonal.workflows import summary
from axonal.workflows.results import Assessment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr));
  gap: 1.5rem }
img { width: 100% }
</style><h1>Axonal report</h1>
"""


def write_report(result: Assessment, model: TabularModel, path: PathLike) -> None:
    """Writes the report of a tabular model."""
    from axonal.workflows.figures import figures

    assert result.evidence is not None
    sections = [
        f'<h2>{escape(title)}</h2><div class="figures">{"".join(map(figure_html, drawings))}</div>'
        for title, drawings in figures(model, result.evidence)
    ]
    sections += "<h2>Columns</h2>", table_html([("column", "used as"), *result.columns.items()])
    write_page(result, sections, path)


def write_page(result: Assessment, sections: Iterable[str], path: PathLike) -> None:
    """Writes a page with what was read, the warnings, the scores, and then the `sections`."""
    lines = summary.reading_lines(result), summary.task_lines(result), summary.advice_lines(result)
    parts = [_HEAD, *(f"<p>{escape(line)}</p>" for line in chain(*lines))]
    parts += (f'<p class="warning">{escape(line)}</p>' for line in summary.warning_lines(result))
    for title, rows in summary.score_tables(result):
        parts += f"<h2>{escape(title)}</h2>", table_html(rows)
    with replacing(path) as draft:
        draft.write_text("\n".join([*parts, *sections]), encoding="utf-8")


def table_html(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th", *["td"] * len(rows)], rows, strict=False)
    )
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def figure_html(draw: Callable[..., "Axes"], *arguments: object) -> str:
    """An image of what `draw(axes, *arguments)` draws."""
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
