"""The earlier name of `Transaction`, until the tabular estimators use that."""

from axonal.models.base.estimator import Transaction

unchanged_on_failure = Transaction
