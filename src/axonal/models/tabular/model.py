"""What `TabularClassifier` and `TabularRegressor` share once fitted: from a table to outputs."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from sklearn.utils.validation import check_is_fitted

from axonal.data.dask_frames import map_rows
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.tabular.fitting import TabularFitting
from axonal.models.tabular.jobs import file_batches, is_path
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class TabularModel(TabularFitting):
    @abstractmethod
    def _head(self, output: Tensor) -> Tensor: ...

    def _by_rows(self, method: Callable[[Any], Array], X: Any, labels: Callable[[], Any]) -> Any:
        """A file goes a batch at a time. `labels` gives the names and type of a Dask result."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if is_dask_dataframe(X):
            self.encoding_.check_names(X.columns)
            return map_rows(method, X, *labels())
        if is_path(X):
            return np.concatenate([method(table) for table in file_batches(X, self.encoding_)])
        return method(X)

    def _predictor(self, dtype: np.dtype[Any]) -> Predictor:
        if dtype not in self._predictors:
            trained = self.network_
            network = Network(trained.layers, trained.inputs, dtype, trained.weights)
            self._predictors[dtype] = Predictor(network, self._head, Backend(), same_bits=True)
        return self._predictors[dtype]

    def _match(self, X: Any) -> Table:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.encoding_.match(X, type(self).__name__)

    def _outputs(self, X: Any) -> Array:
        """A float64 matrix is computed in float64, for finite differences; all else in float32."""
        table = self._match(X)
        precise = not table.named and all(c.dtype == _FLOAT64 for c in table.columns.values())
        predictor = self._predictor(_FLOAT64 if precise else _FLOAT32)
        return self._by_blocks(
            table, lambda rows, inputs: predictor(inputs, self.n_jobs), predictor
        )

    def _by_blocks(
        self, table: Table, compute: Callable[[slice, Array], Array], predictor: Predictor
    ) -> Array:
        dtype, encoding = predictor.network.dtype, self.encoding_
        parts = [
            compute(rows, encoding.encode(table, dtype, rows)) for rows in encoding.blocks(table)
        ]
        return np.concatenate(parts, dtype=np.float64)

    def jacobian(self, X: Any) -> Array:
        """(rows, outputs, columns): the slope of each prediction or probability, in your units.

        It is 0 for categories, missing values and columns left out, and per second for times.
        """
        table, predictor = self._match(X), self._predictor(_FLOAT64)

        def slopes(rows: slice, inputs: Array) -> Array:
            return self.encoding_.pull_back(table, rows, predictor.jacobian(inputs))

        return self._by_blocks(table, slopes, predictor)

    def in_range(self, X: Any) -> Any:
        """For each row: did training see its categories, its gaps, and numbers around its own?"""
        return self._by_rows(self._in_range, X, lambda: ("in_range", bool))

    def _in_range(self, X: Any) -> Array:
        table = self._match(X)
        inside = np.ones(table.rows, bool)
        for _, _, rows in self.encoding_.surprises(table):
            inside &= ~rows
        return inside

    def __sklearn_is_fitted__(self) -> bool:
        return "encoding_" in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        return {n: {} if n == "_predictors" else v for n, v in super().__getstate__().items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "network_" in state and self.network_.inputs != self.encoding_.width:
            raise ValueError("The network's inputs do not match the table's columns.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = True
        return tags
