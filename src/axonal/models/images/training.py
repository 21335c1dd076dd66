"""Trains an image network from new weights, or an output layer on a pretrained one."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from axonal.engine.buffers import Array, Shape
from axonal.formulas.losses import Loss, smoothed
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.updates import Muon
from axonal.models.images import recipe as image_recipe
from axonal.models.images.invariance import classes_survive, is_noisy, values_survive
from axonal.models.images.recipe import Style, Whiten
from axonal.nn.augmentation import RandomFlip, Views
from axonal.nn.convolution import Flatten, Unflatten
from axonal.nn.folding import folded
from axonal.nn.layers import Dense, Layer
from axonal.nn.network import Network
from axonal.nn.normalization import Standardize
from axonal.nn.objective import Objective
from axonal.nn.winograd import with_winograd
from axonal.training.backend import Backend, thread_count
from axonal.training.lbfgs import FullBatch
from axonal.training.loop import by_epoch, check_weights, epochs
from axonal.training.predictor import raw_predictor
from axonal.training.progress import progress_bar
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer

_HELD_OUT_EVERY, _MOST_HELD_OUT = 10, 1000
_SAMPLE_PIXELS = 500_000
_SMOOTHING = 0.15
# A turn between two looks at the clock takes about half a second.
_TURN_MULTIPLICATIONS, _MOST_TURN_STEPS = 4e10, 32
_TESTS_AT = (0.15, 0.3, 0.45)  # Shares of the run. The first change is the last.
_NOISY_RATE = 3
_SHORT_RUN, _SETTLING_STEPS = 300, 3
_HEAD_PENALTY, _HEAD_ITERATIONS = 3.0, 200


@dataclass
class ImageCourse:
    """With no `body` it takes the default one, and with no `augment` what suits the data."""

    style: Style
    shape: Shape
    body: Sequence[Layer] | None
    augment: Sequence[Layer] | None
    loss: Loss
    outputs: int
    epochs: int
    batch: int
    rate: float
    backend: Backend
    n_jobs: int | None

    def train(
        self, examples: Examples, random: np.random.RandomState, deadline: float, progress: bool
    ) -> tuple[Network, Array]:
        """The network for prediction, and the rows that it has not seen."""
        held_out = self._held_out(examples, random)
        rows = np.setdiff1d(np.arange(len(examples.targets)), held_out)
        arranged = self._start(examples.inputs, rows, random)
        tests = list(_TESTS_AT) if self.augment is None else []
        self.chosen = self._augmentations() if self.augment is None else self.augment
        network = arranged(lambda body: [*self.chosen, *body])
        turn_steps = _TURN_MULTIPLICATIONS / network.multiplications / self.batch
        parts = -(-len(rows) // (self.batch * int(np.clip(turn_steps, 1, _MOST_TURN_STEPS))))
        # Equal batches: a last one of a few rows would take a full step on little evidence.
        length = -(-len(rows) // parts)
        batching = Batching.of(examples, -(-length // -(-length // self.batch)))
        optimizer = Optimizer(Muon(beta_2=0.99), self.rate, noise_seed=random.randint(NOISE_RANGE))
        optimizer.bind(network)
        loss = smoothed(self.loss, _SMOOTHING, self.outputs) if self._is_class else self.loss
        trainer = Trainer(network, Objective(loss), optimizer, batching, self.backend)
        began, turns = time.monotonic(), self.epochs * parts
        losses = epochs(
            trainer,
            examples,
            self.epochs,
            rows=rows,
            shuffler=random,
            schedule=SCHEDULES["warmup_linear"],
            parts=parts,
            deadline=deadline,
            threads=thread_count(self.n_jobs, len(rows) * network.multiplications),
        )
        self.losses, self._errors = list[float](), list[float]()
        with progress_bar(turns, progress) as advance:
            for turn, mean in enumerate(losses, 1):
                self.losses.append(mean)
                advance(1)
                done = max(turn / turns, (time.monotonic() - began) / (deadline - began))
                if tests and done >= tests[0]:
                    tests = [share for share in tests if share > done]
                    tested = self._tested_augmentations(arranged(list), examples.take(held_out))
                    if is_noisy(self._errors):
                        # It would go on to learn the noise by heart: start a smaller one instead.
                        self.style = image_recipe.PRESETS["fast"]
                        self.rate *= _NOISY_RATE
                        self.augment = image_recipe.against_noise(self.shape)
                        break
                    if repr(tested) != repr(self.chosen):
                        self.chosen, tests = tested, []
                        trainer.build(arranged(lambda body: [*self.chosen, *body]))
        if is_noisy(self._errors):
            return self.train(examples, random, deadline, progress)
        self.losses = by_epoch(self.losses, parts)
        if optimizer.steps < _SHORT_RUN:
            # The weights moved to the end, so the batch normalisations' averages lag behind them.
            for (_, name), matrix in network.weights_by_key().items():
                if name == "seen":
                    matrix.fill(0)
            trainer.epoch(
                examples, np.resize(random.permutation(rows), _SETTLING_STEPS * batching.size)
            )
        check_weights(network, self.epochs)
        mirrored = any(isinstance(layer, RandomFlip) for layer in self.chosen)
        shifted = self.style.thorough and self._is_class and self.augment is None
        viewed = arranged(
            lambda body: [Views(body, mirrored, shifted)] if mirrored or shifted else body
        )
        return folded(viewed), held_out

    @property
    def _is_class(self) -> bool:
        return self.loss.link == "softmax"

    def _augmentations(self, mirrors: bool = False) -> Sequence[Layer]:
        return image_recipe.augmentations(self.style, self.shape, self._is_class, mirrors)

    def _held_out(self, examples: Examples, random: np.random.RandomState) -> Array:
        """Each class gives up a tenth at most, so a small one gives up nothing."""
        count = len(examples.targets)
        order, every = random.permutation(count), max(_HELD_OUT_EVERY, count // _MOST_HELD_OUT)
        if not self._is_class:
            return order[every - 1 :: every]
        labels = examples.targets[order, 0]
        return np.concatenate([order[labels == n][every - 1 :: every] for n in range(self.outputs)])

    def _start(
        self, inputs: Array, rows: Array, random: np.random.RandomState
    ) -> Callable[[Callable[[list[Layer]], Sequence[Layer]]], Network]:
        """Makes the weights, and gives a way to put other layers around those that own them."""
        count = min(len(rows), 1 + _SAMPLE_PIXELS // (self.shape[0] * self.shape[1]))
        sample = inputs[random.choice(rows, count, replace=False)].reshape(-1, *self.shape)
        mean, spread = (f(sample, axis=(0, 1, 2), dtype=float) for f in (np.mean, np.std))
        spread = np.where(spread > 0, spread, 1)
        front = [
            Unflatten(*self.shape[:2]),
            Standardize(tuple(mean.tolist()), tuple(spread.tolist())),
        ]
        body = self.body
        if body is None:
            body = image_recipe.default_layers(self.style, self.shape, not self._is_class)
        layers = [*body, Flatten(), Dense(self.outputs)]
        network = Network([*front, *layers], inputs.shape[1], np.float32)
        network.initialize(random)
        if isinstance(layers[0], Whiten):
            network.weights[0][...] = layers[0].filters((sample - mean) / spread)
        return lambda arrange: network.rearranged([*front, *arrange(layers)])

    def _tested_augmentations(self, network: Network, examples: Examples) -> Sequence[Layer]:
        if not len(examples.targets):
            return self._augmentations()
        predictor, images = raw_predictor(network), examples.inputs.reshape(-1, *self.shape)

        def outputs(changed: Array) -> Array:
            return predictor(changed.reshape(examples.inputs.shape), self.n_jobs)

        plain, mirrored, targets = outputs(images), outputs(images[:, :, ::-1]), examples.targets
        if self._is_class:
            return self._augmentations(classes_survive(plain, mirrored, targets[:, 0].astype(int)))
        self._errors.append(float(((plain - targets) ** 2).mean()))
        return self._augmentations(values_survive(plain, mirrored, targets))


def with_new_output(
    pretrained: Network, examples: Examples, loss: Loss, outputs: int, n_jobs: int | None
) -> Network:
    """Keeps all but the last layer, and fits a penalised linear model to what they give."""
    base = Network(pretrained.layers[:-1], pretrained.inputs, np.float32, pretrained.weights[:-2])
    features = raw_predictor(with_winograd(base))(examples.inputs, n_jobs)
    mean = features.mean(axis=0)
    spread = float((features - mean).std()) or 1.0
    head = Network([Dense(outputs)], base.outputs, np.float32)
    scaled = examples._replace(inputs=(features - mean) / spread)
    problem = FullBatch(head, Objective(loss), scaled, Backend(), _HEAD_PENALTY)
    problem.minimize(_HEAD_ITERATIONS, 10 * _HEAD_ITERATIONS, 1e-4)
    weights = head.weights[0] / spread
    matrices = [*base.weights, weights, head.weights[1] - mean @ weights]
    return Network([*base.layers, *head.layers], base.inputs, np.float32, matrices)
