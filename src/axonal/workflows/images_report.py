"""The report on a model of images: where it goes wrong, and what it looks at there."""

import base64
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from axonal.data.image_folders import printable_name
from axonal.engine.buffers import Array
from axonal.models.images.estimators import ImageModel
from axonal.store.atomic import PathLike
from axonal.theory.fooling import PixelGradients
from axonal.workflows.forecasts import Forecast, class_places
from axonal.workflows.report import figure_html, table_html, write_page
from axonal.workflows.results import Assessment

_MOST_MISTAKES, _MOST_CLASSES, _SHOWN_SIDE = 9, 50, 224
_STYLE = """<style>
.mistakes { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr)) }
.mistakes figure { margin: 0; font-size: .9rem } .mistakes img { width: 50% }
</style>"""


class ImageEvidence(NamedTuple):
    """Labelled image files, and what a model that never saw them predicts for them."""

    model: ImageModel
    paths: Sequence[Path]
    targets: Mapping[str, Array]
    forecasts: Sequence[Forecast]
    held_out_scores: Sequence[float] = ()
    """After each epoch, if they were watched."""


def write_image_report(result: Assessment, evidence: ImageEvidence, path: PathLike) -> None:
    """Writes the scores, the scores of each class, the figures and the worst mistakes."""
    write_page(result, [_STYLE, *_sections(evidence)], path)


def _sections(evidence: ImageEvidence) -> Iterator[str]:
    from axonal.plots import diagnostics

    gradients = PixelGradients(evidence.model)
    for output, (name, y) in enumerate(evidence.targets.items()):
        forecast, title = evidence.forecasts[output], escape(repr(name))
        if forecast.classes is None or forecast.probabilities is None:
            figures = [figure_html(diagnostics.residuals, forecast.values, y)]
            errors, chosen = abs(forecast.values - y), np.full(len(y), output)
            texts = [
                f"is {a:.4g}, predicted {b:.4g}" for a, b in zip(y, forecast.values, strict=True)
            ]
        else:
            actual, chosen = (class_places(forecast.classes, v) for v in (y, forecast.values))
            given = forecast.probabilities[np.arange(len(y)), chosen]
            yield "<h2>Scores by class, the worst first</h2>"
            yield table_html(_by_class(forecast.classes, actual, chosen))
            figures = [
                figure_html(diagnostics.confusion, actual, chosen, forecast.classes.tolist()),
                figure_html(diagnostics.calibration, given, actual == chosen),
            ]
            errors, each = given * (actual != chosen), zip(y, forecast.values, given, strict=True)
            texts = [f"is {a}, taken for {b} ({p:.0%})" for a, b, p in each]
        yield f'<h2>Figures for {title}</h2><div class="figures">{"".join(figures)}</div>'
        worst = [row for row in np.argsort(-errors)[:_MOST_MISTAKES] if errors[row]]
        if worst:
            yield f"<h2>The worst mistakes for {title}</h2>"
            yield "<p>Beside each image, the pixels that sway the prediction most are bright.</p>"
            cards = (_card(evidence, gradients, row, chosen[row], texts[row]) for row in worst)
            yield f'<div class="mistakes">{"".join(cards)}</div>'
    if curves := list(_curves(evidence)):
        yield f'<h2>Learning curves</h2><div class="figures">{"".join(curves)}</div>'


def _by_class(classes: Array, actual: Array, chosen: Array) -> list[Sequence[str]]:
    present, called, right = (
        np.bincount(places[places >= 0], minlength=len(classes))
        for places in (actual, chosen, actual[actual == chosen])
    )
    order = [n for n in np.argsort(right / np.maximum(present, 1), kind="stable") if present[n]]
    rows = [
        (
            str(classes[n]),
            f"{present[n]:,}",
            f"{right[n] / present[n]:.0%}",
            _share(right[n], called[n]),
        )
        for n in order[:_MOST_CLASSES]
    ]
    return [("class", "images", "found (recall)", "right when predicted (precision)"), *rows]


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%}" if whole else "never predicted"


def _card(
    evidence: ImageEvidence, gradients: PixelGradients, row: int, output: int, text: str
) -> str:
    from axonal.plots.images import lit_by

    path, model = evidence.paths[row], evidence.model
    pixels = model.image_rows([path])[0].reshape(model.image_shape_)
    name = printable_name(os.path.join(path.parent.name, path.name))
    images = _image(pixels, name) + _image(
        lit_by(pixels, gradients.sway(output, pixels)), "saliency"
    )
    return (
        f"<figure>{images}<figcaption><b>{escape(text)}</b><br>{escape(name)}</figcaption></figure>"
    )


def _image(pixels: Array, description: str) -> str:
    image, file = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3))), io.BytesIO()
    factor = -(-_SHOWN_SIDE // max(image.size))
    image = image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)
    image.save(file, "JPEG", quality=85)
    content = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/jpeg;base64,{content}">'


def _curves(evidence: ImageEvidence) -> Iterator[str]:
    from axonal.plots.images import curve

    own = vars(evidence.model)
    score = "accuracy" if "classes_" in own else "R squared"
    if len(by_size := own.get("learning_curve_", ())) > 1:
        yield figure_html(
            curve, *by_size.T, "Would more photos help?", "photos", f"left-out {score}"
        )
    for values, title, label in (
        (own.get("loss_curve_", ()), "Training", "loss"),
        (evidence.held_out_scores, "On the held-out images", score),
    ):
        if len(values):
            yield figure_html(curve, np.arange(len(values)) + 1, values, title, "epoch", label)
