"""Runs Markov chains: their states stay in the executor for all the steps of one run."""

from collections.abc import Callable, Sequence

import numpy as np

from axonal.engine.buffers import Array
from axonal.formulas.noise import NOISE_RANGE
from axonal.nn.graph import Graph
from axonal.nn.network import Network
from axonal.training.backend import Backend, thread_count

# This many chains run together, so that their states stay in the cache.
_CHAINS = 256


def run_chains(
    network: Network,
    step: Callable[..., None],
    starts: Sequence[Array],
    temperatures: Array,
    random: np.random.RandomState,
    backend: Backend,
    n_jobs: int | None,
) -> Array:
    """Runs one step for each temperature, and gives the final value of the first of `starts`.

    Each row is a chain. `step` gets a tensor for each of `starts`, and may read the setting
    "temperature".
    """
    count, steps, dtype = len(starts[0]), len(temperatures), network.dtype
    size = -(-count // -(-count // _CHAINS))
    states = [np.zeros((size, start.shape[1]), dtype) for start in starts]
    graph = Graph(training=False)
    graph.read_feed(1)  # Its length sets the number of steps.
    step(*(network.forward(graph, graph.carried(state)) for state in states))
    executor = backend.build(graph, network, size)
    clock = np.broadcast_to(np.zeros(1, dtype), (size * steps, 1))
    threads = thread_count(n_jobs, size * steps * network.size)
    ends = np.empty(starts[0].shape, dtype)
    for first in range(0, count, size):
        rows = min(size, count - first)
        for state, start in zip(states, starts, strict=True):
            state[:rows] = start[first : first + rows]
        keys = (random.randint(NOISE_RANGE) + np.arange(steps)) % NOISE_RANGE
        values = {"noise_key": keys, "temperature": temperatures}
        settings = np.column_stack([values[name] for name in graph.settings]).astype(dtype)
        executor.run((clock,), None, settings, threads)
        ends[first : first + rows] = states[0][:rows]
    return ends
