"""Neural networks for tables, photos and sequences, behind scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0.dev0"

if TYPE_CHECKING:
    from axonal import nn as nn
    from axonal import plots as plots
    from axonal import theory as theory
    from axonal.data.files.tables import read_table as read_table
    from axonal.export.onnx_file import to_onnx as to_onnx
    from axonal.models.base.imagenet import imagenet_names as imagenet_names
    from axonal.models.base.persistence import load as load
    from axonal.models.base.persistence import save as save
    from axonal.models.generative.autoencoder import Autoencoder as Autoencoder
    from axonal.models.generative.belief import DeepBeliefNetwork as DeepBeliefNetwork
    from axonal.models.generative.boltzmann import BoltzmannMachine as BoltzmannMachine
    from axonal.models.generative.rbm import RBM as RBM
    from axonal.models.images.estimators import ImageClassifier as ImageClassifier
    from axonal.models.images.estimators import ImageRegressor as ImageRegressor
    from axonal.models.linear.adaline import Adaline as Adaline
    from axonal.models.linear.hebbian import HebbianNetwork as HebbianNetwork
    from axonal.models.linear.logistic import LogisticNetwork as LogisticNetwork
    from axonal.models.linear.perceptron import Perceptron as Perceptron
    from axonal.models.memories.art import ART1 as ART1
    from axonal.models.memories.art import FuzzyART as FuzzyART
    from axonal.models.memories.hopfield import HopfieldNetwork as HopfieldNetwork
    from axonal.models.memories.som import SelfOrganizingMap as SelfOrganizingMap
    from axonal.models.mlp.estimators import MLPClassifier as MLPClassifier
    from axonal.models.mlp.estimators import MLPRegressor as MLPRegressor
    from axonal.models.mlp.network import NetworkClassifier as NetworkClassifier
    from axonal.models.mlp.network import NetworkRegressor as NetworkRegressor
    from axonal.models.sequences.estimators import SequenceClassifier as SequenceClassifier
    from axonal.models.sequences.estimators import SequenceRegressor as SequenceRegressor
    from axonal.models.tabular.classifier import TabularClassifier as TabularClassifier
    from axonal.models.tabular.prediction.ranges import OutOfRangeWarning as OutOfRangeWarning
    from axonal.models.tabular.regressor import TabularRegressor as TabularRegressor
    from axonal.theory.backpropagation import trace as trace
    from axonal.theory.fooling import fool as fool
    from axonal.theory.gradient_check import check_gradients as check_gradients
    from axonal.training.loop import DivergenceError as DivergenceError

# Loaded on first use, so that the command line starts without Numba and scikit-learn.
_HOMES = {
    "ART1": "models.memories.art",
    "Adaline": "models.linear.adaline",
    "Autoencoder": "models.generative.autoencoder",
    "BoltzmannMachine": "models.generative.boltzmann",
    "DeepBeliefNetwork": "models.generative.belief",
    "DivergenceError": "training.loop",
    "FuzzyART": "models.memories.art",
    "HebbianNetwork": "models.linear.hebbian",
    "HopfieldNetwork": "models.memories.hopfield",
    "ImageClassifier": "models.images.estimators",
    "ImageRegressor": "models.images.estimators",
    "LogisticNetwork": "models.linear.logistic",
    "MLPClassifier": "models.mlp.estimators",
    "MLPRegressor": "models.mlp.estimators",
    "NetworkClassifier": "models.mlp.network",
    "NetworkRegressor": "models.mlp.network",
    "OutOfRangeWarning": "models.tabular.prediction.ranges",
    "Perceptron": "models.linear.perceptron",
    "RBM": "models.generative.rbm",
    "SelfOrganizingMap": "models.memories.som",
    "SequenceClassifier": "models.sequences.estimators",
    "SequenceRegressor": "models.sequences.estimators",
    "TabularClassifier": "models.tabular.classifier",
    "TabularRegressor": "models.tabular.regressor",
    "check_gradients": "theory.gradient_check",
    "fool": "theory.fooling",
    "imagenet_names": "models.base.imagenet",
    "load": "models.base.persistence",
    "read_table": "data.files.tables",
    "save": "models.base.persistence",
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
