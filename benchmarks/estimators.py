"""Trials through scikit-learn's interface, for Axonal and for scikit-learn itself."""

import warnings
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import Trial
from benchmarks.workloads import L2, RATE, Workload

AXONAL, SCIKIT_LEARN = "axonal", "sklearn.neural_network"
_SCIKIT_LEARN_ACTIVATIONS = ("relu", "tanh", "logistic")


def classifier(library: str, workload: Workload, **settings: Any) -> Any:
    warnings.simplefilter("ignore", ConvergenceWarning)
    defaults = {"solver": workload.solver, "max_iter": workload.epochs}
    return import_module(library).MLPClassifier(
        workload.sizes[1:-1],
        workload.activation,
        alpha=L2,
        batch_size=workload.batch,
        learning_rate_init=RATE,
        momentum=0,
        n_iter_no_change=np.inf,
        random_state=0,
        **defaults | settings,
    )


def _fit_trial(model: Any, inputs: Any, labels: np.ndarray) -> Trial:
    return Trial(lambda: model.fit(inputs, labels).t_, lambda: model.score(inputs, labels))


def training(
    library: str, workload: Workload, dtype: str = "float32", **settings: Any
) -> Trial | None:
    if library == SCIKIT_LEARN and workload.activation not in _SCIKIT_LEARN_ACTIVATIONS:
        return None
    return _fit_trial(classifier(library, workload, **settings), *workload.data(dtype))


def sparse_training(library: str, workload: Workload) -> Trial:
    """Fifty entries a row."""
    random = np.random.default_rng(0)
    shape = workload.rows, workload.sizes[0]
    inputs = sparse.random_array(
        shape, density=50 / shape[1], format="csr", dtype=np.float32, rng=random
    )
    labels = (inputs @ random.standard_normal((shape[1], workload.sizes[-1]))).argmax(1)
    return _fit_trial(classifier(library, workload), inputs, labels)


def partial_fit(library: str, workload: Workload) -> Trial:
    inputs, labels = workload.data()
    model = classifier(library, workload).set_params(batch_size="auto")
    model.partial_fit(inputs[:1], labels[:1], classes=np.unique(labels))
    rows = [(inputs[n : n + 1], labels[n : n + 1]) for n in range(2000)]
    return Trial(
        lambda: len([model.partial_fit(*row) for row in rows]), lambda: model.score(inputs, labels)
    )


def prediction(library: str, workload: Workload, rows: int) -> Trial:
    """ONNX Runtime runs scikit-learn's model, and gives the probabilities alone."""
    inputs, labels = workload.data()
    model = classifier(AXONAL if library == AXONAL else SCIKIT_LEARN, workload, max_iter=1)
    predict = model.fit(inputs, labels).predict_proba
    if library == "onnxruntime":
        predict = _onnx_runtime(model, inputs)
    batch = np.resize(inputs, (rows, inputs.shape[1]))
    repeats = max(3, 5000 // rows)

    def run() -> float:
        for _ in range(repeats):
            predict(batch)
        return repeats * rows

    return Trial(run, lambda: np.mean(predict(inputs).argmax(1) == labels))


def _onnx_runtime(model: Any, inputs: np.ndarray) -> Any:
    import onnxruntime
    from skl2onnx import to_onnx
    from skl2onnx.helpers.onnx_helper import select_model_inputs_outputs

    onnxruntime.set_default_logger_severity(3)
    graph = to_onnx(model, inputs[:1], options={"zipmap": False})
    graph = select_model_inputs_outputs(graph, "probabilities")
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return lambda batch: session.run(None, {"X": batch})[0]
