"""Runs contenders in turn, each in a process of its own, and prints their rates and the ratios."""

import math
import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from benchmarks.workloads import Workload


class Trial(NamedTuple):
    """`run` is timed and returns how much work it did. `quality` shows that the work was real."""

    run: Callable[[], float]
    quality: Callable[[], float]


Contender = Callable[[Workload], Trial | None]


@dataclass(frozen=True)
class Suite:
    title: str
    workloads: Sequence[Workload]
    contenders: Mapping[str, Contender]
    """The first is Axonal."""
    mean_target: float = 0.0
    least_target: float = 0.0
    aside: Callable[[Workload, float], str] = field(default=lambda workload, rate: "")

    def without(self, words: Sequence[str]) -> "Suite":
        """Leaves out the contenders with any of these in their name."""
        kept = {n: c for n, c in self.contenders.items() if not any(word in n for word in words)}
        return replace(self, contenders=kept)


_trial: Trial | None = None
# Threads of the last contender spin for a while after it returns.
_SETTLE_SECONDS = 0.15


def _prepare(contender: Contender, workload: Workload) -> float | None:
    global _trial
    start = time.perf_counter()
    _trial = contender(workload)
    if _trial is None:
        return None
    _trial.run()
    return time.perf_counter() - start


def _rate() -> float:
    assert _trial is not None
    start = time.perf_counter()
    return _trial.run() / (time.perf_counter() - start)


def _quality() -> float:
    assert _trial is not None
    return float(_trial.quality())


def measure(suite: Suite, rounds: int) -> bool:
    """Says whether the suite's targets were met."""
    print(f"\n## {suite.title}\n\nEach cell: median rate (quality; seconds to warm up)\n")
    _print_row(["workload", *suite.contenders, "ratio", ""])
    _print_row(["---"] * (len(suite.contenders) + 3))
    ratios = []
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in suite.contenders]
        for workload in suite.workloads:
            warm_ups = [
                pool.submit(_prepare, contender, workload).result()
                for pool, contender in zip(pools, suite.contenders.values(), strict=True)
            ]
            rates: dict[Any, list[float]] = {
                p: [] for p, w in zip(pools, warm_ups, strict=True) if w
            }
            for _ in range(rounds):
                for pool, measured in rates.items():
                    time.sleep(_SETTLE_SECONDS)
                    measured.append(pool.submit(_rate).result())
            medians = {pool: statistics.median(measured) for pool, measured in rates.items()}
            ours, *peers = medians.values()
            ratios.append(ours / max(peers))
            cells = [
                f"{medians[p]:,.{int(medians[p] < 100)}f} "
                f"({p.submit(_quality).result():.3f}; {w:.1f})"
                if w
                else ""
                for p, w in zip(pools, warm_ups, strict=True)
            ]
            _print_row([workload.name, *cells, f"{ratios[-1]:.2f}", suite.aside(workload, ours)])
    mean = math.prod(ratios) ** (1 / len(ratios))
    met = mean >= suite.mean_target and min(ratios) >= suite.least_target
    print(
        f"\nGeometric mean {mean:.2f} (target {suite.mean_target}), least {min(ratios):.2f} "
        f"(target {suite.least_target}): {'met' if met else 'MISSED'}"
    )
    return met


def _print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
