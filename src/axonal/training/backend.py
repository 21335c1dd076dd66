"""Which executor runs a program, and on how many threads."""

import os
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import joblib

from axonal.engine.array.executor import ArrayExecutor
from axonal.engine.buffers import Array, Buffer
from axonal.engine.cpu.codegen.target import has_bfloat16 as has_bfloat16
from axonal.engine.cpu.runtime.executor import CpuExecutor
from axonal.engine.gpu.device import find_device
from axonal.engine.gpu.prediction import EitherDevice, is_worth_a_gpu
from axonal.engine.gpu.residency import fetch_weights as fetch_weights
from axonal.engine.gpu.residency import weights_on_device as weights_on_device
from axonal.engine.program import Executor
from axonal.nn.graph import Graph
from axonal.nn.network import Network

EXECUTORS = {"cpu": CpuExecutor, "array": ArrayExecutor}

# joblib sets these in its worker processes, to share the cores between them.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
# A job with fewer multiplications takes less time than counting the cores would.
_SMALL_JOB = 10_000_000


class Backend(NamedTuple):
    executor: str = "cpu"
    bfloat16: bool = False
    device: str = "cpu"
    """Training needs this device. Prediction uses it for large inputs, if it is present."""
    fixed_weights: bool = False
    full_precision: bool = False
    ordered_sums: bool = False

    def require_device(self) -> None:
        """Raises now the error that the first training step would."""
        if self.device == "cuda":
            find_device()

    def predicts_on_device(self, multiplications: int) -> bool:
        """Whether a dense input that takes this much work would go to a GPU."""
        return self.device == "cuda" and is_worth_a_gpu(multiplications)

    def build(
        self,
        graph: Graph,
        network: Network,
        batch_size: int,
        state: Mapping[Buffer, Array] | None = None,
    ) -> Executor:
        program = graph.program(
            network.dtype,
            batch_size,
            bfloat16=self.bfloat16,
            fixed_weights=self.fixed_weights,
            full_precision=self.full_precision,
            ordered_sums=self.ordered_sums,
        )
        arrays = {**network.arrays(), **graph.state, **(state or {})}
        if self.device == "cuda" and graph.training:
            # This raises an error that says what to install. The import below would not.
            find_device()
            from axonal.engine.gpu.executor import GpuExecutor

            return GpuExecutor(program, arrays)
        if self.device == "cuda" and not (graph.state or state):
            return EitherDevice(program, arrays, network.multiplications, EXECUTORS[self.executor])
        return EXECUTORS[self.executor](program, arrays)


@lru_cache(1)
def _core_count(affinity: tuple[int, ...]) -> int:
    """Counting takes a quarter of a millisecond, so it is done once for each affinity."""
    return joblib.cpu_count()


def thread_count(n_jobs: int | None, multiplications: float = _SMALL_JOB) -> int:
    """`None` is every core that this process should use, and -2 all but one of them.

    joblib's count of cores knows about CPU affinity and container quotas.
    """
    if n_jobs == 1 or multiplications < _SMALL_JOB:
        return 1
    cores = _core_count(tuple(os.sched_getaffinity(0)) if sys.platform == "linux" else ())
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, cores)
    limits = [int(value) for value in map(os.getenv, _THREAD_LIMITS) if value and value.isdigit()]
    return max(1, min([cores, *filter(None, limits)]) + 1 + (n_jobs or -1))
