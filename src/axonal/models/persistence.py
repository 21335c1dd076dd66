"""`save` and `load`. `docs/model-files.md` describes the format."""

from collections.abc import Iterable
from typing import Any

from sklearn.utils.validation import check_is_fitted

from axonal.data import columns
from axonal.data.encoding import Encoding
from axonal.data.spelling import Spelling
from axonal.formulas import updates
from axonal.models import mlp, network, table_layers, tabular_classifier, tabular_regressor
from axonal.nn import layers
from axonal.nn.network import Network
from axonal.store.atomic import PathLike
from axonal.store.codec import Decoder, Encoder, MissingCustomError
from axonal.store.file import read_file, write_file
from axonal.training.trainer import Optimizer

_ESTIMATORS = (
    mlp.MLPClassifier,
    mlp.MLPRegressor,
    network.NetworkClassifier,
    network.NetworkRegressor,
    tabular_classifier.TabularClassifier,
    tabular_regressor.TabularRegressor,
)
# The names of these classes, and of their fields, are part of the file format.
_CLASSES: tuple[type, ...] = (
    *_ESTIMATORS,
    *(layers.Activation, layers.Add, layers.Concatenate, layers.Dense, layers.Dropout),
    *(table_layers.Average, table_layers.Blend, table_layers.Linear, table_layers.TableInput),
    *(columns.Category, columns.Ignored, columns.Quantity, columns.Scale, Encoding, Spelling),
    *(Network, Optimizer, updates.Adam, updates.SGD),
)


def save(model: Any, path: PathLike) -> None:
    """Writes a fitted estimator. If that fails, a file already at `path` stays as it was."""
    if not isinstance(model, _ESTIMATORS):
        raise TypeError(f"Only Axonal's estimators can be saved, not {type(model).__name__}.")
    check_is_fitted(model)
    encoder = Encoder(_CLASSES)
    write_file(path, encoder.encode(model), encoder.tensors)


def load(path: PathLike, custom: Iterable[Any] = ()) -> Any:
    """Reads an estimator. It imports nothing, and runs no code from the file.

    `custom` lists your own layer classes and activation functions that the model uses.
    """
    document, tensors = read_file(path)
    decoder = Decoder(_CLASSES, custom, tensors)
    try:
        model = decoder.decode(document)
        check_is_fitted(model)
    except MissingCustomError:
        raise
    except Exception as error:
        raise ValueError(f"{path} does not describe a valid model: {error}") from error
    return model
