"""Kohonen's self-organising map."""

import math
from dataclasses import KW_ONLY
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import spatial
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted, validate_data

from axonal.engine.buffers import Array, require_memory
from axonal.formulas.tracing import Values
from axonal.models.base.settings import COUNT, JOBS, POSITIVE, estimator
from axonal.models.memories.kohonen import BatchRule, Grid, OnlineRule
from axonal.models.memories.nearest import UnitSearch
from axonal.models.memories.products import row_blocks
from axonal.training.loop import epochs
from axonal.training.progress import progress_bar
from axonal.training.rows import Examples, finite_feed

_PCA_ROWS = 1000
# The search numbers the units in float32.
_MOST_UNITS = 1 << 24
_RATE = Interval(Real, 0, 1, closed="both")


@estimator
class SelfOrganizingMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A grid of units that spreads over the data, so that neighbours stand for similar rows.

    `docs/memories.md` describes the parameters.
    """

    shape: tuple[int, int] = (10, 10)
    _: KW_ONLY
    topology: str = "rectangular"
    algorithm: str = "batch"
    max_iter: int = 20
    sigma: float | None = None
    final_sigma: float = 0.7
    learning_rate: float = 0.5
    final_learning_rate: float = 0.01
    init: Any = "pca"
    shuffle: bool = True
    total_samples: int = 10_000
    random_state: int | np.random.RandomState | None = None
    progress: bool = False
    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "shape": [tuple, list],
        "topology": [StrOptions({"rectangular", "hexagonal"})],
        "algorithm": [StrOptions({"batch", "online"})],
        "max_iter": [COUNT],
        "sigma": [POSITIVE, None],
        "final_sigma": [POSITIVE],
        "learning_rate": [_RATE],
        "final_learning_rate": [_RATE],
        "init": [StrOptions({"pca", "sample"}), "array-like"],
        "shuffle": ["boolean"],
        "total_samples": [COUNT],
        "random_state": ["random_state"],
        "progress": ["boolean"],
        "n_jobs": JOBS,
    }

    def fit(self, X: Any, y: Any = None) -> Self:
        rows, random, weights = self._start(X)
        units, count = weights.reshape(-1, rows.shape[1]), self.max_iter
        grid, online = Grid.of(weights.shape[:2], self.topology), self.algorithm == "online"
        rule = OnlineRule(units, grid) if online else BatchRule(units, grid, len(rows), self.n_jobs)

        def sigma(share: Values) -> Values:
            # A batch step stands at the middle of its epoch, but the last one must be at the end.
            return self._sigma(
                share if online else 1 - (count * (1 - share) - 0.5) / max(1, count - 1)
            )

        curve = []
        with progress_bar(count, self.progress) as advance:
            for error in epochs(
                rule,
                Examples(rows, rows),
                count,
                shuffler=random if online and self.shuffle else None,
                schedule=self._rate,
                regularisation=sigma,
            ):
                curve.append(error)
                advance(1)
        validate_data(self, X, skip_check_array=True)
        self.weights_, self.topology_, self.loss_curve_ = weights, self.topology, curve
        self.n_iter_, self._share_done = count, 1.0
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learns the rows online, in order. The schedules span the first `total_samples` rows."""
        if fitted := hasattr(self, "weights_"):
            self._validate_params()
            rows, weights = self._rows(X), np.array(self.weights_, order="C")
            _check_range(rows, weights.dtype)
        else:
            rows, _, weights = self._start(X)
        topology, done = (self.topology_, self._share_done) if fitted else (self.topology, 0.0)
        shares = np.minimum(done + (np.arange(len(rows)) + 0.5) / self.total_samples, 1)
        rule = OnlineRule(weights.reshape(-1, rows.shape[1]), Grid.of(weights.shape[:2], topology))
        error = rule.epoch(Examples(rows, rows), None, 1, self._rate(shares), self._sigma(shares))
        if not fitted:
            validate_data(self, X, skip_check_array=True)
            self.loss_curve_, self.n_iter_ = [], 0
        self.weights_, self.topology_ = weights, topology
        self._share_done = done + len(rows) / self.total_samples
        self.loss_curve_.append(error)
        self.n_iter_ += 1
        return self

    def predict(self, X: Any) -> Array:
        """Each row's nearest unit, counted along the rows of the map."""
        rows = self._rows(X)
        return self._search().nearest(rows)[0]

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).predict(X)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each unit."""
        rows = self._rows(X)
        return self._search().distances(rows)

    def quantization_error(self, X: Any) -> float:
        """The mean distance from a row to its nearest unit."""
        rows, units = self._rows(X), self.cluster_centers_
        winners, _ = self._search().nearest(rows)
        # Measured again by subtraction, which is exact for a row that lies on its unit.
        gaps = (rows[block] - units[winners[block]] for block in row_blocks(*rows.shape))
        return float(sum(np.linalg.norm(gap, axis=1).sum(dtype=float) for gap in gaps) / len(rows))

    def topographic_error(self, X: Any) -> float:
        """The share of rows whose two nearest units are not neighbours on the map."""
        rows, grid = self._rows(X), self._grid()
        if len(grid.cells) < 2:
            raise ValueError("The topographic error needs a map of at least two units.")
        first, second = self._search().two_nearest(rows).T
        gaps = np.linalg.norm(grid.positions[first] - grid.positions[second], axis=1)
        return float(np.mean(gaps > grid.reach))

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the quantisation error."""
        return -self.quantization_error(X)

    def u_matrix(self) -> Array:
        """Each unit's mean distance to its neighbours, in the shape of the map."""
        check_is_fitted(self)
        grid, units = self._grid(), self.cluster_centers_
        pairs = spatial.KDTree(grid.positions).query_pairs(grid.reach, output_type="ndarray")
        gaps = np.linalg.norm(units[pairs[:, 0]] - units[pairs[:, 1]], axis=1).repeat(2)
        sums, counts = (np.bincount(pairs.ravel(), w, len(units)) for w in (gaps, None))
        return (sums / np.maximum(counts, 1)).reshape(self.weights_.shape[:2])

    @property
    def cluster_centers_(self) -> Array:
        """`weights_` with a row for each unit."""
        return self.weights_.reshape(-1, self.n_features_in_)

    @property
    def positions_(self) -> Array:
        """Each unit's x and y on the map. The nearest neighbours are 1 apart."""
        return self._grid().positions

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _grid(self) -> Grid:
        return Grid.of(self.weights_.shape[:2], self.topology_)

    def _search(self) -> UnitSearch:
        return UnitSearch(self.cluster_centers_, self.n_jobs)

    def _sigma(self, share: Values) -> Values:
        first = self.sigma or max(max(self.shape) / 3, self.final_sigma)
        return first + (self.final_sigma - first) * share

    def _rate(self, share: Values) -> Values:
        return self.learning_rate + (self.final_learning_rate - self.learning_rate) * share

    def _rows(self, X: Any) -> Array:
        """In their own type: they are converted a block at a time, and checked on the way."""
        check_is_fitted(self)
        if self.weights_.shape[2:] != (self.n_features_in_,):
            raise ValueError("weights_ must have the shape (rows, columns, features).")
        return validate_data(self, X, reset=False, ensure_all_finite=False)

    def _start(self, X: Any) -> tuple[Array, np.random.RandomState, Array]:
        self._validate_params()
        shape = tuple(self.shape)
        if len(shape) != 2 or not all(isinstance(n, Integral) and n > 0 for n in shape):
            raise ValueError(f"shape must be two positive whole numbers, not {self.shape}.")
        if (count := math.prod(map(int, shape))) > _MOST_UNITS:
            raise ValueError(f"The map has {count:,} units, and the limit is {_MOST_UNITS:,}.")
        floats = [np.float64, np.float32]
        rows = check_array(X, dtype=floats, order="C", ensure_all_finite=False, estimator=self)
        _check_range(rows, rows.dtype)
        require_memory(16 * count * rows[0].nbytes, "The map")
        random = check_random_state(self.random_state)
        wanted = (*shape, rows.shape[1])
        if not isinstance(self.init, str):
            units = check_array(self.init, allow_nd=True, ensure_2d=False, input_name="init")
            if units.shape != wanted:
                raise ValueError(f"init must have the shape {wanted}, not {units.shape}.")
            _check_range(units.reshape(count, -1), rows.dtype, "init")
        elif self.init == "sample":
            units = rows[random.choice(len(rows), count, replace=count > len(rows))]
        else:
            units = _principal_plane(rows, Grid.of(shape, self.topology).positions, random)
        return rows, random, np.array(units, rows.dtype, order="C").reshape(wanted)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_range(rows: Array, dtype: np.dtype[Any], name: str = "X") -> None:
    largest = max(float(rows.max()), -float(rows.min()))
    if not largest < math.sqrt(np.finfo(dtype).max / rows.shape[1]) / 8:
        finite_feed(rows, dtype, name)
        raise ValueError(f"{name} has {largest:g}, whose square overflows {dtype}. Scale it down.")


def _principal_plane(rows: Array, positions: Array, random: np.random.RandomState) -> Array:
    """Lays the map flat on the two main directions of the rows, its longer side on the first."""
    sample = rows if len(rows) <= _PCA_ROWS else rows[random.randint(len(rows), size=_PCA_ROWS)]
    mean = sample.mean(axis=0, dtype=float)
    _, lengths, directions = randomized_svd(sample - mean, 2, n_iter=3, random_state=random)
    sides = sorted(positions.T, key=np.ptp, reverse=True)
    units = np.tile(mean, (len(positions), 1))
    for side, length, direction in zip(sides, lengths, directions, strict=False):
        scores = (side - side.mean()) / (side.std() or 1)
        units += np.outer(scores, direction * length / math.sqrt(len(sample)))
    return units
