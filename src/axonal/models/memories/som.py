"""Kohonen's self-organising map."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import spatial
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import validate_data

from axonal.engine.buffers import Array, require_memory
from axonal.formulas.tracing import Values
from axonal.models.base.estimator import Estimator, FloatTransformer, estimator, fitted
from axonal.models.base.inputs import FLOATS, checked_dense
from axonal.models.base.parameters import Count, Jobs, Numbers, Positive, Seed, Share
from axonal.models.base.training import EpochControls, Fit, PartialFit
from axonal.models.memories.kohonen import BatchRule, Grid, OnlineRule
from axonal.models.memories.nearest import UnitSearch
from axonal.models.memories.products import row_blocks
from axonal.training.loop import InMemory
from axonal.training.rows import Examples, finite_feed

_PCA_ROWS = 1000
# The search numbers the units in float32.
_MOST_UNITS = 1 << 24


@estimator
class SelfOrganizingMap(FloatTransformer, EpochControls, Estimator):
    """A grid of units that spreads over the data, so that neighbours stand for similar rows.

    Distances are Euclidean, so scale the features first.

    Parameters
    ----------
    shape
        The rows and columns of units.
    topology
        A unit has 8 neighbours on a rectangular grid, and 6 on a hexagonal one.
    algorithm
        "batch" sets each unit to a weighted mean of the rows in each epoch. "online" moves the
        units after each row.
    max_iter
        The epochs of `fit`.
    sigma
        The width of the neighbourhood at the start. None is a third of the longer side.
    final_sigma
        Its width at the end. A lower one fits the rows closer, and orders the map less.
    learning_rate
        The online rate at the start.
    final_learning_rate
        The online rate at the end.
    init
        "pca" lays the map on the two main directions, and "sample" takes random rows. It may also
        be an array like `weights_`.
    total_samples
        The number of rows that the schedules span in `partial_fit`.

    Attributes
    ----------
    weights_ : ndarray of shape (*shape, features)
        The units.
    topology_ : str
        The topology with which the map was trained.
    share_done_ : float
        How much of the schedules has passed.
    loss_curve_ : list of float
        The quantisation error during each epoch.
    n_iter_ : int
        The epochs so far.
    cluster_centers_ : ndarray of shape (units, features)
        `weights_` with a row for each unit.
    positions_ : ndarray of shape (units, 2)
        Each unit's x and y on the map.

    Examples
    --------
    >>> import numpy as np
    >>> from axonal import SelfOrganizingMap
    >>> X = np.random.default_rng(0).random((1000, 2))
    >>> som = SelfOrganizingMap((6, 6), random_state=0).fit(X)
    >>> som.quantization_error(X) < 0.1, som.topographic_error(X) < 0.05
    (True, True)
    """

    shape: Sequence[int] = (10, 10)
    _: KW_ONLY
    topology: Literal["rectangular", "hexagonal"] = "rectangular"
    algorithm: Literal["batch", "online"] = "batch"
    max_iter: Count = 20
    sigma: Positive | None = None
    final_sigma: Positive = 0.7
    learning_rate: Share = 0.5
    final_learning_rate: Share = 0.01
    init: Literal["pca", "sample"] | Numbers = "pca"
    shuffle: bool = True
    total_samples: Count = 10_000
    random_state: Seed = None
    n_jobs: Jobs = None

    weights_: Array = fitted()
    topology_: str = fitted()
    share_done_: float = fitted()

    _fitted_attribute = "weights_"

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Runs `max_iter` epochs, while the neighbourhood narrows."""
        online = self.algorithm == "online"

        def sigma(share: Values) -> Values:
            # A batch step stands at the middle of its epoch, but the last one must be at the end.
            count = self.max_iter
            return self._sigma(
                share if online else 1 - (count * (1 - share) - 0.5) / max(1, count - 1)
            )

        with Fit(self, X) as fit:
            rows = self._start(X, fit.random)
            units, grid = self.cluster_centers_, self._grid()
            learner = InMemory(
                OnlineRule(units, grid)
                if online
                else BatchRule(units, grid, len(rows), self.n_jobs),
                Examples(rows, rows),
                shuffler=fit.random if online and self.shuffle else None,
                schedule=lambda share: np.c_[self._rate(share), sigma(share)],
            )
            fit.train(learner, self.max_iter)
            self.share_done_ = 1.0
        return self

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learns the rows online, in order. The schedules span the first `total_samples` rows."""
        self._validate_params()
        with PartialFit(self) as fit:
            if self.__sklearn_is_fitted__():
                rows, self.weights_ = self._rows(X), np.array(self.weights_, order="C")
                _check_range(rows, self.weights_.dtype)
            else:
                rows = self._start(X, fit.random)
            done, length = self.share_done_, len(rows) / self.total_samples

            def schedule(share: Values) -> Array:
                share = np.minimum(done + share * length, 1)
                return np.c_[self._rate(share), self._sigma(share)]

            rule = OnlineRule(self.cluster_centers_, self._grid())
            fit.train(InMemory(rule, Examples(rows, rows), schedule=schedule), 1)
            self.share_done_, self.n_iter_ = done + length, len(self.loss_curve_)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Each row's nearest unit, counted along the rows of the map.

        Returns
        -------
        ndarray of shape (rows,)
        """
        rows = self._rows(X)
        return self._search().nearest(rows)[0]

    def fit_predict(self, X: ArrayLike, y: object = None) -> Array:
        """`fit`, and then `predict` on the same rows.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self.fit(X).predict(X)

    def transform(self, X: ArrayLike) -> Array:
        """The distance from each row to each unit.

        Returns
        -------
        ndarray of shape (rows, units)
        """
        rows = self._rows(X)
        return self._search().distances(rows)

    def quantization_error(self, X: ArrayLike) -> float:
        """The mean distance from a row to its nearest unit.

        Returns
        -------
        float
        """
        rows, units = self._rows(X), self.cluster_centers_
        winners, _ = self._search().nearest(rows)
        # Measured again by subtraction, which is exact for a row that lies on its unit.
        gaps = (rows[block] - units[winners[block]] for block in row_blocks(*rows.shape))
        return float(sum(np.linalg.norm(gap, axis=1).sum(dtype=float) for gap in gaps) / len(rows))

    def topographic_error(self, X: ArrayLike) -> float:
        """The share of rows whose two nearest units are not neighbours on the map.

        Returns
        -------
        float
        """
        rows, grid = self._rows(X), self._grid()
        if len(grid.cells) < 2:
            raise ValueError("The topographic error needs a map of at least two units.")
        first, second = self._search().two_nearest(rows).T
        gaps = np.linalg.norm(grid.positions[first] - grid.positions[second], axis=1)
        return float(np.mean(gaps > grid.reach))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Minus the quantisation error.

        Returns
        -------
        float
        """
        return -self.quantization_error(X)

    def u_matrix(self) -> Array:
        """Each unit's mean distance to its neighbours.

        Returns
        -------
        ndarray in the shape of the map
        """
        self._require_fitted()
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
        """The cached search, with the present units, which a user may have edited."""
        units = self.cluster_centers_
        key = units.shape, units.dtype, self.n_jobs
        if (search := self._runtime.get(key)) is None:
            search = self._runtime[key] = UnitSearch(units, self.n_jobs)
        else:
            search.move(units)
        return search

    def _restored(self) -> None:
        self._runtime: dict[Hashable, UnitSearch] = {}

    def _sigma(self, share: Values) -> Values:
        first = self.sigma or max(max(self.shape) / 3, self.final_sigma)
        return first + (self.final_sigma - first) * share

    def _rate(self, share: Values) -> Values:
        return self.learning_rate + (self.final_learning_rate - self.learning_rate) * share

    def _rows(self, X: ArrayLike) -> Array:
        """The checked rows in their own type.

        The search converts them, and checks that they are finite.
        """
        self._require_fitted()
        if self.weights_.shape[2:] != (self.n_features_in_,):
            raise ValueError("weights_ must have the shape (rows, columns, features).")
        return checked_dense(self, X, finite=False)

    def _start(self, X: ArrayLike, random: np.random.RandomState) -> Array:
        """Sets the first weights, and gives the rows."""
        shape = tuple(self.shape)
        if len(shape) != 2 or not all(isinstance(n, Integral) and n > 0 for n in shape):
            raise ValueError(f"shape must be two positive whole numbers, not {self.shape}.")
        if (count := math.prod(map(int, shape))) > _MOST_UNITS:
            raise ValueError(f"The map has {count:,} units, and the limit is {_MOST_UNITS:,}.")
        rows = validate_data(self, X, dtype=FLOATS, order="C", ensure_all_finite=False)
        _check_range(rows, rows.dtype)
        require_memory(16 * count * rows[0].nbytes, "The map")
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
        self.weights_ = np.array(units, rows.dtype, order="C").reshape(wanted)
        self.topology_, self.share_done_ = self.topology, 0.0
        self._runtime = {}
        return rows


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
