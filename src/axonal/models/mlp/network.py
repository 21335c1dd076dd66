"""Estimators for any list of `axonal.nn` layers."""

from collections.abc import Sequence
from dataclasses import field

from axonal.engine.buffers import Array
from axonal.models.base.backpropagation.estimator import Backpropagation
from axonal.models.base.backpropagation.tasks import Classification, Regression
from axonal.models.base.estimator import estimator, fitted
from axonal.nn.layers import Dense, Layer
from axonal.nn.network import Network


@estimator
class _UserLayers:
    """The mixin that gives a `Backpropagation` the user's own layers.

    Parameters
    ----------
    layers
        Layers from `axonal.nn`, or your own.
    add_output
        Whether to add a dense layer with the outputs that `y` needs. Without it, `layers` must end
        in them: one logit for two classes, one for each of more, or one value for each target.

    Attributes
    ----------
    layers_ : list of Layer
        All layers, with the output layer.
    weights_ : list of ndarray
        Their matrices. Editing or replacing them takes effect.
    weight_names_ : list of str
        The name of each matrix.
    """

    layers: Sequence[Layer] = ()
    add_output: bool = field(default=True, kw_only=True)

    layers_: Sequence[Layer] = fitted()
    weights_: list[Array] = fitted()
    weight_names_: list[str] = fitted()
    n_features_in_: int = fitted()

    _fitted_attribute = "weights_"

    def _new_layers(self, outputs: int) -> Sequence[Layer]:
        return [*self.layers, Dense(outputs)] if self.add_output else list(self.layers)

    def _fitted_layers(self) -> tuple[Sequence[Layer], int, list[Array]]:
        return self.layers_, self.n_features_in_, self.weights_

    def _public_weights(self) -> list[Array]:
        return [*self.weights_]

    def _publish(self, network: Network) -> None:
        self.layers_, self.weights_ = network.layers, list(network.weights)
        self.weight_names_ = [parameter.name for parameter in network.parameters]

    def _design(self) -> object:
        return self.layers_


@estimator
class NetworkClassifier(Classification, _UserLayers, Backpropagation):
    """Trains `layers`, followed by a dense layer with an output for each class.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from axonal import NetworkClassifier, nn
    >>> X, y = load_digits(return_X_y=True)
    >>> layers = [nn.Dense(64), nn.Activation("relu")]
    >>> model = NetworkClassifier(layers, tol=0.01, random_state=0).fit(X / 16, y)
    >>> model.score(X / 16, y) > 0.9
    True
    """


@estimator
class NetworkRegressor(Regression, _UserLayers, Backpropagation):
    """Trains `layers`, followed by a dense layer with an output for each target.

    Examples
    --------
    >>> import numpy as np
    >>> from axonal import NetworkRegressor, nn
    >>> x = np.linspace(-3, 3, 100)[:, None]
    >>> layers = [nn.Dense(8), nn.Activation("tanh")]
    >>> model = NetworkRegressor(layers, solver="lbfgs", tol=1e-3, random_state=0)
    >>> model.fit(x, np.sin(x[:, 0])).score(x, np.sin(x[:, 0])) > 0.99
    True
    """
