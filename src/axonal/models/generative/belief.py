"""The deep belief network: a stack of RBMs, trained in turn and then as one classifier."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from sklearn.base import clone
from sklearn.utils import check_random_state

from axonal.engine.buffers import Array
from axonal.models.base.backpropagation.dense import DenseLayers, LayerSizes
from axonal.models.base.backpropagation.estimator import Backpropagation
from axonal.models.base.backpropagation.tasks import Classification
from axonal.models.base.estimator import estimator, fitted
from axonal.models.base.parameters import BelowOne, Seed
from axonal.models.base.training import Fit
from axonal.models.generative.rbm import RBM
from axonal.models.generative.unsupervised import check_unit_range
from axonal.nn.layers import Dropout, Layer
from axonal.training.rows import Examples, Matrix, MatrixLike

_HANDED_DOWN = ("verbose", "precision", "executor", "n_jobs")


@estimator
class DeepBeliefNetwork(Classification, DenseLayers, Backpropagation):
    """A classifier whose logistic hidden layers start as RBMs, each trained on the one below.

    The parameters of `MLPClassifier` rule the backpropagation that follows.

    Parameters
    ----------
    rbm
        The pattern for the RBMs, apart from their size. Its kind of visible unit applies to the
        first alone. None is `RBM(batch_size=32, schedule="linear")`.

    Attributes
    ----------
    rbms_ : list of RBM
        As they were before backpropagation.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from axonal import DeepBeliefNetwork
    >>> X, y = load_digits(return_X_y=True)
    >>> model = DeepBeliefNetwork((64,), learning_rate_init=0.01, tol=0.01, random_state=0)
    >>> model.fit(X / 16, y).score(X / 16, y) > 0.9
    True
    """

    hidden_layer_sizes: LayerSizes = (256, 256)
    _: KW_ONLY
    rbm: RBM | None = None
    dropout: BelowOne = 0.0
    input_dropout: BelowOne = 0.0

    rbms_: list[RBM] = fitted()

    activation = "logistic"

    def sample(
        self, n_samples: int = 1, n_steps: int = 1000, *, random_state: Seed = None
    ) -> Array:
        """Runs Gibbs chains in the top RBM, and passes their ends down to the inputs' means.

        It uses `rbms_`, which backpropagation leaves as they were.

        Returns
        -------
        ndarray of shape (n_samples, features)
        """
        self._require_fitted()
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

    def _design(self) -> object:
        return super()._design(), self.input_dropout

    def _checked_inputs(self, X: MatrixLike, width: int) -> Matrix:
        rows = super()._checked_inputs(X, width)
        _check_range(rows, self.rbms_[0])
        return rows

    def _pretrain(self, fit: Fit, examples: Examples) -> None:
        if not self._hidden_sizes():
            raise ValueError("A deep belief network needs at least one hidden layer.")
        pattern = self.rbm or RBM(batch_size=32, schedule="linear")
        if pattern.binarize is not None:
            raise ValueError("The classifier would not see rbm's binarize: binarize X instead.")
        if examples.is_sparse and self.input_dropout:
            raise ValueError("input_dropout needs dense input.")
        inputs = examples.inputs
        _check_range(inputs, pattern)
        self.rbms_ = []
        for weights, bias in zip(self.coefs_[:-1], self.intercepts_[:-1], strict=True):
            rbm = clone(pattern).set_params(
                n_components=len(bias),
                random_state=fit.random.randint(2**31),
                **{name: getattr(self, name) for name in _HANDED_DOWN},
            )
            if self.rbms_:
                rbm.visible = "binary"
                inputs = self.rbms_[-1]._apply("hidden_means", inputs)
            rbm._validate_params()
            inputs = rbm._start(inputs, check_random_state(rbm.random_state))
            learner = rbm._learner(inputs, rbm.schedule, examples.weights)
            rbm._train(fit, learner, rbm.n_iter, 1 / (len(self.coefs_) - len(self.rbms_)))
            weights[...], bias[...] = rbm.components_.T, rbm.intercept_hidden_
            self.rbms_.append(rbm)


def _check_range(X: Matrix, first: RBM) -> None:
    if first.visible == "binary":
        check_unit_range(X, "A deep belief network", "use rbm=RBM(visible='gaussian')")
