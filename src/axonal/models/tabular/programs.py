"""Runs networks once each, during a fit, where planning a program takes longer than running it."""

import threading
from collections.abc import Sequence

import numpy as np

from axonal.engine.buffers import Array
from axonal.nn.layers import Layer
from axonal.nn.network import Network
from axonal.training.predictor import Predictor, raw_predictor


class SharedPrograms:
    """Networks of one form take turns in one program. Any thread may call it."""

    def __init__(self) -> None:
        self._predictors: dict[tuple[str, int], Predictor] = {}
        self._lock = threading.Lock()

    def run(
        self, layers: Sequence[Layer], weights: Sequence[Array], inputs: Array
    ) -> tuple[Array, int]:
        """The layers' raw outputs, and how many of the `weights`, from the first, are theirs."""
        form = repr(layers), inputs.shape[1]
        with self._lock:
            if form not in self._predictors:
                self._predictors[form] = raw_predictor(Network(layers, form[1], np.float32))
            network = self._predictors[form].network
            network.assign(weights[: len(network.weights)])
            return self._predictors[form](inputs), len(network.weights)

    def __reduce__(self) -> tuple[object, ...]:
        return SharedPrograms, ()
