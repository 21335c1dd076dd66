"""The estimators for sequences: recurrent networks, trained by backpropagation through time."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from axonal.data.sequences import Bucket, Sequences, is_ragged
from axonal.engine.buffers import Array
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.updates import Adam
from axonal.models.base import labels
from axonal.models.base.refitting import unchanged_on_failure
from axonal.models.base.row_values import checked_targets
from axonal.models.base.scheduled import ScheduledClassifier, ScheduledModel, ScheduledRegressor
from axonal.models.base.settings import COUNT, NOT_NEGATIVE
from axonal.models.sequences.buckets import BucketedTrainer
from axonal.nn.layers import Dense, Layer
from axonal.nn.network import Network
from axonal.nn.normalization import Standardize
from axonal.nn.objective import Objective
from axonal.nn.recurrent import GRU, Elman, PaddedSteps
from axonal.training.backend import Backend, thread_count
from axonal.training.loop import by_epoch, check_weights, epochs
from axonal.training.predictor import Predictor
from axonal.training.progress import progress_bar
from axonal.training.rows import Examples, finite_feed
from axonal.training.trainer import Batching, Optimizer, Trainer

_CELLS = {"gru": GRU, "elman": Elman}
_BATCH, _RATE, _DECAY = 128, 0.01, 0.05
_USUAL_ROWS, _USUAL_EPOCHS, _FEWEST_EPOCHS, _MOST_EPOCHS = 60_000, 15, 3, 300
_TURN_MULTIPLICATIONS = 2e10
_SAMPLED_STEPS = 20_000
# A feature that is nearly always the same must not get huge where it is not.
_LARGEST_SCALED = 20
_KEPT_PROGRAMS = 32


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceModel(ScheduledModel):
    cell: str = "gru"
    units: int = 64
    layers: Sequence[Layer] | None = None
    per_step: bool = False
    clip: float = 1.0

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ScheduledModel._parameter_constraints,
        "cell": [StrOptions(set(_CELLS))],
        "units": [COUNT],
        "layers": [list, tuple, None],
        "per_step": ["boolean"],
        "clip": [NOT_NEGATIVE],
    }

    def _fit(self, X: Any, y: Any, sample_weight: Any, deadline: float) -> None:
        sequences, random = self._sequences(X, first=True), check_random_state(self.random_state)
        y = self._flat_targets(y, sequences)
        self._start(sequences, y, random)
        count = _USUAL_EPOCHS * math.sqrt(_USUAL_ROWS / len(sequences.lengths))
        count = self.epochs or round(min(max(count, _FEWEST_EPOCHS), _MOST_EPOCHS))
        self._train(
            sequences, y, sample_weight, count, random, SCHEDULES["warmup_linear"], deadline
        )
        self._running.clear()

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        self._validate_params()
        is_new, random = not self.__sklearn_is_fitted__(), check_random_state(self.random_state)
        sequences = self._sequences(X, first=is_new)
        y = self._flat_targets(y, sequences)
        if is_new:
            with unchanged_on_failure(self):
                self._start(sequences, y if classes is None else np.asarray(classes), random)
        # With no schedule to bring it down, the rate must be lower throughout.
        self._train(sequences, y, sample_weight, 1, random, lambda done: 0.3, math.inf)
        return self

    def _sequences(self, X: Any, first: bool = False) -> Sequences:
        sequences = Sequences.of(X)
        features = sequences.steps.shape[1]
        is_matrix = features == 1 and np.ptp(sequences.lengths) == 0 and np.asarray(X).ndim == 2
        # A matrix has the columns that it had in training. A list may have any lengths.
        if is_matrix and (first or (hasattr(self, "n_features_in_") and not is_ragged(X))):
            validate_data(self, X, reset=first, skip_check_array=True)
        if first:
            self.n_step_features_ = features
        elif features != self.n_step_features_:
            raise ValueError(
                f"The model takes {self.n_step_features_} features at each step, but X has "
                f"{features}. One sequence needs a list around it."
            )
        return sequences

    def _flat_targets(self, y: Any, sequences: Sequences) -> Array:
        """A row for each prediction."""
        if self.per_step and y is not None:
            if [np.shape(part)[:1] for part in y] != [(n,) for n in sequences.lengths]:
                raise ValueError("With per_step, y needs a target for each step of each sequence.")
            y = np.concatenate([np.asarray(part) for part in y])
        rows = len(sequences.steps if self.per_step else sequences.lengths)
        return checked_targets(y, rows, type(self).__name__)

    def _start(self, sequences: Sequences, y: Array, random: np.random.RandomState) -> None:
        outputs = self._learn_targets(y)
        sample = sequences.steps
        if len(sample) > _SAMPLED_STEPS:
            sample = sample[random.randint(len(sample), size=_SAMPLED_STEPS)]
        sample = sample.astype(float)
        spread = np.maximum(sample.std(axis=0), np.ptp(sample, axis=0) / _LARGEST_SCALED)
        scaling = Standardize(
            *(tuple(v.tolist()) for v in (sample.mean(0), np.where(spread, spread, 1)))
        )
        body = [_CELLS[self.cell](self.units)] if self.layers is None else self.layers
        features = sequences.steps.shape[1]
        layers = [PaddedSteps([scaling, *body], features, not self.per_step), Dense(outputs)]
        self.network_ = Network(layers, features + 1, np.float32)
        self.network_.initialize(random)
        seed, self.loss_curve_ = random.randint(NOISE_RANGE), list[float]()
        self._optimizer = Optimizer(Adam(0.9, 0.99), 0.0, _DECAY, seed)

    def _network(self, bucket: Bucket) -> Network:
        network = self.network_
        return network.rearranged(network.layers, bucket.length * network.inputs)

    def _kept(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if (found := self._running.get(key)) is None:
            if len(self._running) >= _KEPT_PROGRAMS:
                self._running.clear()
            found = self._running[key] = make()
        return found

    def _train(
        self,
        sequences: Sequences,
        y: Array,
        sample_weight: Any,
        count: int,
        random: np.random.RandomState,
        schedule: Any,
        deadline: float,
    ) -> None:
        if self.per_step and sample_weight is not None:
            sample_weight = np.repeat(sample_weight, sequences.lengths)
        targets, weights = self._target_feeds(y, sample_weight)
        optimizer = self._optimizer
        optimizer.rate, optimizer.clip = self.learning_rate or _RATE, float(self.clip)
        if not self._running.get("bound"):
            optimizer.bind(self.network_)
            self._running.clear()
            self._running["bound"] = True
        groups, trainers = [], []
        for bucket in sequences.buckets():
            groups.append(self._examples(sequences, bucket, targets, weights))
            size = min(self.batch_size or _BATCH, 1 << (len(bucket.rows) - 1).bit_length())
            settings = Batching.of(groups[-1], size), self._backend()
            make = partial(self._bucket_trainer, bucket, *settings)
            trainers.append(self._kept((bucket.length, optimizer.clip, *settings), make))
        rows, work = len(sequences.lengths), len(sequences.steps) * self.network_.size
        parts = min(math.ceil(work / _TURN_MULTIPLICATIONS), -(-rows // trainers[0].batching.size))
        losses = epochs(
            BucketedTrainer(trainers, groups),
            groups[0],
            count,
            rows=np.arange(rows),
            shuffler=random,
            schedule=schedule,
            parts=parts,
            deadline=deadline,
            threads=thread_count(self.n_jobs, work),
        )
        curve = []
        with progress_bar(count * parts, self.progress) as advance:
            for loss in losses:
                curve.append(loss)
                advance(1)
        self.loss_curve_ += by_epoch(curve, parts)
        check_weights(self.network_, count)

    def _examples(
        self, sequences: Sequences, bucket: Bucket, targets: Array, weights: Array | None
    ) -> Examples:
        dtype = np.uint8 if sequences.steps.dtype == np.uint8 else np.float32
        inputs = finite_feed(bucket.inputs(sequences.steps, dtype), dtype, "X")
        if not self.per_step:
            rows = bucket.rows
            return Examples(inputs, targets[rows], None if weights is None else weights[rows])
        places = bucket.places()
        counted = bucket.present() * (1 if weights is None else weights[places, 0])
        return Examples(
            inputs, targets[places].reshape(len(places), -1), counted.astype(np.float32)
        )

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        sequences, width = self._sequences(X), self.network_.outputs
        rows = len(sequences.steps if self.per_step else sequences.lengths)
        outputs = np.empty((rows, width), np.float32)
        for bucket in sequences.buckets():
            predictor = self._kept(bucket.length, partial(self._bucket_predictor, bucket))
            found = predictor(bucket.inputs(sequences.steps, np.float32), self.n_jobs)
            if self.per_step:
                present = bucket.present()
                outputs[bucket.places()[present]] = found.reshape(*present.shape, width)[present]
            else:
                outputs[bucket.rows] = found
        return outputs

    def _bucket_trainer(self, bucket: Bucket, batching: Batching, backend: Backend) -> Trainer:
        objective = Objective(self._loss)
        return Trainer(self._network(bucket), objective, self._optimizer, batching, backend)

    def _bucket_predictor(self, bucket: Bucket) -> Predictor:
        return self._new_predictor(self._network(bucket))

    def _grouped(self, values: Array, X: Any) -> Any:
        if not self.per_step:
            return values
        if is_ragged(X):
            return np.split(values, np.cumsum(list(map(len, X)))[:-1])
        return values.reshape(len(X), -1, *values.shape[1:])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy or R². With `per_step`, it is over all steps."""
        predicted = self.predict(X)
        if self.per_step:
            sequences = self._sequences(X)
            y, predicted = (self._flat_targets(each, sequences) for each in (y, predicted))
            if sample_weight is not None:
                sample_weight = np.repeat(sample_weight, sequences.lengths)
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceClassifier(SequenceModel, ScheduledClassifier):
    """A class for each sequence or, with `per_step`, for each of its steps.

    `X` is an array of (sequences, steps, features), or a list of (steps, features) of any lengths.
    `cell` is "gru" or "elman", with that many `units`; `layers` replaces it with your own. `clip`
    limits the length of the gradient.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = (
        ScheduledClassifier._parameter_constraints | SequenceModel._parameter_constraints
    )

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch on these sequences. The first call needs `classes`: all that will appear."""
        labels.check_partial_fit(self, classes)
        return self._partial_fit(X, y, sample_weight, classes)


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceRegressor(SequenceModel, ScheduledRegressor):
    """Quantities for each sequence, or each step. The parameters are `SequenceClassifier`'s."""

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch on these sequences. The first call sets the scales of features and targets."""
        return self._partial_fit(X, y, sample_weight)
