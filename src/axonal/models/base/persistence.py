"""`save` and `load`. `docs/model-files.md` describes the format."""

from collections.abc import Iterable
from functools import partial
from importlib import import_module
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from axonal.engine.buffers import Array
from axonal.formulas.activations import ActivationFunction
from axonal.models.base.migration import built
from axonal.nn.losses import Loss
from axonal.store.atomic import PathLike
from axonal.store.codec import Decoder, Encoder, MissingCustomError, is_listed
from axonal.store.file import read_file, write_file

# The names of these classes, and of their fields, are part of the file format.
_CLASSES = {
    "data.columns.specification": (
        *("Category", "Ignored", "NumberLevels", "Quantity", "Scale", "Text"),
    ),
    "data.columns.derived": ("Combination", "LevelStatistics"),
    "data.columns.ngrams": ("NGrams",),
    "data.columns.text": ("TextLayer",),
    "data.columns.encoding": ("Encoding",),
    "data.schema.field": ("Field",),
    "models.base.old_columns": ("Spelling",),
    "data.origin": ("Origin",),
    "formulas.updates": ("Adam", "SGD"),
    "models.linear.adaline": ("Adaline",),
    "models.memories.art": ("ART1", "FuzzyART"),
    "models.generative.autoencoder": ("Autoencoder",),
    "models.generative.belief": ("DeepBeliefNetwork",),
    "models.generative.boltzmann": ("BoltzmannMachine",),
    "models.linear.hebbian": ("HebbianNetwork",),
    "models.memories.hopfield": ("HopfieldNetwork",),
    "models.images.recipe": ("Whiten",),
    "models.images.estimators": ("ImageClassifier", "ImageRegressor"),
    "models.linear.logistic": ("LogisticNetwork",),
    "models.mlp.estimators": ("MLPClassifier", "MLPRegressor"),
    "models.mlp.network": ("NetworkClassifier", "NetworkRegressor"),
    "models.linear.perceptron": ("Perceptron",),
    "models.generative.rbm": ("RBM",),
    "models.sequences.estimators": ("SequenceClassifier", "SequenceRegressor"),
    "models.memories.som": ("SelfOrganizingMap",),
    "models.tabular.features.photos": ("PhotoLayer",),
    "models.tabular.networks.layers": (
        *("Average", "Blend", "Clip", "Curves", "Excess", "Indicators", "Interpolate"),
        *("Linear", "PooledSum", "Select", "SoftClip", "TableInput", "WeightedSum"),
    ),
    "models.base.families": ("Family",),
    "models.tabular.networks.monotone": ("Hide", "Monotone"),
    "models.tabular.prediction.distribution": ("Distribution", "Errors", "LaterErrors", "Warp"),
    "models.tabular.prediction.older_files": (
        "BinnedDistribution",
        "Drift",
        "LinearFeatures",
        "Residuals",
        "Trend",
    ),
    "models.tabular.targets.survival": ("Baseline", "Survival"),
    "models.tabular.prediction.ensemble": ("FittedEnsemble",),
    "models.tabular.targets.classes": ("ClassTarget",),
    "models.tabular.targets.quantities": ("QuantityTarget",),
    "models.tabular.classifier": ("TabularClassifier",),
    "models.tabular.regressor": ("TabularRegressor",),
    "nn.architectures": ("Residual",),
    "nn.augmentation": ("Cutout", "RandomAffine", "RandomFlip", "RandomShift", "Views"),
    "nn.convolution": (
        "AveragePool",
        "Conv",
        "Conv1D",
        "Flatten",
        "GlobalPool",
        "MaxPool",
        "Unflatten",
    ),
    "nn.embedding": ("Embedding",),
    "nn.layers": ("Activation", "Add", "Concatenate", "Dense", "Dropout"),
    "nn.network": ("Network",),
    "nn.normalization": ("BatchNorm", "LayerNorm", "Standardize"),
    "nn.recurrent": ("Elman", "GRU", "LSTM", "PaddedSteps"),
    "nn.splines": ("KolmogorovArnold",),
    "training.updating": ("Optimizer",),
}
_HOMES = {name: f"axonal.{module}" for module, names in _CLASSES.items() for name in names}


def _saved_class(name: str) -> type:
    return getattr(import_module(_HOMES[name]), name)


def save(model: BaseEstimator, path: PathLike) -> None:
    """Writes a fitted estimator. If that fails, a file already at `path` stays as it was.

    Parameters
    ----------
    model : estimator
        Any of Axonal's. Its `callback` and `checkpoint` are not saved.
    path : str or path
        The file to write.
    """
    if not (hasattr(model, "fit") and any(is_listed(c, _HOMES) for c in type(model).__mro__)):
        raise TypeError(f"Only Axonal's estimators can be saved, not {type(model).__name__}.")
    check_is_fitted(model)
    write_file(path, *encoded(model))


def encoded(value: object) -> tuple[object, dict[str, Array]]:
    """The document and the tensors of a file that holds this value."""
    encoder = Encoder(_HOMES)
    return encoder.encode(value), encoder.tensors


def load(path: PathLike, custom: Iterable[type | ActivationFunction | Loss] = ()) -> Any:
    """Reads an estimator. It imports only Axonal's own modules, and runs no code from the file.

    Parameters
    ----------
    path : str or path
        A file that `save` or the command line wrote, in this release or an earlier one.
    custom : iterable
        Your own layer classes, estimator classes, activations and losses that the model uses.

    Returns
    -------
    estimator
        It predicts and goes on learning as the saved one would.
    """
    document, tensors = read_file(path)
    decoder = Decoder(_HOMES, custom, tensors, partial(built, _saved_class))
    try:
        model = decoder.decode(document)
        check_is_fitted(model)
    except MissingCustomError:
        raise
    except Exception as error:
        raise ValueError(f"{path} does not describe a valid model: {error}") from error
    return model
