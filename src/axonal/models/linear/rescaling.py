"""Features of like size, on which the delta rule reaches the minimum in good time."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.sparsefuncs import min_max_axis

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.packed_layer import Units
from axonal.training.rows import Examples, as_feed


class Rescaling(NamedTuple):
    """`(x - offsets) / scales` lies between -1 and 1.

    Only a feature that lies to one side of zero is moved, so sparse rows stay sparse.
    """

    offsets: Array
    scales: Array

    @staticmethod
    def of(examples: Examples, has_bias: bool) -> "Rescaling":
        X = examples.inputs
        low, high = min_max_axis(X, 0) if examples.is_sparse else (X.min(axis=0), X.max(axis=0))
        offsets = np.where(has_bias & ((low > 0) | (high < 0)), low / 2 + high / 2, 0)
        scales = np.maximum(high - offsets, offsets - low)
        return Rescaling(offsets, np.where(scales > 0, scales, 1))

    def examples(self, given: Examples) -> Examples:
        if given.is_sparse:
            X = given.inputs.copy()
            X.sum_duplicates()
            X.data = (X.data - self.offsets[X.indices]) / self.scales[X.indices]
        else:
            X = (given.inputs - self.offsets) / self.scales
        return given._replace(inputs=as_feed(X, X.dtype))

    def units(self, given: Units) -> Units:
        """Those that give the rescaled rows the same sums."""
        biases = given.biases + (given.weights * self.offsets).sum(axis=1)
        return given._replace(weights=given.weights * self.scales, biases=biases)

    def original_units(self, rescaled: Units) -> Units:
        weights = rescaled.weights / self.scales
        biases = rescaled.biases - (weights * self.offsets).sum(axis=1)
        return rescaled._replace(weights=weights, biases=biases)
