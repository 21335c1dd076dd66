"""Decides whether mirror images keep their targets, from a model that has never seen any.

It must already tell the targets apart, and do as well on mirrored images as on plain ones.
"""

import numpy as np
from scipy.special import log_softmax

from axonal.engine.buffers import Array

_FEWEST_ROWS = 8
_CLEAR, _BEYOND_DOUBT = 2.0, 3.5  # Standard errors.
# Of what the model has gained over guessing, this much may go in the mirror.
_LOSS_IN_ALL, _LOSS_IN_A_CLASS = 0.05, 0.15
_LEAST_EXPLAINED = 0.3


def classes_survive_mirroring(plain: Array, mirrored: Array, labels: Array) -> bool:
    """`plain` and `mirrored` are the logits of held-out images."""
    classes = plain.shape[1]
    if np.bincount(labels, minlength=classes).min() < _FEWEST_ROWS:
        return False
    own = [log_softmax(z, axis=1)[np.arange(len(z)), labels] for z in (plain, mirrored)]
    harm, gain = own[0] - own[1], own[0].mean() + np.log(classes)
    if gain <= 0 or harm.mean() > _LOSS_IN_ALL * gain:
        return False
    for label in range(classes):
        rows = labels == label
        leads = np.delete(plain[rows, label, None] - plain[rows], label, axis=1)
        is_known = (_least(leads, _CLEAR) > 0).all()
        if not is_known or _least(harm[rows], _BEYOND_DOUBT) > _LOSS_IN_A_CLASS * gain:
            return False
    return True


def values_survive_mirroring(plain: Array, mirrored: Array, targets: Array) -> bool:
    """The targets are standardised."""
    errors = [((z - targets) ** 2).mean(axis=0) for z in (plain, mirrored)]
    gain = targets.var(axis=0) - errors[0]
    harmless = (gain > _LEAST_EXPLAINED) & (errors[1] - errors[0] < _LOSS_IN_ALL * gain)
    return len(targets) >= _FEWEST_ROWS and bool(harmless.all())


def _least(samples: Array, errors: float) -> Array:
    """A lower bound on each column's mean."""
    return samples.mean(axis=0) - errors * samples.std(axis=0) / np.sqrt(len(samples) - 1)
