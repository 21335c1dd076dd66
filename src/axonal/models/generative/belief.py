"""The deep belief network: a stack of RBMs, trained in turn and then as one classifier."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from axonal.engine.buffers import Array
from axonal.models.base.fitted import Runtime
from axonal.models.base.settings import BELOW_ONE, COUNT, estimator
from axonal.models.base.tasks import Classification
from axonal.models.generative.rbm import RBM
from axonal.models.generative.unsupervised import check_unit_range
from axonal.models.mlp.estimators import _Perceptron
from axonal.nn.layers import Dropout, Layer
from axonal.training.rows import Examples

_HANDED_DOWN = ("verbose", "progress", "precision", "executor", "n_jobs")


@estimator
class DeepBeliefNetwork(Classification, _Perceptron):
    """A classifier whose logistic hidden layers start as RBMs, each trained on the one below.

    `rbm` is the pattern for them, apart from its size; its kind of visible unit applies to the
    first alone. The other parameters are those of `MLPClassifier`, and rule the backpropagation.
    """

    hidden_layer_sizes: Any = (256, 256)
    _: KW_ONLY
    rbm: RBM | None = None
    dropout: float = 0.0
    input_dropout: float = 0.0

    activation = "logistic"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Classification._parameter_constraints,
        "hidden_layer_sizes": ["array-like", COUNT],
        "rbm": [RBM, None],
        "dropout": [BELOW_ONE],
        "input_dropout": [BELOW_ONE],
    }

    def sample(self, n_samples: int = 1, n_steps: int = 1000, *, random_state: Any = None) -> Array:
        """Runs Gibbs chains in the top RBM, and passes their ends down to the inputs' means.

        It uses `rbms_`, which backpropagation leaves as they were.
        """
        check_is_fitted(self)
        *lower, top = self.rbms_
        random = top._random(random_state)
        states = top.sample(n_samples, n_steps, means=not lower, random_state=random)
        for rbm in reversed(lower):
            states = rbm.inverse_transform(states)
            if rbm is not lower[0]:
                states = random.random_sample(states.shape) < states
        return states

    def _stack(self, sizes: Sequence[int]) -> list[Layer]:
        return [Dropout(self.input_dropout), *super()._stack(sizes)]

    def _design(self) -> tuple[Any, ...]:
        return *super()._design(), self.input_dropout

    def _checked_inputs(self, X: Any, width: int) -> Any:
        X = super()._checked_inputs(X, width)
        _check_range(X, self.rbms_[0])
        return X

    def _start(
        self, X: Any, y: Any, sample_weight: Any, random: np.random.RandomState, classes: Any = None
    ) -> tuple[Runtime, Examples]:
        if not self._hidden_sizes():
            raise ValueError("A deep belief network needs at least one hidden layer.")
        runtime, examples = super()._start(X, y, sample_weight, random, classes)
        self._pretrain(examples, random)
        return runtime, examples

    def _pretrain(self, examples: Examples, random: np.random.RandomState) -> None:
        pattern = self.rbm or RBM(batch_size=32, schedule="linear")
        if pattern.binarize is not None:
            raise ValueError("The classifier would not see rbm's binarize: binarize X instead.")
        if examples.is_sparse and self.input_dropout:
            raise ValueError("input_dropout needs dense input.")
        inputs = examples.inputs
        _check_range(inputs, pattern)
        self.rbms_: list[RBM] = []
        for weights, bias in zip(self.coefs_[:-1], self.intercepts_[:-1], strict=True):
            rbm = clone(pattern).set_params(
                n_components=len(bias),
                random_state=random.randint(2**31),
                **{name: getattr(self, name) for name in _HANDED_DOWN},
            )
            if self.rbms_:
                rbm.visible = "binary"
                inputs = self.rbms_[-1]._apply("hidden_means", inputs)
            inputs = rbm._start(inputs)
            rbm._train(inputs, rbm.n_iter, rbm.schedule, examples.weights)
            weights[...], bias[...] = rbm.components_.T, rbm.intercept_hidden_
            self.rbms_.append(rbm)


def _check_range(X: Any, first: RBM) -> None:
    if first.visible == "binary":
        check_unit_range(X, "A deep belief network", "use rbm=RBM(visible='gaussian')")
