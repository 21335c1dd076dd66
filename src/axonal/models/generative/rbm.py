"""The restricted Boltzmann machine."""

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils._param_validation import Interval, StrOptions

from axonal.engine.buffers import Array
from axonal.models.base.settings import COUNT, POSITIVE, estimator
from axonal.models.generative.energy import EnergyModel
from axonal.models.generative.unsupervised import check_unit_range, checked_units, log_odds
from axonal.nn.energy import Restricted
from axonal.training.rows import finite_feed

# Each Gibbs step of training is part of the program, with buffers of its own.
_MOST_STEPS = 100


@estimator
class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, EnergyModel[Restricted]):
    """Binary hidden units over binary or Gaussian visible ones. It stands in for `BernoulliRBM`.

    Each update takes `n_steps` Gibbs steps: from where the last update left its chains if
    `persistent`, else from the data (CD-k). With `mean_field`, those steps use the visible units'
    means and do not draw them. Gaussian units have a variance of 1.
    """

    n_components: int = 256
    _: KW_ONLY
    learning_rate: float | str = "auto"
    visible: str = "binary"
    n_steps: int = 1
    persistent: bool = True
    mean_field: bool = False

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **EnergyModel._parameter_constraints,
        "n_components": [COUNT],
        "learning_rate": [POSITIVE, StrOptions({"auto"})],
        "visible": [StrOptions({"binary", "gaussian"})],
        "n_steps": [Interval(Integral, 1, _MOST_STEPS, closed="both")],
        "persistent": ["boolean"],
        "mean_field": ["boolean"],
    }
    _learned = ("components_", "intercept_hidden_", "intercept_visible_", "h_samples_")

    def transform(self, X: Any) -> Array:
        """The probability that each hidden unit is on."""
        return self._apply("hidden_means", self._rows(X))

    def inverse_transform(self, X: Any) -> Array:
        """The mean of each visible unit, given these hidden states."""
        hidden = checked_units(X, self._machine().hidden, "hidden units")
        return self._apply("visible_means", hidden)

    def free_energy(self, X: Any) -> Array:
        """Minus the logarithm of each row's probability, up to one constant."""
        return self._apply("free_energy", self._rows(X))[:, 0]

    def score_samples(self, X: Any) -> Array:
        """`BernoulliRBM`'s estimate of the log pseudo-likelihood, from one random flip a row.

        With Gaussian units it is minus the free energy.
        """
        X = self._rows(X)
        energies = self._apply("free_energy", X)[:, 0]
        if self._gaussian:
            return -energies
        rows, features = X.shape
        cells = np.arange(rows), check_random_state(self.random_state).randint(0, features, rows)
        flips = sparse.csr_array((1 - 2 * np.asarray(X[cells]).ravel(), cells), X.shape)
        return -features * np.logaddexp(0, energies - self._apply("free_energy", flips + X)[:, 0])

    def gibbs(self, v: Any, n_steps: int = 1, *, random_state: Any = None) -> Array:
        """The visible states after `n_steps` Gibbs steps from the rows of `v`."""
        v = self._rows(v)
        return self._gibbs(v.toarray() if sparse.issparse(v) else v, n_steps, random_state)

    def sample(
        self,
        n_samples: int = 1,
        n_steps: int = 1000,
        *,
        means: bool = False,
        random_state: Any = None,
    ) -> Array:
        """The ends of that many Gibbs chains, which start where training left its own.

        With `means`, one more step gives the visible units' means, which make smoother images.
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

    def _gibbs(self, starts: Array, steps: int, random_state: Any) -> Array:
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

    def _in_range(self, X: Any) -> Any:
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
