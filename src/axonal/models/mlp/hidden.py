"""The mixin that shows what a network's hidden layers make of the input."""

from numbers import Integral

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from axonal.engine.buffers import Array
from axonal.models.base.estimator import OUTPUT_CONFIG, estimator
from axonal.training.predictor import Predictor
from axonal.training.rows import MatrixLike


class _LayerOutput(TransformerMixin):
    """Gives one layer's activations the container that `set_output` chose, and their own names.

    scikit-learn would name them by `get_feature_names_out`, which describes the last layer.
    """

    def __init__(self, model: TransformerMixin, activations: Array) -> None:
        self._prefix, self._activations = type(model).__name__.lower(), activations
        setattr(self, OUTPUT_CONFIG, getattr(model, OUTPUT_CONFIG, {}))

    def transform(self, X: MatrixLike) -> Array:
        """`X` lends its index to a data frame."""
        return self._activations

    def get_feature_names_out(self) -> list[str]:
        return [f"{self._prefix}{unit}" for unit in range(self._activations.shape[1])]


@estimator
class HiddenActivations(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """A mixin for a `Backpropagation`, whose `_hidden_ends` says where each hidden layer ends."""

    def transform(self, X: MatrixLike, layer: int = -1) -> Array:
        """The activations of a hidden layer, as in prediction.

        Parameters
        ----------
        layer : int
            An index into `layers` or, for an MLP, into `hidden_layer_sizes`. The default is the
            last of them.

        Returns
        -------
        ndarray of shape (rows, units)
            Images and sequences come flattened, as from `Flatten`.
        """
        predictor = self._hidden_predictor(layer)
        activations = predictor(self._checked_inputs(X, predictor.network.inputs), self.n_jobs)
        return _LayerOutput(self, activations).transform(X)

    @property
    def _n_features_out(self) -> int:
        return self._hidden_predictor(-1).width

    def _hidden_predictor(self, layer: int) -> Predictor:
        runtime, ends = self._current(), self._hidden_ends()
        if not (isinstance(layer, Integral) and -len(ends) <= layer < len(ends)):
            raise ValueError(f"layer={layer!r} is no index into the {len(ends)} hidden layers.")
        network, end = runtime.network, ends[layer]

        def make() -> Predictor:
            front = network.with_arrays(network.weights)
            front.layers = network.layers[:end]
            return Predictor(front, lambda hidden: hidden, self._backend())

        return runtime.predictor(("hidden", end, self.device), make)
