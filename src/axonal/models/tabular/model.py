"""What `TabularClassifier` and `TabularRegressor` share."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from time import monotonic
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.photos import rows_beside_file
from axonal.data.dask_frames import map_rows
from axonal.data.opening import is_path
from axonal.data.origin import Origin
from axonal.data.preparing import Opened
from axonal.data.rows import Rows
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.base.estimator import Estimator, Transaction, estimator, fitted
from axonal.models.base.families import Family
from axonal.models.base.fitted_network import PredictionNetwork
from axonal.models.base.inputs import has_validation, required_targets
from axonal.models.base.row_values import checked_rows
from axonal.models.base.training import EpochControls
from axonal.models.tabular.features.learning import FeatureSettings
from axonal.models.tabular.features.photos import weights_by_column
from axonal.models.tabular.fitting.distilling import distill
from axonal.models.tabular.fitting.planning import Settings
from axonal.models.tabular.fitting.scoring import Scoring
from axonal.models.tabular.fitting.training import Controls, fit_ensembles
from axonal.models.tabular.fitting.updating import update_ensembles
from axonal.models.tabular.inputs import (
    STEERING,
    Column,
    Metadata,
    ReadingParameters,
    TableLike,
    roles_for_update,
)
from axonal.models.tabular.parameters import EnsembleParameters
from axonal.models.tabular.prediction import outputs, ranges
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.models.tabular.prediction.older_files import BinnedDistribution
from axonal.models.tabular.prediction.reading import OFFSET, Reader, offset_to_use
from axonal.models.tabular.prediction.single_row import encoded_row
from axonal.models.tabular.reasons.effects import feature_importances
from axonal.models.tabular.reasons.embedding import level_vectors
from axonal.models.tabular.reasons.explaining import Explanation, explain
from axonal.models.tabular.targets import Target, Task
from axonal.models.tabular.targets.classes import ClassTarget
from axonal.models.tabular.targets.quantities import QuantityTarget, Regression
from axonal.models.tabular.targets.survival import Baseline, Survival
from axonal.training.backend import Backend, thread_count

_Method: TypeAlias = Callable[[Any], Array]
_Labels: TypeAlias = Callable[[], Any]
"""Gives the names and the type of the columns of a Dask result."""


@estimator
class TabularModel(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    EnsembleParameters,
    ReadingParameters,
    EpochControls,
    Estimator,
):
    """An ensemble of networks, with the reading and encoding of a table's columns.

    Parameters
    ----------
    callback
        Gets the estimator each time that a member has been validated, with that member's curves so
        far in `loss_curve_` and `validation_loss_curve_`. It stops training by returning True.
    time_limit
        The seconds that `fit` may take. Training hurries its schedule to end by then. Encoding,
        and a short stretch of training for each member, always run.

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
    loss_curve_ : list of float
        The first member's training loss at each of its validations, of which there are about 30.
    validation_loss_curve_ : list of float
        Its loss on its validation rows at those times. With `scoring`, the negated score.
    validation_scores_ : None
        Any scores are in `validation_loss_curve_`.
    n_iter_ : int
        The epochs that the first member ran.
    """

    columns_: dict[str, str] = fitted()
    encoding_: Encoding = fitted()
    ensembles_: list[FittedEnsemble] = fitted()
    origin_: Origin = fitted()
    n_outputs_: int = fitted()

    _fitted_attribute: ClassVar[str] = "ensembles_"
    _arguments: ClassVar[str] = """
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

    @abstractmethod
    def _task(self) -> Task: ...

    def _check_target(self, target: Target) -> None:
        """Raises if a parameter does not suit what is to be predicted."""

    def fit(
        self,
        X: TableLike,
        y: Column,
        sample_weight: Column = None,
        *,
        groups: Column = None,
        time: Column = None,
        offset: Column = None,
        X_val: TableLike = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Trains the ensemble. Each member holds out some rows, to know when to stop.

        It warns of each column that it leaves out, or whose values it reinterprets.
        """
        metadata = {"weights": sample_weight, "groups": groups, "time": time, "offset": offset}
        return self._fit(X, y, metadata, X_val, y_val)

    def _fit(
        self, X: TableLike, y: Column, metadata: Metadata, X_val: TableLike, y_val: ArrayLike | None
    ) -> Self:
        self._validate_params()
        began, name, validation = monotonic(), type(self).__name__, None
        steering = [r for r in STEERING if metadata.get(r) is not None]
        if len(steering) > 1:
            raise ValueError(f"Give either {steering[0]} or {steering[1]}, and not both.")
        if has_validation(X_val, y_val):
            if steering not in ([], ["exposure"]):
                raise ValueError(f"With {steering[0]}, members hold out their own rows: no X_val.")
            validation = checked_rows(Rows.of(X_val, required_targets(self, y_val)))
        if y is None and (is_path(X) or is_dask_dataframe(X)):
            raise ValueError(f"y must name the column that the {name} is to predict.")
        if not isinstance(X, Opened):
            y = required_targets(self, y)
        with Transaction(self), self._open(X, y, metadata, thread_count(self.n_jobs)) as opened:
            dataset, photos = opened.dataset, list(weights_by_column(self.image_features))
            if self.device != "cpu" and dataset.workers.keeps_rows:
                raise ValueError('A cluster trains on its CPUs: leave out device="cuda".')
            if photos and is_path(X):
                dataset = dataset.map(partial(rows_beside_file, X, photos))
            settings, controls = self._settings(self._task()), self._controls(began)
            if isinstance(metadata.get("time"), str):
                settings = settings._replace(time=opened.find(metadata["time"]))
            dataset = dataset.map(settings.task.prepared).map(checked_rows)
            if "censored" in steering:
                baseline = Baseline.of_dataset(dataset)
                dataset = dataset.map(baseline.as_rates)
                settings = settings._replace(task=Regression(Family("poisson")), baseline=baseline)
            settings = settings._replace(validation=validation)
            with Transaction(self, afresh=True):
                self.adopt(*fit_ensembles(dataset, settings, controls))
            origin = opened.origin if opened.origin.targets else self.origin_
            self.origin_ = replace(origin, **{r: getattr(opened.origin, r) for r in STEERING})
            if not isinstance(X, Opened):
                for note in opened.warnings(self.encoding_):
                    warnings.warn(note, DataConversionWarning, stacklevel=3)
        return self

    def _settings(self, task: Task) -> Settings:
        seed = int(self.random_state) if isinstance(self.random_state, Integral) else 0
        photos, positive = weights_by_column(self.image_features), getattr(self, "positive", None)
        threshold = getattr(self, "threshold", 0.5)
        return Settings(
            task,
            self._stages(),
            self.device,
            self.random_state,
            self.read_options(),
            FeatureSettings(is_classifier(self), seed, self.text_features, (), photos),
            monotone=self.monotonic_cst,
            positive=positive,
            scoring=Scoring(self.scoring, positive, threshold) if self.scoring else None,
        )

    def _controls(self, began: float) -> Controls:
        Backend(device=self.device).require_device()
        deadline, report = began + (self.time_limit or math.inf), self.callback and self._report
        return Controls(deadline, self.progress, self.checkpoint, report, self._check_target)

    def _partial_fit(self, X: TableLike, y: Column, metadata: Metadata) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, metadata, None, None)
        self._validate_params()
        began, threads, origin = monotonic(), thread_count(self.n_jobs), self.origin_
        target, distribution = self.ensembles_[0].target, self.ensembles_[0].distribution
        if target.guess is None or isinstance(distribution, BinnedDistribution):
            raise ValueError("This model is from an older release: to learn more, fit it again.")
        roles = roles_for_update(metadata, origin)
        if not isinstance(X, Opened):
            y = required_targets(self, y)
        each = (getattr(ensemble.target, "classes", ()) for ensemble in self.ensembles_)
        classes = [name for own in each for name in np.asarray(own).tolist()]
        rows = self._read_new(X, y, roles, self.encoding_, origin, classes, threads)
        if len(rows.targets) != self.n_outputs_:
            raise ValueError(f"y has {len(rows.targets)} columns, and the model {self.n_outputs_}.")
        task = Regression(target.family) if isinstance(target, QuantityTarget) else self._task()
        if not (rows := checked_rows(task.prepared(rows))).table.rows:
            raise ValueError("No row has both a target and a weight above zero.")
        if isinstance(distribution, Survival):
            rows = distribution.baseline.as_rates(rows)
        with Transaction(self):
            settings, controls = self._settings(task), self._controls(began)
            parts = self.encoding_, self.ensembles_, rows, settings, controls, threads
            self.adopt(*update_ensembles(*parts))
            self.origin_ = origin
        return self

    def adopt(self, encoding: Encoding, ensembles: list[FittedEnsemble]) -> Self:
        """Makes this the model of these parts.

        Parameters
        ----------
        encoding : Encoding
            How the columns are read.
        ensembles : list of FittedEnsemble
            The networks, which are not copied.
        """
        self.encoding_, self.ensembles_ = encoding, ensembles
        self.columns_ = {column.name: column.describe() for column in encoding.columns}
        self.origin_, self.n_features_in_ = Origin(list(self.columns_), {}), len(self.columns_)
        self.n_outputs_ = sum(ensemble.target.columns for ensemble in ensembles)
        if encoding.named:
            self.feature_names_in_ = np.array(list(self.columns_), object)
        self._record(ensembles[0].curves[0])
        self._restored()
        return self

    def _record(self, curve: Array) -> None:
        epochs, self.loss_curve_, self.validation_loss_curve_ = curve.T.tolist()
        self.n_iter_, self.validation_scores_ = math.ceil(epochs[-1]), None

    def _report(self, member: int, curve: Array) -> object:
        self._record(curve)
        return self.callback and self.callback(self)

    def _reader(self) -> Reader:
        self._require_fitted()
        name = type(self).__name__
        return Reader(self.encoding_, self.origin_, self.read_options(), name, self.n_jobs)

    def _answers(self, method: _Method, X: TableLike, labels: _Labels, offset: Column) -> Any:
        """Applies a method that takes the offset into account, and may get one encoded row."""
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

    def _map(self, method: _Method, X: TableLike, labels: _Labels, offset: Column = None) -> Any:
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

    def distill(self, X: TableLike) -> Self:
        """A model of one small network that has learnt to predict as this one does.

        Parameters
        ----------
        X : table
            Rows like those that it is to predict, such as those of training. It needs no targets.

        Returns
        -------
        TabularClassifier or TabularRegressor
            A new model, with this one's columns, monotone rules and intervals.
        """
        return distill(self, X)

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

    def _restored(self) -> None:
        if any(each.network.inputs != self.encoding_.width for each in self.ensembles_):
            raise ValueError("The network's inputs do not match the table's columns.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        tags.target_tags.multi_output = True
        return tags
