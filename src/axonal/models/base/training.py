"""What all estimators that train in epochs share: four parameters, a history, and one `Fit`."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import KW_ONLY
from numbers import Integral, Real
from typing import Any, NamedTuple, Protocol, Self

import joblib
import numpy as np
from sklearn.utils import check_random_state

from axonal.models.base.estimator import Transaction, estimator, fitted, state_names
from axonal.models.base.parameters import FilePath, Positive
from axonal.models.base.persistence import encoded
from axonal.training.backend import fetch_weights, weights_on_device
from axonal.training.callbacks import Checkpointing, Progress, TimeLimit
from axonal.training.checkpoint import Checkpoint
from axonal.training.loop import Callback, Learner, Loop, State

_CURVES = ("loss_curve_", "validation_loss_curve_", "validation_scores_")
# A fit resumes from a checkpoint even if these have changed.
_HARMLESS = ("callback", "checkpoint", "n_jobs", "progress", "time_limit", "verbose")
# A checkpoint keeps a fit's loops under the keys 0, 1, ..., and the random state under this key.
_RANDOM_STATE = -1
_NOTHING = nullcontext()


@estimator
class EpochControls:
    """The parameters and attributes of an estimator that trains in epochs.

    Parameters
    ----------
    callback
        Gets the estimator after each epoch, and stops training by returning True. It is not saved.
    progress
        Whether `fit` shows a progress bar, on a terminal or in a notebook.
    time_limit
        The seconds that `fit` may take. It runs fewer epochs if it must, and shortens any schedule
        to match. The first epoch, or the first part of a long one, always runs.
    checkpoint
        A file in which `fit` keeps its progress. After a kill, the same call resumes from it and
        ends with the same bits as an unbroken one. The file stays.

    Attributes
    ----------
    loss_curve_ : list of float
        The mean training loss of each epoch.
    validation_loss_curve_ : list of float or None
        After each epoch, the mean loss on the validation rows, if there are any.
    validation_scores_ : list of float or None
        Their accuracy or R² after each epoch.
    n_iter_ : int
        The epochs that the last call ran.
    """

    _: KW_ONLY
    callback: Callable[[Any], bool | None] | None = None
    progress: bool = False
    time_limit: Positive | None = None
    checkpoint: FilePath | None = None

    loss_curve_: list[float] = fitted()
    validation_loss_curve_: list[float] | None = fitted()
    validation_scores_: list[float] | None = fitted()
    n_iter_: int = fitted()


class Validation(NamedTuple):
    """How the present weights do on the validation rows."""

    score: float
    loss: float


class SegmentedLearner(Learner, Protocol):
    segments_per_epoch: int


class Fit(Transaction):
    """One call of `fit`, as a `with` block that leaves the model as it was if it fails.

    `data` is all that the call was handed, by which it knows its own checkpoint.
    """

    def __init__(self, model: EpochControls, *data: object, resumes: bool = False) -> None:
        super().__init__(model, afresh=not resumes)
        self._model, self._data = model, data
        self._random: np.random.RandomState | None = None
        self._checkpoint: Checkpoint | None = None
        self._loops = 0
        self.deadline = math.inf

    def __enter__(self) -> Self:
        model = self._model
        model._validate_params()  # type: ignore[attr-defined]
        self.deadline = time.monotonic() + (model.time_limit or math.inf)
        if model.checkpoint is not None:
            self._open(model.checkpoint)
        return super().__enter__()

    @property
    def random(self) -> np.random.RandomState:
        """Made on first use, since seeding takes longer than a step on one row."""
        if self._random is None:
            self._random = check_random_state(vars(self._model).get("random_state"))
        return self._random

    def train(
        self,
        learner: SegmentedLearner,
        epochs: int,
        *callbacks: Callback,
        validate: Callable[[], Validation] | None = None,
        publish: Callable[[], None] | None = None,
        stage: EpochControls | None = None,
        time_share: float = 1.0,
    ) -> Loop:
        """Runs the loop, with the history and the model's controls after the given callbacks.

        `publish` brings the model's public weights up to date: for `validate`, for the user's
        callback, and at the end. A `stage` of pre-training keeps its own history, and gets the
        `time_share` of the time that is left.
        """
        model = self._model if stage is None else stage
        history = History(model, validate, publish)
        self.undo.append(history.undo)
        watchers = [*callbacks, history, *self._controls(time_share)]
        loop = Loop(learner, epochs, watchers, learner.segments_per_epoch)
        with self._on_device():
            loop.run()
        if publish:
            publish()
        return loop

    def _on_device(self) -> AbstractContextManager[object]:
        return weights_on_device()

    def _controls(self, time_share: float) -> list[Callback]:
        controls: list[Callback] = [Progress()] if self._model.progress else []
        if self.deadline < math.inf:
            now = time.monotonic()
            controls.append(TimeLimit(now + (self.deadline - now) * time_share))
        if self._checkpoint:
            controls.append(Checkpointing(self._checkpoint, self._loops))
            self._loops += 1
        return controls

    def _open(self, path: FilePath) -> None:
        model: Any = self._model
        settings = {n: v for n, v in model.get_params(deep=False).items() if n not in _HARMLESS}
        seed = settings.get("random_state")
        settings["random_state"] = seed if isinstance(seed, Integral) else None
        start = {} if self._afresh else model.get_state()
        described = encoded([type(model).__name__, settings, start])
        self._checkpoint = Checkpoint(path, joblib.hash([described, self._data]))
        # A fit without a fixed seed goes on with the numbers that it began with.
        self._random = np.random.RandomState() if seed is None else check_random_state(seed)
        states = self._checkpoint.states
        self._random.set_state(states.setdefault(_RANDOM_STATE, self._random.get_state()))


class PartialFit(Fit):
    """One call of `partial_fit`. Its one epoch needs no bar, no time limit and no checkpoint."""

    def __init__(self, model: EpochControls) -> None:
        # The base classes' constructors are skipped, since they would slow a step on one row.
        self.undo, self._attributes, self._afresh = [], model.__dict__, False
        self._model, self._random, self.deadline = model, None, math.inf

    __enter__ = Transaction.__enter__

    def _controls(self, time_share: float) -> list[Callback]:
        return []

    def _on_device(self) -> AbstractContextManager[object]:
        return _NOTHING


def forget_history(model: EpochControls) -> None:
    for name in _CURVES:
        vars(model).pop(name, None)


class History(Callback):
    """Adds each epoch to the model's curves, and then calls the model's `callback`."""

    def __init__(
        self,
        model: EpochControls,
        validate: Callable[[], Validation] | None,
        publish: Callable[[], None] | None,
    ) -> None:
        self._model, self._validate, self._publish = model, validate, publish
        own = model.__dict__
        model.n_iter_ = 0
        self._losses = own.setdefault("loss_curve_", [])
        self._earlier = len(self._losses)
        for name in _CURVES[1:]:
            own[name] = list(own.get(name) or ()) if validate else own.get(name)

    def undo(self) -> None:
        del self._losses[self._earlier :]

    def after_epoch(self, loop: Loop) -> None:
        model = self._model
        model.n_iter_ = loop.epoch
        model.loss_curve_.append(loop.loss)
        if self._validate or model.callback is not None:
            fetch_weights(read_only=model.callback is None)
            if self._publish:
                self._publish()
        if self._validate:
            for name, value in zip(_CURVES[1:], reversed(self._validate()), strict=True):
                getattr(model, name).append(value)
        if model.callback is not None:
            loop.stopped |= bool(model.callback(model))

    def state(self) -> State:
        """The curves, and each fitted attribute that is a single number."""
        own = vars(self._model)
        names = (name for name in state_names(type(self._model)) if name in own)
        return {n: copy(own[n]) for n in names if n in _CURVES or isinstance(own[n], Real)}

    def restore(self, state: State) -> None:
        for name, value in state.items():
            setattr(self._model, name, copy(value))
