"""The losses of `TabularRegressor`, and what a linear model needs to know of them."""

from dataclasses import dataclass

import numpy as np

from axonal.engine.buffers import Array
from axonal.formulas import losses
from axonal.formulas.losses import Loss
from axonal.formulas.tracing import Values

NAMES = ("squared", "absolute", "quantile", "poisson", "tweedie", "gamma")
_CORNER = 0.1


@dataclass(frozen=True)
class Family:
    """A loss by its name and settings. Its fields are part of the file format."""

    name: str = "squared"
    quantile: float = 0.5
    tweedie_power: float = 1.5

    @property
    def power(self) -> float | None:
        """The variance grows as the mean to this power. None for a loss that is not for a mean."""
        return {"squared": 0, "poisson": 1, "tweedie": self.tweedie_power, "gamma": 2}.get(
            self.name
        )

    @property
    def loss(self) -> Loss:
        """With a power above 0, the raw output is the logarithm of the mean."""
        if self.power is None:
            return losses.ABSOLUTE if self.name == "absolute" else losses.quantile(self.quantile)
        named = {0: losses.SQUARED, 1: losses.POISSON, 2: _GAMMA}
        return named.get(self.power) or _tweedie(self.power)  # type: ignore[call-overload]

    def derivatives(self, outputs: Array, y: Array) -> tuple[Array, Array, Array]:
        """Each row's loss, its slope, and its expected curvature."""
        if self.power is None:
            return smooth_pinball(self.quantile if self.name == "quantile" else 0.5, outputs, y)
        outputs = outputs.clip(-20, 20) if self.power else outputs
        curvatures = np.exp((2 - self.power) * outputs) if self.power else np.ones(y.shape)
        return self.loss.value(outputs, y), self.loss.derivative(outputs, y), curvatures


def smooth_pinball(level: float, outputs: Array, y: Array) -> tuple[Array, Array, Array]:
    """The derivatives of the pinball loss with a rounded corner, for targets of about size 1."""
    errors = outputs - y
    sizes, shares = np.sqrt(errors**2 + _CORNER**2), np.where(errors > 0, 1 - level, level)
    return shares * (sizes - _CORNER), shares * errors / sizes, shares / sizes


# Below this logarithm of the mean, the slope stops growing, so that a large step cannot overflow.
_LOWEST = -15.0


def _tweedie(power: float) -> Loss:
    """Half the deviance, for a power between 1 and 2."""
    down, up = 1 - power, 2 - power

    def value(z: Values, y: Values) -> Values:
        least = np.where(y > 0, np.exp(up * np.log(np.where(y > 0, y, 1))), 0) / (down * up)
        return least - y * np.exp(down * np.maximum(z, _LOWEST)) / down + np.exp(up * z) / up

    return Loss(
        value, lambda z, y: np.exp(up * z) - y * np.exp(down * np.maximum(z, _LOWEST)), "exp"
    )


_GAMMA = Loss(
    lambda z, y: z - np.log(y) - 1 + y * np.exp(-np.maximum(z, _LOWEST)),
    lambda z, y: 1 - y * np.exp(-np.maximum(z, _LOWEST)),
    "exp",
)
