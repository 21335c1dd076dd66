"""Hopfield's associative memory."""

import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY
from functools import lru_cache
from itertools import islice, repeat
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from axonal.engine.buffers import Array, require_memory
from axonal.engine.cpu.online import hopfield
from axonal.engine.cpu.runtime.threads import Team
from axonal.models.base.estimator import Estimator, Transaction, estimator, fitted
from axonal.models.base.inputs import checked_dense
from axonal.models.base.parameters import BelowOne, Count, Jobs, Seed
from axonal.models.memories.products import ProductSum, product_with, row_blocks
from axonal.training.backend import thread_count
from axonal.training.predictor import Predictor

# A block takes at most about this many multiplications a sweep, which bounds the wait for Ctrl-C.
_UNITS_PER_VALUE = 512
# Most recalls end within this many sweeps.
_USUAL_SWEEPS = 8


@estimator
class HopfieldNetwork(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Stores patterns of -1 and 1, or of 0 and 1, and recalls them from damaged copies.

    Parameters
    ----------
    rule
        How patterns are stored. N units hold about 0.138 N random ones by "hebbian", more by
        "storkey", and up to N by "pseudo_inverse", however similar they are.
    update
        "asynchronous" updates one unit at a time, so the energy never rises. "synchronous" updates
        all at once.
    max_iter
        The most sweeps over the units in a recall.
    binarize
        A threshold above which a value is on. Without it, other values than the two are an error.

    Attributes
    ----------
    weights_ : ndarray of shape (features, features)
        Symmetric, with zeros on the diagonal.
    patterns_ : ndarray of shape (patterns, features)
        All that were stored, in -1 and 1.
    off_value_ : int
        How the results spell a unit that is off: -1 or 0, as the patterns did.
    order_seed_ : int
        The seed of the order of the units in each sweep.
    n_iter_ : int
        Always 1: storing takes one pass.

    Examples
    --------
    >>> from axonal import HopfieldNetwork
    >>> network = HopfieldNetwork(random_state=0).fit([[1, 1, 1, 0, 0, 0]])
    >>> network.recall([[1, 0, 1, 0, 0, 0]]).tolist()
    [[1, 1, 1, 0, 0, 0]]
    """

    rule: Literal["hebbian", "storkey", "pseudo_inverse"] = "hebbian"
    _: KW_ONLY
    update: Literal["asynchronous", "synchronous"] = "asynchronous"
    max_iter: Count = 200
    binarize: BelowOne | None = None
    random_state: Seed = None
    n_jobs: Jobs = None

    weights_: Array = fitted()
    patterns_: Array = fitted()
    off_value_: int = fitted()
    order_seed_: int = fitted()
    n_iter_: int = fitted()

    _fitted_attribute = "weights_"

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Stores each row, and forgets what was stored before."""
        self._validate_params()
        with Transaction(self, afresh=True):
            rows = validate_data(self, X)
            self.patterns_, units = self._signs(rows), rows.shape[1]
            require_memory(4 * 8 * units**2, f"A Hopfield network of {units:,} units")
            self.weights_ = self._stored(np.zeros((units, units)), self.patterns_, self.patterns_)
            self.order_seed_ = check_random_state(self.random_state).randint(2**31 - 1)
            self.off_value_, self.n_iter_ = self._off_value(rows), 1
            self._runtime: dict[int, Predictor] = {}
        return self

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Stores more rows. The weights are those of one `fit` on all rows so far."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        rows = self._rows(X)
        new = self._signs(rows)
        patterns = np.vstack([self.patterns_, new])
        weights = self._stored(self._weights(), new, patterns)
        if self.patterns_.min() == 1:  # No row so far has shown how "off" is spelt.
            self.off_value_ = self._off_value(rows)
        self.weights_, self.patterns_ = weights, patterns
        return self

    def recall(self, X: ArrayLike) -> Array:
        """The state in which each row settles, spelt with the values that `fit` was given.

        Returns
        -------
        ndarray of shape (rows, features)
        """
        states = self._states(X)
        for _ in self._settle(states, self._blocks(states)):
            pass
        return self._spelt(states)

    def transform(self, X: ArrayLike) -> Array:
        """`recall`, for pipelines.

        Returns
        -------
        ndarray of shape (rows, features)
        """
        return self.recall(X)

    def trajectory(self, X: ArrayLike) -> Array:
        """The probes, then their states after each sweep that changed any.

        Returns
        -------
        ndarray of shape (steps, rows, features)
        """
        states = self._states(X)
        steps = [states.copy()]
        for _ in self._settle(states, [slice(None)]):
            if not np.array_equal(states, steps[-1]):
                steps.append(states.copy())
        return self._spelt(np.array(steps))

    def energy(self, X: ArrayLike) -> Array:
        """`-s @ weights_ @ s / 2` for each row, read as a state `s` of -1 and 1.

        Returns
        -------
        ndarray of shape (rows,)
        """
        states = self._states(X)
        fields_of = self._product(self._weights())
        blocks = (states[block] for block in self._blocks(states))
        return np.concatenate([(s * fields_of(s, self.n_jobs)).sum(axis=1) / -2 for s in blocks])

    def _stored(self, earlier: Array, new: Array, patterns: Array) -> Array:
        units = len(earlier)
        if self.rule == "storkey":
            weights = earlier.copy()
            for block in self._blocks(new):
                hopfield.store_storkey(weights, new[block])
            if not np.isfinite(weights).all():
                raise ValueError(
                    f"Storkey's rule overflowed: {len(patterns):,} patterns are far too many for "
                    f"{units:,} units."
                )
            return weights
        hebbian = self.rule == "hebbian"
        # The projection on the patterns' span is Hebb's sum over an orthonormal basis of it.
        vectors = new if hebbian else linalg.orth(patterns.T.astype(float)).T
        products = ProductSum((units, units), np.float64, len(vectors))
        for block in row_blocks(*vectors.shape):
            products.add(vectors[block], vectors[block], self.n_jobs)
        weights = np.ascontiguousarray(
            earlier + products.total / units if hebbian else products.total
        )
        np.fill_diagonal(weights, 0)
        return weights

    def _settle(self, states: Array, blocks: list[slice]) -> Iterator[None]:
        """Changes the states in place, and yields after each sweep over a block of them."""
        weights = self._weights()
        fields_of, unsettled = self._product(weights), 0
        for block in blocks:
            sweeps = (
                self._one_by_one(states[block], fields_of, weights)
                if self.update == "asynchronous"
                else self._at_once(states[block], fields_of)
            )
            for _ in range(self.max_iter):
                moving = next(sweeps)
                yield
                if not moving:
                    break
            unsettled += moving
        if unsettled:
            warnings.warn(
                f"{unsettled} probes still changed in sweep {self.max_iter}: raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _one_by_one(self, states: Array, fields_of: Predictor, weights: Array) -> Iterator[int]:
        """Yields, after each sweep, the number of probes that it changed."""
        fields, moving = fields_of(states.astype(float), self.n_jobs), np.ones(len(states), bool)
        blocks = [hopfield.Probes(states[b], fields[b], moving[b]) for b in self._blocks(states)]
        threads = thread_count(self.n_jobs, states.size * len(weights) / 8)
        team = Team()
        # All probes meet the same orders, so a result does not depend on the other rows.
        for order in _sweep_orders(self.order_seed_, len(weights)):
            for probes in blocks:
                hopfield.sweep(weights, order, probes, team, threads)
            yield int(np.count_nonzero(moving))

    def _at_once(self, states: Array, fields_of: Predictor) -> Iterator[int]:
        """A probe stops at a fixed point, or on its return to the state before the last."""
        moving, last_flips = np.arange(len(states)), np.zeros(states.shape, bool)
        while True:
            now = states[moving]
            flips = now * fields_of(now.astype(float), self.n_jobs) < -hopfield.TIE
            states[moving] = np.where(flips, -now, now)
            goes_on = flips.any(axis=1) & (flips != last_flips).any(axis=1)
            moving, last_flips = moving[goes_on], flips[goes_on]
            yield len(moving)

    def _blocks(self, states: Array) -> list[slice]:
        rows, units = states.shape
        return row_blocks(rows, units * max(1, units // _UNITS_PER_VALUE))

    def _product(self, weights: Array) -> Predictor:
        """The cached product with the weights.

        They are copied in, since a user may have edited them.
        """
        if (product := self._runtime.get(len(weights))) is None:
            product = self._runtime[len(weights)] = product_with(weights)
        else:
            product.network.assign([weights])
        return product

    def _restored(self) -> None:
        self._runtime = {}

    def _weights(self) -> Array:
        """The weights, checked: kernels trust the shape, and a user may have replaced the array."""
        if np.shape(self.weights_) != (self.n_features_in_,) * 2:
            raise ValueError("weights_ needs a row and a column for each feature.")
        return np.ascontiguousarray(self.weights_, float)

    def _rows(self, X: ArrayLike) -> Array:
        self._require_fitted()
        self._validate_params()
        return checked_dense(self, X)

    def _states(self, X: ArrayLike) -> Array:
        return self._signs(self._rows(X))

    def _off_value(self, rows: Array) -> int:
        return 0 if self.binarize is not None or rows.min() == 0 else -1

    def _signs(self, rows: Array) -> Array:
        if self.binarize is None:
            off = -1 if rows.min() < 0 else 0
            if np.count_nonzero(wrong := (rows != 1) & (rows != off)):
                raise ValueError(
                    "X must hold only -1 and 1, or only 0 and 1, but it has "
                    f"{rows.flat[wrong.argmax()]:g}{' and negative values' if off else ''}. "
                    "Convert X, or set binarize to a threshold between 0 and 1."
                )
        return np.ascontiguousarray(rows > (self.binarize or 0), np.int8) * 2 - 1

    def _spelt(self, states: Array) -> Array:
        return np.maximum(states, self.off_value_).astype(np.int64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


def _sweep_orders(seed: int, units: int) -> Iterator[Array]:
    """The first ones are kept, since seeding a generator takes longer than a recall of one row."""
    yield from _first_orders(seed, units)
    yield from islice(_random_orders(seed, units), _USUAL_SWEEPS, None)


@lru_cache(maxsize=16)
def _first_orders(seed: int, units: int) -> list[Array]:
    return list(islice(_random_orders(seed, units), _USUAL_SWEEPS))


def _random_orders(seed: int, units: int) -> Iterator[Array]:
    return map(np.random.default_rng(seed).permutation, repeat(units))
