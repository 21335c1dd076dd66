"""Trains an image network from new weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from axonal.data.splitting.folds import deal_folds
from axonal.engine.buffers import Array, Shape
from axonal.formulas.losses import CATEGORICAL_CROSS_ENTROPY, smoothed
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.updates import Muon
from axonal.models.base.targets import Classes, Targets
from axonal.models.base.training import Fit, Validation
from axonal.models.images import recipe
from axonal.models.images.invariance import classes_survive, values_survive
from axonal.nn.augmentation import RandomFlip, Views
from axonal.nn.convolution import Flatten, Unflatten
from axonal.nn.folding import folded
from axonal.nn.layers import Dense, Layer
from axonal.nn.network import Network
from axonal.nn.normalization import Standardize
from axonal.nn.objective import Objective
from axonal.training.backend import Backend, fetch_weights, thread_count
from axonal.training.loop import Callback, InMemory, Loop, State, check_weights
from axonal.training.predictor import raw_predictor
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer

_HELD_OUT_EVERY, _MOST_HELD_OUT = 10, 1000
_SAMPLE_PIXELS = 500_000
_SMOOTHING = 0.15
# A segment between two looks at the clock takes about half a second.
_SEGMENT_MULTIPLICATIONS, _MOST_SEGMENT_STEPS = 4e10, 32
_TESTS_AT = (0.15, 0.3, 0.45)  # Shares of the run. The first change is the last.
_SHORT_RUN, _SETTLING_STEPS = 300, 3


@dataclass(frozen=True)
class ImageSettings:
    """With no `body` it takes the default one, and with no `augment` what suits the data."""

    style: recipe.Style
    shape: Shape
    body: Sequence[Layer] | None
    augment: Sequence[Layer] | None
    targets: Targets
    epochs: int
    batch_size: int
    rate: float
    backend: Backend
    n_jobs: int | None

    @property
    def is_class(self) -> bool:
        return isinstance(self.targets, Classes)


def held_out_rows(examples: Examples, is_class: bool, random: np.random.RandomState) -> Array:
    """Every tenth row of each class, or fewer, so a small class gives up nothing."""
    count = len(examples.targets)
    every = max(_HELD_OUT_EVERY, count // _MOST_HELD_OUT)
    strata = examples.targets[:, 0].astype(int) if is_class else np.zeros(count, int)
    # With a fold for each row, the folds number the rows class by class.
    places, sizes = deal_folds(count, count, random, strata), np.bincount(strata)
    in_class = places - (sizes.cumsum() - sizes)[strata]
    return np.flatnonzero((in_class > 0) & (in_class % every == every - 1))


def segments_and_batching(
    network: Network, examples: Examples, rows: int, size: int
) -> tuple[int, Batching]:
    """The segments of an epoch over that many rows, and batches of at most that size."""
    steps = _SEGMENT_MULTIPLICATIONS / network.multiplications / size
    segments = -(-rows // (size * int(np.clip(steps, 1, _MOST_SEGMENT_STEPS))))
    # Equal batches: a last one of a few rows would take a full step on little evidence.
    length = -(-rows // segments)
    return segments, Batching.of(examples, -(-length // -(-length // size)))


class ImageTraining(Callback):
    """One run on the given rows. As its own callback, it tests whether images may be mirrored."""

    remembered = ("_mirrors", "_tests")

    def __init__(
        self,
        settings: ImageSettings,
        examples: Examples,
        rows: Array,
        held_out: Examples,
        random: np.random.RandomState,
    ) -> None:
        self._settings, self._examples, self._rows = settings, examples, rows
        self._held_out, self._random, self._mirrors = held_out, random, False
        self._tests = list(_TESTS_AT) if settings.augment is None and len(held_out.targets) else []
        self._start_network()
        self._start_trainer()

    @property
    def augmentations(self) -> list[Layer]:
        settings = self._settings
        if settings.augment is not None:
            return list(settings.augment)
        return recipe.augmentations(
            settings.style, settings.shape, settings.is_class, self._mirrors
        )

    def run(
        self, fit: Fit, validate: Callable[[], Validation] | None, publish: Callable[[], None]
    ) -> None:
        settings, network = self._settings, self._network
        learner = InMemory(
            self._trainer,
            self._examples,
            rows=self._rows,
            shuffler=self._random,
            schedule=SCHEDULES["warmup_linear"],
            segments_per_epoch=self._segments,
            threads=thread_count(settings.n_jobs, len(self._rows) * network.multiplications),
        )
        loop = fit.train(learner, settings.epochs, self, validate=validate, publish=publish)
        if self._trainer.optimizer.steps < _SHORT_RUN:
            self._settle()
            publish()
        check_weights(network, loop.epoch)

    def for_prediction(self) -> Network:
        """A copy of the present weights, without augmentation and with normalisation folded in."""
        settings, body = self._settings, self._body
        mirrored = any(isinstance(layer, RandomFlip) for layer in self.augmentations)
        shifted = settings.style.thorough and settings.is_class and settings.augment is None
        return folded(self._with([Views(body, mirrored, shifted)] if mirrored or shifted else body))

    def after_segment(self, loop: Loop) -> None:
        if not self._tests or loop.share_done < self._tests[0]:
            return
        self._tests = [share for share in self._tests if share > loop.share_done]
        self._mirrors = self._survives_mirroring()
        if self._mirrors:
            self._tests = []
            self._trainer.build(self._augmented())

    def restore(self, state: State) -> None:
        super().restore(state)
        self._trainer.build(self._augmented())

    def _with(self, layers: Sequence[Layer]) -> Network:
        """Other layers around those that own the weights."""
        return self._network.rearranged([*self._front, *layers])

    def _augmented(self) -> Network:
        return self._with([*self.augmentations, *self._body])

    def _start_network(self) -> None:
        settings, inputs, shape = self._settings, self._examples.inputs, self._settings.shape
        count = min(len(self._rows), 1 + _SAMPLE_PIXELS // (shape[0] * shape[1]))
        sample = inputs[self._random.choice(self._rows, count, replace=False)].reshape(-1, *shape)
        mean, spread = (f(sample, axis=(0, 1, 2), dtype=float) for f in (np.mean, np.std))
        spread = np.where(spread > 0, spread, 1)
        scaling = Standardize(tuple(mean.tolist()), tuple(spread.tolist()))
        self._front = [Unflatten(*shape[:2]), scaling]
        body = settings.body
        if body is None:
            body = recipe.default_layers(settings.style, shape, not settings.is_class)
        self._body = [*body, Flatten(), Dense(settings.targets.outputs)]
        self._network = Network([*self._front, *self._body], inputs.shape[1], np.float32)
        self._network.initialize(self._random)
        if isinstance(first := self._body[0], recipe.Whiten):
            self._network.weights[0][...] = first.filters((sample - mean) / spread)

    def _start_trainer(self) -> None:
        settings, network, rows = self._settings, self._augmented(), len(self._rows)
        loss, size = settings.targets.loss, settings.batch_size
        self._segments, batching = segments_and_batching(network, self._examples, rows, size)
        seed = self._random.randint(NOISE_RANGE)
        optimizer = Optimizer(Muon(beta_2=0.99), settings.rate, noise_seed=seed)
        optimizer.bind(network)
        if loss is CATEGORICAL_CROSS_ENTROPY:
            loss = smoothed(loss, _SMOOTHING, settings.targets.outputs)
        self._trainer = Trainer(network, Objective(loss), optimizer, batching, settings.backend)

    def _settle(self) -> None:
        """The weights moved to the end, so the batch normalisations' averages lag behind them."""
        for (_, name), matrix in self._network.weights_by_key().items():
            if name == "seen":
                matrix.fill(0)
        rows = self._random.permutation(self._rows)
        order = np.resize(rows, _SETTLING_STEPS * self._trainer.batch_size)
        self._trainer.epoch(self._examples, order)

    def _survives_mirroring(self) -> bool:
        fetch_weights()
        (inputs, targets, _), settings = self._held_out, self._settings
        predictor = raw_predictor(self._network)
        mirror_images = inputs.reshape(-1, *settings.shape)[:, :, ::-1].reshape(inputs.shape)
        plain, mirrored = (predictor(rows, settings.n_jobs) for rows in (inputs, mirror_images))
        if settings.is_class:
            return classes_survive(plain, mirrored, targets[:, 0].astype(int))
        return values_survive(plain, mirrored, targets)
