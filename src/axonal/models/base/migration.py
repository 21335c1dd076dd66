"""Reads format version 1, in which an estimator held its attributes as they then were."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias, cast

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import Category, Quantity
from axonal.data.origin import Origin
from axonal.data.schema.field import Field
from axonal.models.base import old_columns
from axonal.models.base.estimator import Estimator
from axonal.nn.network import Network

_Fields: TypeAlias = dict[str, Any]

# The state's name for each private attribute. None drops one.
_RENAMED: dict[str, str | None] = {
    "_averaged_rows": "averaged_rows_",
    "_centers": "target_centers_",
    "_curvature": "curvature_",
    "_energy": "total_square_",
    "_is_vector": "flat_targets_",
    "_longest": "longest_square_",
    "_multilabel": "multilabel_",
    "_no_improvement_count": "stalled_epochs_",
    "_one_output": None,
    "_optimizer": "optimizer_",
    "_running": "running_weights_",
    "_seed": "order_seed_",
    "_share_done": "share_done_",
    "_sizes": "sizes_",
    "_sklearn_output_config": "set_output",
    "_slowdown": "slowdown_",
    "_sparse_labels": "sparse_labels_",
    "_spreads": "target_spreads_",
    "_trained_on_bytes": "trained_on_bytes_",
    "_weight_seen": "weight_seen_",
}


def built(saved_class: Callable[[str], type], kind: Any, fields: _Fields) -> object:
    """Builds an object from a file's fields, of any version.

    `saved_class` finds a class by name.
    """
    if kind is old_columns.Spelling:
        return old_columns.field_of_spelling(**fields)
    if kind in (Quantity, Category) and "field" not in fields:
        return old_columns.quantity(fields) if kind is Quantity else old_columns.category(fields)
    if kind.__name__ == "LinearFeatures":
        return kind(**fields).layer()
    if kind is Network and type(first := next(iter(fields["layers"]), None)).__name__ == "Trend":
        fields["layers"] = [cast(Any, first).layer(fields["inputs"])]
    if kind.__name__ == "FittedEnsemble" and "residuals" in fields:
        parts = [fields.pop(name) for name in ("residuals", "spread", "drift")]
        fields["distribution"] = saved_class("BinnedDistribution")(*parts) if parts[0] else None
    if kind.__name__ == "ClassTarget" and "factors" in fields:
        fields["class_weight"] = fields.pop("factors")
    if not issubclass(kind, Estimator):
        return kind(**fields)
    # Parameters that have been added since then take their defaults.
    names = inspect.signature(kind).parameters
    model = kind(**{name: value for name, value in fields.items() if name in names})
    if "encoding_" in fields:
        return _tabular(saved_class, model, fields)
    state = {_RENAMED.get(name, name): v for name, v in fields.items() if name not in names}
    if "image_shape_" in state:  # It cut the photos of every pretrained network.
        source = None if model.pretrained in (None, "none", "auto") else str(model.pretrained)
        targets = ["class"] if "classes_" in state else []
        state = {"target_names_": targets, "pretrained_": source, "crops_": bool(source)} | state
    return model.set_state({name: value for name, value in state.items() if name})


def _tabular(saved_class: Callable[[str], type], model: Any, fields: _Fields) -> object:
    if "estimators_" in fields:
        ensembles = [each.ensembles_[0] for each in fields["estimators_"]]
    else:
        ensembles = [_ensemble(saved_class, model, fields)]
    encoding, origin = fields["encoding_"], fields.get("origin_")
    if origin is None:
        return model.adopt(encoding, ensembles)
    order = origin["spelling"].date_order
    columns = [
        replace(c, field=replace(c.field, date_order=order)) if isinstance(c, Quantity) else c
        for c in encoding.columns
    ]
    model.adopt(Encoding(columns, encoding.named), ensembles)
    field = Field() if "classes_" in fields else Field("number", percent=0)
    is_numbered = origin["names"] == [str(n) for n in range(1, len(origin["names"]) + 1)]
    model.origin_ = Origin(
        origin["names"], dict.fromkeys(origin["targets"], field), "", not is_numbered
    )
    return model


def _ensemble(saved_class: Callable[[str], Any], model: Any, fields: _Fields) -> object:
    network, distribution = fields["network_"], None
    if "classes_" in fields:
        target = saved_class("ClassTarget")(
            fields["classes_"], class_weight=fields.get("_class_factors")
        )
        weights, bias = [1 / fields["temperature_"]], [0.0] * network.outputs
        network = network.rearranged([saved_class("WeightedSum")([network.layers], weights, bias)])
    else:
        family = saved_class("Family")(model.loss, model.quantile)
        scale = {name: fields[f"_{name}"] for name in ("centers", "spreads", "lows", "highs")}
        target = saved_class("QuantityTarget")(family=family, flat=fields["_flat_targets"], **scale)
        errors = fields["_errors"] * fields["_spreads"]
        residuals = list(map(saved_class("Residuals").symmetric, errors.T))
        distribution = saved_class("BinnedDistribution")(residuals)
    return saved_class("FittedEnsemble")(network, target, fields["learning_curves_"], distribution)
