"""Decides whether changed images keep their targets, from a model that has never seen any.

It must already tell the targets apart, and do as well on changed images as on plain ones.
"""

import numpy as np
from scipy.special import log_softmax

from axonal.engine.buffers import Array

_FEWEST_ROWS = 8
_BEYOND_DOUBT = 3.5  # Standard errors.
# Of what the model has gained over guessing, this much may be lost.
_LOSS_IN_ALL, _LOSS_IN_A_CLASS = 0.05, 0.15
_LEAST_EXPLAINED, _ERROR_RISE = 0.2, 1.2


def classes_survive(plain: Array, changed: Array, labels: Array) -> bool:
    """`plain` and `changed` are the logits of held-out images."""
    classes = plain.shape[1]
    if np.bincount(labels, minlength=classes).min() < _FEWEST_ROWS:
        return False
    own = [log_softmax(z, axis=1)[np.arange(len(z)), labels] for z in (plain, changed)]
    harm, gain = own[0] - own[1], own[0].mean() + np.log(classes)
    if gain <= 0 or harm.mean() > _LOSS_IN_ALL * gain:
        return False
    leads, doubts = np.empty((2, classes, classes))
    for label in range(classes):
        rows = labels == label
        if harm[rows].mean() - _BEYOND_DOUBT * _error(harm[rows]) > _LOSS_IN_A_CLASS * gain:
            return False
        margins = plain[rows, label, None] - plain[rows]
        leads[label], doubts[label] = margins.mean(axis=0), _error(margins)
    # In the sum of two classes' leads over each other, a passing bias towards one cancels.
    is_known = leads + leads.T > _BEYOND_DOUBT * np.hypot(doubts, doubts.T)
    return bool((is_known | np.eye(classes, dtype=bool)).all())


def values_survive(plain: Array, changed: Array, targets: Array) -> bool:
    """The targets are standardised. A change must cost little beside the error that there is."""
    if len(targets) < _FEWEST_ROWS:
        return False
    before, after = (((z - targets) ** 2).mean(axis=0) for z in (plain, changed))
    is_known = targets.var(axis=0) - (plain - targets).var(axis=0) > _LEAST_EXPLAINED
    return bool((is_known & (after < _ERROR_RISE * before)).all())


def _error(samples: Array) -> Array:
    """Of each column's mean."""
    return samples.std(axis=0) / np.sqrt(len(samples) - 1)
