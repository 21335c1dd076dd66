"""All that Axonal takes from scikit-learn's private modules: the constraints on parameters.

They give the messages and the error type that scikit-learn's own estimators give.
"""

from sklearn.utils._param_validation import Interval, Options, StrOptions

__all__ = ["Interval", "Options", "StrOptions"]
