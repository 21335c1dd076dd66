"""All that Axonal takes from scikit-learn's private modules: the constraints on parameters.

They give the messages and the error type that scikit-learn's own estimators give.
"""

from collections.abc import Callable
from functools import lru_cache

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import (
    Interval,
    Options,
    StrOptions,
    validate_parameter_constraints,
)

__all__ = ["Interval", "Options", "StrOptions", "check_parameters"]


_IMMUTABLE = {bool, int, float, str, type(None)}


def check_parameters(model: BaseEstimator) -> None:
    """Raises the error that `fit` would raise for a bad parameter, before any data is read."""
    kind, own = type(model), vars(model)
    for name in kind._parameter_constraints:
        if name in own:
            check: Callable[..., None] = _check_once if type(own[name]) in _IMMUTABLE else _check
            check(kind, name, own[name])


def _check(kind: type[BaseEstimator], name: str, value: object) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


# The checks take a good part of a small fit, so values that have passed are remembered.
_check_once = lru_cache(maxsize=1024, typed=True)(_check)
