"""What `TabularClassifier` and `TabularRegressor` share: here, the fitting."""

import math
import warnings
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from numbers import Integral
from time import monotonic
from typing import Self

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.photos import rows_with_full_paths
from axonal.data.opening import is_path
from axonal.data.origin import Origin
from axonal.data.preparing import Opened
from axonal.data.rows import Rows
from axonal.engine.buffers import Array
from axonal.models.base.estimator import Estimator, Transaction, estimator
from axonal.models.base.families import Family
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
    Metadata,
    PerRow,
    ReadingParameters,
    TableLike,
    roles_for_update,
)
from axonal.models.tabular.parameters import EnsembleParameters
from axonal.models.tabular.predicting import FittedTable
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.models.tabular.prediction.older_files import BinnedDistribution
from axonal.models.tabular.targets import Target, Task
from axonal.models.tabular.targets.quantities import QuantityTarget, Regression
from axonal.models.tabular.targets.survival import Baseline, Survival
from axonal.training.backend import Backend, thread_count


@estimator
class TabularModel(FittedTable, EnsembleParameters, ReadingParameters, EpochControls, Estimator):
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
    loss_curve_ : list of float
        The first member's training loss at each of its validations, of which there are about 30.
    validation_loss_curve_ : list of float
        Its loss on its validation rows at those times. With `scoring`, the negated score.
    validation_scores_ : None
        Any scores are in `validation_loss_curve_`.
    n_iter_ : int
        The epochs that the first member ran.
    """

    @abstractmethod
    def _task(self) -> Task: ...

    def _check_target(self, target: Target) -> None:
        """Raises if a parameter does not suit what is to be predicted."""

    def fit(
        self,
        X: TableLike,
        y: PerRow,
        sample_weight: PerRow = None,
        *,
        groups: PerRow = None,
        time: PerRow = None,
        offset: PerRow = None,
        X_val: TableLike = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Trains the ensemble. Each member holds out some rows, to know when to stop.

        It warns of each column that it leaves out, or whose values it reinterprets.
        """
        metadata = {"weights": sample_weight, "groups": groups, "time": time, "offset": offset}
        return self._fit(X, y, metadata, X_val, y_val)

    def _fit(
        self, X: TableLike, y: PerRow, metadata: Metadata, X_val: TableLike, y_val: ArrayLike | None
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
        threads = thread_count(self.n_jobs)
        with Transaction(self), self._open(X, y, metadata, threads) as opened:
            dataset, photos = opened.dataset, list(weights_by_column(self.image_features))
            if self.device != "cpu" and dataset.workers.keeps_rows:
                raise ValueError('A cluster trains on its CPUs: leave out device="cuda".')
            if photos and is_path(X):
                dataset = dataset.map(partial(rows_with_full_paths, X, photos))
            settings = self._settings(self._task(), 1 if dataset.workers.keeps_rows else threads)
            controls = self._controls(began)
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

    def _settings(self, task: Task, threads: int = 1) -> Settings:
        seed = int(self.random_state) if isinstance(self.random_state, Integral) else 0
        photos, positive = weights_by_column(self.image_features), getattr(self, "positive", None)
        threshold = getattr(self, "threshold", 0.5)
        return Settings(
            task,
            self._stages(),
            self.device,
            self.random_state,
            self.read_options(),
            FeatureSettings(is_classifier(self), seed, self.text_features, (), photos, threads),
            monotone=self.monotonic_cst,
            positive=positive,
            scoring=Scoring(self.scoring, positive, threshold) if self.scoring else None,
        )

    def _controls(self, began: float) -> Controls:
        Backend(device=self.device).require_device()
        deadline, report = began + (self.time_limit or math.inf), self.callback and self._report
        return Controls(deadline, self.progress, self.checkpoint, report, self._check_target)

    def _partial_fit(self, X: TableLike, y: PerRow, metadata: Metadata) -> Self:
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

    def _restored(self) -> None:
        if any(each.network.inputs != self.encoding_.width for each in self.ensembles_):
            raise ValueError("The network's inputs do not match the table's columns.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        tags.target_tags.multi_output = True
        return tags
