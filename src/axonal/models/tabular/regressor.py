"""The regressor for tables."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from functools import partial
from numbers import Real
from typing import Annotated, Any, Self, cast

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from axonal import nn
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.base.estimator import estimator
from axonal.models.base.families import Family
from axonal.models.base.parameters import InnerShare, one_of
from axonal.models.base.sklearn_private import Interval
from axonal.models.tabular.inputs import PerRow, TableLike
from axonal.models.tabular.model import TabularModel
from axonal.models.tabular.prediction.distribution import Distribution, rows_needed
from axonal.models.tabular.prediction.outputs import encoded_blocks
from axonal.models.tabular.prediction.reading import offset_to_use, offsets_of
from axonal.models.tabular.reasons.explaining import read_rows
from axonal.models.tabular.targets.offsets import (
    checked_amounts,
    shifts_and_factors,
)
from axonal.models.tabular.targets.quantities import QuantityTarget, Regression
from axonal.models.tabular.targets.survival import Survival

_LOSSES = ("squared", "absolute", "huber", "quantile", "poisson", "tweedie", "gamma")


@estimator
class TabularRegressor(RegressorMixin, TabularModel):
    """Predicts quantities from a table with numbers, text, dates and missing values, untuned.

    Parameters
    ----------
    loss
        "squared" predicts the mean, "absolute" the median and "quantile" the given `quantile`.
        "poisson" predicts the mean of counts, "gamma" that of amounts above zero, and "tweedie"
        that of amounts that are often zero, such as insurance claims. "huber" is squared for
        errors up to a quarter of the targets' spread, and absolute beyond. An `axonal.nn.Loss` is a
        loss of your own, in the units of `y`, less any offset.
    tweedie_power
        With `loss="tweedie"`, the power of the mean with which the variance grows.
    quantile
        The share of the targets that are to lie below the prediction, with `loss="quantile"`.

    Examples
    --------
    >>> from axonal import TabularRegressor
    >>> homes = {"area": range(30, 330), "town": ["Ayr", "Ely", None] * 100}
    >>> model = TabularRegressor(preset="fast").fit(homes, [2 * area for area in homes["area"]])
    >>> model.predict({"area": 100, "town": "Ely"}).round(-2).tolist()
    [200.0]
    """

    _: KW_ONLY
    loss: Annotated[str, one_of(_LOSSES)] | nn.Loss = "squared"
    quantile: InnerShare = 0.5
    tweedie_power: Annotated[float, Interval(Real, 1, 2, closed="both")] = 1.5

    def _task(self) -> Regression:
        if isinstance(self.loss, nn.Loss):
            return Regression(Family.of_own(self.loss))
        return Regression(Family(self.loss, self.quantile, self.tweedie_power))

    @property
    def _target(self) -> QuantityTarget:
        return cast(QuantityTarget, self.ensembles_[0].target)

    def fit(
        self,
        X: TableLike,
        y: PerRow,
        sample_weight: PerRow = None,
        *,
        groups: PerRow = None,
        time: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        censored: PerRow = None,
        X_val: TableLike = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Trains the ensemble. Each member holds out some rows, to know when to stop.

        It warns of each column that it leaves out, or whose values it reinterprets.

        Parameters
        ----------
        exposure : array-like of shape (rows,) or str, optional
            The time or amount at risk over which each target was counted, or the name of that
            column. The model then learns the rate for an exposure of 1, and `y_val` holds rates.
        censored : array-like of shape (rows,) or str, optional
            If `y` is the time until an event, true for the rows that had not had theirs by then.
            The model then predicts the median time, and has `predict_survival`.
        """
        metadata = {"weights": sample_weight, "groups": groups, "time": time, "offset": offset}
        metadata |= {"exposure": exposure, "censored": censored}
        if censored is not None and (self.loss != "squared" or self.scoring):
            raise ValueError("Censored times have a loss of their own: leave out loss and scoring.")
        return self._fit(X, y, metadata, X_val, y_val)

    def partial_fit(
        self,
        X: TableLike,
        y: PerRow,
        sample_weight: PerRow = None,
        *,
        groups: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        censored: PerRow = None,
    ) -> Self:
        """Trains further on new rows, without the old ones. The first call is a `fit`.

        New levels get vectors, and intervals are recalibrated. An error changes nothing.

        Parameters
        ----------
        exposure, censored : array-like of shape (rows,) or str, optional
            As in `fit`. By default, the column that `fit` was given.
        """
        metadata = {"weights": sample_weight, "groups": groups, "offset": offset}
        return self._partial_fit(X, y, metadata | {"exposure": exposure, "censored": censored})

    def predict(
        self, X: TableLike, exposure: ArrayLike | None = None, *, offset: PerRow = None
    ) -> Array:
        """The predictions. They may follow a trend past the range of `y`, but keep its sign.

        Parameters
        ----------
        exposure : array-like of shape (rows,), optional
            After a fit with an exposure, the result is a rate. With this, it is a total.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            Shaped as `y` was.
        """
        values = self._predict_with(self._predict, X, self._prediction_labels, offset)
        if exposure is None:
            return values
        if is_dask_dataframe(X):
            return values.mul(exposure, axis=0)
        return (values.T * checked_amounts("exposure", exposure, len(values))).T

    def _prediction_labels(self) -> tuple[Any, Any]:
        return "prediction" if self._target.flat else range(self.n_outputs_), float

    def _predict(self, table: Table | Array) -> Array:
        values = self._target.predictions(self._outputs(table))
        if (offsets := offsets_of(table)) is not None:
            shifts, factors = shifts_and_factors(self._target.family.power, offsets[:, None])
            values = values * factors + shifts
        return self._target.shaped(values)

    def predict_quantiles(
        self,
        X: TableLike,
        quantiles: Sequence[float],
        exposure: ArrayLike | None = None,
        *,
        offset: PerRow = None,
    ) -> Array:
        """Values below which given shares of new targets lie. They never cross.

        Parameters
        ----------
        quantiles : sequence of float
            The shares, each between 0 and 1. One that too few rows lie beyond is refused.
        exposure : array-like of shape (rows,), optional
            After a fit with an exposure, the result is for the total over this, or else over 1.

        Returns
        -------
        ndarray of shape (rows, quantiles) or (rows, targets, quantiles)
            From the errors on held-out rows that are like each row.
        """
        levels = self._quantile_levels(quantiles)
        if is_dask_dataframe(X) and not self._target.flat:
            raise ValueError("With a Dask DataFrame, predict_quantiles is for a single target.")
        if exposure is None:
            method = partial(self._quantiles, levels, 1.0)
            return self._predict_with(method, X, lambda: (levels, float), offset)
        if offset_to_use(self.origin_, X, offset) is not None:
            raise ValueError("Give either exposure or offset, and not both.")
        table = read_rows(self, X)
        return self._quantiles(levels, checked_amounts("exposure", exposure, table.rows), table)

    def _quantile_levels(self, quantiles: Sequence[float]) -> list[float]:
        levels = np.ravel(quantiles).tolist()
        if not (levels and all(0 < level < 1 for level in levels)):
            raise ValueError(f"quantiles must lie between 0 and 1, not {quantiles}.")
        self._require_fitted()
        # A model from an older file answers any level, as it did.
        if isinstance(self.ensembles_[0].distribution, Distribution):
            farthest = max(levels, key=rows_needed)
            self._check_support(farthest, f"The quantile {farthest}")
        return levels

    def _interval_levels(self, coverage: float) -> list[float]:
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, not {coverage}.")
        self._check_support((1 + coverage) / 2, f"A coverage of {coverage}")
        return [(1 - coverage) / 2, (1 + coverage) / 2]

    def predict_with_quantiles(
        self, X: TableLike, coverage: float | None = None, quantiles: Sequence[float] = ()
    ) -> Array:
        """Predictions, an interval and quantiles together, from one run of the network.

        Parameters
        ----------
        coverage : float, optional
            As in `predict_interval`.
        quantiles : sequence of float
            As in `predict_quantiles`.

        Returns
        -------
        ndarray of shape (rows, targets, answers)
            The prediction, then the two bounds if there is a `coverage`, and then each quantile.
        """
        levels = [] if coverage is None else self._interval_levels(coverage)
        levels += self._quantile_levels(quantiles) if len(quantiles) or not levels else []
        X = X.compute() if is_dask_dataframe(X) else X
        method = partial(self._with_quantiles, levels, 1.0)
        return self._predict_with(method, X, tuple, None)

    def _check_support(self, level: float, asked: str) -> None:
        self._require_fitted()
        distribution = self.ensembles_[0].distribution
        assert distribution is not None
        if rows_needed(level) > distribution.count:
            raise ValueError(
                f"{asked} needs {rows_needed(level)} held-out rows, and training had "
                f"{distribution.count}. Ask for less, or train on more rows."
            )

    def _quantiles(
        self, levels: list[float], exposure: Array | float, rows: Table | Array
    ) -> Array:
        return self._target.shaped(self._with_quantiles(levels, exposure, rows)[..., 1:])

    def _with_quantiles(
        self, levels: list[float], exposure: Array | float, rows: Table | Array
    ) -> Array:
        """Of shape (rows, targets, answers), with the prediction first."""
        distribution, target = self.ensembles_[0].distribution, self._target
        assert distribution is not None
        if (offsets := offsets_of(rows)) is None:
            offsets = np.zeros(rows.rows if isinstance(rows, Table) else len(rows))
        shifts, factors = shifts_and_factors(target.family.power, offsets[:, None])
        spans, parts = np.reshape(exposure, (-1, 1)) * factors, []
        for block, inputs in encoded_blocks(self.encoding_, rows):
            totals = target.predictions(self._outputs(inputs)) * spans[block]
            found = distribution.quantiles(inputs.astype(np.float32), totals, levels)
            found *= spans[block, None] > 0
            parts.append(np.dstack([totals, found]) + shifts[block, None])
        return np.concatenate(parts)

    def predict_interval(
        self,
        X: TableLike,
        coverage: float = 0.9,
        exposure: ArrayLike | None = None,
        *,
        offset: PerRow = None,
    ) -> tuple[Array, Array]:
        """Bounds that hold a given share of new targets. They are wider where errors are larger.

        Parameters
        ----------
        coverage : float
            That share, between 0 and 1.
        exposure : array-like of shape (rows,), optional
            After a fit with an exposure, the bounds are for the total over this, or else over 1.

        Returns
        -------
        lower, upper : ndarray
            Each shaped as the predictions are.
        """
        levels = self._interval_levels(coverage)
        if exposure is not None or not is_dask_dataframe(X):
            bounds = self.predict_quantiles(X, levels, exposure, offset=offset)
            return bounds[..., 0], bounds[..., 1]
        each = (partial(self._quantile, level) for level in levels)
        lower, upper = (
            self._predict_with(bound, X, self._prediction_labels, offset) for bound in each
        )
        return lower, upper

    def _quantile(self, level: float, table: Table) -> Array:
        return self._quantiles([level], 1.0, table)[..., 0]

    def predict_survival(self, X: TableLike, times: ArrayLike) -> Array:
        """After a fit with `censored`, each row's chance to last beyond each of some times.

        Parameters
        ----------
        times : array-like of shape (times,)
            In the units of `y`. Past the last events of training, the hazard stays as it was.

        Returns
        -------
        ndarray of shape (rows, times)
            The survival curves.
        """
        self._require_fitted()
        if not isinstance(self.ensembles_[0].distribution, Survival):
            raise ValueError("predict_survival needs a model that was fitted with censored.")
        moments = checked_amounts("times", np.ravel(times), np.size(times))
        method = partial(self._curves, moments)
        return self._predict_with(method, X, lambda: (moments.tolist(), float), None)

    def _curves(self, times: Array, table: Table | Array) -> Array:
        survival = cast(Survival, self.ensembles_[0].distribution)
        return survival.curves(self._predict(table).ravel(), times)

    def jacobian(self, X: TableLike) -> Array:
        """The slope of each prediction in each column, in your units and per second for times.

        Returns
        -------
        ndarray of shape (rows, targets, columns)
            It is 0 for categories, missing values and columns that are left out.
        """
        return self._slopes(X) * self._target.spreads[:, None]
