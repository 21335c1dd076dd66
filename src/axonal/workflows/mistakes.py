"""The images that a model gets most wrong, beside the pixels that it looks at there."""

import base64
import io
from collections.abc import Iterator
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image

from axonal.data.images.folders import printable_name
from axonal.engine.buffers import Array
from axonal.evaluation.forecasts import class_places, image_column
from axonal.evaluation.scores import Evidence
from axonal.plots.images import with_saliency
from axonal.theory.fooling import PixelGradients

_MOST_MISTAKES, _SHOWN_SIDE = 9, 224
_KEY = "<p>Beside each image, the pixels that sway the prediction most are bright.</p>"


def worst_mistakes(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """For each target that has any, a heading and its HTML."""
    ((model, rows),) = evidence.folds
    gradients, paths = PixelGradients(model), rows.table.columns[image_column(model)]

    def card(path: Path, output: int, text: str) -> str:
        pixels = model.image_rows([path])[0].reshape(model.image_shape_)
        name = printable_name(Path(*path.parts[-2:]))
        shaded = with_saliency(pixels, gradients.saliency(output, pixels))
        images = _image(pixels, name) + _image(shaded, "saliency")
        caption = f"<figcaption><b>{escape(text)}</b><br>{escape(name)}</figcaption>"
        return f"<figure>{images}{caption}</figure>"

    for index, (target, y) in enumerate(rows.targets.items()):
        values, probabilities, classes, *_ = evidence.forecasts[index]
        if classes is None or probabilities is None:
            errors, outputs = abs(values - y), np.full(len(y), index)
            texts = [f"is {a:.4g}, predicted {b:.4g}" for a, b in zip(y, values, strict=True)]
        else:
            outputs, given = class_places(classes, values), probabilities.max(axis=1)
            errors = given * (class_places(classes, y) != outputs)
            each = zip(y, values, given, strict=True)
            texts = [f"is {a}, taken for {b} ({p:.0%})" for a, b, p in each]
        if worst := [row for row in np.argsort(-errors)[:_MOST_MISTAKES] if errors[row]]:
            cards = "".join(card(Path(paths[row]), outputs[row], texts[row]) for row in worst)
            yield f"The worst mistakes for {target!r}", f'{_KEY}<div class="mistakes">{cards}</div>'


def _image(pixels: Array, description: str) -> str:
    image, file = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3))), io.BytesIO()
    factor = -(-_SHOWN_SIDE // max(image.size))
    image = image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)
    image.save(file, "JPEG", quality=85)
    content = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/jpeg;base64,{content}">'
