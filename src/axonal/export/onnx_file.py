"""`to_onnx`: an estimator's inputs, network and outputs as one ONNX file."""

import json

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from axonal.engine.buffers import Array
from axonal.models.base.fitted_network import HasNetwork, PredictionNetwork
from axonal.models.images.estimators import ImageModel
from axonal.models.tabular.model import TabularModel
from axonal.store.atomic import PathLike, replacing

try:
    from axonal.export.builder import Builder
    from axonal.export.encoding import CONVENTIONS, add_encoding
    from axonal.export.network import add_network
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'ONNX export needs the "onnx" extra: pip install ".[onnx]"'
    ) from error


def to_onnx(model: BaseEstimator, path: PathLike) -> None:
    """Writes a fitted estimator in standard ONNX operators.

    The outputs are `prediction` and, for a classifier, `probabilities`. The input is `X` for a
    matrix, `images` for images, and a vector under each column's name for a table. The file's
    metadata says how such columns are spelt, and lists the classes.

    Parameters
    ----------
    model : estimator
        One for tables or images, an MLP, or a network of layers that are not recurrent.
    path : str or path
        The file to write.
    """
    if not isinstance(model, HasNetwork):
        raise TypeError(
            "Only Axonal's estimators for tables and images, MLPs and networks of layers can be "
            f"exported, not {type(model).__name__}."
        )
    check_is_fitted(model)
    metadata: dict[str, str] = {}
    if isinstance(model, TabularModel):
        builder, metadata = Builder(list(model.columns_)), dict(CONVENTIONS)
        metadata["columns"] = json.dumps(model.columns_)
        x = add_encoding(builder, model.encoding_)
    elif isinstance(model, ImageModel):
        builder = Builder(["images"])
        x = builder.node("Flatten", builder.input("images", np.float32, *model.image_shape_))
    else:
        builder, network = Builder(["X"]), model.prediction_network().network
        x = builder.input("X", network.dtype, network.inputs)
    parts = getattr(model, "estimators_", [model])
    for number, part in enumerate(parts, 1):
        tail = str(number) if len(parts) > 1 else ""
        prediction = part.prediction_network()
        network = prediction.network
        outputs, width = add_network(builder, network, prediction.head, x)
        if is_classifier(part):
            metadata[f"classes{tail}"] = json.dumps(part.classes_.tolist(), default=str)
            _add_decision(builder, part, outputs, network.dtype.type, tail)
            builder.output(f"probabilities{tail}", outputs, network.dtype, width)
        else:
            _add_values(builder, part, outputs, prediction)
    with replacing(path) as draft:
        draft.write_bytes(builder.model(metadata).SerializeToString())


def _add_decision(
    builder: Builder, model: BaseEstimator, probabilities: str, number: type, tail: str
) -> None:
    node = builder.node
    if getattr(model, "multilabel_", False):
        chosen = builder.cast(node("Greater", probabilities, number(0.5)), np.int64)
        return builder.output("prediction", chosen, np.int64, model.n_outputs_)
    classes: Array = model.classes_
    if isinstance(model, TabularModel) and len(classes) == 2:
        positive = model.positive_index
        above = node(
            "Greater", node("Gather", probabilities, positive, axis=1), number(model.threshold)
        )
        places = node("Where", above, positive, 1 - positive)
    else:
        places = node("Min", node("ArgMax", probabilities, axis=1, keepdims=0), len(classes) - 1)
    if classes.dtype.kind not in "biuf":
        classes = np.array(list(map(str, classes)), object)
    builder.output(f"prediction{tail}", node("Gather", classes, places), classes.dtype)


def _add_values(
    builder: Builder, model: BaseEstimator, outputs: str, prediction: PredictionNetwork
) -> None:
    node, count = builder.node, model.n_outputs_
    number: type = prediction.network.dtype.type
    if prediction.spreads is not None and prediction.centers is not None:
        scaled = node("Mul", builder.cast(outputs, np.float64), prediction.spreads)
        values = node("Add", scaled, prediction.centers)
        if prediction.lows is not None and prediction.highs is not None:
            values = node("Min", node("Max", values, prediction.lows), prediction.highs)
        return builder.output("prediction", values, np.float64, count)
    builder.output("prediction", builder.columns(outputs, 0, count), number, count)
    if model.loss == "gaussian":
        log_variances = builder.columns(outputs, count, 2 * count)
        builder.output("std", node("Exp", node("Mul", log_variances, number(0.5))), number, count)
