"""`to_onnx`: an estimator's inputs, network and outputs as one ONNX file."""

import json
from itertools import accumulate

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from axonal.data.origin import UNNAMED
from axonal.engine.buffers import Array
from axonal.models.base.fitted_network import HasNetwork, PredictionNetwork
from axonal.models.images.estimators import ImageModel
from axonal.models.sequences.model import SequenceModel
from axonal.models.tabular.model import TabularModel
from axonal.store.atomic import PathLike, replacing

try:
    from axonal.export.builder import Builder
    from axonal.export.encoding import CONVENTIONS, add_encoding
    from axonal.export.network import add_network
    from axonal.export.resizing import add_resizing
    from axonal.export.sequences import add_marked_steps, of_any_length
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'ONNX export needs the "onnx" extra: pip install "axonal[onnx]"'
    ) from error


def to_onnx(model: BaseEstimator, path: PathLike) -> None:
    """Writes a fitted estimator in standard ONNX operators.

    The outputs are `prediction` and, for a classifier, `probabilities`. The input is `X` for a
    matrix, `images` for images, and a vector under each column's name for a table, as for its
    offset. The file's metadata says how such columns are spelt, and lists the classes. For
    sequences, `X` has the shape (sequences, steps, features), with any number of steps.

    Parameters
    ----------
    model : estimator
        One for tables, images or sequences, an MLP, or a network of layers.
    path : str or path
        The file to write.
    """
    if not isinstance(model, HasNetwork):
        raise TypeError(
            "Only Axonal's estimators for tables, images and sequences, MLPs and networks of "
            f"layers can be exported, not {type(model).__name__}."
        )
    check_is_fitted(model)
    metadata: dict[str, str] = {}
    offset = None
    if isinstance(model, TabularModel):
        builder, metadata = Builder(list(model.columns_)), dict(CONVENTIONS)
        metadata["columns"] = json.dumps(model.columns_)
        x = add_encoding(builder, model.encoding_)
        if name := model.origin_.offset:
            offset = builder.input("offset" if name == UNNAMED else name, np.float64)
            offset = builder.node("Unsqueeze", offset, [1])
    elif isinstance(model, ImageModel):
        builder = Builder(["images"])
        x = builder.node("Flatten", _add_images(builder, model))
    elif isinstance(model, SequenceModel):
        builder = Builder(["X"])
        if model.per_step:
            builder.output_axes.append("steps")
        x = add_marked_steps(builder, model.n_step_features_)
    else:
        builder, network = Builder(["X"]), model.prediction_network().network
        x = builder.input("X", network.dtype, network.inputs)
    parts = getattr(model, "estimators_", [model])
    for number, part in enumerate(parts, 1):
        tail = str(number) if len(parts) > 1 else ""
        prediction = part.prediction_network()
        network = prediction.network
        if isinstance(model, SequenceModel):
            network = of_any_length(network)
        outputs, width = add_network(builder, network, prediction.head, x)
        if not is_classifier(part):
            _add_values(builder, part, outputs, prediction, offset)
            continue
        if offset:
            moves = builder.node("Mul", builder.cast(offset, np.float32), np.array([0, 1], "f"))
            odds = builder.node("Add", builder.node("Log", outputs), moves)
            outputs = builder.node("Softmax", odds, axis=1)
        for name, classes, shares in _class_targets(builder, part.classes_, outputs, tail):
            metadata[f"classes{name}"] = json.dumps(classes.tolist(), default=str)
            _add_decision(builder, part, classes, shares, network.dtype.type, name)
            count = width if shares == outputs else len(classes)
            builder.output(f"probabilities{name}", shares, network.dtype, count)
    with replacing(path) as draft:
        draft.write_bytes(builder.model(metadata).SerializeToString())


def _class_targets(
    builder: Builder, classes: Array | list[Array], outputs: str, tail: str
) -> list[tuple[str, Array, str]]:
    """For each target that the network predicts: its names' ending, classes and probabilities."""
    if not isinstance(classes, list):
        return [(tail, classes, outputs)]
    ends = zip(classes, accumulate(map(len, classes)), strict=True)
    return [
        (str(number), own, builder.columns(outputs, end - len(own), end))
        for number, (own, end) in enumerate(ends, 1)
    ]


def _add_images(builder: Builder, model: ImageModel) -> str:
    shape = model.image_shape_
    if not model.takes_pictures():
        return builder.input("images", np.float32, *shape)
    images = builder.input("images", np.float32, "height", "width", shape[2])
    return add_resizing(builder, images, shape, model.crops_)


def _add_decision(
    builder: Builder,
    model: BaseEstimator,
    classes: Array,
    probabilities: str,
    number: type,
    tail: str,
) -> None:
    node = builder.node
    if getattr(model, "multilabel_", False):
        chosen = builder.cast(node("Greater", probabilities, number(0.5)), np.int64)
        return builder.output("prediction", chosen, np.int64, model.n_outputs_)
    if isinstance(model, TabularModel) and len(classes) == 2:
        positive = model.positive_index
        above = node(
            "Greater", node("Gather", probabilities, positive, axis=1), number(model.threshold)
        )
        places = node("Where", above, positive, 1 - positive)
    else:
        places = node("Min", node("ArgMax", probabilities, axis=-1, keepdims=0), len(classes) - 1)
    if classes.dtype.kind not in "biuf":
        classes = np.array(list(map(str, classes)), object)
    builder.output(f"prediction{tail}", node("Gather", classes, places), classes.dtype)


def _add_values(
    builder: Builder,
    model: BaseEstimator,
    outputs: str,
    prediction: PredictionNetwork,
    offset: str | None,
) -> None:
    node, count = builder.node, model.n_outputs_
    number: type = prediction.network.dtype.type
    if prediction.spreads is not None and prediction.centers is not None:
        scaled = node("Mul", builder.cast(outputs, np.float64), prediction.spreads)
        values = node("Add", scaled, prediction.centers)
        if prediction.lows is not None and prediction.highs is not None:
            values = node("Min", node("Max", values, prediction.lows), prediction.highs)
        if offset and model.ensembles_[0].target.family.power:
            values = node("Mul", values, node("Exp", offset))
        elif offset:
            values = node("Add", values, offset)
        return builder.output("prediction", values, np.float64, count)
    builder.output("prediction", builder.columns(outputs, 0, count), number, count)
    if model.loss == "gaussian":
        log_variances = builder.columns(outputs, count, 2 * count)
        builder.output("std", node("Exp", node("Mul", log_variances, number(0.5))), number, count)
