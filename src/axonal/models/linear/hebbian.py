"""Linear units that learn without targets, by Hebb's, Oja's or Sanger's rule."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state, gen_batches
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.hebbian import HebbianBank
from axonal.formulas.rules import HEBBIAN_RULES
from axonal.formulas.schedules import SCHEDULES, inverse_scaling
from axonal.models.base.settings import COUNT, POSITIVE, estimator
from axonal.models.linear.sequential import HebbianTrainer
from axonal.models.linear.single_layer import (
    SingleLayer,
    examples_of,
    row_weights,
    squared_lengths,
    summed_inputs,
)
from axonal.training.loop import Schedule, epochs
from axonal.training.rows import Examples

# Of the rate at which the longest row would overshoot.
_SAFE_SHARE = 0.5
# Under Hebb's rule a fit lengthens the weights by at most e to half this power.
_HEBB_GROWTH = 20
# In `partial_fit`, the rate falls as the root of the rows seen, counted in units of this many.
_DECAY_ROWS = 100
_BLOCK_VALUES = 1 << 17


@estimator
class HebbianNetwork(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SingleLayer):
    """With `rule="sanger"` or `"oja"`, `components_` converges to the principal components.

    With `"hebb"`, every unit turns towards the first of them and grows without bound.
    """

    n_components: int = 1
    _: KW_ONLY
    rule: str = "sanger"
    learning_rate: str = "decaying"
    learning_rate_init: float | str = "auto"
    max_iter: int = 50
    center: bool = True
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [COUNT],
        "rule": [StrOptions(set(HEBBIAN_RULES))],
        "learning_rate": [StrOptions({"decaying", "constant"})],
        "learning_rate_init": [POSITIVE, StrOptions({"auto"})],
        "max_iter": [COUNT],
        "center": ["boolean"],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
    }

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Runs `max_iter` epochs from random weights."""
        return self._learn(X, sample_weight, partial=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """One epoch on these rows, centred on the mean of all rows so far."""
        return self._learn(X, sample_weight, partial=True)

    def transform(self, X: Any) -> Array:
        X = self._checked_inputs(X)
        return summed_inputs(X, self.components_, -self.components_ @ self.mean_)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have these outputs, if the components are orthonormal."""
        check_is_fitted(self)
        return check_array(X) @ self.components_ + self.mean_

    def _start(self, features: int, random: np.random.RandomState) -> None:
        if self.n_components > features:
            raise ValueError(
                f"n_components={self.n_components} is more than n_features={features}."
            )
        draws = random.standard_normal((features, self.n_components))
        self.components_: Array = np.linalg.qr(draws)[0].T
        self.mean_: Array = np.zeros(features)
        self.t_ = 0
        self._weight_seen = self._longest = self._energy = 0.0

    def _learn(self, X: Any, sample_weight: Any, partial: bool) -> Self:
        with self._fitting():
            resumes = partial and self.__sklearn_is_fitted__()
            X = self._checked_inputs(X, reset=not resumes)
            rows, features = X.shape
            examples = examples_of(X, np.empty((rows, 0)), row_weights(sample_weight, X))
            random = check_random_state(self.random_state)
            if not resumes:
                self._start(features, random)
            if self.components_.shape != (self.n_components, features):
                raise ValueError("partial_fit cannot go on with another n_components.")
            weights = np.ones(rows) if examples.weights is None else examples.weights[:, 0]
            self._observe(examples, weights)
            count = 1 if partial else self.max_iter
            start = self.components_.astype(X.dtype)
            bank = HebbianBank(start, self.mean_, HEBBIAN_RULES[self.rule])
            trainer = HebbianTrainer(bank, examples, self._rate())
            shuffler, schedule = random if self.shuffle else None, self._schedule(rows, partial)
            losses = epochs(trainer, examples, count, shuffler=shuffler, schedule=schedule)
            self.n_iter_ = len(list(losses))
            self.t_ += count * rows
            self.components_, self.mean_ = bank.weights.copy(), self.mean_.astype(X.dtype)
            lengths = np.linalg.norm(self.components_.astype(np.float64), axis=1)
            directions = (self.components_ / lengths[:, None]).astype(X.dtype)
            outputs = summed_inputs(examples.inputs, directions, -directions @ self.mean_)
            self.explained_variance_ = np.average(outputs**2, axis=0, weights=weights)
        return self

    def _observe(self, examples: Examples, weights: Array) -> None:
        """Moves the mean, and finds the largest and the total weighted square of a centred row."""
        inputs = examples.inputs
        self._weight_seen += float(weights.sum(dtype=np.float64))
        size = len(weights) if sparse.issparse(inputs) else -(-_BLOCK_VALUES // inputs.shape[1])
        blocks = list(gen_batches(len(weights), size))
        mean = self.mean_.astype(np.float64)
        if self.center:
            shares = weights.astype(np.float64) / self._weight_seen
            mean = mean * (1 - shares.sum()) + sum(shares[b] @ inputs[b] for b in blocks)
        if sparse.issparse(inputs):
            lengths = np.maximum(squared_lengths(inputs) - 2 * (inputs @ mean) + mean @ mean, 0)
        else:
            lengths = np.concatenate([squared_lengths(inputs[block] - mean) for block in blocks])
        self.mean_ = mean
        self._longest = max(self._longest, float((lengths * weights).max()))
        self._energy += float(lengths @ weights)

    def _rate(self) -> float:
        if self.learning_rate_init != "auto":
            return float(self.learning_rate_init)
        if not self._longest:
            return 0.0  # All rows are at the mean.
        rate = _SAFE_SHARE / self._longest
        return (
            min(rate, _HEBB_GROWTH / self.max_iter / self._energy) if self.rule == "hebb" else rate
        )

    def _schedule(self, rows: int, partial: bool) -> Schedule | None:
        if self.learning_rate == "constant":
            return None
        if partial:
            return lambda done: inverse_scaling((self.t_ + done * rows) / _DECAY_ROWS, 0.5)
        return SCHEDULES["linear"]

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return "components_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
