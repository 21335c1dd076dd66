"""Fast perceptrons and multilayer perceptrons, behind scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0.dev0"

if TYPE_CHECKING:
    from axonal import nn as nn
    from axonal.models.mlp import MLPClassifier as MLPClassifier
    from axonal.models.mlp import MLPRegressor as MLPRegressor
    from axonal.models.network import NetworkClassifier as NetworkClassifier
    from axonal.models.network import NetworkRegressor as NetworkRegressor
    from axonal.training.loop import DivergenceError as DivergenceError

# Loaded on first use, so that the command line starts without Numba and scikit-learn.
_HOMES = {
    "DivergenceError": "training.loop",
    "MLPClassifier": "models.mlp",
    "MLPRegressor": "models.mlp",
    "NetworkClassifier": "models.network",
    "NetworkRegressor": "models.network",
}

__all__ = ["nn", *_HOMES]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name == "nn":
        return import_module("axonal.nn")
    if name not in _HOMES:
        raise AttributeError(f"module 'axonal' has no attribute {name!r}")
    return getattr(import_module(f"axonal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
