"""SciPy's L-BFGS-B on the engine's gradients."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from axonal.engine.buffers import Array
from axonal.formulas.updates import KeepGradient
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import Backend, fetch_weights, weights_on_device
from axonal.training.loop import check_loss
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer


class FullBatch:
    """The loss over all examples and its gradient, as a function of one flat vector of weights."""

    def __init__(
        self,
        network: Network,
        objective: Objective,
        examples: Examples,
        backend: Backend,
        l2: float,
        threads: int = 1,
    ) -> None:
        self._network = network
        self._examples = examples
        self._threads = threads
        self._gradients = Optimizer(KeepGradient(), rate=0.0)
        self._gradients.bind(network)
        batching = Batching.of(examples, len(examples.targets))
        # The line search takes the noise of rounded products for the end of progress.
        backend = backend._replace(full_precision=True)
        self._trainer = Trainer(network, objective, self._gradients, batching, backend, l2)
        if self._trainer.is_random:
            raise ValueError(
                "lbfgs needs a loss that holds still: use no dropout, or another solver."
            )
        self._ends = list(accumulate(weights.size for weights in network.weights))

    def weights(self) -> Array:
        return _flat(self._network.weights)

    def assign(self, flat: Array) -> None:
        for weights, end in zip(self._network.weights, self._ends, strict=True):
            weights[...] = flat[end - weights.size : end].reshape(weights.shape)

    def __call__(self, flat: Array) -> tuple[float, Array]:
        self.assign(flat)
        loss = self._trainer.epoch(self._examples, threads=self._threads)
        fetch_weights()
        return loss, _flat(self._gradients.state)

    def minimize(self, iterations: int, evaluations: int, tolerance: float) -> OptimizeResult:
        """Leaves the best weights in the network, and returns SciPy's result."""
        options = {"maxiter": iterations, "maxfun": evaluations, "gtol": tolerance}
        with weights_on_device():
            result = search(self, self.weights(), None, **options)
        self.assign(result.x)
        return result


def search(
    problem: Callable[[Array], tuple[float, Array]],
    start: Array,
    watch: Callable[[Array], None] | None = None,
    **options: float,
) -> OptimizeResult:
    """`problem` gives the loss and its gradient. The options and the result are SciPy's.

    `watch` gets the point that each iteration has reached.
    """
    result = minimize(problem, start, method="L-BFGS-B", jac=True, callback=watch, options=options)
    check_loss(result.fun, result.nit)
    return result


def _flat(matrices: list[Array]) -> Array:
    return np.concatenate(matrices, axis=None, dtype=np.float64)
