"""Fast perceptrons and multilayer perceptrons, behind scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0.dev0"

if TYPE_CHECKING:
    from axonal import nn as nn
    from axonal.data.reading import read_table as read_table
    from axonal.export.onnx_file import to_onnx as to_onnx
    from axonal.models.mlp import MLPClassifier as MLPClassifier
    from axonal.models.mlp import MLPRegressor as MLPRegressor
    from axonal.models.network import NetworkClassifier as NetworkClassifier
    from axonal.models.network import NetworkRegressor as NetworkRegressor
    from axonal.models.persistence import load as load
    from axonal.models.persistence import save as save
    from axonal.models.tabular_classifier import TabularClassifier as TabularClassifier
    from axonal.models.tabular_regressor import TabularRegressor as TabularRegressor
    from axonal.training.loop import DivergenceError as DivergenceError

# Loaded on first use, so that the command line starts without Numba and scikit-learn.
_HOMES = {
    "DivergenceError": "training.loop",
    "MLPClassifier": "models.mlp",
    "MLPRegressor": "models.mlp",
    "NetworkClassifier": "models.network",
    "NetworkRegressor": "models.network",
    "TabularClassifier": "models.tabular_classifier",
    "TabularRegressor": "models.tabular_regressor",
    "load": "models.persistence",
    "read_table": "data.reading",
    "save": "models.persistence",
    "to_onnx": "export.onnx_file",
}

__all__ = ["nn", *(name for name in _HOMES if name != "to_onnx")]  # It needs an extra.


def __getattr__(name: str) -> Any:
    if name == "nn":
        return import_module("axonal.nn")
    if name not in _HOMES:
        raise AttributeError(f"module 'axonal' has no attribute {name!r}")
    return getattr(import_module(f"axonal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
