"""What the two estimators for sequences share: training by backpropagation through time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, replace
from functools import cached_property, partial
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from axonal.data.sequences import Bucket, Sequences, is_ragged
from axonal.engine.buffers import Array
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.updates import Adam
from axonal.models.base.estimator import Estimator, estimator, fitted
from axonal.models.base.fitted_network import FittedNetwork
from axonal.models.base.inputs import checked_weights, has_validation
from axonal.models.base.parameters import Count, NotNegative, one_of
from axonal.models.base.row_values import checked_targets
from axonal.models.base.scheduled import ScheduleSettings, target_feeds, validation_of
from axonal.models.base.training import EpochControls, Fit, PartialFit, Validation
from axonal.models.sequences.buckets import BucketedTrainer, bucket_examples
from axonal.nn.embedding import TokenColumns, check_tokens, token_columns
from axonal.nn.graph import Graph
from axonal.nn.layers import Dense, Layer, apply
from axonal.nn.network import Network
from axonal.nn.normalization import Standardize
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.nn.recurrent import GRU, LSTM, Elman, PaddedSteps
from axonal.training.backend import Backend, thread_count
from axonal.training.loop import InMemory, Schedule, check_weights
from axonal.training.predictor import Predictor
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer

_CELLS = {"gru": GRU, "lstm": LSTM, "elman": Elman}
_BATCH, _RATE, _DECAY = 128, 0.01, 0.05
_USUAL_ROWS, _USUAL_EPOCHS, _FEWEST_EPOCHS, _MOST_EPOCHS = 60_000, 15, 3, 300
_SEGMENT_MULTIPLICATIONS = 2e10
_SAMPLED_STEPS = 20_000
# No standardised feature spans more than this. A nearly constant one has a tiny standard deviation,
# which would make its rare other values huge.
_LARGEST_SCALED = 20
_KEPT_PROGRAMS = 32
# With no schedule to bring it down, the rate of `partial_fit` must be lower throughout.
_PARTIAL_RATE = 0.3


def _tokens(steps: PaddedSteps) -> TokenColumns:
    """Finds the features that are token numbers, by tracing which ones reach an embedding."""
    graph = Graph(training=False)
    apply(steps, Tensor(graph, graph.read_feed(steps.features + 1)))
    return token_columns(graph)


class _Runtime(FittedNetwork):
    @cached_property
    def tokens(self) -> TokenColumns:
        steps = self.network.layers[0]
        assert isinstance(steps, PaddedSteps)
        return _tokens(replace(steps, layers=steps.layers[1:]))


@estimator
class SequenceModel(ScheduleSettings, EpochControls, Estimator):
    """Features other than tokens are standardised. Sequences of similar lengths share a batch.

    Parameters
    ----------
    cell
        The kind of recurrent layer.
    units
        The size of its state.
    layers
        Your own layers in its place. The output layer is added, and reads the last step's result,
        or that of a `GlobalPool`. A window ends at its own step, unless you ask for
        `Conv1D(causal=False)`.
    per_step
        Whether there is a target for each step, or one for each sequence.
    clip
        The greatest length of the gradient, over all weights. 0 is no limit.
    learning_rate
        The rate of AdamW at its peak. None is 0.01.

    Attributes
    ----------
    n_step_features_ : int
        The number of features at each step.
    """

    _: KW_ONLY
    cell: Annotated[str, one_of(_CELLS)] = "gru"
    units: Count = 64
    layers: Sequence[Layer] | None = None
    per_step: bool = False
    clip: NotNegative = 1.0

    n_step_features_: int = fitted()
    optimizer_: Optimizer = fitted()

    _arguments = """
    Parameters
    ----------
    X : array-like of shape (sequences, steps, features), or a list of (steps, features)
        The sequences, which may have any lengths. One feature needs no axis.
    y : array-like
        A target for each sequence or, with `per_step`, for each step of each.
    sample_weight : array-like of shape (sequences,), optional
        How much each sequence counts.
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Trains from new weights. After an error or Ctrl-C, an earlier fit is as it was."""
        with Fit(self, X, y, sample_weight, X_val, y_val) as fit:
            sequences = self._sequences(X, first=True)
            targets = self._flat_targets(y, sequences)
            self._start(sequences, targets, fit.random)
            validate = self._validator(X_val, y_val) if has_validation(X_val, y_val) else None
            usual = _USUAL_EPOCHS * math.sqrt(_USUAL_ROWS / len(sequences.lengths))
            epochs = self.epochs or round(min(max(usual, _FEWEST_EPOCHS), _MOST_EPOCHS))
            schedule = SCHEDULES["warmup_linear"]
            learner = self._learner(fit, sequences, targets, sample_weight, schedule)
            check_weights(self.network_, fit.train(learner, epochs, validate=validate).epoch)
            self._current().trainers.clear()
        return self

    def _partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None = None,
    ) -> Self:
        self._validate_params()
        is_new = not self.__sklearn_is_fitted__()
        with PartialFit(self) as fit:
            sequences = self._sequences(X, first=is_new)
            targets = self._flat_targets(y, sequences)
            if is_new:
                self._start(
                    sequences, targets if classes is None else np.asarray(classes), fit.random
                )
            optimizer = self.optimizer_
            fit.undo.append(
                partial(vars(optimizer).update, rate=optimizer.rate, clip=optimizer.clip)
            )
            learner = self._learner(fit, sequences, targets, sample_weight, lambda _: _PARTIAL_RATE)
            fit.undo.append(partial(learner.trainer.restore, learner.trainer.state()))
            fit.train(learner, 1)
            check_weights(self.network_, 1)
        return self

    def _sequences(self, X: ArrayLike, first: bool = False) -> Sequences:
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
        else:
            check_tokens(self._current().tokens, sequences.steps)
        return sequences

    def _flat_targets(self, y: Any, sequences: Sequences) -> Array:
        """The targets with a row for each prediction: for each sequence, or for each step."""
        if self.per_step and y is not None:
            if [np.shape(part)[:1] for part in y] != [(n,) for n in sequences.lengths]:
                raise ValueError("With per_step, y needs a target for each step of each sequence.")
            y = np.concatenate([np.asarray(part) for part in y])
        rows = len(sequences.steps if self.per_step else sequences.lengths)
        return checked_targets(y, rows, type(self).__name__)

    def _start(self, sequences: Sequences, y: Array, random: np.random.RandomState) -> None:
        self._learn_targets(y)
        sample = sequences.steps
        if len(sample) > _SAMPLED_STEPS:
            sample = sample[random.randint(len(sample), size=_SAMPLED_STEPS)]
        sample = sample.astype(float)
        spread = np.maximum(sample.std(axis=0), np.ptp(sample, axis=0) / _LARGEST_SCALED)
        mean, spread = sample.mean(axis=0), np.where(spread, spread, 1)
        body = [_CELLS[self.cell](self.units)] if self.layers is None else self.layers
        features, output = sequences.steps.shape[1], Dense(self._targets().outputs)
        steps = PaddedSteps(body, features, not self.per_step, causal=True)
        check_tokens(tokens := _tokens(steps), sequences.steps)
        for columns in tokens.values():
            mean[columns], spread[columns] = 0, 1
        scaling = Standardize(tuple(mean.tolist()), tuple(spread.tolist()))
        layers = [replace(steps, layers=[scaling, *body]), output]
        self.network_ = Network(layers, features + 1, np.float32)
        self.network_.initialize(random)
        self.optimizer_ = Optimizer(Adam(0.9, 0.99), 0.0, _DECAY, random.randint(NOISE_RANGE))

    def _flat_weights(self, sample_weight: ArrayLike | None, sequences: Sequences) -> Array | None:
        weights = checked_weights(sample_weight, len(sequences.lengths))
        return (
            weights.repeat(sequences.lengths) if self.per_step and weights is not None else weights
        )

    def _current(self) -> _Runtime:
        if "_runtime" not in self.__dict__ or self._runtime.network is not self.network_:
            self._runtime: _Runtime = _Runtime(self.network_, most=_KEPT_PROGRAMS)
        return self._runtime

    def _network(self, bucket: Bucket) -> Network:
        network = self.network_
        return network.rearranged(network.layers, bucket.length * network.inputs)

    def _learner(
        self,
        fit: Fit,
        sequences: Sequences,
        y: Array,
        sample_weight: ArrayLike | None,
        schedule: Schedule,
    ) -> InMemory:
        feeds = target_feeds(self._targets(), y, self._flat_weights(sample_weight, sequences))
        optimizer, backend = self.optimizer_, self._backend()
        optimizer.rate, optimizer.clip = self.learning_rate or _RATE, float(self.clip)

        def new_trainer(bucket: Bucket, batching: Batching) -> Trainer:
            objective = Objective(self._targets().loss)
            return Trainer(self._network(bucket), objective, optimizer, batching, backend)

        groups, trainers = [], []
        for bucket in sequences.buckets():
            groups.append(bucket_examples(sequences, bucket, *feeds, self.per_step))
            size = min(self.batch_size or _BATCH, 1 << (len(bucket.rows) - 1).bit_length())
            batching = Batching.of(groups[-1], size)
            key = bucket.length, batching, backend, self.clip, self.loss
            make = partial(new_trainer, bucket, batching)
            trainers.append(self._current().trainer(optimizer, key, make))
        rows, work = len(sequences.lengths), len(sequences.steps) * self.network_.size
        steps = -(-rows // trainers[0].batch_size)
        return InMemory(
            BucketedTrainer(trainers, groups),
            groups[0],
            rows=np.arange(rows),
            shuffler=fit.random,
            schedule=schedule,
            segments_per_epoch=min(math.ceil(work / _SEGMENT_MULTIPLICATIONS), steps),
            threads=thread_count(self.n_jobs, work),
        )

    def _validator(self, X_val: Any, y_val: Any) -> Callable[[], Validation]:
        sequences, targets = self._sequences(X_val), self._targets()
        held_out = Examples(
            None, *target_feeds(targets, self._flat_targets(y_val, sequences), None)
        )
        return lambda: validation_of(targets, self._predicted(sequences, raw=True), held_out)

    def _outputs(self, X: ArrayLike) -> Array:
        self._require_fitted()
        return self._predicted(self._sequences(X), raw=False)

    def _predicted(self, sequences: Sequences, raw: bool) -> Array:
        def new_predictor(bucket: Bucket) -> Predictor:
            head = (lambda output: output) if raw else self._targets().head
            return Predictor(self._network(bucket), head, Backend(device=self.device))

        rows = len(sequences.steps if self.per_step else sequences.lengths)
        width = self.network_.outputs
        outputs = np.empty((rows, width), np.float32)
        for bucket in sequences.buckets():
            predictor = self._current().predictor(
                (bucket.length, raw, self.device), partial(new_predictor, bucket)
            )
            found = predictor(bucket.inputs(sequences.steps, np.float32), self.n_jobs)
            if self.per_step:
                present = bucket.present()
                outputs[bucket.places()[present]] = found.reshape(*present.shape, width)[present]
            else:
                outputs[bucket.rows] = found
        return outputs

    def _grouped(self, values: Array, X: Any) -> Any:
        if not self.per_step:
            return values
        if is_ragged(X):
            return np.split(values, np.cumsum(list(map(len, X)))[:-1])
        return values.reshape(len(X), -1, *values.shape[1:])

    def _score(
        self, metric: Callable[..., float], X: ArrayLike, y: ArrayLike, weights: ArrayLike | None
    ) -> float:
        predicted = self.predict(X)
        if self.per_step:
            sequences = self._sequences(X)
            y, predicted = (self._flat_targets(each, sequences) for each in (y, predicted))
            weights = self._flat_weights(weights, sequences)
        return float(metric(y, predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
