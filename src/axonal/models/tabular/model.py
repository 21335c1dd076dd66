"""What `TabularClassifier` and `TabularRegressor` share."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from itertools import cycle, islice
from numbers import Integral
from time import monotonic
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.photos import rows_beside_file
from axonal.data.dask_frames import map_rows
from axonal.data.dataset import Dataset
from axonal.data.origin import UNNAMED, Origin
from axonal.data.preparing import Opened
from axonal.data.rows import Rows
from axonal.data.sparse_rows import row_blocks
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.base.estimator import Estimator, Transaction, estimator, fitted
from axonal.models.base.families import Family
from axonal.models.base.fitted_network import PredictionNetwork
from axonal.models.base.inputs import has_validation, required_targets
from axonal.models.base.parameters import BelowOne, Count, Device, Jobs, Positive, Seed, one_of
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
    Column,
    Metadata,
    ReadingParameters,
    TableLike,
    is_path,
)
from axonal.models.tabular.networks.recipe import PRESETS, Stage, fixed_styles
from axonal.models.tabular.prediction import outputs, ranges
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.models.tabular.prediction.older_files import BinnedDistribution
from axonal.models.tabular.prediction.single_row import encoded_row
from axonal.models.tabular.reasons.effects import feature_importances
from axonal.models.tabular.reasons.embedding import level_vectors
from axonal.models.tabular.reasons.explaining import Explanation, explain
from axonal.models.tabular.targets import Target, Task
from axonal.models.tabular.targets.classes import ClassTarget
from axonal.models.tabular.targets.offsets import OFFSET, with_offset_column
from axonal.models.tabular.targets.quantities import QuantityTarget, Regression
from axonal.models.tabular.targets.survival import Baseline, Survival
from axonal.training.backend import Backend, thread_count
from axonal.training.distributed.workers import Workers

_STEERING = ("exposure", "offset", "censored")


@estimator
class TabularModel(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ReadingParameters, EpochControls, Estimator
):
    """An ensemble of networks, with the reading and encoding of a table's columns.

    Parameters
    ----------
    preset
        How far the ensemble may grow: "fast" has two small members, "default" adds larger ones
        while held-out rows gain by them, and "best" trains seven kinds.
    n_members
        The networks of each size, in place of the preset's 2 or 4. For "best", all networks.
    hidden_layer_sizes
        The units in each hidden layer of every member. With this or `epochs`, there is no growth.
    epochs
        The passes over the rows that each member makes. By default, fewer for a larger table.
    learning_rate
        The highest rate of the schedule. By default 0.06, or 0.105 for plain quantities.
    dropout
        The share of hidden units that is zeroed in a step early in training.
        By default it differs by member, around 0.05.
    scoring
        The name of one of scikit-learn's scorers, such as "roc_auc". The members are then stopped
        and selected by that score on their held-out rows, in place of the loss.
    monotonic_cst
        For some columns of numbers, 1 if the prediction may only rise with them, and -1 if it may
        only fall: a dict by name or position, or a list with 1, -1 or 0 for each column. With two
        classes, it is about the probability of the positive one.
    image_features
        The names of columns of paths to photos, which a pretrained ResNet-50 looks at. A dict gives
        each name its own weights, as `pretrained` does in `ImageClassifier`.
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

    _: KW_ONLY
    preset: Annotated[str, one_of(PRESETS)] = "default"
    n_members: Count | None = None
    hidden_layer_sizes: Sequence[int] | Count | None = None
    epochs: Count | None = None
    learning_rate: Positive | None = None
    dropout: BelowOne | None = None
    scoring: str | None = None
    monotonic_cst: dict[Any, int] | Annotated[Sequence[int], "array-like"] | None = None
    image_features: dict[Any, Any] | Annotated[Sequence[Any], "array-like"] | None = None
    random_state: Seed = 0
    n_jobs: Jobs = None
    device: Device = "cpu"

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
        steering = [r for r in _STEERING if metadata.get(r) is not None]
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
            if photos and is_path(X):
                dataset = dataset.map(partial(rows_beside_file, X, photos))
            named = opened.find(metadata["time"]) if isinstance(metadata.get("time"), str) else None
            self._fit_dataset(dataset, began, validation, named, "censored" in steering)
            origin = opened.origin if opened.origin.targets else self.origin_
            self.origin_ = replace(origin, **{r: getattr(opened.origin, r) for r in _STEERING})
            for note in () if isinstance(X, Opened) else opened.warnings(self.encoding_):
                warnings.warn(note, DataConversionWarning, stacklevel=3)
        return self

    def _fit_dataset(
        self,
        dataset: Dataset[Workers],
        began: float,
        validation: Rows | None,
        time: str | None,
        is_censored: bool = False,
    ) -> None:
        """`time_limit` counts from `began`, and `time` is the name of a column."""
        if self.device != "cpu" and dataset.workers.keeps_rows:
            raise ValueError('A cluster trains on its CPUs: leave out device="cuda".')
        task, baseline, controls = self._task(), None, self._controls(began)
        dataset = dataset.map(task.prepared).map(checked_rows)
        if is_censored:
            task, baseline = Regression(Family("poisson")), Baseline.of_dataset(dataset)
            dataset = dataset.map(baseline.as_rates)
        settings = self._settings(task)._replace(
            validation=validation, time=time, baseline=baseline
        )
        with Transaction(self, afresh=True):
            self.adopt(*fit_ensembles(dataset, settings, controls))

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
        roles = dict(metadata)
        for role in _STEERING:
            given, trained = metadata.get(role), getattr(origin, role)
            if given is None and trained == UNNAMED:
                raise ValueError(f"This model was fitted with {role}, so new rows need it too.")
            if given is not None and trained is None and role != "exposure":
                raise ValueError(f"This model was fitted without {role}, so it takes none.")
            roles[role] = trained if given is None else given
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

    @property
    def member_count(self) -> int:
        """How many members each stage of a fit has, at the most."""
        return max(len(stage.styles) for stage in self._stages())

    def _stages(self) -> list[Stage]:
        """A size that the user has chosen takes the place of the preset's growth."""
        stages, sizes = PRESETS[self.preset], self.hidden_layer_sizes
        sizes = None if sizes is None else tuple(np.ravel(sizes).tolist())
        if sizes is not None and not (sizes and all(isinstance(n, int) and n > 0 for n in sizes)):
            raise ValueError(f"hidden_layer_sizes must be whole numbers above 0, not {sizes}.")
        if sizes or self.epochs or (self.n_members and not stages[-1].gain):
            stages = [Stage(fixed_styles(stages))]
        if self.n_members:
            stages = [Stage(list(islice(cycle(own), self.n_members)), gain) for own, gain in stages]
        given = {"widths": sizes, "exact_epochs": self.epochs, "rate": self.learning_rate}
        own: dict[str, Any] = given | {"dropout": self.dropout}
        own = {name: value for name, value in own.items() if value is not None}
        return [
            stage._replace(styles=[style._replace(**own) for style in stage.styles])
            for stage in stages
        ]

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

    def _offset(self, X: TableLike, given: Column) -> Column:
        """The offset with which to predict, or the name of its column."""
        self._require_fitted()
        name = self.origin_.offset
        if name is None and given is not None:
            raise ValueError("This model was fitted without an offset, so it takes none.")
        if name is None or given is not None:
            return given
        if isinstance(X, Table):  # Explanations are of the part that was learnt.
            return X.columns.get(name, 0.0)
        if name == UNNAMED:
            raise ValueError("This model was fitted with an offset, so it needs one to predict.")
        return name

    def _by_rows(
        self,
        method: Callable[[Any], Array],
        X: TableLike,
        labels: Callable[[], Any],
        warns: bool = True,
        takes_row: bool = False,
        offset: Column = None,
    ) -> Any:
        """A file goes a batch at a time. `labels` gives the names and type of a Dask result.

        A method that `takes_row` may get one encoded row in place of a `Table`.
        """
        self._require_fitted()
        if takes_row and type(X) is dict and offset is None:
            row = encoded_row(self.encoding_, X, self.missing, self.read_options)
            if row is not None:
                return method(row)
        if warns and not isinstance(X, Table):  # A Table comes from Axonal's own code.
            method = partial(ranges.with_warnings, self.encoding_, method)
        if is_dask_dataframe(X):
            self.encoding_.check_names(X.columns)
            if np.ndim(offset):
                X, offset = X.assign(**{OFFSET: offset}), OFFSET
            return map_rows(partial(self._on_table, method, offset=offset), X, *labels())
        if sparse.issparse(X):
            blocks = row_blocks(X)
            ends = np.cumsum([block.shape[0] for block in blocks[:-1]], dtype=int)
            offsets = (
                np.split(np.asarray(offset), ends) if np.ndim(offset) else [offset] * len(blocks)
            )
            return np.concatenate(list(map(partial(self._on_table, method), blocks, offsets)))
        if not is_path(X):
            return self._on_table(method, X, offset)
        if np.ndim(offset):
            raise ValueError("With a file, the offset must name its column.")
        from axonal.data.files.tables import open_input

        options, threads = self.read_options(), thread_count(self.n_jobs)
        with open_input(X, self.encoding_, self.origin_, options, threads) as file:
            if isinstance(offset, str):
                file = file.with_amounts([offset := file.file.find(offset)])
            return np.concatenate([self._on_table(method, t, offset) for t, _ in file.batches()])

    def _on_table(
        self, method: Callable[[Table], Array], X: TableLike, offset: Column = None
    ) -> Array:
        table = self.encoding_.read(X, self.read_options(), type(self).__name__)
        return method(table if offset is None else with_offset_column(table, X, offset))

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
        return self._by_rows(self._embedded, X, lambda: (self.get_feature_names_out(), np.float32))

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
        self._require_fitted()
        slopes = partial(outputs.slopes, self.encoding_, self.ensembles_, self.device)
        return self._on_table(slopes, X)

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
        return self._by_rows(check, X, lambda: (labels, bool), warns=False)

    def _restored(self) -> None:
        if any(each.network.inputs != self.encoding_.width for each in self.ensembles_):
            raise ValueError("The network's inputs do not match the table's columns.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        tags.target_tags.multi_output = True
        return tags
