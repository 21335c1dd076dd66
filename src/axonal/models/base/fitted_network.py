"""A trained network together with what has been compiled to run it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from axonal.engine.buffers import Array
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor
from axonal.training.trainer import Optimizer

_Made = TypeVar("_Made")


class FittedNetwork:
    """An estimator's `_runtime`, which is never saved.

    `source` is whatever the estimator built it from, for the estimator to see when it is stale.
    """

    def __init__(self, network: Network, source: Sequence[object] = (), most: int = 8) -> None:
        self.network, self.source, self._most = network, source, most
        self.predictors: dict[Hashable, Predictor] = {}
        self.trainers: dict[Hashable, Any] = {}
        self._optimizer: Optimizer | None = None

    def predictor(self, key: Hashable, make: Callable[[], Predictor]) -> Predictor:
        return self._kept(self.predictors, key, make)

    def part(
        self, function: Callable[[Tensor], Tensor], inputs: int, backend: Backend
    ) -> Predictor:
        """Runs `function`, which may use any of the layers, on rows of that many inputs."""

        def make() -> Predictor:
            bare = self.network.with_arrays(self.network.weights)
            bare.layers, bare.inputs, bare.tokens = (), inputs, {}
            return Predictor(bare, function, backend)

        return self.predictor((function.__name__, backend), make)

    def trainer(self, optimizer: Optimizer, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """The cached trainer for `key`. A new optimizer discards all trainers of the old one."""
        if optimizer is not self._optimizer:
            optimizer.bind(self.network)
            self._optimizer = optimizer
            self.trainers.clear()
        return self._kept(self.trainers, key, make)

    def _kept(self, kept: dict[Hashable, _Made], key: Hashable, make: Callable[[], _Made]) -> _Made:
        if (found := kept.get(key)) is None:
            if len(kept) >= self._most:
                kept.clear()
            found = kept[key] = make()
        return found


class PredictionNetwork(NamedTuple):
    """How a model predicts: `head(network(x)) * spreads + centers`, within `lows` and `highs`.

    What is None is left out. A classifier's head gives the probabilities.
    """

    network: Network
    head: Callable[[Tensor], Tensor]
    centers: Array | None = None
    spreads: Array | None = None
    lows: Array | None = None
    highs: Array | None = None


@runtime_checkable
class HasNetwork(Protocol):
    """A model that predicts with one network, which can be drawn and exported."""

    def prediction_network(self) -> PredictionNetwork: ...
