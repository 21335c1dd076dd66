"""Adaptive resonance: a row joins a category that it matches well enough, or starts its own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_array
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from axonal.engine.buffers import Array, round_up
from axonal.engine.cpu.online.art import Categories, Rule
from axonal.models.base.settings import COUNT, POSITIVE, estimator
from axonal.training.progress import progress_bar

# Further out, rounding would show in the sum of a value and its complement.
_FURTHEST_SPANS = 1e6

_Coder = Callable[[Array], tuple[Array, Array]]
"""From rows to the kernel's form of them, and their norms."""


@estimator
class _Resonance(ClusterMixin, BaseEstimator, ABC):
    vigilance: float = 0.75
    _: KW_ONLY
    max_clusters: int | None = None
    max_iter: int = 1
    progress: bool = False

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "vigilance": [Interval(Real, 0, 1, closed="both")],
        "max_clusters": [COUNT, None],
        "max_iter": [COUNT],
        "progress": ["boolean"],
    }

    @abstractmethod
    def _coder(self, rows: Array, fresh: bool) -> tuple[_Coder, dict[str, Any]]:
        """Also gives the fitted attributes on which the coding depends."""

    @abstractmethod
    def _rule(self, vigilance: float, features: int) -> Rule: ...

    def _packed(self, prototypes: Array) -> Array:
        return np.asarray(prototypes, float)

    def _unpacked(self, prototypes: Array, features: int) -> Array:
        return prototypes

    def _width(self, features: int) -> int:
        return 2 * features

    def fit(self, X: Any, y: Any = None) -> Self:
        """Presents the rows in order, `max_iter` times or until a pass changes nothing."""
        return self._learn(X, fresh=True, passes=self.max_iter)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Presents more rows, once. `labels_` then has the categories of these rows."""
        return self._learn(X, fresh=not hasattr(self, "prototypes_"), passes=1)

    def predict(self, X: Any, vigilance: float | None = None) -> Array:
        """The category that each row would join, or -1 if it matches none. Nothing is learnt.

        With `vigilance=0`, a row gets the best category however poor the match.
        """
        check_is_fitted(self)
        self._validate_params()
        vigilance = self.vigilance if vigilance is None else vigilance
        if not (isinstance(vigilance, Real) and 0 <= float(vigilance) <= 1):
            raise ValueError(f"vigilance must be a number from 0 to 1, not {vigilance!r}.")
        rows = validate_data(self, X, reset=False)
        rule = self._rule(float(vigilance) or -math.inf, rows.shape[1])._replace(rate=0)
        coder, _ = self._coder(rows, fresh=False)
        return _present(self._categories(), rows, coder, rule, lambda count: None)

    def _learn(self, X: Any, fresh: bool, passes: int) -> Self:
        self._validate_params()
        if fresh:
            rows = check_array(X, estimator=self, input_name="X")
            empty = self._packed(np.empty((0, self._width(rows.shape[1])), bool))
            categories = Categories(empty, np.empty(0))
        else:
            rows, categories = validate_data(self, X, reset=False), self._categories()
        coder, attributes = self._coder(rows, fresh)
        rule, done = self._rule(self.vigilance, rows.shape[1]), 0
        with progress_bar(passes * len(rows), self.progress) as advance:
            while done < passes:
                # Prototypes only shrink, so any change shows in their sizes.
                before, done = categories.sizes, done + 1
                labels = _present(categories, rows, coder, rule, advance)
                if np.array_equal(before, categories.sizes):
                    break
        prototypes = self._unpacked(categories.prototypes, rows.shape[1])
        if fresh:
            validate_data(self, X, skip_check_array=True)
        self.__dict__.update(attributes)
        self.prototypes_, self._sizes = prototypes, categories.sizes
        self.labels_, self.n_clusters_, self.n_iter_ = labels, len(prototypes), done
        return self

    def _categories(self) -> Categories:
        if np.shape(self.prototypes_) != (len(self._sizes), self._width(self.n_features_in_)):
            raise ValueError("The settings or prototypes_ have changed shape: call fit again.")
        return Categories(self._packed(self.prototypes_), self._sizes)


def _present(
    categories: Categories, rows: Array, coder: _Coder, rule: Rule, advance: Callable[[float], None]
) -> Array:
    labels, start = np.empty(len(rows), np.int64), 0
    while start < len(rows):
        part = slice(start, min(len(rows), start + categories.slice_rows))
        labels[part] = categories.present(*coder(rows[part]), rule)
        advance(part.stop - start)
        start = part.stop
    return labels


@estimator
class ART1(_Resonance):
    """Clusters rows of 0 and 1. A prototype is the bits that all its rows share.

    `docs/memories.md` describes the parameters.
    """

    _: KW_ONLY
    L: float = 2.0
    complement: bool = False
    binarize: float | None = None
    norm: str = "ones"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_Resonance._parameter_constraints,
        "L": [Interval(Real, 1, None, closed="neither")],
        "complement": ["boolean"],
        "binarize": [Interval(Real, None, None, closed="neither"), None],
        "norm": [StrOptions({"ones", "width"})],
    }

    def _coder(self, rows: Array, fresh: bool) -> tuple[_Coder, dict[str, Any]]:
        return self._code, {}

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

    def _rule(self, vigilance: float, features: int) -> Rule:
        return Rule(vigilance, self.L - 1, 1, self.max_clusters or math.inf)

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
    """A constant feature has no scale of its own, and takes that of the widest."""
    low, high = rows.min(axis=0).astype(float), rows.max(axis=0).astype(float)
    widest = np.maximum((high - low).max() or 1, np.spacing(abs(low)))
    return low, np.where(high > low, high, low + widest)


@estimator
class FuzzyART(_Resonance):
    """Clusters rows of numbers within known bounds. A prototype is a box around its rows.

    `docs/memories.md` describes the parameters.
    """

    _: KW_ONLY
    alpha: float = 0.001
    learning_rate: float = 1.0
    bounds: Any = (0, 1)

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_Resonance._parameter_constraints,
        "alpha": [POSITIVE],
        "learning_rate": [Interval(Real, 0, 1, closed="right")],
        "bounds": ["array-like", StrOptions({"data"})],
    }

    def _coder(self, rows: Array, fresh: bool) -> tuple[_Coder, dict[str, Any]]:
        bounds = self._new_bounds(rows) if fresh else self.bounds_
        (low, high), features = bounds, rows.shape[1]
        # Bounds from the data only set the scale: a box can grow past them.
        margin = _FURTHEST_SPANS * (high - low) if isinstance(self.bounds, str) else 0

        def code(part: Array) -> tuple[Array, Array]:
            if (wrong := (part < low - margin) | (part > high + margin)).any():
                row, column = np.argwhere(wrong)[0]
                raise ValueError(
                    f"X has {part[row, column]} in column {column}, outside the bounds of "
                    f"{low[column]:g} to {high[column]:g}. Scale X, or fit with wider bounds: "
                    "(lowest, highest), or 'data'."
                )
            coded = np.empty((len(part), 2 * features))
            scaled, complement = np.hsplit(coded, 2)
            np.subtract(part, low, out=scaled)
            scaled /= high - low
            np.subtract(1, scaled, out=complement)
            return coded, np.full(len(part), float(features))

        return code, {"bounds_": bounds}

    def _new_bounds(self, rows: Array) -> Array:
        ends = _range_of(rows) if isinstance(self.bounds, str) else self.bounds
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

    def _rule(self, vigilance: float, features: int) -> Rule:
        # Rounding must not keep a row from matching its own copy.
        vigilance = min(vigilance, 1 - 2 * features * math.ulp(1))
        return Rule(vigilance, self.alpha, self.learning_rate, self.max_clusters or math.inf)

    @property
    def boxes_(self) -> Array:
        """Each category's lower and upper corner, in the units of X: (clusters, 2, features)."""
        lower, complement = np.hsplit(self.prototypes_, 2)
        low, high = self.bounds_
        return low + (high - low) * np.stack([lower, 1 - complement], axis=1)

    @property
    def cluster_centers_(self) -> Array:
        return self.boxes_.mean(axis=1)
