"""What a fitted model of a table holds, and what it answers whatever its task."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, is_classifier

from axonal.data.columns.encoding import Encoding
from axonal.data.datasets.dask_frames import map_rows
from axonal.data.origin import Origin
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.base.estimator import estimator, fitted
from axonal.models.base.fitted_network import PredictionNetwork
from axonal.models.tabular.inputs import (
    PerRow,
    TableLike,
)
from axonal.models.tabular.prediction import outputs, ranges
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.models.tabular.prediction.reading import OFFSET, Reader, offset_to_use
from axonal.models.tabular.prediction.single_row import encoded_row
from axonal.models.tabular.reasons.effects import feature_importances
from axonal.models.tabular.reasons.embedding import level_vectors
from axonal.models.tabular.reasons.explaining import Explanation, explain
from axonal.models.tabular.targets.classes import ClassTarget

_Method: TypeAlias = Callable[[Any], Array]
_Labels: TypeAlias = Callable[[], Any]
"""Gives the names and the type of the columns of a Dask result."""


@estimator
class FittedTable(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """The state and the methods of a `TabularModel` that has been fitted.

    Attributes
    ----------
    columns_ : dict
        For each column, what was done with it, in words.
    encoding_ : Encoding
        How each column is read and scaled.
    ensembles_ : list of FittedEnsemble
        The networks. A classifier has one for each target, and a regressor one for all.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share in how far the predictions move. It is computed when it is read.
    guess_ : list of ndarray
        For each target, the share of each class in training, or its mean or quantile. A model with
        an offset has None, and so has a file of format version 1.
    origin_ : Origin
        The names and the layout of the table, by which a new file is read.
    """

    columns_: dict[str, str] = fitted()
    encoding_: Encoding = fitted()
    ensembles_: list[FittedEnsemble] = fitted()
    origin_: Origin = fitted()
    n_outputs_: int = fitted()

    _fitted_attribute: ClassVar[str] = "ensembles_"
    _arguments: ClassVar[str | None] = """
    Parameters
    ----------
    X : table
        A pandas, Polars or Arrow table, a matrix, a dict of columns, one row as a dict or a list of
        such rows, with text, dates and missing values left in. It may also be a sparse matrix,
        a file, a folder or pattern of Parquet files, or a Dask DataFrame.
    y : array-like of shape (rows,) or (rows, targets), or str, or list of str
        The targets. With a file or a Dask DataFrame, the names of their columns.
    sample_weight : array-like of shape (rows,) or str, optional
        How much each row counts, or the name of that column.
    groups : array-like of shape (rows,) or str, optional
        Rows with one label are held out together.
    time : array-like of shape (rows,) or str, optional
        When each row was seen, or the name of that column. By default it is the date column. A
        regressor widens its intervals for later rows by what a test on its latest rows shows.
    offset : array-like of shape (rows,) or str, optional
        The known part of each prediction, or the name of that column. It is added to a quantity,
        to its logarithm with the losses "poisson", "gamma" and "tweedie", and to the log odds of
        the last of two classes. A model that was fitted with an offset needs one to predict, and
        by default looks for the same column.
    X_val : table, optional
        Rows in memory on which all members are validated, in place of their own.
    """

    def _reader(self) -> Reader:
        self._require_fitted()
        name = type(self).__name__
        return Reader(self.encoding_, self.origin_, self.read_options(), name, self.n_jobs)

    def _predict_with(self, method: _Method, X: TableLike, labels: _Labels, offset: PerRow) -> Any:
        """As `_map`, with warnings and the model's offset. The method may get one encoded row."""
        self._require_fitted()
        offset = offset_to_use(self.origin_, X, offset)
        if type(X) is dict and offset is None:
            row = encoded_row(self.encoding_, X, self.missing, self.read_options)
            if row is not None:
                return method(row)
        return self._map(self._with_warnings(method, X), X, labels, offset)

    def _with_warnings(self, method: _Method, X: TableLike) -> _Method:
        self._require_fitted()
        if isinstance(X, Table):  # It comes from Axonal's own code.
            return method
        return partial(ranges.with_warnings, self.encoding_, method)

    def _map(self, method: _Method, X: TableLike, labels: _Labels, offset: PerRow = None) -> Any:
        """Applies a method to each batch of rows. For a Dask DataFrame, the result is lazy."""
        reader = self._reader()
        if not is_dask_dataframe(X):
            parts = [method(table) for table in reader.tables(X, offset)]
            return np.concatenate(parts) if len(parts) > 1 else parts[0]
        self.encoding_.check_names(X.columns)
        if np.ndim(offset):
            X, offset = X.assign(**{OFFSET: offset}), OFFSET
        return map_rows(partial(self._map, method, labels=tuple, offset=offset), X, *labels())

    def _outputs(self, table: Table | Array) -> Array:
        return outputs.outputs(self.encoding_, self.ensembles_, table, self.device, self.n_jobs)

    def prediction_network(self) -> PredictionNetwork:
        """The network that predicts from the encoded columns, for exporting it.

        Returns
        -------
        PredictionNetwork
            With several class targets, that of the first: see `estimators_`.
        """
        self._require_fitted()
        network, target = self.ensembles_[0].network, self.ensembles_[0].target
        if isinstance(target, ClassTarget):
            return PredictionNetwork(network, target.head)
        scales = target.centers, target.spreads, target.lows, target.highs
        return PredictionNetwork(network, target.head, *scales)

    def transform(self, X: TableLike) -> Array:
        """An embedding of each row, for search, clustering and other models.

        Returns
        -------
        ndarray of shape (rows, features)
            Rows are close if the model gives them the same prediction for the same reasons.
        """
        method = self._with_warnings(self._embedded, X)
        return self._map(method, X, lambda: (self.get_feature_names_out(), np.float32))

    def _embedded(self, table: Table) -> Array:
        encode = partial(self.encoding_.encode, table, np.float32)
        blocks = map(encode, self.encoding_.blocks(table))
        return np.block([[e.embedder(x, self.n_jobs) for e in self.ensembles_] for x in blocks])

    @property
    def _n_features_out(self) -> int:
        return sum(ensemble.embedder.width for ensemble in self.ensembles_)

    def level_vectors(self, column: str) -> dict[Any, Array]:
        """An embedding of each level of a category, or of each whole number that is a code.

        Parameters
        ----------
        column : str
            Its name.

        Returns
        -------
        dict of ndarray
            By level, how it moves the predictions for 32 made-up rows. Levels that act alike are
            close.
        """
        self._require_fitted()
        return level_vectors([each.network for each in self.ensembles_], self.encoding_, column)

    def _slopes(self, X: TableLike) -> Array:
        table = self._reader().table(X)
        return outputs.slopes(self.encoding_, self.ensembles_, self.device, table)

    def explain(self, X: TableLike) -> Explanation | list[Explanation]:
        """Each column's contribution to each row's prediction, against a typical row.

        Returns
        -------
        Explanation, or list of Explanation
            `values`, `base_values`, `data` and `feature_names`, shaped as in the `shap` package.
            For classes they are log odds. With several class targets, there is one for each.
        """
        return explain(self, X)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share in how far the predictions move."""
        self._require_fitted()
        return feature_importances(self)

    @property
    def guess_(self) -> list[Array] | None:
        """For each target, the best prediction that ignores the inputs."""
        kept = [ensemble.target.guess for ensemble in self.ensembles_]
        if kept[0] is None or self.origin_.offset:
            return None
        return [np.asarray(each) for each in (kept if is_classifier(self) else kept[0])]

    def in_range(self, X: TableLike, by_column: bool = False) -> Array:
        """Tells the rows that are like those of training from the others.

        Parameters
        ----------
        by_column : bool
            Whether to answer for each cell, with the columns in the order of `columns_`.

        Returns
        -------
        ndarray of bool, of shape (rows,) or (rows, columns)
            Whether training saw the levels, the codes, the missing values, and numbers on both
            sides of these.
        """
        self._require_fitted()
        labels = list(self.columns_) if by_column else "in_range"
        check = partial(ranges.in_range, self.encoding_, by_column)
        return self._map(check, X, lambda: (labels, bool))
