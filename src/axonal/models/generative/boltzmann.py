"""The fully connected Boltzmann machine."""

from dataclasses import KW_ONLY
from numbers import Integral, Real
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import DensityMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import validate_data

from axonal.engine.buffers import Array
from axonal.models.base.estimator import estimator, fitted
from axonal.models.base.fitted_network import FittedNetwork
from axonal.models.base.parameters import Count, CountOrZero, Positive, Seed
from axonal.models.base.sklearn_private import Interval
from axonal.models.generative.energy import EnergyModel
from axonal.models.generative.unsupervised import checked_units, log_odds
from axonal.nn.energy import FullyConnected
from axonal.training.rows import Matrix, MatrixLike, finite_feed

# The program of a training step has ops for each time that a unit is sampled, so this is limited.
_MOST_DRAWS = 4096
_MOST_ENUMERATED_UNITS = 22
_ENUMERATED_BLOCK = 1 << 16


@estimator
class BoltzmannMachine(DensityMixin, EnergyModel[FullyConnected]):
    """Binary units with a link between every two: one for each feature, and `n_hidden` more.

    Parameters
    ----------
    n_hidden
        The number of hidden units. With 0 it is an Ising model.
    learning_rate
        The size of an update.
    n_steps
        The sweeps over all units that the persistent chains take in an update.
    n_anneal
        The sweeps in which the hidden units settle beside the data. The first half cools to 1.
    start_temperature
        The temperature at which those sweeps start.

    Attributes
    ----------
    weights_ : ndarray of shape (units, units)
        Symmetric, with zeros on the diagonal. The visible units come first.
    intercept_ : ndarray of shape (units,)
        The biases.
    chains_ : ndarray of shape (batch_size, units)
        The states of the persistent chains.

    Examples
    --------
    >>> import numpy as np
    >>> from axonal import BoltzmannMachine
    >>> twins = np.repeat([[0, 0], [1, 1]], 200, axis=0)
    >>> machine = BoltzmannMachine(0, random_state=0).fit(twins)
    >>> machine.anneal([[1, np.nan], [0, np.nan]]).tolist()
    [[1.0, 1.0], [0.0, 0.0]]
    """

    n_hidden: CountOrZero = 16
    _: KW_ONLY
    learning_rate: Positive = 0.05
    n_steps: Count = 1
    n_anneal: Annotated[int, Interval(Integral, 1, _MOST_DRAWS, closed="both")] = 5
    start_temperature: Annotated[float, Interval(Real, 1, None, closed="left")] = 2.0

    weights_: Array = fitted()
    intercept_: Array = fitted()
    chains_: Array = fitted()

    _fitted_attribute = "weights_"
    _arguments = """
    Parameters
    ----------
    hidden : bool
        Whether the result has the hidden units too, after the visible ones.
    """
    _learned = ("weights_", "intercept_", "chains_")

    def energy(self, states: ArrayLike) -> Array:
        """`-s @ weights_ @ s / 2 - intercept_ @ s` for each state `s`.

        Parameters
        ----------
        states : array-like of shape (rows, units)
            The visible units, and then the hidden ones.

        Returns
        -------
        ndarray of shape (rows,)
        """
        states = checked_units(states, self._machine().units, "visible and hidden units")
        return self._apply("energy", self._in_range(states))[:, 0]

    def score_samples(self, X: MatrixLike) -> Array:
        """The exact logarithm of each row's probability, for a machine of up to 22 units.

        Returns
        -------
        ndarray of shape (rows,)
        """
        rows, machine = self._rows(X), self._machine()
        if machine.units > _MOST_ENUMERATED_UNITS:
            raise ValueError(
                f"Exact probabilities need a sum over all states, so at most "
                f"{_MOST_ENUMERATED_UNITS} units. This machine has {machine.units}."
            )
        bits, count = np.arange(machine.units), 1 << machine.units
        blocks = np.array_split(np.arange(count), max(1, count // _ENUMERATED_BLOCK))
        energies = np.concatenate([self._apply("energy", n[:, None] >> bits & 1) for n in blocks])
        visible = logsumexp(-energies.astype(float).reshape(1 << machine.hidden, -1), axis=0)
        return visible[rows.astype(int) @ (1 << bits[: machine.visible])] - logsumexp(visible)

    def score(self, X: MatrixLike, y: object = None) -> float:
        """The mean of `score_samples`.

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    def sample(
        self,
        n_samples: int = 1,
        n_steps: int = 200,
        *,
        temperature: float = 1.0,
        hidden: bool = False,
        random_state: Seed = None,
    ) -> Array:
        """The ends of that many Gibbs chains, which start where training left its own.

        Parameters
        ----------
        temperature : float
            At 1 the chains draw from the learned distribution. Lower favours low energies.

        Returns
        -------
        ndarray of shape (n_samples, features) or (n_samples, units)
        """
        random, chains = self._random(random_state), self._machine().chains
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        check_scalar(n_steps, "n_steps", Integral, min_val=1)
        starts = chains[random.randint(len(chains), size=n_samples)]
        free = np.broadcast_to(True, starts.shape)
        return self._sweeps(starts, free, np.full(n_steps, temperature), hidden, random)

    def anneal(
        self,
        X: MatrixLike,
        temperatures: ArrayLike | None = None,
        *,
        hidden: bool = False,
        random_state: Seed = None,
    ) -> Array:
        """Fills in each NaN of `X` with 0 or 1, by a sweep at each of the temperatures in turn.

        Parameters
        ----------
        temperatures : array-like, optional
            By default they fall from 4 to 0.05 in 200 sweeps, to end in a state of low energy. A
            last stretch at 1 would draw from the learned distribution, given the known values.

        Returns
        -------
        ndarray of shape (rows, features) or (rows, units)
        """
        random, machine = self._random(random_state), self._machine()
        rows = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan")
        free = np.pad(np.isnan(rows), ((0, 0), (0, machine.hidden)), constant_values=True)
        known = np.pad(self._binarized(np.nan_to_num(rows)), ((0, 0), (0, machine.hidden)))
        starts = np.where(free, random.randint(2, size=free.shape, dtype=bool), known)
        temperatures = np.geomspace(4, 0.05, 200) if temperatures is None else temperatures
        return self._sweeps(starts, free, temperatures, hidden, random)

    def _sweeps(
        self,
        starts: Array,
        free: Array,
        temperatures: ArrayLike,
        hidden: bool,
        random: np.random.RandomState,
    ) -> Array:
        machine, temperatures = self._machine(), np.asarray(temperatures, float)
        in_range = np.isfinite(temperatures) & (temperatures >= 0)
        if temperatures.ndim != 1 or not (temperatures.size and in_range.all()):
            raise ValueError("There must be one or more temperatures, all finite and not negative.")
        ends = self._run(machine.gibbs_step, [starts, free], temperatures, random)
        return ends if hidden else ends[:, : machine.visible]

    def _current(self) -> FittedNetwork:
        runtime, weights = super()._current(), self.weights_
        if weights.diagonal().any() or not np.allclose(weights, weights.T):
            raise ValueError("weights_ must be finite and symmetric, with zeros on the diagonal.")
        return runtime

    def _new_chains(self, features: int, dtype: np.dtype[Any]) -> Array:
        return np.zeros((1, features + self.n_hidden), dtype)

    def _new_machine(self, features: int, chains: Array) -> FullyConnected:
        units = chains.shape[1]
        draws = units * self.n_steps + (units - features) * self.n_anneal
        if draws > _MOST_DRAWS:
            raise ValueError(
                f"A training step would redraw {draws:,} units, and the limit is {_MOST_DRAWS:,}. "
                "Use fewer features, lower n_hidden, n_steps or n_anneal, or use an RBM."
            )
        # The later half of the sweeps is at 1, to reach the equilibrium that learning needs.
        cooling = np.geomspace(self.start_temperature, 1, self.n_anneal // 2 + 1)
        temperatures = np.pad(cooling, (0, self.n_anneal - len(cooling)), "edge")
        return FullyConnected(features, units - features, chains, [*temperatures], self.n_steps)

    def _in_range(self, X: Matrix) -> Matrix:
        X = X.toarray() if sparse.issparse(X) else X
        if (others := (X != 0) & (X != 1)).any():
            finite_feed(X, np.float64, "X")
            raise ValueError(
                f"A Boltzmann machine needs values that are 0 or 1, but X has {X[others][0]:g}. "
                "Give a threshold as `binarize`."
            )
        return X

    def _start_biases(self, means: Array) -> None:
        self.intercept_[: len(means)] = log_odds(means)

    def _rate(self) -> float:
        return float(self.learning_rate)
