"""Both Boltzmann machines, against enumeration, scikit-learn and the array executor."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import expit, logsumexp, softmax
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.neural_network import BernoulliRBM

from axonal import RBM, BoltzmannMachine, DivergenceError
from axonal.formulas.noise import NOISE_RANGE, normal_quantile

DIGITS = load_digits().data[:233] / 16
BITS = DIGITS[:, 18:30] > 0.5


def all_states(units):
    return np.array([*product((0.0, 1.0), repeat=units)])


def assert_drawn_from(samples, probabilities):
    numbers = (samples @ 2 ** np.arange(samples.shape[1])[::-1]).astype(int)
    counts = np.bincount(numbers, minlength=len(probabilities))
    assert stats.chisquare(counts, probabilities * len(samples)).pvalue > 0.001


def random_rbm(**settings):
    model, random = RBM(3, n_iter=0, **settings).fit(np.eye(4)), np.random.default_rng(0)
    for weights in (model.components_, model.intercept_hidden_, model.intercept_visible_):
        weights[...] = random.normal(0, 0.8, weights.shape)
    return model


def random_machine(**settings):
    model, random = (
        BoltzmannMachine(2, n_iter=0, **settings).fit(np.eye(3)),
        np.random.default_rng(0),
    )
    upper = np.triu(random.normal(0, 1, (5, 5)), 1)
    model.weights_, model.intercept_ = upper + upper.T, random.normal(0, 0.5, 5)
    states = all_states(5)
    return model, states, -((states @ upper + model.intercept_) * states).sum(axis=1)


@pytest.mark.parametrize("batch", [10, 100])  # One for each layout. The last batch is short.
@pytest.mark.parametrize(
    "model",
    [
        RBM(20),
        RBM(20, persistent=False, n_steps=2, mean_field=True),
        RBM(20, visible="gaussian"),
        BoltzmannMachine(3, n_steps=2),
    ],
    ids=repr,
)
def test_executors_agree(model, batch):
    fast, plain = (
        clone(model).set_params(batch_size=batch, n_iter=2, random_state=0, executor=name).fit(BITS)
        for name in ("cpu", "array")
    )
    for name in (*fast._learned, "loss_curve_"):
        np.testing.assert_allclose(getattr(fast, name), getattr(plain, name), atol=1e-9)
    np.testing.assert_allclose(fast.sample(301, 3), plain.sample(301, 3), atol=1e-9)


def test_threads_change_no_bit():
    X = np.tile(DIGITS, (8, 4))
    one, all_ = (RBM(batch_size=100, n_iter=1, random_state=0, n_jobs=n).fit(X) for n in (1, -1))
    np.testing.assert_array_equal(one.components_, all_.components_)


def test_sparse_input_trains_the_same_rbm():
    matrix = sparse.csr_matrix(DIGITS)
    dense, other = (RBM(20, n_iter=2, random_state=0).fit(X) for X in (DIGITS, matrix))
    np.testing.assert_allclose(dense.components_, other.components_, atol=1e-9)
    np.testing.assert_allclose(dense.score_samples(DIGITS), other.score_samples(matrix), atol=1e-7)


def test_rbm_computes_what_scikit_learn_does():
    theirs = BernoulliRBM(20, n_iter=3, random_state=0).fit(DIGITS)
    ours = RBM(**theirs.get_params()).fit(DIGITS)
    for name in ours._learned:
        setattr(ours, name, getattr(theirs, name))
    np.testing.assert_allclose(ours.transform(DIGITS), theirs.transform(DIGITS))
    np.testing.assert_allclose(ours.free_energy(DIGITS), theirs._free_energy(DIGITS))
    np.testing.assert_allclose(ours.score_samples(DIGITS), theirs.score_samples(DIGITS))


def test_rbm_samples_follow_the_enumerated_distribution():
    model, visible, hidden = random_rbm(), all_states(4), all_states(3)
    fields = visible @ model.components_.T + model.intercept_hidden_
    logs = logsumexp(fields @ hidden.T, axis=1) + visible @ model.intercept_visible_
    np.testing.assert_allclose(model.free_energy(visible), -logs)
    assert_drawn_from(model.sample(20_000, 30, random_state=0), softmax(logs))
    assert_drawn_from(model.gibbs(np.ones((20_000, 4)), 30, random_state=0), softmax(logs))


def test_gaussian_rbm_is_a_mixture_of_normals():
    model, hidden = random_rbm(visible="gaussian"), all_states(3)
    centres = hidden @ model.components_ + model.intercept_visible_
    shares = softmax(hidden @ model.intercept_hidden_ + (centres**2).sum(axis=1) / 2)
    samples = model.sample(5000, 100, random_state=0)
    for values, means in zip(samples.T, centres.T, strict=True):
        levels = stats.norm.cdf(values[:, None] - means) @ shares
        assert stats.kstest(levels, "uniform").pvalue > 0.001
    densities = stats.norm.pdf(samples[:, None] - centres).prod(axis=2) @ shares
    assert np.ptp(model.score_samples(samples) - np.log(densities)) < 1e-9


def test_normal_quantile():
    levels = np.geomspace(1 / NOISE_RANGE, 0.5, 1000)
    levels = np.concatenate([levels, 1 - levels])
    np.testing.assert_allclose(normal_quantile(levels), stats.norm.ppf(levels), atol=4.5e-4)
    assert np.isfinite(normal_quantile(0.0))


@pytest.mark.parametrize("persistent", [True, False])
def test_an_rbm_step_is_the_exact_gradient_on_average(persistent):
    model = random_rbm(
        learning_rate=1, batch_size=8000, n_steps=12, persistent=persistent, random_state=0
    )
    states, data = all_states(4), np.eye(4)
    before, shares = model.components_.copy(), softmax(-model.free_energy(states))
    seen, dreamt = (expit(v @ before.T + model.intercept_hidden_).T for v in (data, states))
    model.partial_fit(np.tile(data, (2000, 1)))
    expected = seen @ data / 4 - dreamt * shares @ states
    np.testing.assert_allclose(model.components_ - before, expected, atol=0.02)


@pytest.mark.parametrize("persistent", [True, False])
def test_exact_likelihood_of_an_rbm_rises(persistent):
    patterns = all_states(2).repeat(3, axis=1)
    model = RBM(4, n_steps=5, batch_size=32, persistent=persistent, schedule="linear")
    curve = []
    for epochs in (0, 10, 100):
        model.set_params(n_iter=epochs, random_state=0).fit(np.tile(patterns, (1750, 1)))
        total = logsumexp(-model.free_energy(all_states(6)))
        curve.append(-model.free_energy(patterns).mean() - total)
    assert curve[0] < curve[1] < curve[2]
    assert curve[2] > -np.log(4) - 0.3


@pytest.mark.parametrize("copies", [100, 1500])
def test_a_default_rbm_learns_bars_and_stripes(copies):
    lines = all_states(3)
    patterns = np.unique(np.r_[lines.repeat(3, axis=1), np.tile(lines, 3)], axis=0)
    model = RBM(random_state=0).fit(np.tile(patterns, (copies, 1)))
    total = logsumexp(-model.free_energy(all_states(9)))
    # Random bits have -6.2, and the patterns' own shares -2.6.
    assert -model.free_energy(patterns).mean() - total > -4.5


def test_machine_energies_and_probabilities():
    model, states, energies = random_machine()
    np.testing.assert_allclose(model.energy(states), energies, atol=1e-12)
    marginal = softmax(-energies).reshape(8, 4).sum(axis=1)
    np.testing.assert_allclose(model.score_samples(all_states(3)), np.log(marginal))


@pytest.mark.parametrize("temperature", [1, 2.5])
def test_machine_samples_follow_boltzmanns_distribution(temperature):
    model, _, energies = random_machine()
    samples = model.sample(20_000, 20, temperature=temperature, hidden=True, random_state=0)
    assert_drawn_from(samples, softmax(-energies / temperature))


def test_annealing_keeps_known_units_and_finds_the_lowest_energy():
    model, states, energies = random_machine()
    probes, allowed = np.tile([1, np.nan, 0], (5000, 1)), (states[:, [0, 2]] == [1, 0]).all(axis=1)
    ends = model.anneal(probes, hidden=True, random_state=0)
    assert (ends[:, [0, 2]] == [1, 0]).all()
    assert np.isclose(model.energy(ends), energies[allowed].min()).mean() > 0.9
    drawn = model.anneal(probes, np.ones(20), hidden=True, random_state=0)
    assert_drawn_from(drawn[:, [1, 3, 4]], softmax(-energies[allowed]))


def test_a_machine_step_is_the_exact_gradient_on_average():
    settings = {"learning_rate": 1, "batch_size": 9000, "n_steps": 10, "n_anneal": 10}
    model, states, energies = random_machine(random_state=0, **settings)
    before, free = model.weights_.copy(), softmax(-energies)
    clamped = softmax(-energies.reshape(8, 4), axis=1) * np.isin(range(8), [1, 2, 4])[:, None] / 3
    expected = states.T * (clamped.ravel() - free) @ states * (1 - np.eye(5))
    model.partial_fit(np.tile(np.eye(3), (3000, 1)))
    np.testing.assert_allclose(model.weights_ - before, expected, atol=0.02)


def test_only_hidden_units_learn_parity():
    even = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
    settings = {"learning_rate": 0.3, "n_steps": 3, "batch_size": 64, "n_iter": 300}
    without, with_hidden = (
        BoltzmannMachine(hidden, schedule="linear", random_state=0, **settings)
        .fit(np.tile(even, (1024, 1)))
        .score(even)
        for hidden in (0, 4)
    )
    assert without == pytest.approx(-np.log(8), abs=0.01)
    assert with_hidden > -np.log(4) - 0.1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RBM().fit(DIGITS * 16), "from 0 to 1, but X has values from 0 to 16"),
        (lambda: RBM(2).fit(DIGITS).transform(-DIGITS), "from 0 to 1"),
        (lambda: RBM(2).fit(DIGITS).inverse_transform(DIGITS), "64 columns, for 2 hidden"),
        (lambda: RBM(2).fit(DIGITS).sample(0), "n_samples"),
        (lambda: BoltzmannMachine().fit(DIGITS), "0 or 1, but X has 0.3125"),
        (lambda: BoltzmannMachine(1000).fit(BITS), "the limit is 4,096"),
        (lambda: BoltzmannMachine(n_iter=0).fit(BITS).score(BITS), "at most 22 units"),
        (lambda: random_machine()[0].anneal([[2, np.nan, 0]]), "0 or 1"),
        (lambda: random_machine()[0].anneal([[1, np.nan, 0]], []), "one or more temperatures"),
        (lambda: random_machine()[0].sample(temperature=-1), "not negative"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_links_must_stay_symmetric():
    model = random_machine()[0]
    model.weights_[0, 1] += 1
    for call in (model.sample, lambda: model.partial_fit(np.eye(3))):
        with pytest.raises(ValueError, match="symmetric"):
            call()


def test_divergence_leaves_the_earlier_fit():
    model = RBM(20, visible="gaussian", random_state=0).fit(DIGITS)
    before = model.transform(DIGITS)
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        model.set_params(learning_rate=1e4).fit(DIGITS)
    np.testing.assert_array_equal(model.transform(DIGITS), before)
