"""Adaptive resonance: a row joins a category that it matches well enough, or starts its own."""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY
from numbers import Real
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils.validation import validate_data

from axonal.engine.buffers import Array, round_up
from axonal.engine.cpu.online.art import Categories, MatchRule
from axonal.models.base.estimator import Estimator, estimator, fitted
from axonal.models.base.inputs import checked_dense
from axonal.models.base.parameters import Count, Finite, Numbers, Positive, Share
from axonal.models.base.sklearn_private import Interval
from axonal.models.base.training import EpochControls, Fit, PartialFit
from axonal.models.memories.resonance import Passes, present
from axonal.training.callbacks import AfterEpoch

# Beyond this size, a value and its complement would not add up to 1, because of rounding.
_FURTHEST_SPANS = 1e6


@estimator
class _Resonance(ClusterMixin, EpochControls, Estimator, ABC):
    """What the two kinds of adaptive resonance share.

    Parameters
    ----------
    vigilance
        The share of a row that a category must match. Higher gives more clusters.
    max_clusters
        At this many categories, a row that matches none gets the label -1.
    max_iter
        The most passes of `fit`, which stops after one that changes nothing.

    Attributes
    ----------
    prototypes_ : ndarray
        A row for each category.
    sizes_ : ndarray of shape (n_clusters_,)
        The sum of each prototype.
    n_clusters_ : int
        The number of categories.
    labels_ : ndarray of shape (rows,)
        The category of each row of the last call. It is -1 for a row that joined none, or that
        `time_limit` left no time for.
    loss_curve_ : list of float
        The share of the rows whose label changed in each pass.
    """

    vigilance: Share = 0.75
    _: KW_ONLY
    max_clusters: Count | None = None
    max_iter: Count = 1

    prototypes_: Array = fitted()
    sizes_: Array = fitted()
    n_clusters_: int = fitted()
    labels_: Array = fitted()

    _fitted_attribute = "prototypes_"

    @abstractmethod
    def _code(self, rows: Array) -> tuple[Array, Array]:
        """The rows in the form that the kernel takes, and their norms."""

    @abstractmethod
    def _rule(self, vigilance: float, features: int) -> MatchRule: ...

    def _start(self, rows: Array) -> None:
        self.prototypes_ = np.empty((0, self._width(rows.shape[1])), bool)
        self.sizes_ = np.empty(0)

    def _packed(self, prototypes: Array) -> Array:
        return np.asarray(prototypes, float)

    def _unpacked(self, prototypes: Array, features: int) -> Array:
        return prototypes

    def _width(self, features: int) -> int:
        return 2 * features

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Presents the rows in order, `max_iter` times or until a pass changes nothing."""
        with Fit(self, X) as fit:
            self._learn(fit, X, self.max_iter)
        return self

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Presents more rows, once. `labels_` then has the categories of these rows."""
        self._validate_params()
        with PartialFit(self) as fit:
            self._learn(fit, X, 1)
        return self

    def predict(self, X: ArrayLike, vigilance: float | None = None) -> Array:
        """The category that each row would join, or -1 if it matches none. Nothing is learnt.

        Parameters
        ----------
        vigilance : float, optional
            In place of the model's own. At 0, a row gets the best category however poor the match.

        Returns
        -------
        ndarray of shape (rows,)
        """
        self._require_fitted()
        self._validate_params()
        vigilance = self.vigilance if vigilance is None else vigilance
        if not (isinstance(vigilance, Real) and 0 <= float(vigilance) <= 1):
            raise ValueError(f"vigilance must be a number from 0 to 1, not {vigilance!r}.")
        rows = checked_dense(self, X)
        rule = self._rule(float(vigilance) or -math.inf, rows.shape[1])._replace(rate=0)
        return present(self._categories(), rows, self._code, rule)

    def _learn(self, fit: Fit, X: ArrayLike, most_passes: int) -> None:
        is_new = not self.__sklearn_is_fitted__()
        rows = validate_data(self, X, reset=is_new)
        if is_new:
            self._start(rows)
        passes = Passes(
            self._categories(), rows, self._code, self._rule(self.vigilance, rows.shape[1])
        )

        def publish() -> None:
            self.prototypes_ = self._unpacked(passes.categories.prototypes, rows.shape[1])
            self.sizes_, self.labels_ = passes.categories.sizes, passes.labels
            self.n_clusters_ = len(self.sizes_)

        fit.train(passes, most_passes, AfterEpoch(passes.changed_nothing), publish=publish)

    def _categories(self) -> Categories:
        if np.shape(self.prototypes_) != (len(self.sizes_), self._width(self.n_features_in_)):
            raise ValueError("The settings or prototypes_ have changed shape: call fit again.")
        return Categories(self._packed(self.prototypes_), self.sizes_)


