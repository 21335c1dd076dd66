"""Estimators for any list of `axonal.nn` layers."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import Array
from axonal.models.base import labels
from axonal.models.base.backpropagation.estimator import Backpropagation
from axonal.models.base.backpropagation.tasks import Classification, Regression
from axonal.models.base.estimator import estimator, fitted
from axonal.models.base.inputs import checked_weights
from axonal.models.base.targets import Targets
from axonal.models.mlp.hidden import HiddenActivations
from axonal.models.mlp.several_targets import SeveralClasses, is_several_targets, label_columns
from axonal.nn.layers import Dense, Layer
from axonal.nn.losses import Loss
from axonal.nn.network import Network
from axonal.training.rows import Matrix, MatrixLike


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

    def _hidden_ends(self) -> range:
        return range(1, len(self.layers_) + (not self.add_output))


@estimator
class NetworkClassifier(Classification, HiddenActivations, _UserLayers, Backpropagation):
    """Trains `layers`, followed by a dense layer with an output for each class.

    `y` may have a column of classes for each of several targets, which then share the layers.
    `classes_` and `predict_proba` are lists then, with an entry for each target.

    Parameters
    ----------
    loss
        The cross-entropy, or an `axonal.nn.Loss` of each class's probability and its 0 or 1.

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

    loss: Literal["log_loss"] | Loss = field(default="log_loss", kw_only=True)  # type: ignore[misc]

    def predict(self, X: MatrixLike) -> Array:
        """The most probable class or, with several labels, those that are more likely than not.

        Returns
        -------
        ndarray of shape (rows,), or with a column for each target or label
        """
        several = self._several()
        return several.decide(self._outputs(X)) if several else super().predict(X)

    def predict_proba(self, X: MatrixLike) -> Any:
        """The probability of each of `classes_`.

        Returns
        -------
        ndarray of shape (rows, classes), or a list with one for each target
        """
        several, probabilities = self._several(), self._outputs(X)
        return several.split(probabilities) if several else probabilities

    def predict_log_proba(self, X: MatrixLike) -> Any:
        """The logarithm of `predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes), or a list with one for each target
        """
        several, logarithms = self._several(), super().predict_log_proba(X)
        return several.split(logarithms) if several else logarithms

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. With several targets or labels, a row counts if all of them are right.

        Returns
        -------
        float
        """
        if not (several := self._several()):
            return float(super().score(X, y, sample_weight))
        pairs = zip(self.predict(X).T, several.columns(y), strict=True)
        right = np.all([found == true for found, true in pairs], axis=0)
        return float(np.average(right, weights=checked_weights(sample_weight, len(right))))

    def _several(self) -> SeveralClasses | None:
        classes = self.__dict__.get("classes_")
        if not isinstance(classes, list):
            return None
        return SeveralClasses(classes, self.loss if isinstance(self.loss, Loss) else None)

    def _learn_targets(self, y: ArrayLike, classes: Any) -> Matrix:
        if not is_several_targets(y, classes):
            return super()._learn_targets(y, classes)
        if self.class_weight is not None:
            raise ValueError("class_weight needs one target: for several, use sample_weight.")
        known = label_columns(y) if classes is None else map(np.asarray, classes)
        self.classes_ = list(map(labels.distinct, known))  # type: ignore[assignment]
        self.n_outputs_ = sum(map(len, self.classes_))
        self.out_activation_, self.sparse_labels_ = "softmax", False
        return y

    def _targets(self) -> Targets:
        return self._several() or super()._targets()

    def _check_warm_start(self, y: ArrayLike) -> None:
        if not self._several():
            super()._check_warm_start(y)


@estimator
class NetworkRegressor(Regression, HiddenActivations, _UserLayers, Backpropagation):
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
