"""Fast perceptrons and multilayer perceptrons, behind scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0.dev0"

if TYPE_CHECKING:
    from axonal import nn as nn
    from axonal import plots as plots
    from axonal import theory as theory
    from axonal.data.reading import read_table as read_table
    from axonal.export.onnx_file import to_onnx as to_onnx
    from axonal.models.adaline import Adaline as Adaline
    from axonal.models.art import ART1 as ART1
    from axonal.models.art import FuzzyART as FuzzyART
    from axonal.models.autoencoder import Autoencoder as Autoencoder
    from axonal.models.belief import DeepBeliefNetwork as DeepBeliefNetwork
    from axonal.models.boltzmann import BoltzmannMachine as BoltzmannMachine
    from axonal.models.hebbian import HebbianNetwork as HebbianNetwork
    from axonal.models.hopfield import HopfieldNetwork as HopfieldNetwork
    from axonal.models.images import ImageClassifier as ImageClassifier
    from axonal.models.images import ImageRegressor as ImageRegressor
    from axonal.models.logistic import LogisticNetwork as LogisticNetwork
    from axonal.models.mlp import MLPClassifier as MLPClassifier
    from axonal.models.mlp import MLPRegressor as MLPRegressor
    from axonal.models.network import NetworkClassifier as NetworkClassifier
    from axonal.models.network import NetworkRegressor as NetworkRegressor
    from axonal.models.perceptron import Perceptron as Perceptron
    from axonal.models.persistence import load as load
    from axonal.models.persistence import save as save
    from axonal.models.rbm import RBM as RBM
    from axonal.models.sequences import SequenceClassifier as SequenceClassifier
    from axonal.models.sequences import SequenceRegressor as SequenceRegressor
    from axonal.models.som import SelfOrganizingMap as SelfOrganizingMap
    from axonal.models.tabular_classifier import TabularClassifier as TabularClassifier
    from axonal.models.tabular_regressor import TabularRegressor as TabularRegressor
    from axonal.theory.backpropagation import trace as trace
    from axonal.theory.fooling import fool as fool
    from axonal.theory.gradient_check import check_gradients as check_gradients
    from axonal.training.loop import DivergenceError as DivergenceError

# Loaded on first use, so that the command line starts without Numba and scikit-learn.
_HOMES = {
    "ART1": "models.art",
    "Adaline": "models.adaline",
    "Autoencoder": "models.autoencoder",
    "BoltzmannMachine": "models.boltzmann",
    "DeepBeliefNetwork": "models.belief",
    "DivergenceError": "training.loop",
    "FuzzyART": "models.art",
    "HebbianNetwork": "models.hebbian",
    "HopfieldNetwork": "models.hopfield",
    "ImageClassifier": "models.images",
    "ImageRegressor": "models.images",
    "LogisticNetwork": "models.logistic",
    "MLPClassifier": "models.mlp",
    "MLPRegressor": "models.mlp",
    "NetworkClassifier": "models.network",
    "NetworkRegressor": "models.network",
    "Perceptron": "models.perceptron",
    "RBM": "models.rbm",
    "SelfOrganizingMap": "models.som",
    "SequenceClassifier": "models.sequences",
    "SequenceRegressor": "models.sequences",
    "TabularClassifier": "models.tabular_classifier",
    "TabularRegressor": "models.tabular_regressor",
    "check_gradients": "theory.gradient_check",
    "fool": "theory.fooling",
    "load": "models.persistence",
    "read_table": "data.reading",
    "save": "models.persistence",
    "to_onnx": "export.onnx_file",
    "trace": "theory.backpropagation",
}
_FOLDERS = ("nn", "plots", "theory")

__all__ = [*_FOLDERS, *(name for name in _HOMES if name != "to_onnx")]  # It needs an extra.


def __getattr__(name: str) -> Any:
    if name in _FOLDERS:
        return import_module(f"axonal.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'axonal' has no attribute {name!r}")
    return getattr(import_module(f"axonal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
