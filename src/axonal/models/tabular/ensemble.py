"""A trained ensemble. Its fields are part of the file format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from axonal.engine.buffers import Array
from axonal.models.tabular.layers import Average, WeightedSum
from axonal.models.tabular.residuals import Residuals, log_factors
from axonal.models.tabular.targets import Target
from axonal.models.tabular.trend import Drift, Trend
from axonal.nn.layers import Layer
from axonal.nn.network import Network
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor


@dataclass(frozen=True, eq=False)
class FittedEnsemble:
    """One network that averages the members, and what its outputs mean."""

    network: Network
    target: Target
    curves: list[Array]
    """For each member, a row for each validation: the epoch, the training loss and its loss."""
    residuals: Sequence[Residuals] = ()
    """For each quantity, how far targets lie from the predictions."""
    spread: Network | None = None
    """How a row's columns change that, as a logarithm."""
    drift: Drift | None = None

    @cached_property
    def _predictors(self) -> dict[object, Predictor]:
        return {}

    def predictor(self, dtype: np.dtype[Any], device: str = "cpu") -> Predictor:
        """From encoded rows to the target's head, with the same bits in any batch."""
        if (found := self._predictors.get((dtype, device))) is None:
            network = Network(self.network.layers, self.network.inputs, dtype, self.network.weights)
            found = Predictor(
                network,
                self.target.head,
                Backend(device=device, fixed_weights=True),
                same_bits=True,
            )
            self._predictors[dtype, device] = found
        return found

    def quantiles(self, inputs: Array, predictions: Array, levels: Sequence[float]) -> Array:
        """(rows, targets, levels), from encoded rows and their predictions."""
        factors = np.zeros(predictions.shape)
        if self.drift is not None:
            factors += self.drift.log_factors(inputs)
            inputs = inputs.copy()
            inputs[:, self.drift.column] = inputs[:, self.drift.column].clip(max=self.drift.last)
        if self.spread is not None:
            if (predictor := self._predictors.get("spread")) is None:
                predictor = Predictor(self.spread, lambda z: z, Backend(), same_bits=True)
            factors += log_factors(self._predictors.setdefault("spread", predictor)(inputs))
        each = zip(self.residuals, predictions.T, factors.T, strict=True)
        return np.stack([residuals.quantiles(*own, levels) for residuals, *own in each], axis=1)  # type: ignore[call-arg]

    def member(self, index: int) -> "FittedEnsemble":
        """The same, with that member in place of the average of all."""
        layers, known = _with_member(self.network.layers, index), self.network.weights_by_key()
        network = Network(layers, self.network.inputs, self.network.dtype)
        return replace(
            self, network=network.with_arrays([known[k] for k in network.weights_by_key()])
        )

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))


def _with_member(layers: Sequence[Layer], index: int) -> Sequence[Layer]:
    match layers:
        case [Average(members=members)]:
            return members[index % len(members)]
        case [WeightedSum(parts=parts) as blend]:
            return [replace(blend, parts=[_with_member(part, index) for part in parts])]
        case [Trend(inner=inner) as trend]:
            return [replace(trend, inner=_with_member(inner, index))]
    return layers
