"""The networks and data that the speed suites run on."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

L2 = 1e-4
RATE = 1e-3


@dataclass(frozen=True)
class Workload:
    name: str
    sizes: tuple[int, ...]
    """The inputs, the hidden layers and the classes."""
    batch: int
    rows: int = 20_000
    epochs: int = 5
    solver: str = "adam"
    activation: str = "relu"

    @property
    def layer_shapes(self) -> list[tuple[int, int]]:
        """Two classes have one logistic output."""
        return list(pairwise([*self.sizes[:-1], self.sizes[-1] if self.sizes[-1] > 2 else 1]))

    @property
    def flops_per_row(self) -> int:
        weights = [inputs * units for inputs, units in self.layer_shapes]
        return 6 * sum(weights) - 2 * weights[0]

    def data(self, dtype: str = "float32") -> tuple[np.ndarray, np.ndarray]:
        """Normal inputs, labelled by a random linear rule."""
        random = np.random.default_rng(0)
        inputs = random.standard_normal((self.rows, self.sizes[0]), np.float32).astype(dtype)
        return inputs, (inputs @ random.standard_normal((self.sizes[0], self.sizes[-1]))).argmax(1)


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("tiny", (8, 32, 32, 2), 32, epochs=50),
        Workload("default", (20, 100, 2), 200, epochs=50),
        Workload("table", (54, 256, 256, 256, 7), 256),
        Workload("mnist", (784, 256, 128, 10), 128),
        Workload("wide", (784, 1024, 1024, 10), 256, rows=5_000),
        Workload("online", (784, 100, 10), 1, rows=5_000, solver="sgd"),
    )
}


def random_workloads(count: int, seed: int) -> list[Workload]:
    """Sizes are log-uniform, and the rows are as many as take about a tenth of a second."""
    random = np.random.default_rng(seed)
    activations = ["relu", "tanh", "logistic", "leaky_relu", "selu", "gelu", "silu"]

    def size(low: int, high: int) -> int:
        return round(np.exp(random.uniform(np.log(low), np.log(high))))

    workloads = []
    for _ in range(count):
        hidden = [size(3, 2000) for _ in range(random.integers(1, 6))]
        sizes, batch = (size(3, 2000), *hidden, size(2, 30)), size(1, 4096)
        activation = str(random.choice(activations))
        weights = sum(inputs * units for inputs, units in pairwise(sizes))
        steps = max(
            1, min(3e9 // (weights * (batch + 30)), 40_000 // batch, 2e7 // sizes[0] // batch)
        )
        name = f"{'-'.join(map(str, sizes))} {activation} /{batch}"
        workloads.append(Workload(name, sizes, batch, int(steps) * batch, activation=activation))
    return workloads
