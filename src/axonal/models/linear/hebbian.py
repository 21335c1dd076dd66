"""Linear units that learn without targets, by Hebb's, Oja's or Sanger's rule."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array, gen_batches

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.hebbian import HebbianLayer
from axonal.formulas.rules import HEBBIAN_RULES
from axonal.formulas.schedules import SCHEDULES, inverse_scaling
from axonal.models.base.estimator import FloatTransformer, estimator, fitted
from axonal.models.base.inputs import checked_weights, examples_of
from axonal.models.base.parameters import Count, Positive, Seed, one_of
from axonal.models.base.training import EpochControls, Fit, PartialFit
from axonal.models.linear.sequential import HebbianTrainer
from axonal.models.linear.single_layer import SingleLayer, squared_lengths, summed_inputs
from axonal.training.loop import InMemory, Schedule
from axonal.training.rows import Examples, MatrixLike

# This is a share of the rate at which the longest row would overshoot.
_SAFE_SHARE = 0.5
# Under Hebb's rule, a fit lengthens the weights by a factor of at most exp(this / 2).
_HEBB_GROWTH = 20
# In `partial_fit`, the rate falls as the root of the rows seen, counted in units of this many.
_DECAY_ROWS = 100
_BLOCK_VALUES = 1 << 17


@estimator
class HebbianNetwork(FloatTransformer, EpochControls, SingleLayer):
    """Linear units whose weights turn to the principal components of the rows.

    Parameters
    ----------
    n_components
        The number of units.
    rule
        With "sanger" or "oja", the units converge to the principal components. With "hebb", every
        unit turns towards the first of them and grows without bound.
    learning_rate
        "decaying" falls linearly to 0 in `fit`, and as the root of the rows seen in `partial_fit`.
    learning_rate_init
        The rate at the start. "auto" follows from the lengths of the rows.
    max_iter
        The epochs of `fit`.
    center
        Whether to take the mean off each row.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, features)
        The weights.
    mean_ : ndarray of shape (features,)
        The mean of all rows so far, or zeros without `center`.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each component, in the rows of the last call.
    loss_curve_ : list of float
        The rules descend no loss, so this has the largest change of a weight in each epoch.
    weight_seen_ : float
        The total weight of all rows so far.
    longest_square_ : float
        The largest weighted square of a centred row, from which "auto" follows.
    total_square_ : float
        The sum of those squares.

    Examples
    --------
    >>> import numpy as np
    >>> from axonal import HebbianNetwork
    >>> X = np.random.default_rng(0).normal(size=(500, 3)) * [1, 5, 1]
    >>> abs(HebbianNetwork(random_state=0).fit(X).components_).round(1)
    array([[0., 1., 0.]])
    """

    n_components: Count = 1
    _: KW_ONLY
    rule: Annotated[str, one_of(HEBBIAN_RULES)] = "sanger"
    learning_rate: Literal["decaying", "constant"] = "decaying"
    learning_rate_init: Positive | Literal["auto"] = "auto"
    max_iter: Count = 50
    center: bool = True
    shuffle: bool = True
    random_state: Seed = None

    components_: Array = fitted()
    mean_: Array = fitted()
    explained_variance_: Array = fitted()
    weight_seen_: float = fitted()
    longest_square_: float = fitted()
    total_square_: float = fitted()

    _fitted_attribute = "components_"

    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Runs `max_iter` epochs from random weights."""
        with Fit(self, X, sample_weight) as fit:
            self._learn(fit, X, sample_weight, partial=False)
        return self

    def partial_fit(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One epoch on these rows, centred on the mean of all rows so far."""
        self._validate_params()
        with PartialFit(self) as fit:
            self._learn(fit, X, sample_weight, partial=True)
        return self

    def transform(self, X: MatrixLike) -> Array:
        """The units' outputs.

        Returns
        -------
        ndarray of shape (rows, n_components)
        """
        return summed_inputs(self._rows(X), self.components_, -self.components_ @ self.mean_)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The rows that have these outputs, if the components are orthonormal.

        Parameters
        ----------
        X : array-like of shape (rows, n_components)
            The outputs.

        Returns
        -------
        ndarray of shape (rows, features)
        """
        self._require_fitted()
        return check_array(X) @ self.components_ + self.mean_

    def _start(self, features: int, random: np.random.RandomState) -> None:
        if self.n_components > features:
            raise ValueError(
                f"n_components={self.n_components} is more than n_features={features}."
            )
        draws = random.standard_normal((features, self.n_components))
        self.components_ = np.linalg.qr(draws)[0].T
        self.mean_ = np.zeros(features)
        self.t_ = 0
        self.weight_seen_ = self.longest_square_ = self.total_square_ = 0.0

    def _learn(
        self, fit: Fit, X: MatrixLike, sample_weight: ArrayLike | None, partial: bool
    ) -> None:
        resumes = self.__sklearn_is_fitted__()
        inputs = self._rows(X, reset=not resumes)
        (rows, features), dtype = inputs.shape, inputs.dtype
        given = checked_weights(sample_weight, rows)
        examples = examples_of(inputs, np.empty((rows, 0)), given, dtype)
        if not resumes:
            self._start(features, fit.random)
        if self.components_.shape != (self.n_components, features):
            raise ValueError("partial_fit cannot go on with another n_components.")
        weights = np.ones(rows) if examples.weights is None else examples.weights[:, 0]
        self._observe(examples, weights)
        layer = HebbianLayer(self.components_.astype(dtype), self.mean_, HEBBIAN_RULES[self.rule])
        self.mean_ = self.mean_.astype(dtype)
        learner = InMemory(
            HebbianTrainer(layer, self._rate()),
            examples,
            shuffler=fit.random if self.shuffle else None,
            schedule=self._schedule(rows, partial),
        )

        def publish() -> None:
            self.components_ = layer.weights.copy()

        fit.train(learner, 1 if partial else self.max_iter, publish=publish)
        self.t_ += self.n_iter_ * rows
        lengths = np.linalg.norm(self.components_.astype(np.float64), axis=1)
        directions = (self.components_ / lengths[:, None]).astype(dtype)
        outputs = summed_inputs(examples.inputs, directions, -directions @ self.mean_)
        self.explained_variance_ = np.average(outputs**2, axis=0, weights=weights)

    def _observe(self, examples: Examples, weights: Array) -> None:
        """Moves the mean, and finds the largest and the total weighted square of a centred row."""
        inputs = examples.inputs
        self.weight_seen_ += float(weights.sum(dtype=np.float64))
        size = len(weights) if sparse.issparse(inputs) else -(-_BLOCK_VALUES // inputs.shape[1])
        blocks = list(gen_batches(len(weights), size))
        mean = self.mean_.astype(np.float64)
        if self.center:
            shares = weights.astype(np.float64) / self.weight_seen_
            mean = mean * (1 - shares.sum()) + sum(shares[b] @ inputs[b] for b in blocks)
        if sparse.issparse(inputs):
            lengths = np.maximum(squared_lengths(inputs) - 2 * (inputs @ mean) + mean @ mean, 0)
        else:
            lengths = np.concatenate([squared_lengths(inputs[block] - mean) for block in blocks])
        self.mean_ = mean
        self.longest_square_ = max(self.longest_square_, float((lengths * weights).max()))
        self.total_square_ += float(lengths @ weights)

    def _rate(self) -> float:
        if self.learning_rate_init != "auto":
            return float(self.learning_rate_init)
        if not self.longest_square_:
            return 0.0  # All rows are at the mean.
        rate = _SAFE_SHARE / self.longest_square_
        most = _HEBB_GROWTH / self.max_iter / self.total_square_
        return min(rate, most) if self.rule == "hebb" else rate

    def _schedule(self, rows: int, partial: bool) -> Schedule | None:
        if self.learning_rate == "constant":
            return None
        if partial:
            return lambda done: inverse_scaling((self.t_ + done * rows) / _DECAY_ROWS, 0.5)
        return SCHEDULES["linear"]

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
