"""Teaches a pretrained ResNet new targets: first a new output layer, then its last two stages."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from axonal.engine.buffers import Array
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.updates import Adam
from axonal.models.base.imagenet import SHAPE, by_stage, fast_predictor, feature_layers, part_of
from axonal.models.base.ridge import MOST_ROWS, Head, fit_head, sharpness
from axonal.models.base.training import Fit, Validation
from axonal.models.images.recipe import Style
from axonal.models.images.training import ImageSettings, segments_and_batching
from axonal.nn.architectures import Residual
from axonal.nn.augmentation import RandomAffine, RandomFlip, Views
from axonal.nn.convolution import GlobalPool
from axonal.nn.layers import Concatenate, Container, Dense, Layer, apply
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.training.backend import thread_count
from axonal.training.loop import InMemory, check_weights
from axonal.training.rows import Examples
from axonal.training.trainer import Optimizer, Trainer

_BLOCK = 32
_TIME_SHARE = 0.6
_USUAL_ROWS, _MOST_EPOCHS = 400, 20
# An output layer that is sure of every training photo would leave fine-tuning no gradient.
_FIRST_CONFIDENCE = 0.4
_CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2)


@dataclass(frozen=True, eq=False)
class _Frozen(Container):
    """No gradient reaches these layers."""

    layers: Sequence[Layer]

    def forward(self, x: Tensor) -> Tensor:
        return Tensor(x.graph, x.graph.map(lambda value: value, apply(self.layers, x).buffer))


def embedding_layers(network: Network, is_pretrained: bool) -> list[Layer]:
    """Up to the output layer, for one view. A ResNet's last stage is averaged over the photo."""
    *front, last = network.layers
    *layers, _ = [*front, *last.layers] if isinstance(last, Views) else network.layers
    if is_pretrained and isinstance(fork := layers[-1], Concatenate):
        stage = np.array(fork.branches[-1], object)
        return [*layers[:-1], *(each for each in stage if isinstance(each, Residual)), GlobalPool()]
    return layers


def tuning_epochs(style: Style, rows: int, is_asked: bool) -> int:
    """Fine-tuning gains a little at many times the cost, so it runs only where it is wanted."""
    if not (is_asked or style.thorough or rows > MOST_ROWS):
        return 0
    return min(max(1, round(style.tuning_epochs * math.sqrt(_USUAL_ROWS / rows))), _MOST_EPOCHS)


