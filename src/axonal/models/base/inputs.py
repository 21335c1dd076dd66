"""Checks what `fit` and `predict` are handed, and holds out rows for validation."""

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import train_test_split
from sklearn.utils import check_array
from sklearn.utils.validation import check_consistent_length, check_non_negative, validate_data

from axonal.engine.buffers import Array
from axonal.models.base.row_values import check_some_weight
from axonal.training.rows import Examples, Matrix, MatrixLike, finite_feed

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def checked_matrix(
    model: BaseEstimator, X: MatrixLike, width: int | None, dtype: Any = FLOATS
) -> Matrix:
    """Checks that `X` is a dense or CSR matrix of that width. With None, it sets the model's.

    Whether the values are finite is checked later, where they are read anyway.
    """
    if type(X) is np.ndarray and _has_shape(model, X, width) and X.dtype in FLOATS:
        if width is None:
            model.n_features_in_ = X.shape[1]
        return X
    rows = validate_data(
        model, X, reset=width is None, accept_sparse="csr", dtype=dtype, ensure_all_finite=False
    )
    if width not in (None, rows.shape[1]):
        raise ValueError(f"X has {rows.shape[1]} features, but the weights expect {width}.")
    return rows


def checked_dense(model: BaseEstimator, X: ArrayLike, finite: bool = True) -> Array:
    """Dense rows for a fitted model, which keep their own type of number."""
    if (
        type(X) is np.ndarray
        and _has_shape(model, X, model.n_features_in_)
        and X.dtype.kind in "biuf"
        and (not finite or np.count_nonzero(np.isfinite(X)) == X.size)
    ):
        return X
    return validate_data(model, X, reset=False, ensure_all_finite=finite)


def _has_shape(model: BaseEstimator, X: Array, width: int | None) -> bool:
    """Such an array may skip `validate_data`, which takes longer than predicting one row."""
    return (
        X.ndim == 2
        and X.size > 0
        and width in (None, X.shape[1])
        and "feature_names_in_" not in model.__dict__
    )


def required_targets(model: BaseEstimator, y: ArrayLike | None) -> ArrayLike:
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None."
        )
    return y


def checked_weights(
    sample_weight: ArrayLike | None, rows: int, may_be_negative: bool = False
) -> Array | None:
    """A float64 for each row. One number stands for all of them."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Number):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(rows,)}!")
    if not may_be_negative:
        check_non_negative(weights, "`sample_weight`")
    return weights


def examples_of(X: Matrix, targets: Array, weights: Array | None, dtype: DTypeLike) -> Examples:
    """Converts inputs, targets and weights to `dtype`, and checks that they are finite."""
    if X.shape[0] != len(targets):
        check_consistent_length(X, targets)
    if weights is not None:
        check_some_weight(weights)
        weights = finite_feed(weights[:, None], dtype, "sample_weight")
    if targets.dtype.kind in "iub":  # No whole number overflows a float.
        return Examples(finite_feed(X, dtype, "X"), targets.astype(dtype, "C"), weights)
    return Examples(finite_feed(X, dtype, "X"), finite_feed(targets, dtype, "y"), weights)


def has_validation(X_val: object, y_val: object) -> bool:
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val must be given together.")
    return X_val is not None


def validation_split(
    examples: Examples, fraction: float, random: np.random.RandomState, strata: Array | None
) -> tuple[Array, Examples]:
    """The rows to train on, and the examples held out, as scikit-learn's estimators draw them."""
    rows = np.arange(len(examples.targets))
    kept, out = train_test_split(rows, test_size=fraction, random_state=random, stratify=strata)
    held_out = examples.take(out)
    if held_out.weights is not None and not held_out.weights.any():
        raise ValueError("Every row of the validation set has weight zero.")
    return kept, held_out
