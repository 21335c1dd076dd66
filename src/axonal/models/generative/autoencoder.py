"""The autoencoder: an MLP that learns to give back its input, through a narrow code."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.metrics import r2_score
from sklearn.utils import check_array
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from axonal.engine.buffers import Array
from axonal.formulas.losses import BINARY_CROSS_ENTROPY, SQUARED
from axonal.formulas.normal import normal_quantile
from axonal.formulas.schedules import SCHEDULES
from axonal.models.base.fitted import Runtime
from axonal.models.base.settings import BELOW_ONE, COUNT, NOT_NEGATIVE, TrainingSettings, estimator
from axonal.models.base.tasks import _is_stochastic
from axonal.models.generative.unsupervised import (
    check_unit_range,
    checked_units,
    part_predictor,
)
from axonal.models.mlp.estimators import _CONSTRAINTS, _Perceptron
from axonal.nn import ops
from axonal.nn.layers import Activation, Dense, Dropout, Layer, apply
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.training.backend import thread_count
from axonal.training.loop import epochs
from axonal.training.predictor import Predictor
from axonal.training.rows import Examples, as_feed

_LOSSES = {"squared_error": SQUARED, "log_loss": BINARY_CROSS_ENTROPY}


@dataclass(frozen=True, eq=False)
class _NormalNoise(Layer):
    deviation: float

    def forward(self, x: Tensor) -> Tensor:
        if not (x.training and self.deviation):
            return x
        normal = Tensor(x.graph, x.graph.map(normal_quantile, ops.uniform(x).buffer))
        return x + normal * self.deviation


@estimator
class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Perceptron):
    """Encodes through `hidden_layer_sizes` to `n_components` units, and decodes in mirror image.

    `loss="log_loss"` gives logistic outputs, for values from 0 to 1. `input_dropout` and
    `input_noise`, a standard deviation, make it a denoising autoencoder. With `pretrain_iter`, each
    layer and its mirror first learn alone for that many epochs, on the output of the layer below.
    The other parameters are those of `MLPRegressor`.
    """

    n_components: int = 30
    hidden_layer_sizes: Any = (256,)
    _: KW_ONLY
    activation: Any = "relu"
    code_activation: Any = "identity"
    loss: str = "squared_error"
    dropout: float = 0.0
    input_dropout: float = 0.0
    input_noise: float = 0.0
    pretrain_iter: int = 0

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TrainingSettings._parameter_constraints,
        **_CONSTRAINTS,
        "n_components": [COUNT],
        "code_activation": _CONSTRAINTS["activation"],
        "loss": [StrOptions(set(_LOSSES))],
        "input_dropout": [BELOW_ONE],
        "input_noise": [NOT_NEGATIVE],
        "pretrain_iter": [Interval(Integral, 0, None, closed="left")],
    }

    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, sample_weight: Any = None, *, X_val: Any = None
    ) -> Self:
        """`y` is ignored. `X_val` is scored after each epoch, as in `MLPRegressor`."""
        return super().fit(X, X, sample_weight, X_val=X_val, y_val=X_val)

    @available_if(_is_stochastic)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """One epoch on these rows. Any pre-training uses the rows of the first call."""
        return self._partial_fit(X, X, sample_weight)

    def transform(self, X: Any) -> Array:
        """Each row's code."""
        return self._run("_encoded", self._rows(X))

    def inverse_transform(self, X: Any) -> Array:
        """What each code stands for."""
        self._current()
        return self._run("_decoded", checked_units(X, self._n_features_out, "units of the code"))

    def reconstruct(self, X: Any) -> Array:
        """`inverse_transform(transform(X))` in one pass."""
        return self._run("_reconstructed", self._rows(X))

    def reconstruction_error(self, X: Any) -> Array:
        """The anomaly score: each row's mean squared difference from its reconstruction."""
        return self._run("_errors", self._rows(X))[:, 0]

    def score_samples(self, X: Any) -> Array:
        """Minus `reconstruction_error`. As in scikit-learn, lower is more abnormal."""
        return -self.reconstruction_error(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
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

    def _design(self) -> tuple[Any, ...]:
        return *super()._design(), self.code_activation, self.input_dropout, self.input_noise

    def _head(self, output: Tensor) -> Tensor:
        return Activation(self.out_activation_).forward(output)

    def _encoded(self, x: Tensor) -> Tensor:
        return apply(self._runtime.network.layers[: 1 + len(self.coefs_) // 2], x)

    def _decoded(self, code: Tensor) -> Tensor:
        return self._head(apply(self._runtime.network.layers[1 + len(self.coefs_) // 2 :], code))

    def _reconstructed(self, x: Tensor) -> Tensor:
        return self._decoded(self._encoded(x))

    def _errors(self, x: Tensor) -> Tensor:
        difference = self._reconstructed(x) - x
        return ops.row_sum(difference * difference) * (1 / x.width)

    def _run(self, method: str, inputs: Array) -> Array:
        predictors: dict[Any, Predictor] = self._runtime.predictors
        if method not in predictors:
            predictors[method] = part_predictor(
                self._runtime.network, inputs.shape[1], getattr(self, method), self._backend()
            )
        return predictors[method](inputs, self.n_jobs)

    def _rows(self, X: Any) -> Array:
        X = self._checked_inputs(X, self._current().network.inputs)
        return X if isinstance(X, np.ndarray) else self._checked_targets(X)

    def _checked_targets(self, y: Any) -> Any:
        return check_array(y, ensure_all_finite=False, input_name="X")

    def _learn_targets(self, y: Any, classes: Any = None) -> None:
        self.n_outputs_, self.out_activation_ = y.shape[1], _LOSSES[self.loss].link

    def _check_continuation(self, y: Any, whole: bool) -> None:
        super()._check_continuation(y, whole)
        if _LOSSES[self.loss].link != self.out_activation_:
            raise ValueError("Training cannot go on with another loss: fit from the start.")

    def _encode(self, y: Any, sample_weight: Array | None) -> tuple[Array, Array | None]:
        if self.loss == "log_loss":
            check_unit_range(y, "loss='log_loss'", "use loss='squared_error'")
        return y, sample_weight

    def _examples(self, X: Any, y: Any, sample_weight: Any, dtype: Any = None) -> Examples:
        X = as_feed(X, dtype or self._runtime.network.dtype)  # One copy, if any, serves as both.
        return super()._examples(X, X, sample_weight, dtype)

    def _objective(self, dtype: np.dtype[Any]) -> Objective:
        return Objective(_LOSSES[self.loss])

    def _validation_score(self, outputs: Array, examples: Examples) -> float:
        weights = None if examples.weights is None else examples.weights[:, 0]
        return float(
            r2_score(
                examples.targets, outputs, sample_weight=weights, multioutput="variance_weighted"
            )
        )

    def _start(
        self, X: Any, y: Any, sample_weight: Any, random: np.random.RandomState, classes: Any = None
    ) -> tuple[Runtime, Examples]:
        runtime, examples = super()._start(X, y, sample_weight, random)
        if self.pretrain_iter:
            self._pretrain(runtime.network, examples, random)
        return runtime, examples

    def _pretrain(self, network: Network, rows: Examples, random: np.random.RandomState) -> None:
        corruption, *blocks = self._stack([*self._hidden_sizes(), network.outputs])
        count, stage = len(rows.inputs), clone(self)
        for depth in range(len(blocks) // 2):
            weights = [part[n] for n in (depth, ~depth) for part in (self.coefs_, self.intercepts_)]
            layers = [corruption, blocks[depth], blocks[~depth][:2]]
            pair = Network(layers, rows.inputs.shape[1], network.dtype, weights)
            stage._start_optimizer(pair)
            losses = epochs(
                stage._trainer(Runtime(pair, ()), rows, count),
                rows,
                self.pretrain_iter,
                shuffler=random if self.shuffle else None,
                schedule=SCHEDULES.get(self.learning_rate),
                threads=thread_count(self.n_jobs, count * pair.size),
            )
            for epoch, loss in enumerate(losses, 1):
                if self.verbose:
                    print(f"Layer {depth + 1}, iteration {epoch}, loss = {loss:.8f}")
            for whole, learned in zip(weights, pair.weights, strict=True):
                whole[...] = learned
            encode = partial(apply, blocks[depth])
            codes = part_predictor(pair, pair.inputs, encode, self._backend())(
                rows.inputs, self.n_jobs
            )
            rows, stage.loss = Examples(codes, codes, rows.weights), "squared_error"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
