"""Images that fool a classifier, found by following its gradient in the pixels."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.utils import check_random_state

from axonal.data.images.arrays import Picture
from axonal.engine.buffers import Array
from axonal.models.base import labels
from axonal.models.base.parameters import Seed
from axonal.models.images.estimators import ImageClassifier, ImageModel
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor

_CONFIDENCE, _MOMENTUM, _FRESH_STARTS = 0.991, 0.7, 8
# These are shares of the range of pixel values.
_NOISE_STEP, _FIRST_RADIUS = 0.05, 0.01
_RADIUS_CHANGE = 0.06


class Fooling(NamedTuple):
    image: Array
    probability: float
    """What the model gives the target class for this image."""
    change: float
    """The root mean square of the changes to the pixels, in their own units."""


class PixelGradients:
    """One image's logits, and their gradients in its pixels."""

    def __init__(self, model: ImageModel) -> None:
        self._is_class = isinstance(model, ImageClassifier)
        factor = 1 / vars(model).get("temperature_", 1)
        self._predictor = Predictor(model.network_, lambda z: z * factor, Backend())

    def saliency(self, output: int, image: Array) -> Array:
        """How much each pixel moves that class's odds or that quantity: (height, width)."""
        pixels = image.reshape(-1).astype(np.float32)
        if self._is_class:
            slopes = self.towards(output, pixels)
        else:
            seeds = np.eye(1, self._predictor.width, output, np.float32)
            slopes = self._predictor.pull_back(pixels[None], seeds)
        return abs(slopes).reshape(image.shape).max(axis=2)

    def probabilities(self, pixels: Array) -> Array:
        return softmax(self._predictor(pixels[None], None)[0])

    def towards(self, target: int, pixels: Array) -> Array:
        """The gradient of the target's log-odds, which does not vanish as the odds grow."""
        logits = self._predictor(pixels[None], None)[0]
        logits[target] = -np.inf
        seeds = -softmax(logits)
        seeds[target] = 1
        return self._predictor.pull_back(pixels[None], seeds[None])[0]


def fool(
    model: ImageClassifier,
    target: object,
    image: Picture | str | None = None,
    *,
    steps: int = 200,
    random_state: Seed = 0,
) -> Fooling:
    """An image that `model` takes for the class `target`.

    Parameters
    ----------
    model : ImageClassifier
        A fitted one.
    target : label
        One of its classes.
    image : array, path or Pillow image, optional
        The result is the nearest to this image that the search finds. Without one, it is noise that
        gets over 99% confidence.
    steps : int
        The steps of the search.
    random_state : int, RandomState or None
        The seed of the noise.

    Returns
    -------
    Fooling
        The `image`, in uint8 if training's were; the target's `probability`; and the `change`.
    """
    if not isinstance(model, ImageClassifier):
        raise TypeError(f"fool takes an ImageClassifier, not {type(model).__name__}.")
    start = None if image is None else model.image_rows([image])[0].astype(np.float32)
    inputs = model.prediction_network().network.inputs
    if len(model.classes_) < 2:
        raise ValueError("A model of one class cannot be fooled.")
    place = int(labels.class_numbers(model.classes_, np.array([target]))[0])
    search = _Search(model, place, steps)
    if start is None:
        random, found = check_random_state(random_state), None
        for _ in range(_FRESH_STARTS):
            start = random.uniform(search.low, search.high, inputs).astype("f")
            if (found := search.convincing(start)) is not None:
                break
    else:
        found = search.nearest(start)
    if found is None:
        raise RuntimeError(f"No such image was found in {steps} steps: allow more.")
    pixels = found.astype(np.uint8 if search.in_bytes else np.float32).reshape(model.image_shape_)
    return Fooling(
        pixels[..., 0] if model.image_shape_[2] == 1 else pixels,
        float(search.gradients.probabilities(found)[place]),
        float(np.sqrt(np.mean((found - start) ** 2))),
    )


class _Search:
    def __init__(self, model: ImageClassifier, target: int, steps: int) -> None:
        self.gradients, self._target, self._steps = PixelGradients(model), target, steps
        self.low, self.high = model.pixel_range_
        self.in_bytes = model.trained_on_bytes_

    def _valid(self, pixels: Array) -> Array:
        pixels = pixels.clip(self.low, self.high)
        return pixels.round() if self.in_bytes else pixels

    def _uphill(self, pixels: Array) -> Array:
        """Of length 1, and 0 where a pixel is at its limit."""
        slope = self.gradients.towards(self._target, pixels)
        slope[np.where(slope > 0, pixels >= self.high, pixels <= self.low)] = 0
        return slope / max(np.linalg.norm(slope), np.float32(1e-30))

    def convincing(self, pixels: Array) -> Array | None:
        length = _NOISE_STEP * (self.high - self.low) * len(pixels) ** 0.5
        velocity = np.zeros_like(pixels)
        for step in range(self._steps):
            if (
                self.gradients.probabilities(valid := self._valid(pixels))[self._target]
                > _CONFIDENCE
            ):
                return valid
            velocity = _MOMENTUM * velocity + self._uphill(pixels)
            pixels = pixels + length * (1 - step / self._steps) * velocity
            pixels = pixels.clip(self.low, self.high)
        return None

    def nearest(self, start: Array) -> Array | None:
        """Rony's method: the change follows the gradient, and shrinks whenever it is enough."""
        radius = _FIRST_RADIUS * (self.high - self.low) * len(start) ** 0.5
        pixels, best, least = start, None, np.inf
        for step in range(self._steps):
            valid = self._valid(pixels) if step else start
            fooled = self.gradients.probabilities(valid).argmax() == self._target
            if fooled and (size := np.linalg.norm(valid - start)) < least:
                best, least = valid, float(size)
            radius *= 1 + (-_RADIUS_CHANGE if fooled else _RADIUS_CHANGE)
            change = pixels - start + 0.5 * radius * (1 - step / self._steps) * self._uphill(pixels)
            change *= radius / max(float(np.linalg.norm(change)), 1e-30)
            pixels = (start + change).clip(self.low, self.high)
        return best
