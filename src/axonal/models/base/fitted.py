"""The earlier name of `Backpropagation`, until the commands use `HasNetwork`."""

from axonal.models.base.backpropagation.estimator import Backpropagation

FittedNetwork = Backpropagation
