import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

from axonal import DivergenceError, HebbianNetwork

RANDOM = np.random.default_rng(0)
AXES = np.linalg.qr(RANDOM.standard_normal((21, 21)))[0]
X = RANDOM.standard_normal((2000, 21)) * np.r_[4, 3, 2, np.full(18, 0.5)] @ AXES + 5
PRINCIPAL = PCA(3).fit(X)


def cosines(model, components=PRINCIPAL.components_):
    return abs((model.components_ * components).sum(axis=1))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rule", ["hebb", "oja", "sanger"])
def test_each_rule_step_by_step(rule, form):
    rows, weights = np.maximum(X[:40] - 5, 0), np.arange(1, 41) % 3
    model = HebbianNetwork(5, rule=rule, learning_rate="constant", learning_rate_init=0.01)
    model.set_params(shuffle=False, random_state=0).partial_fit(form(rows), sample_weight=weights)
    w = model.components_
    for x, weight in zip(rows - np.average(rows, axis=0, weights=weights), weights, strict=True):
        y = w @ x
        pairs = np.outer(y, y)
        feedback = {"hebb": 0 * pairs, "oja": np.tril(pairs) + np.tril(pairs, -1)}
        w = w + 0.01 * weight * (np.outer(y, x) - feedback.get(rule, np.tril(pairs)) @ w)
    model.partial_fit(form(rows), sample_weight=weights)
    np.testing.assert_allclose(model.components_, w, atol=1e-12)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float64, 1e-3), (np.float32, 1e3)])
@pytest.mark.parametrize("rule", ["oja", "sanger"])
def test_oja_and_sanger_converge_to_the_principal_components(rule, dtype, scale):
    rows = (X * scale).astype(dtype)
    model = HebbianNetwork(3, rule=rule, random_state=0).fit(rows)
    np.testing.assert_allclose(cosines(model), 1, atol=1e-3)
    variances = model.explained_variance_ / scale**2
    np.testing.assert_allclose(variances, PRINCIPAL.explained_variance_, rtol=2e-3)
    restored = model.inverse_transform(model.transform(rows)) / scale
    least = np.mean((PRINCIPAL.inverse_transform(PRINCIPAL.transform(X)) - X) ** 2)
    assert np.mean((restored - X) ** 2) == pytest.approx(least, rel=2e-3)


def test_a_stream_finds_the_mean_and_the_components():
    model = HebbianNetwork(3, random_state=0)
    for part in np.split(X, 20) * 10:
        model.partial_fit(part)
    np.testing.assert_allclose(model.mean_, X.mean(axis=0))
    np.testing.assert_allclose(cosines(model), 1, atol=0.01)


def test_hebb_turns_every_unit_to_the_first_component_and_grows():
    model = HebbianNetwork(3, rule="hebb", random_state=0).fit(X)
    lengths = np.linalg.norm(model.components_, axis=1)
    assert lengths.min() > 5
    assert (cosines(model, PRINCIPAL.components_[0]) / lengths).max() > 0.98
    with pytest.raises(DivergenceError):
        model.set_params(learning_rate_init=0.1).fit(X)


def test_without_centring_it_finds_the_singular_vector():
    model = HebbianNetwork(center=False, max_iter=5, random_state=0).fit(X)
    np.testing.assert_allclose(cosines(model, np.linalg.svd(X, False)[2][0]), 1, atol=1e-3)
    with pytest.raises(ValueError, match="more than n_features=21"):
        HebbianNetwork(22).fit(X)
