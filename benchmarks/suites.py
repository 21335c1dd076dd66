"""The speed suites and their targets. A ratio is Axonal's rate over the fastest peer's."""

from functools import cache, partial

import joblib

from benchmarks import estimators, with_jax, with_torch
from benchmarks.estimators import AXONAL, SCIKIT_LEARN
from benchmarks.harness import Contender, Suite
from benchmarks.workloads import WORKLOADS, Workload, random_workloads

_ALL = list(WORKLOADS.values())
_LARGE = [WORKLOADS[name] for name in ("table", "mnist", "wide")]
_PREDICTED = [WORKLOADS[name] for name in ("default", "table")]

_FLOAT32_PEERS: dict[str, Contender] = {
    "scikit-learn": partial(estimators.training, SCIKIT_LEARN),
    "PyTorch": with_torch.training,
    "PyTorch compiled": partial(with_torch.training, compiled=True),
    "JAX": with_jax.training,
}
_BFLOAT16_PEERS: dict[str, Contender] = {
    "PyTorch bfloat16": partial(with_torch.training, bfloat16=True),
    "PyTorch bfloat16 compiled": partial(with_torch.training, bfloat16=True, compiled=True),
    "JAX bfloat16": partial(with_jax.training, bfloat16=True),
}


@cache
def _peak(bfloat16: bool) -> float:
    from benchmarks.peak import flops_per_core

    return flops_per_core(bfloat16) * joblib.cpu_count()


def _share_of_peak(workload: Workload, rate: float, bfloat16: bool = False) -> str:
    flops = rate * workload.flops_per_row
    return (
        f"{flops / 1e9:.0f} GFLOP/s, {flops / _peak(bfloat16):.0%} of {_peak(bfloat16) / 1e9:.0f}"
    )


def _both(trial: object, **settings: object) -> dict[str, Contender]:
    libraries = {"Axonal": AXONAL, "scikit-learn": SCIKIT_LEARN}
    return {name: partial(trial, library, **settings) for name, library in libraries.items()}


def _prediction(rows: int) -> dict[str, Contender]:
    onnx = partial(estimators.prediction, "onnxruntime", rows=rows)
    return _both(estimators.prediction, rows=rows) | {"ONNX Runtime": onnx}


def suites(seed: int) -> dict[str, Suite]:
    ours = {"Axonal": partial(estimators.training, AXONAL)}
    ours_bfloat16 = {"Axonal": partial(estimators.training, AXONAL, precision="bfloat16")}
    eager_peers = {name: peer for name, peer in _FLOAT32_PEERS.items() if "compiled" not in name}
    sparse = [
        Workload("20,000 columns", (20_000, 100, 10), 200, rows=5_000),
        Workload("100,000 columns", (100_000, 100, 2), 200, rows=2_000),
    ]
    return {
        "float32": Suite(
            "Training in float32, rows a second",
            _ALL,
            ours | _FLOAT32_PEERS,
            2.5,
            1.5,
            _share_of_peak,
        ),
        "bfloat16": Suite(
            "Training in bfloat16, rows a second",
            _LARGE,
            ours_bfloat16 | {"JAX": with_jax.training} | _BFLOAT16_PEERS,
            2.6,
            2,
            partial(_share_of_peak, bfloat16=True),
        ),
        "float64": Suite(
            "Training in float64, rows a second",
            _ALL,
            _both(estimators.training, dtype="float64"),
            2.5,
            2.5,
        ),
        "partial_fit": Suite(
            "partial_fit on one row, calls a second",
            _ALL[1:2],
            _both(estimators.partial_fit),
            20,
            20,
        ),
        "sparse": Suite(
            "Sparse training, rows a second", sparse, _both(estimators.sparse_training), 3, 3
        ),
        "predict_one": Suite(
            "predict_proba on one row, calls a second", _PREDICTED, _prediction(1), 1, 1
        ),
        "predict_many": Suite(
            "predict_proba on 100,000 rows, rows a second",
            _PREDICTED,
            _prediction(100_000),
            1.5,
            1.5,
        ),
        "random": Suite(
            "Random networks in float32, rows a second",
            random_workloads(20, seed),
            ours | eager_peers,
            2.2,
            1.4,
        ),
    }
