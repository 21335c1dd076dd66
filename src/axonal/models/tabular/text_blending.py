"""A text's own scores for many classes, as a part of the blend."""

from collections.abc import Iterator

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.models.base.labels import temperature
from axonal.models.tabular.blending import Part
from axonal.models.tabular.targets import Target
from axonal.nn.layers import Dense
from axonal.nn.network import Network
from axonal.training.rows import Examples

_USUAL_TEMPERATURE = 0.5


def text_parts(encoding: Encoding, target: Target, held_out: Examples) -> Iterator[Part]:
    """One for each text that has a unit for each class.

    The members must learn from the rows which score belongs to which class, and with many classes
    they lose by it. The two together beat either.
    """
    if not (encoding.texts and target.is_class and target.outputs > 2 and len(held_out.targets)):
        return
    start, count = [feature.part for feature in encoding.features].index("text"), target.outputs
    for layer in encoding.texts.values():
        if len(layer.steps) == count:
            scores = held_out.inputs[:, start : start + count].astype(float)
            factor = 1 / temperature(scores, held_out.targets, held_out.weights, _USUAL_TEMPERATURE)
            weights = [factor * np.eye(encoding.width, count, -start), np.zeros(count)]
            network = Network([Dense(count)], encoding.width, np.float32, weights)
            yield Part(network, factor * scores)
        start += len(layer.steps)
