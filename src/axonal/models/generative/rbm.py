"""The restricted Boltzmann machine."""

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_random_state, check_scalar

from axonal.engine.buffers import Array
from axonal.models.base.estimator import FloatTransformer, estimator, fitted
from axonal.models.base.parameters import Count, NotNegative, Positive, Seed
from axonal.models.base.sklearn_private import Interval
from axonal.models.generative.energy import EnergyModel
from axonal.models.generative.unsupervised import check_unit_range, checked_units, log_odds
from axonal.nn.energy import Restricted
from axonal.training.rows import Matrix, MatrixLike, finite_feed

# Each Gibbs step of training is part of the program, with buffers of its own.
_MOST_STEPS = 100


@estimator
class RBM(FloatTransformer, EnergyModel[Restricted]):
    """Binary hidden units over binary or Gaussian visible ones. It stands in for `BernoulliRBM`.

    Parameters
    ----------
    n_components
        The number of hidden units.
    learning_rate
        "auto" is 0.1, or for Gaussian units the smaller of 0.01 and `1 / n_components`.
    visible
        Binary units take inputs from 0 to 1. Gaussian units have a variance of 1, and take
        standardised inputs.
    n_steps
        The Gibbs steps in an update: the k of CD-k.
    persistent
        Whether the chains go on from where the last update left them, or start at the data.
    mean_field
        Whether training uses the visible units' means, and does not draw them.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, features)
        The weights.
    intercept_hidden_ : ndarray of shape (n_components,)
        The hidden units' biases.
    intercept_visible_ : ndarray of shape (features,)
        The visible units' biases.
    h_samples_ : ndarray of shape (batch_size, n_components)
        The hidden states of the chains.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from axonal import RBM
    >>> X = load_digits().data / 16
    >>> rbm = RBM(32, n_iter=5, random_state=0).fit(X)
    >>> rbm.transform(X).shape, rbm.sample(3, n_steps=10).shape
    ((1797, 32), (3, 64))
    """

    n_components: Count = 256
    _: KW_ONLY
    learning_rate: Positive | Literal["auto"] = "auto"
    visible: Literal["binary", "gaussian"] = "binary"
    n_steps: Annotated[int, Interval(Integral, 1, _MOST_STEPS, closed="both")] = 1
    persistent: bool = True
    mean_field: bool = False
    # Without it, the weights grow until the chains no longer move from one cluster to another.
    weight_decay: NotNegative = 0.003

    components_: Array = fitted()
    intercept_hidden_: Array = fitted()
    intercept_visible_: Array = fitted()
    h_samples_: Array = fitted()

    _fitted_attribute = "components_"
    _learned = ("components_", "intercept_hidden_", "intercept_visible_", "h_samples_")

    def transform(self, X: MatrixLike) -> Array:
        """The probability that each hidden unit is on.

        Returns
        -------
        ndarray of shape (rows, n_components)
        """
        return self._apply("hidden_means", self._rows(X))

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The mean of each visible unit, given these hidden states.

        Parameters
        ----------
        X : array-like of shape (rows, n_components)
            The hidden states.

        Returns
        -------
        ndarray of shape (rows, features)
        """
        hidden = checked_units(X, self._machine().hidden, "hidden units")
        return self._apply("visible_means", hidden)

    def free_energy(self, X: MatrixLike) -> Array:
        """Minus the logarithm of each row's probability, up to one constant.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._apply("free_energy", self._rows(X))[:, 0]

    def score_samples(self, X: MatrixLike) -> Array:
        """`BernoulliRBM`'s estimate of the log pseudo-likelihood, from one random flip a row.

        With Gaussian units it is minus the free energy.

        Returns
        -------
        ndarray of shape (rows,)
        """
        visible = self._rows(X)
        energies = self._apply("free_energy", visible)[:, 0]
        if self._gaussian:
            return -energies
        rows, features = visible.shape
        cells = np.arange(rows), check_random_state(self.random_state).randint(0, features, rows)
        flips = sparse.csr_array((1 - 2 * np.asarray(visible[cells]).ravel(), cells), visible.shape)
        flipped = self._apply("free_energy", flips + visible)[:, 0]
        return -features * np.logaddexp(0, energies - flipped)

    def gibbs(self, v: MatrixLike, n_steps: int = 1, *, random_state: Seed = None) -> Array:
        """The visible states after `n_steps` Gibbs steps from the rows of `v`.

        Parameters
        ----------
        v : array-like of shape (rows, features)
            The visible states to start from.

        Returns
        -------
        ndarray of shape (rows, features)
        """
        rows = self._rows(v)
        return self._gibbs(rows.toarray() if sparse.issparse(rows) else rows, n_steps, random_state)

    def sample(
        self,
        n_samples: int = 1,
        n_steps: int = 1000,
        *,
        means: bool = False,
        random_state: Seed = None,
    ) -> Array:
        """The ends of that many Gibbs chains, which start where training left its own.

        Parameters
        ----------
        means : bool
            Whether one more step gives the visible units' means, which make smoother images.

        Returns
        -------
        ndarray of shape (n_samples, features)
        """
        random = self._random(random_state)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        chains = self._machine().chains
        starts = self._apply("visible_means", chains)[random.randint(len(chains), size=n_samples)]
        visible = self._gibbs(starts, n_steps, random)
        if not means:
            return visible
        hidden = self._apply("hidden_means", visible)
        return self.inverse_transform(random.random_sample(hidden.shape) < hidden)

    def _gibbs(self, starts: Array, steps: int, random_state: Seed) -> Array:
        check_scalar(steps, "n_steps", Integral, min_val=1)
        step, random = self._machine().gibbs_step, self._random(random_state)
        return self._run(step, [starts], np.ones(steps), random)

    @property
    def _gaussian(self) -> bool:
        return self.visible == "gaussian"

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _new_chains(self, features: int, dtype: np.dtype[Any]) -> Array:
        return np.zeros((1, self.n_components), dtype)

    def _new_machine(self, features: int, chains: Array) -> Restricted:
        options = self._gaussian, self.n_steps, self.persistent, self.mean_field
        return Restricted(features, chains.shape[1], chains, *options)

    def _in_range(self, X: Matrix) -> Matrix:
        if self._gaussian:
            return finite_feed(X.toarray() if sparse.issparse(X) else X, X.dtype, "X")
        check_unit_range(X, "An RBM with binary units", "use visible='gaussian'")
        return X

    def _start_biases(self, means: Array) -> None:
        self.intercept_visible_[:] = means if self._gaussian else log_odds(means)

    def _rate(self) -> float:
        if self.learning_rate != "auto":
            return float(self.learning_rate)
        # A Gaussian unit's mean is unbounded, and each hidden unit adds to the step that it takes.
        return min(0.01, 1 / self._n_features_out) if self._gaussian else 0.1
