"""The regressor for tables."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Any, cast

from sklearn.base import RegressorMixin

from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.base.estimator import estimator
from axonal.models.base.parameters import InnerShare, one_of
from axonal.models.tabular.inputs import TableLike
from axonal.models.tabular.model import TabularModel
from axonal.models.tabular.targets import LOSSES, QuantityTarget, Regression


@estimator
class TabularRegressor(RegressorMixin, TabularModel):
    """Predicts quantities from a table with numbers, text, dates and missing values, untuned.

    Parameters
    ----------
    loss
        "squared" predicts the mean, "absolute" the median and "quantile" the given `quantile`.
        "poisson" predicts the mean of counts.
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
    loss: Annotated[str, one_of(LOSSES)] = "squared"
    quantile: InnerShare = 0.5

    def _task(self) -> Regression:
        return Regression(self.loss, self.quantile)

    @property
    def _target(self) -> QuantityTarget:
        return cast(QuantityTarget, self.ensembles_[0].target)

    def predict(self, X: TableLike) -> Array:
        """The predictions, which stay within the range of the targets that training saw.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            Shaped as `y` was.
        """
        return self._by_rows(self._predict, X, self._prediction_labels)

    def _prediction_labels(self) -> tuple[Any, Any]:
        return "prediction" if self._target.flat else range(self.n_outputs_), float

    def _predict(self, table: Table) -> Array:
        values = self._target.in_units(self._outputs(table))
        return values[:, 0] if self._target.flat else values

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> tuple[Array, Array]:
        """Bounds that hold a given share of new targets, from the errors on held-out rows.

        Parameters
        ----------
        coverage : float
            That share, between 0 and 1.

        Returns
        -------
        lower, upper : ndarray
            Each shaped as the predictions are.
        """
        margins, predictions = self.interval_margins(coverage), self.predict(X)
        margin = margins[0] if self._target.flat else margins
        return predictions - margin, predictions + margin

    def interval_margins(self, coverage: float) -> Array:
        """How far the bounds of `predict_interval` lie from the prediction.

        Parameters
        ----------
        coverage : float
            The share of new targets that they are to hold.

        Returns
        -------
        ndarray of shape (targets,)
            The distance for each target.
        """
        self._require_fitted()
        errors = self._target.errors
        assert errors is not None
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, not {coverage}.")
        if (rank := math.ceil((len(errors) + 1) * coverage)) > len(errors):
            raise ValueError(
                f"A coverage of {coverage} needs {math.ceil(coverage / (1 - coverage) - 1e-6)} "
                f"held-out rows, and training had {len(errors)}. Ask for less, or train on more "
                "rows."
            )
        return errors[rank - 1] * self._target.spreads

    def jacobian(self, X: TableLike) -> Array:
        """The slope of each prediction in each column, in your units and per second for times.

        Returns
        -------
        ndarray of shape (rows, targets, columns)
            It is 0 for categories, missing values and columns that are left out.
        """
        return self._slopes(X) * self._target.spreads[:, None]