class Transfer:
    """One run. The output layer sees some of the photos, and fine-tuning sees them all."""

    def __init__(
        self, pretrained: Network, settings: ImageSettings, examples: Examples, fit: Fit
    ) -> None:
        self._settings, self._examples, self._fit = settings, examples, fit
        self._front, self._frozen, last = feature_layers(pretrained)
        self._tuned = [*last, Dense(settings.targets.outputs)]
        self._network = part_of(pretrained, [*self._front, *self._frozen, *self._tuned])
        self._mirrors = False
        # Each class needs a photo, and a second one to be left out.
        self._fewest_rows = max(4, 2 * settings.targets.outputs)

    @property
    def augmentations(self) -> list[Layer]:
        """A quantity may be a position, so only classes get their photos moved."""
        if self._settings.augment is not None or not self._settings.epochs:
            return list(self._settings.augment or ())
        flips = [RandomFlip()] if self._mirrors else []
        moves = [RandomAffine(10, 0.2, 0, SHAPE[0] / 14)] if self._settings.is_class else []
        return [*flips, *moves]

    def for_prediction(self) -> Network:
        """It shares its weights with the network in training."""
        body = [*self._frozen, *self._tuned]
        mirrored = self._mirrors or any(isinstance(e, RandomFlip) for e in self.augmentations)
        return self._network.rearranged(
            [*self._front, *([Views(body, True, False)] if mirrored else body)]
        )

    def run(self, validate: Callable[[], Validation] | None, publish: Callable[[], None]) -> None:
        self._fit_output_layer()
        if self._settings.epochs:
            self._fine_tune(validate, publish)
        publish()

    def _fit_output_layer(self) -> None:
        """A thorough run also tries the mean of each photo's features and its mirror image's."""
        settings = self._settings
        tries_mirror = settings.style.thorough and settings.augment is None
        rows, views = self._features(tries_mirror)
        targets, weights = self._examples.targets[rows], self._examples.row_weights
        weights = None if weights is None else weights[rows]
        numbers = targets[:, 0].astype(int)
        if settings.is_class:
            targets = 1.0 * (targets == np.arange(settings.targets.outputs))

        def head_on(features: Array) -> Head:
            count = len(features)
            own = None if weights is None else weights[:count]
            return fit_head(by_stage(features), targets[:count], own)

        choices = [views[0], views.mean(axis=0)] if tries_mirror else [views[0]]
        head, features = min(((head_on(f), f) for f in choices), key=lambda pair: pair[0].error)
        self._mirrors = features is not choices[0]
        counts = [round(share * len(rows)) for share in _CURVE_SHARES]
        heads = [*(head_on(features[:n]) for n in counts if n >= self._fewest_rows), head]
        self.learning_curve = np.array([(len(h.left_out), self._score(h, rows)) for h in heads])
        factor = 1.0
        if settings.is_class:
            confidence = _FIRST_CONFIDENCE if settings.epochs else 1
            factor = confidence * sharpness(head, numbers, weights)
        self._network.weights[-2][...] = head.weights * factor
        self._network.weights[-1][...] = head.bias * factor

    def _score(self, head: Head, rows: Array) -> float:
        _, targets, weights = self._examples
        labelled = Examples(targets, targets, weights).take(rows[: len(head.left_out)])
        return self._settings.targets.score(head.left_out, labelled)

    def _fine_tune(
        self, validate: Callable[[], Validation] | None, publish: Callable[[], None]
    ) -> None:
        """Batch normalisation stays folded in, since a few photos would only spoil its averages."""
        settings, examples, random = self._settings, self._examples, self._fit.random
        frozen = _Frozen([*self._front, *self.augmentations, *self._frozen])
        network = self._network.rearranged([frozen, *self._tuned])
        # Folding leaves the layers' weights at very different scales, so steps are relative.
        network.parameters = [
            replace(parameter, rate_factor=float(np.sqrt(np.mean(matrix**2))))
            for parameter, matrix in zip(network.parameters, network.weights, strict=True)
        ]
        segments, batching = segments_and_batching(
            network, examples, len(examples.targets), settings.batch_size
        )
        optimizer = Optimizer(
            Adam(beta_2=0.99), settings.rate, noise_seed=random.randint(NOISE_RANGE)
        )
        optimizer.bind(network)
        learner = InMemory(
            Trainer(
                network, Objective(settings.targets.loss), optimizer, batching, settings.backend
            ),
            examples,
            shuffler=random,
            schedule=SCHEDULES["warmup_linear"],
            segments_per_epoch=segments,
            threads=thread_count(settings.n_jobs),
        )
        loop = self._fit.train(learner, settings.epochs, validate=validate, publish=publish)
        check_weights(network, loop.epoch)

    def _features(self, also_mirrored: bool) -> tuple[Array, Array]:
        """The rows that there was time for, and an array of (views, rows, features)."""
        settings, examples, began = self._settings, self._examples, time.monotonic()
        deadline = began + (self._fit.deadline - began) * (_TIME_SHARE if settings.epochs else 1)
        features = part_of(self._network, self._network.layers[:-1])
        predictor = fast_predictor(features, settings.backend.device)
        rows = _in_turns(examples, settings.is_class, self._fit.random)
        rows = rows[: max(MOST_ROWS, self._fewest_rows)]
        if len(rows) < 2:
            raise ValueError("A pretrained network needs at least two photos to learn from.")
        blocks = []
        for start in range(0, len(rows), _BLOCK):
            if start >= self._fewest_rows and time.monotonic() > deadline:
                break
            photos = examples.inputs[rows[start : start + _BLOCK]].reshape(-1, *SHAPE)
            views = [photos, photos[:, :, ::-1]] if also_mirrored else [photos]
            blocks.append(
                [predictor(view.reshape(len(view), -1), settings.n_jobs) for view in views]
            )
        return rows[: len(blocks) * _BLOCK], np.concatenate(blocks, axis=1)


def _in_turns(examples: Examples, is_class: bool, random: np.random.RandomState) -> Array:
    """The rows that have a weight, mixed, with two of each class first."""
    rows = random.permutation(len(examples.targets))
    rows = rows if examples.weights is None else rows[examples.weights[rows, 0] > 0]
    is_later = np.ones(len(rows), bool)
    for number in np.unique(examples.targets) if is_class else ():
        is_later[np.flatnonzero(examples.targets[rows, 0] == number)[:2]] = False
    return rows[is_later.argsort(kind="stable")]
