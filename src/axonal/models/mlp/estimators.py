"""Multilayer perceptrons that stand in for scikit-learn's."""

from dataclasses import field

from axonal.models.base.backpropagation.dense import DenseLayers, LayerSizes
from axonal.models.base.backpropagation.estimator import Backpropagation
from axonal.models.base.backpropagation.tasks import Classification, Regression, RegressionLoss
from axonal.models.base.estimator import estimator
from axonal.models.base.parameters import ActivationName, BelowOne
from axonal.models.mlp.hidden import HiddenActivations


@estimator
class MLPClassifier(Classification, HiddenActivations, DenseLayers, Backpropagation):
    """scikit-learn's `MLPClassifier`: the same parameters, and the same model from the same seed.

    The parameters that it adds are all off by default.

    Examples
    --------
    >>> from axonal import MLPClassifier
    >>> corners, parity = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> model = MLPClassifier((8,), "tanh", solver="lbfgs", random_state=0).fit(corners, parity)
    >>> model.predict([[1, 0], [1, 1]]).tolist()
    ['odd', 'even']
    """

    hidden_layer_sizes: LayerSizes = (100,)
    activation: ActivationName = "relu"
    dropout: BelowOne = field(default=0.0, kw_only=True)


@estimator
class MLPRegressor(Regression, HiddenActivations, DenseLayers, Backpropagation):
    """scikit-learn's `MLPRegressor`: the same parameters, and the same model from the same seed.

    The parameters that it adds are all off by default. It also has four further losses.

    Examples
    --------
    >>> import numpy as np
    >>> from axonal import MLPRegressor
    >>> x = np.linspace(-1, 1, 200)[:, None]
    >>> model = MLPRegressor(batch_size=16, learning_rate_init=0.01, random_state=0)
    >>> model.fit(x, x[:, 0] ** 2).score(x, x[:, 0] ** 2) > 0.98
    True
    """

    loss: RegressionLoss = "squared_error"
    hidden_layer_sizes: LayerSizes = (100,)
    activation: ActivationName = "relu"
    dropout: BelowOne = field(default=0.0, kw_only=True)
