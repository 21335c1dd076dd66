"""Keeps a single layer's weights as they change, so that its learning can be watched."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Literal

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.packed_layer import Units
from axonal.models.base.estimator import estimator, fitted
from axonal.models.linear.batched_layer import BatchTrainer
from axonal.models.linear.sequential import RowTrainer
from axonal.training.loop import Callback, Loop


@estimator
class WeightHistory:
    """The parameter and the attributes of a layer that can keep its history.

    Parameters
    ----------
    history
        Whether to keep the weights after each "epoch", or after each "step" of learning. Steps
        are for small examples: they are slow, and each holds a copy of the weights.

    Attributes
    ----------
    coef_history_ : ndarray of shape (entries, units, features) or None
        With `history`: the starting weights, and then those after each epoch or step.
    intercept_history_ : ndarray of shape (entries, units) or None
        The biases at the same moments.
    rate_history_ : ndarray of shape (steps,) or None
        With `history="step"`: the learning rate of each step.
    """

    _: KW_ONLY
    history: Literal["epoch", "step"] | None = None

    coef_history_: Array | None = fitted()
    intercept_history_: Array | None = fitted()
    rate_history_: Array | None = fitted()
    mistakes_: Array | None = fitted()


_ATTRIBUTES = ("coef_history_", "intercept_history_", "rate_history_", "mistakes_")


def forget_weights(model: WeightHistory) -> None:
    vars(model).update(dict.fromkeys(_ATTRIBUTES))


class Recorder(Callback):
    """`units` gives the present weights, and `mistakes` the count for the epoch that has ended.

    It adds to the model's history, which it starts with `start` if there is none.
    """

    remembered = ("_entries",)

    def __init__(
        self,
        model: WeightHistory,
        start: Units,
        units: Callable[[], Units],
        mistakes: Callable[[], int] | None,
        by_step: bool = False,
    ) -> None:
        self._model, self._units, self._mistakes, self._by_step = model, units, mistakes, by_step
        self._entries: dict[str, list[Array | float]] = {name: [] for name in _ATTRIBUTES}
        if vars(model).get("coef_history_") is None:
            self._keep(start)

    def after_step(self, rate: float) -> None:
        self._keep(self._units())
        self._entries["rate_history_"].append(rate)

    def after_epoch(self, loop: Loop | None = None) -> None:
        if not self._by_step:
            self._keep(self._units())
        if self._mistakes:
            self._entries["mistakes_"].append(self._mistakes())

    def end(self, loop: Loop | None = None) -> None:
        own = vars(self._model)
        for name, entries in self._entries.items():
            if entries:
                earlier, new = own.get(name), np.array(entries)
                own[name] = new if earlier is None else np.concatenate([earlier, new])

    def _keep(self, units: Units) -> None:
        self._entries["coef_history_"].append(np.array(units.weights))
        self._entries["intercept_history_"].append(np.array(units.biases))


def recorders(
    model: WeightHistory,
    trainer: RowTrainer | BatchTrainer,
    mistakes: Callable[[], int] | None,
    units: Callable[[], Units] | None = None,
) -> list[Recorder]:
    """The callback for a loop of this trainer, if the model keeps a history."""
    if model.history is None:
        return []
    by_step, units = model.history == "step", units or trainer.units
    recorder = Recorder(model, units(), units, mistakes, by_step)
    trainer.after_step = recorder.after_step if by_step else None
    return [recorder]
