"""A trained ensemble. Its fields are part of the file format."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from axonal.engine.buffers import Array
from axonal.models.tabular.prediction.distribution import Distribution
from axonal.models.tabular.prediction.older_files import BinnedDistribution
from axonal.models.tabular.reasons.embedding import embedder
from axonal.models.tabular.targets import Target
from axonal.models.tabular.targets.survival import Survival
from axonal.nn.network import Network
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor


@dataclass(frozen=True, eq=False)
class FittedEnsemble:
    """One network that holds the linear path and the members, and what its outputs mean."""

    network: Network
    target: Target
    curves: list[Array]
    """For each member, a row for each validation: the epoch, the training loss and its loss."""
    distribution: Distribution | Survival | BinnedDistribution | None = None
    """Of quantities."""

    @cached_property
    def _predictors(self) -> dict[object, Predictor]:
        return {}

    def predictor(self, dtype: np.dtype[Any], device: str = "cpu") -> Predictor:
        """From encoded rows to the target's head, with the same bits in any batch."""
        if (found := self._predictors.get((dtype, device))) is None:
            network = Network(self.network.layers, self.network.inputs, dtype, self.network.weights)
            found = Predictor(
                network,
                self.target.head,
                Backend(device=device, fixed_weights=True),
                same_bits=True,
            )
            self._predictors[dtype, device] = found
        return found

    @cached_property
    def embedder(self) -> Predictor:
        """From encoded rows to their embeddings."""
        return embedder(self.network)

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))
