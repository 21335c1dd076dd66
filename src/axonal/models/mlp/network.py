"""Estimators for any list of `axonal.nn` layers."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar

from axonal.engine.buffers import Array
from axonal.models.base.fitting import TrainableNetwork
from axonal.models.base.settings import estimator
from axonal.models.base.tasks import Classification, Regression
from axonal.nn.layers import Dense, Layer
from axonal.nn.network import Network

_CONSTRAINTS: dict[str, list[Any]] = {"layers": [list, tuple], "add_output": ["boolean"]}


@estimator
class _UserNetwork(TrainableNetwork):
    layers: Sequence[Layer] = ()
    add_output: bool = field(default=True, kw_only=True)

    def _new_layers(self, outputs: int) -> Sequence[Layer]:
        return [*self.layers, Dense(outputs)] if self.add_output else list(self.layers)

    def _fitted_layers(self) -> tuple[Sequence[Layer], int, list[Any]]:
        return self.layers_, self.n_features_in_, self.weights_

    def _public_weights(self) -> list[Any]:
        return [*self.weights_]

    def _publish(self, network: Network) -> None:
        self.layers_: Sequence[Layer] = network.layers
        self.weights_: list[Array] = list(network.weights)
        self.weight_names_ = [parameter.name for parameter in network.parameters]

    def _design(self) -> tuple[Any, ...]:
        return self.layers_, self.out_activation_, self.precision, self.executor


@estimator
class NetworkClassifier(Classification, _UserNetwork):
    """Trains `layers`, followed by a dense layer with an output for each class.

    With `add_output=False` the layers must end in the logits themselves: one for two classes.
    The other parameters are those of `MLPClassifier`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = (
        Classification._parameter_constraints | _CONSTRAINTS
    )


@estimator
class NetworkRegressor(Regression, _UserNetwork):
    """Trains `layers`, followed by a dense layer with an output for each target.

    With `add_output=False` the layers must end in those outputs themselves. The other parameters
    are those of `MLPRegressor`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = (
        Regression._parameter_constraints | _CONSTRAINTS
    )
