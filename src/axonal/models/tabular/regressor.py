"""The regressor for tables."""

import math
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions

from axonal.engine.buffers import Array
from axonal.formulas import losses
from axonal.models.tabular.model import TabularModel
from axonal.models.tabular.overview import Targets
from axonal.nn import ops
from axonal.nn.layers import Activation
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor

_LOSSES = {
    "squared": "squared_error",
    "absolute": "absolute_error",
    "quantile": "quantile",
    "poisson": "poisson",
}


@dataclass(eq=False, repr=False, kw_only=True)
class TabularRegressor(RegressorMixin, TabularModel):
    """An ensemble of networks for a table with numbers, text, times and gaps. It needs no tuning.

    `loss` is "squared" for the mean, "absolute" for the median, "quantile" for the given `quantile`
    or "poisson" for counts. Predictions stay within the range of the targets seen. The other
    parameters are those of `TabularClassifier`.
    """

    loss: str = "squared"
    quantile: float = 0.5

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TabularModel._parameter_constraints,
        "loss": [StrOptions(set(_LOSSES))],
        "quantile": [Interval(Real, 0, 1, closed="neither")],
    }

    def predict(self, X: Any) -> Any:
        return self._by_rows(self._predict, X, self._prediction_labels)

    def _prediction_labels(self) -> tuple[Any, Any]:
        return "prediction" if self._flat_targets else range(self.n_outputs_), float

    def _predict(self, X: Any) -> Array:
        values = self._in_units(self._outputs(X))
        return values[:, 0] if self._flat_targets else values

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """Lower and upper bounds that hold this share of new targets, from the held-out errors."""
        margins, predictions = self.interval_margins(coverage), self.predict(X)
        margin = margins[0] if self._flat_targets else margins
        return predictions - margin, predictions + margin

    def interval_margins(self, coverage: float) -> Array:
        """For each output, how far those bounds lie from the prediction."""
        count = len(self._errors)
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, not {coverage}.")
        rank = math.ceil((count + 1) * coverage)
        if rank > count:
            raise ValueError(
                f"A coverage of {coverage} needs {math.ceil(coverage / (1 - coverage) - 1e-6)} "
                "held-out rows, "
                f"and training had {count}. Ask for less, or train on more rows."
            )
        return self._errors[rank - 1] * self._spreads

    def jacobian(self, X: Any) -> Array:
        return super().jacobian(X) * self._spreads[:, None]

    def _in_units(self, outputs: Array) -> Array:
        return np.minimum(
            np.maximum(outputs * self._spreads + self._centers, self._lows), self._highs
        )

    def _outline(self, targets: Targets, sampled: Array) -> Targets:
        y = targets.values
        return targets._replace(values=_as_matrix(y).reshape(y.shape)).sampled(sampled)

    def _learn_targets(self, targets: Targets) -> tuple[Objective, int]:
        y, mean = targets.values, partial(np.average, axis=0, weights=targets.counts)
        self._flat_targets, values = y.ndim == 1, _as_matrix(y)
        loss = losses.REGRESSION_LOSSES[_LOSSES[self.loss]](1.0, self.quantile)
        self._link, self._lows, self._highs = loss.link, values.min(axis=0), values.max(axis=0)
        if self.loss == "poisson":
            if (self._lows < 0).any():
                raise ValueError("The Poisson loss needs targets that are not negative.")
            self._centers, spreads = np.zeros(values.shape[1]), mean(values)
        elif self.loss == "squared":
            self._centers = mean(values)
            spreads = np.sqrt(mean((values - self._centers) ** 2))
        else:
            # A few huge targets, which these losses shrug off, must not shrink the rest to nothing.
            self._centers = np.median(values, axis=0)
            distances = np.abs(values - self._centers)
            typical = np.quantile(distances, 0.68, axis=0)
            spreads = np.where(typical > 0, typical, mean(distances))
        if not np.isfinite(spreads).all():
            raise ValueError("y has values too large to square in float64. Scale it down.")
        self._spreads = np.where(self._lows < self._highs, spreads, 1.0)
        if self.loss == "poisson":
            loss = losses.linear_above(
                loss, 1 + math.log(max(1, (self._highs / self._spreads).max()))
            )
        return Objective(loss), values.shape[1]

    def _encode_targets(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        values = _as_matrix(y)
        if values.shape[1] != len(self._centers):
            raise ValueError(
                f"y_val has {values.shape[1]} columns, and y has {len(self._centers)}."
            )
        return (values - self._centers) / self._spreads, weights

    def _calibrate(self, outputs: Array, targets: Array, weights: Array | None) -> None:
        predictions = self._in_units(np.exp(outputs) if self._link == "exp" else outputs)
        errors = np.abs((predictions - self._centers) / self._spreads - targets)
        self._errors = np.sort(errors, axis=0).astype(np.float32)

    def _head(self, output: Tensor) -> Tensor:
        """Clipping here as well gives the jacobian its zeros, and keeps `exp` from overflowing."""
        bounds = (np.array([self._lows, self._highs]) - self._centers) / self._spreads
        if self._link == "exp":
            bounds = np.log(np.maximum(bounds, 1e-30))
        slopes = [lambda z, low, high, y: (z > low) & (z < high), None, None]
        clipped = ops.elementwise(
            np.clip, slopes, output, *(ops.constant(output, b) for b in bounds)
        )
        return Activation(self._link).forward(clipped)


def _as_matrix(y: Array) -> Array:
    try:
        values = y.astype(
            np.float64, casting="unsafe" if y.dtype.kind in "OU" else "same_kind"
        ).reshape(len(y), -1)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs numbers in y ({error}). For classes, use TabularClassifier."
        ) from None
    if np.isinf(values).any():
        raise ValueError("Input y contains infinity.")
    return values