@estimator
class ART1(_Resonance):
    """Clusters rows of 0 and 1. A prototype is the bits that all its rows share.

    Parameters
    ----------
    L
        Of the categories that match, the one with the highest `overlap / (L - 1 + size)` wins.
    complement
        Whether zeros count towards a match too. Without it, a row of zeros gets the label -1.
    binarize
        A threshold above which a value is 1. Without it, other values than 0 and 1 are an error.
    norm
        Whether a match is a share of the row's ones, or of all its bits.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters_, features)
        The prototypes, with 0.5 where `complement` shows that a category's rows differ.

    Examples
    --------
    >>> from axonal import ART1
    >>> ART1(0.6).fit([[1, 1, 1, 0, 0], [0, 0, 0, 1, 1], [1, 1, 0, 0, 0]]).labels_.tolist()
    [0, 1, 0]
    """

    _: KW_ONLY
    L: Annotated[float, Interval(Real, 1, None, closed="neither")] = 2.0
    complement: bool = False
    binarize: Finite | None = None
    norm: Literal["ones", "width"] = "ones"

    def _code(self, rows: Array) -> tuple[Array, Array]:
        bits = rows > (self.binarize or 0)
        if self.binarize is None and (wrong := rows != bits).any():
            raise ValueError(
                f"ART1 takes only 0 and 1, but X has {rows.flat[wrong.argmax()]:g}. "
                "Set binarize to a threshold, or use FuzzyART."
            )
        words = self._packed(np.hstack([bits, ~bits]) if self.complement else bits)
        if self.norm == "width":
            return words, np.full(len(rows), float(self._width(rows.shape[1])))
        return words, np.bitwise_count(words).sum(axis=1, dtype=float)

    def _rule(self, vigilance: float, features: int) -> MatchRule:
        return MatchRule(vigilance, self.L - 1, 1, self.max_clusters or math.inf)

    def _packed(self, prototypes: Array) -> Array:
        packed = np.packbits(prototypes, axis=1)
        words = np.zeros((len(packed), round_up(packed.shape[1], 8)), np.uint8)
        words[:, : packed.shape[1]] = packed
        return words.view(np.uint64)

    def _unpacked(self, prototypes: Array, features: int) -> Array:
        words = np.ascontiguousarray(prototypes).view(np.uint8)
        return np.unpackbits(words, axis=1, count=self._width(features)).view(bool)

    def _width(self, features: int) -> int:
        return features * (2 if self.complement else 1)

    @property
    def cluster_centers_(self) -> Array:
        """The prototypes. With `complement`, a feature on which a category's rows differ is 0.5."""
        on, off = np.hsplit(self.prototypes_.astype(float), [self.n_features_in_])
        return (on + 1 - off) / 2 if off.shape[1] else on


def _range_of(rows: Array) -> tuple[Array, Array]:
    """Each feature's lowest and highest value. A constant feature gets the widest one's range."""
    low, high = rows.min(axis=0).astype(float), rows.max(axis=0).astype(float)
    widest = np.maximum((high - low).max() or 1, np.spacing(abs(low)))
    return low, np.where(high > low, high, low + widest)


@estimator
class FuzzyART(_Resonance):
    """Clusters rows of numbers within known bounds. A prototype is a box around its rows.

    Parameters
    ----------
    alpha
        Of the categories that match, the one with the highest `overlap / (alpha + size)` wins.
    learning_rate
        How far a prototype moves towards a row. At 1 its box takes the row in.
    bounds
        The lowest and the highest value, for all features or for each. "data" takes the scale from
        the rows of the first call, and lets later rows lie outside it.

    Attributes
    ----------
    bounds_ : ndarray of shape (2, features)
        The bounds in use.
    boxes_ : ndarray of shape (n_clusters_, 2, features)
        Each category's lower and upper corner, in the units of `X`.
    cluster_centers_ : ndarray of shape (n_clusters_, features)
        The middle of each box.

    Examples
    --------
    >>> from axonal import FuzzyART
    >>> model = FuzzyART(0.8).fit([[0.1, 0.1], [0.9, 0.9], [0.2, 0.1]])
    >>> model.labels_.tolist(), model.predict([[0.1, 0.9]]).tolist()
    ([0, 1, 0], [-1])
    """

    _: KW_ONLY
    alpha: Positive = 0.001
    learning_rate: Annotated[float, Interval(Real, 0, 1, closed="right")] = 1.0
    bounds: Numbers | Literal["data"] = (0, 1)

    bounds_: Array = fitted()

    def _start(self, rows: Array) -> None:
        super()._start(rows)
        self.bounds_ = self._new_bounds(rows)

    def _code(self, rows: Array) -> tuple[Array, Array]:
        (low, high), features = self.bounds_, rows.shape[1]
        # Bounds from the data only set the scale: a box can grow past them.
        margin = _FURTHEST_SPANS * (high - low) if isinstance(self.bounds, str) else 0
        if (wrong := (rows < low - margin) | (rows > high + margin)).any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(
                f"X has {rows[row, column]} in column {column}, outside the bounds of "
                f"{low[column]:g} to {high[column]:g}. Scale X, or fit with wider bounds: "
                "(lowest, highest), or 'data'."
            )
        coded = np.empty((len(rows), 2 * features))
        scaled, complement = np.hsplit(coded, 2)
        np.subtract(rows, low, out=scaled)
        scaled /= high - low
        np.subtract(1, scaled, out=complement)
        return coded, np.full(len(rows), float(features))

    def _new_bounds(self, rows: Array) -> Array:
        ends: Any = _range_of(rows) if isinstance(self.bounds, str) else self.bounds
        try:
            low, high = (np.broadcast_to(np.asarray(end, float), rows.shape[1]) for end in ends)
            if np.isfinite(high - low).all() and (low < high).all():
                return np.array([low, high])
        except (TypeError, ValueError):
            pass
        raise ValueError(
            "bounds must be (lowest, highest), each a finite number or one for each of the "
            f"{rows.shape[1]} features, with lowest < highest. Got {ends!r}."
        )

    def _rule(self, vigilance: float, features: int) -> MatchRule:
        # Rounding must not keep a row from matching its own copy.
        vigilance = min(vigilance, 1 - 2 * features * math.ulp(1))
        return MatchRule(vigilance, self.alpha, self.learning_rate, self.max_clusters or math.inf)

    @property
    def boxes_(self) -> Array:
        """Each category's lower and upper corner, in the units of X: (clusters, 2, features)."""
        lower, complement = np.hsplit(self.prototypes_, 2)
        low, high = self.bounds_
        return low + (high - low) * np.stack([lower, 1 - complement], axis=1)

    @property
    def cluster_centers_(self) -> Array:
        """The middle of each box."""
        return self.boxes_.mean(axis=1)
