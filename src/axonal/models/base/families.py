"""The losses of the regressors by name, and what a linear model needs to know of them."""

from dataclasses import dataclass, field

import numpy as np

from axonal import nn
from axonal.engine.buffers import Array
from axonal.formulas import losses
from axonal.formulas.losses import Loss
from axonal.formulas.tracing import Values

# In units of the targets' spread.
_CORNER = 0.1
_POWERS = {"squared": 0, "poisson": 1, "gamma": 2}


@dataclass(frozen=True)
class Family:
    """A loss by its name and settings. Its fields are part of the file format."""

    name: str = "squared"
    quantile: float = 0.5
    tweedie_power: float = 1.5
    own: nn.Loss | None = field(default=None, repr=False)
    """The user's. A checkpoint knows it by the family's name, since its functions have none."""
    huber_delta: float = 0.25

    @staticmethod
    def of_own(loss: nn.Loss) -> "Family":
        return Family(f"own {loss.name}", own=loss)

    @property
    def power(self) -> float | None:
        """The variance grows as the mean to this power. None for a loss that is not for a mean."""
        return self.tweedie_power if self.name == "tweedie" else _POWERS.get(self.name)

    @property
    def level(self) -> float | None:
        """The quantile at which the loss is least, or None if it is no pinball loss."""
        return {"absolute": 0.5, "quantile": self.quantile}.get(self.name)

    @property
    def loss(self) -> Loss:
        """With a power above 0, the raw output is the logarithm of the mean."""
        if self.own is not None:
            return Loss(self.own.function, self.own.slope)
        if self.power is not None:
            return _BY_POWER.get(self.power) or _tweedie(self.power)
        name = "absolute_error" if self.name == "absolute" else self.name
        return losses.REGRESSION_LOSSES[name](self.huber_delta, self.quantile)

    def check_signs(self, y: Array) -> None:
        """Raises if the loss is not defined for some target."""
        if self.power and (y <= 0 if self.power == 2 else y < 0).any():
            needed = "above zero" if self.power == 2 else "not negative"
            raise ValueError(f"The {self.name.title()} loss needs targets that are {needed}.")

    def derivatives(self, outputs: Array, y: Array) -> tuple[Array, Array, Array]:
        """Each row's loss, its slope, and its expected curvature."""
        if self.level is not None:
            return smooth_pinball(self.level, outputs, y)
        assert self.power is not None
        outputs = outputs.clip(-20, 20) if self.power else outputs
        curvatures = np.exp((2 - self.power) * outputs) if self.power else np.ones(y.shape)
        return self.loss.value(outputs, y), self.loss.derivative(outputs, y), curvatures


def smooth_pinball(level: float, outputs: Array, y: Array) -> tuple[Array, Array, Array]:
    """The derivatives of the pinball loss with a rounded corner, for targets of about size 1."""
    errors = outputs - y
    sizes, shares = np.sqrt(errors**2 + _CORNER**2), np.where(errors > 0, 1 - level, level)
    return shares * (sizes - _CORNER), shares * errors / sizes, shares / sizes


def reweighted(loss: Loss, outputs: Array, y: Array) -> tuple[Array, Array, Array]:
    """The derivatives of any loss, with the curvature of a parabola that is least at the target."""
    errors = np.copysign(np.maximum(np.abs(outputs - y), _CORNER), outputs - y)
    curvatures = np.abs(loss.derivative(y + errors, y) / errors) + 1e-3
    return loss.value(outputs, y), loss.derivative(outputs, y), curvatures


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
_BY_POWER: dict[float, Loss] = {0: losses.SQUARED, 1: losses.POISSON, 2: _GAMMA}
