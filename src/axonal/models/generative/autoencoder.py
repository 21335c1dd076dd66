"""The autoencoder: an MLP that learns to give back its input, through a narrow code."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if

from axonal.engine.buffers import Array
from axonal.formulas.losses import BINARY_CROSS_ENTROPY, SQUARED, Loss
from axonal.formulas.noise import normal_quantile
from axonal.models.base.backpropagation.dense import DenseLayers, LayerSizes
from axonal.models.base.backpropagation.estimator import Backpropagation, is_stochastic
from axonal.models.base.backpropagation.solvers import new_learner
from axonal.models.base.estimator import FloatTransformer, estimator
from axonal.models.base.fitted_network import FittedNetwork
from axonal.models.base.parameters import (
    ActivationName,
    BelowOne,
    Count,
    CountOrZero,
    NotNegative,
    one_of,
)
from axonal.models.base.training import EpochControls, Fit
from axonal.models.generative.unsupervised import check_unit_range, checked_units
from axonal.nn import ops
from axonal.nn.layers import Activation, Dense, Dropout, Layer, apply
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.training.callbacks import AfterEpoch
from axonal.training.loop import Loop
from axonal.training.rows import Examples, Matrix, as_feed

_LOSSES = {"squared_error": SQUARED, "log_loss": BINARY_CROSS_ENTROPY}


@dataclass(frozen=True, eq=False)
class _NormalNoise(Layer):
    deviation: float

    def forward(self, x: Tensor) -> Tensor:
        if not (x.training and self.deviation):
            return x
        normal = Tensor(x.graph, x.graph.map(normal_quantile, ops.uniform(x).buffer))
        return x + normal * self.deviation


class _Reconstruction(NamedTuple):
    """The targets of an autoencoder: its inputs."""

    outputs: int
    loss: Loss
    link: str

    def encode(self, y: Matrix, weights: Array | None) -> tuple[Array, Array | None]:
        if self.loss.link != self.link:
            raise ValueError("Training cannot go on with another loss: fit from the start.")
        if self.loss is BINARY_CROSS_ENTROPY:
            check_unit_range(y, "loss='log_loss'", "use loss='squared_error'")
        return y, weights

    def head(self, output: Tensor) -> Tensor:
        return Activation(self.link).forward(output)

    def score(self, predictions: Array, examples: Examples) -> float:
        options = {"sample_weight": examples.row_weights, "multioutput": "variance_weighted"}
        return float(r2_score(examples.targets, predictions, **options))


@estimator
class Autoencoder(FloatTransformer, DenseLayers, Backpropagation):
    """Encodes through `hidden_layer_sizes` to `n_components` units, and decodes in mirror image.

    Parameters
    ----------
    n_components
        The number of units in the code.
    code_activation
        The activation of the code's units.
    loss
        "log_loss" gives logistic outputs, for values from 0 to 1.
    input_noise
        The standard deviation of normal noise that training adds to the inputs. This, or
        `input_dropout`, makes it a denoising autoencoder.
    pretrain_iter
        The epochs in which each layer and its mirror first learn alone, from the outside in.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from axonal import Autoencoder
    >>> X = load_digits().data / 16
    >>> coder = Autoencoder(8, (32,), tol=0.01, random_state=0).fit(X)
    >>> coder.transform(X).shape
    (1797, 8)
    >>> bool(coder.reconstruction_error(1 - X).min() > coder.reconstruction_error(X).max())
    True
    """

    n_components: Count = 30
    hidden_layer_sizes: LayerSizes = (256,)
    _: KW_ONLY
    activation: ActivationName = "relu"
    code_activation: ActivationName = "identity"
    loss: Annotated[str, one_of(_LOSSES)] = "squared_error"
    dropout: BelowOne = 0.0
    input_dropout: BelowOne = 0.0
    input_noise: NotNegative = 0.0
    pretrain_iter: CountOrZero = 0

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
    ) -> Self:
        """Trains from new weights or, with `warm_start`, from the present ones."""
        return super().fit(X, X, sample_weight, X_val=X_val, y_val=X_val)

    @available_if(is_stochastic)
    def partial_fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One epoch on these rows. Any pre-training uses the rows of the first call."""
        return self._partial_fit(X, X, sample_weight)

    def transform(self, X: ArrayLike) -> Array:
        """Each row's code.

        Returns
        -------
        ndarray of shape (rows, n_components)
        """
        return self._run(self._encoded, self._rows(X))

    def inverse_transform(self, X: ArrayLike) -> Array:
        """What each code stands for.

        Parameters
        ----------
        X : array-like of shape (rows, n_components)
            The codes.

        Returns
        -------
        ndarray of shape (rows, features)
        """
        self._current()
        return self._run(self._decoded, checked_units(X, self._n_features_out, "units of the code"))

    def reconstruct(self, X: ArrayLike) -> Array:
        """`inverse_transform(transform(X))` in one pass.

        Returns
        -------
        ndarray of shape (rows, features)
        """
        return self._run(self._reconstructed, self._rows(X))

    def reconstruction_error(self, X: ArrayLike) -> Array:
        """The anomaly score: each row's mean squared difference from its reconstruction.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._run(self._errors, self._rows(X))[:, 0]

    def score_samples(self, X: ArrayLike) -> Array:
        """Minus `reconstruction_error`. As in scikit-learn, lower is more abnormal.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return -self.reconstruction_error(X)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean of `score_samples`.

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean(dtype=float))

    @property
    def _n_features_out(self) -> int:
        return len(self.intercepts_[len(self.intercepts_) // 2 - 1])

    def _hidden_sizes(self) -> list[int]:
        sizes = super()._hidden_sizes()
        return [*sizes, self.n_components, *sizes[::-1]]

    def _stack(self, sizes: Sequence[int]) -> list[Any]:
        """The corruption, then a list for each dense layer and what follows it."""
        blocks: list[list[Layer]] = [
            [Dense(size), Activation(self.activation), Dropout(self.dropout)] for size in sizes
        ]
        blocks[len(sizes) // 2 - 1][1:] = [Activation(self.code_activation)]
        del blocks[-1][1:]
        return [[Dropout(self.input_dropout), _NormalNoise(self.input_noise)], *blocks]

    def _design(self) -> object:
        return super()._design(), self.code_activation, self.input_dropout, self.input_noise

    def _encoded(self, x: Tensor) -> Tensor:
        return apply(self._runtime.network.layers[: 1 + len(self.coefs_) // 2], x)

    def _decoded(self, code: Tensor) -> Tensor:
        layers = self._runtime.network.layers[1 + len(self.coefs_) // 2 :]
        return self._targets().head(apply(layers, code))

    def _reconstructed(self, x: Tensor) -> Tensor:
        return self._decoded(self._encoded(x))

    def _errors(self, x: Tensor) -> Tensor:
        difference = self._reconstructed(x) - x
        return ops.row_sum(difference * difference) * (1 / x.width)

    def _run(self, function: Callable[[Tensor], Tensor], inputs: Array) -> Array:
        return self._runtime.part(function, inputs.shape[1], self._backend())(inputs, self.n_jobs)

    def _rows(self, X: ArrayLike) -> Array:
        return _dense(self._checked_inputs(X, self._current().network.inputs))

    def _learn_targets(self, y: ArrayLike, classes: ArrayLike | None) -> Matrix:
        self.n_outputs_, self.out_activation_ = self.n_features_in_, _LOSSES[self.loss].link
        return y

    def _targets(self) -> _Reconstruction:
        return _Reconstruction(self.n_outputs_, _LOSSES[self.loss], self.out_activation_)

    def _examples(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, network: Network
    ) -> Examples:
        rows = as_feed(_dense(X), network.dtype)  # One copy, if any, serves as both.
        return super()._examples(rows, rows, sample_weight, network)

    def _pretrain(self, fit: Fit, examples: Examples) -> None:
        objective, depths = self._objective(examples.inputs.dtype), len(self.coefs_) // 2
        for depth in range(depths if self.pretrain_iter else 0):
            codes = self._pretrain_pair(fit, depth, objective, examples, 1 / (depths - depth + 1))
            examples, objective = Examples(codes, codes, examples.weights), Objective(SQUARED)

    def _pretrain_pair(
        self, fit: Fit, depth: int, objective: Objective, examples: Examples, time_share: float
    ) -> Array:
        """Trains the layer at that depth together with its mirror, and gives its outputs."""
        corruption, *blocks = self._stack([*self._hidden_sizes(), self.n_outputs_])
        weights = [part[n] for n in (depth, ~depth) for part in (self.coefs_, self.intercepts_)]
        layers, rows = [corruption, blocks[depth], blocks[~depth][:2]], examples.inputs
        pair = Network(layers, rows.shape[1], rows.dtype, weights)

        def report(loop: Loop) -> None:
            if self.verbose:
                print(f"Layer {depth + 1}, iteration {loop.epoch}, loss = {loop.loss:.8f}")

        def encoded(x: Tensor) -> Tensor:
            return apply(blocks[depth], x)

        optimizer, stage = self._new_optimizer(pair), EpochControls()
        learner = new_learner(self, pair, optimizer, objective, examples, fit.random)
        fit.train(
            learner, self.pretrain_iter, AfterEpoch(report), stage=stage, time_share=time_share
        )
        for whole, learned in zip(weights, pair.weights, strict=True):
            whole[...] = learned
        return FittedNetwork(pair).part(encoded, pair.inputs, self._backend())(rows, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _dense(X: Matrix) -> Array:
    """scikit-learn's check has the error for a sparse matrix."""
    return X if isinstance(X, np.ndarray) else check_array(X, input_name="X")
