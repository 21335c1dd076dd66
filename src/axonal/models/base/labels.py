"""Class labels to and from the numbers that a network trains on, for every classifier."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from axonal.engine.buffers import Array
from axonal.models.base.parameters import ClassWeight
from axonal.nn import ops
from axonal.nn.layers import Activation
from axonal.nn.ops import Tensor
from axonal.training.rows import Matrix


def checked_labels(y: ArrayLike) -> Matrix:
    """A vector of labels, or a matrix of 0 and 1 with a column for each label."""
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU":
        return y
    found = check_array(y, accept_sparse="csr", ensure_2d=False, dtype=None, input_name="y")
    if found.shape[1:] == (1,):
        found = column_or_1d(found, warn=True)
    check_classification_targets(found)
    values = found.data if sparse.issparse(found) else found
    if found.ndim == 2 and not np.isin(values, (0, 1)).all():
        raise ValueError("With several columns, y must hold only 0 and 1: one column a label.")
    return found


def distinct(labels: Array) -> Array:
    # A set first, because sorting every Python object is slow.
    return np.unique(np.array(list(set(labels)), object) if labels.dtype.kind == "O" else labels)


def class_numbers(classes: Array, labels: Array) -> Array:
    """Where each label stands in the sorted classes."""
    try:
        numbers = classes.searchsorted(labels)
        if not np.count_nonzero(classes.take(numbers, mode="clip") != labels):
            return numbers
    except TypeError:
        pass  # Text labels cannot be compared with numbers.
    raise ValueError(
        f"`y` has classes not in `self.classes_`. `self.classes_` has {classes}. "
        f"'y' has {np.unique(labels)}."
    )


def class_weights(class_weight: ClassWeight | str, classes: Array, totals: Array) -> Array:
    """The weight of each class, from the total weight of its rows."""
    totals = np.maximum(totals, 1e-300)  # "balanced" divides by them.
    return compute_class_weight(class_weight, classes=classes, y=classes, sample_weight=totals)


def probabilities(logits: Tensor, link: str) -> Tensor:
    """One logistic output stands for two classes."""
    p = Activation(link).forward(logits)
    return ops.concatenate(1 - p, p) if p.width == 1 and link == "logistic" else p


def temperature(
    logits: Array, targets: Array, weights: Array | None, expected: float = 1, spread: float = 0.2
) -> float:
    """What to divide logits by, so that the probabilities suit these held-out rows.

    A normal prior of that `spread` on its logarithm keeps it near `expected` when rows are few.
    """
    row_weights = np.ones(len(logits)) if weights is None else weights[:, 0]

    def negative_log_likelihood(log_ratio: float) -> float:
        log_probabilities = log_softmax(logits * (math.exp(-log_ratio) / expected), axis=1)
        own = np.take_along_axis(log_probabilities, targets.astype(int), axis=1)[:, 0]
        return 0.5 * (log_ratio / spread) ** 2 - (row_weights * own).sum()

    bounds = -5 * spread, 10 * spread
    best = minimize_scalar(negative_log_likelihood, bounds=bounds, options={"xatol": 0.01})
    return expected * math.exp(best.x)


def check_partial_fit(model: ClassifierMixin, classes: ArrayLike | None) -> None:
    if model.class_weight == "balanced":
        raise ValueError("class_weight='balanced' needs all rows: give partial_fit a dict.")
    if not model.__sklearn_is_fitted__():
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
    elif classes is not None and not same_classes(classes, model.classes_):
        raise ValueError(
            f"`classes={classes!r}` is not the same as on last call to partial_fit, "
            f"was: {model.classes_!r}"
        )


def same_classes(given: Any, known: Array | list[Array]) -> bool:
    """With several targets, `known` is a list of each one's classes."""
    if isinstance(known, list):
        return len(given) == len(known) and all(map(same_classes, given, known))
    return np.array_equal(given, known) or np.array_equal(np.unique(given), known)
