"""Reads the estimators of format version 1, which held their attributes as they then were."""

import inspect
from typing import Any

from axonal.models.base.estimator import Estimator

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


def from_version_1(kind: Any, attributes: dict[str, Any]) -> Any:
    """Parameters that have been added since then take their defaults."""
    if not issubclass(kind, Estimator):
        model = kind.__new__(kind)
        model.__setstate__(attributes)
        return model
    names = inspect.signature(kind).parameters
    state = {_RENAMED.get(name, name): v for name, v in attributes.items() if name not in names}
    model = kind(**{name: value for name, value in attributes.items() if name in names})
    return model.set_state({name: value for name, value in state.items() if name})
