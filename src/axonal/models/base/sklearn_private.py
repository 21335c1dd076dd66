"""All that Axonal takes from scikit-learn's private modules: the constraints on parameters.

They give the messages and the error type that scikit-learn's own estimators give.
"""

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, Options, StrOptions

__all__ = ["Interval", "Options", "StrOptions", "check_parameters"]


def check_parameters(model: BaseEstimator) -> None:
    """Raises the error that `fit` would raise for a bad parameter, before any data is read."""
    model._validate_params()
