"""The mixin that shows what a network's hidden layers make of the input."""

from numbers import Integral

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from axonal.engine.buffers import Array
from axonal.models.base.estimator import estimator
from axonal.training.predictor import Predictor
from axonal.training.rows import MatrixLike


@estimator
class HiddenActivations(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """For a `Backpropagation`, whose `_hidden_ends` says how many layers make each activation."""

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
        return predictor(self._checked_inputs(X, predictor.network.inputs), self.n_jobs)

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
