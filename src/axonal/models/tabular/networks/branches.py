"""The members and the linear parts within a fitted network, whatever sums hold them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from axonal.models.tabular.networks.layers import Average, Excess, Linear, WeightedSum
from axonal.models.tabular.networks.monotone import Monotone
from axonal.nn.layers import Dense, Layer


class Branch(NamedTuple):
    """One way from the encoded rows to the raw outputs."""

    layers: Sequence[Layer]
    """Those before the last."""
    last: Linear | Dense
    """A member ends in a `Linear`, and a linear part in a `Dense`."""
    factor: float
    """About how much its outputs, or those of its whole stage, count."""
    is_first: bool
    """False for a stage's further members."""

    @property
    def extrapolates(self) -> bool:
        """Whether it is 0 within the range of training."""
        return any(isinstance(layer, Excess) for layer in self.layers)


def branches(layers: Sequence[Layer], factor: float = 1, is_first: bool = True) -> Iterator[Branch]:
    """In the order of the network's weights."""
    if not layers:
        return
    *before, last = layers
    if isinstance(last, Linear | Dense):
        yield Branch(before, last, factor, is_first)
    elif isinstance(last, WeightedSum):
        for part, weight in zip(last.parts, last.weights, strict=True):
            yield from branches([*before, *part], factor * float(np.mean(weight)), is_first)
    elif isinstance(last, Average):
        for number, member in enumerate(last.members):
            yield from branches([*before, *member], factor, is_first and number == 0)
    else:
        inner = last.trunk if isinstance(last, Monotone) else []
        yield from branches([*before, *inner], factor, is_first)
