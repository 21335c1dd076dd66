import pickle

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import new_network

import axonal
from axonal import SequenceClassifier, SequenceRegressor, nn
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor

_SHUFFLED = {"check_sample_weight_equivalence_on_dense_data": "Repeated rows make other batches."}


@parametrize_with_checks(
    [kind(cell="elman", units=16, epochs=40) for kind in (SequenceClassifier, SequenceRegressor)],
    expected_failed_checks=lambda _: _SHUFFLED,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def walks(count, seed=0, longest=20):
    random = np.random.default_rng(seed)
    return [random.choice([-1.0, 1.0], (n, 2)) for n in random.integers(1, longest + 1, count)]


def first_signs(sequences):
    return np.array(["up" if steps[0, 0] > 0 else "down" for steps in sequences])


@pytest.fixture(scope="module")
def remembering():
    return SequenceClassifier(units=16, epochs=30).fit(walks(600), first_signs(walks(600)))


@pytest.mark.parametrize(
    ("cell", "order"),
    [("GRU", ("reset_", "keep_", "")), ("LSTM", ("input_", "forget_", "", "output_"))],
)
def test_a_cell_is_pytorchs(cell, order):
    torch = pytest.importorskip("torch")
    network = new_network([nn.Unflatten(6, 1), getattr(nn, cell)(5)], 18)
    named = {
        p.name.partition(".")[2]: torch.tensor(w)
        for p, w in zip(network.parameters, network.weights, strict=True)
    }
    theirs = getattr(torch.nn, cell)(3, 5, batch_first=True).double().requires_grad_(False)
    for name, tensor in zip(("input", "recurrent", "bias"), theirs.parameters(), strict=False):
        tensor.copy_(torch.cat([named[gate + name] for gate in order], 1).T.squeeze(1))
    theirs.bias_hh_l0.zero_()
    X = np.random.default_rng(0).standard_normal((4, 6, 3))
    found = Predictor(network, lambda z: z, Backend())(X.reshape(4, -1))
    np.testing.assert_allclose(found, theirs(torch.tensor(X))[0].reshape(4, -1), atol=1e-12)


@pytest.mark.parametrize(("causal", "before"), [(True, 4), (False, 2)])
def test_a_dilated_convolution_is_pytorchs(causal, before):
    torch = pytest.importorskip("torch")
    network = new_network([nn.Unflatten(7, 1), nn.Conv1D(5, 3, 2, causal, bias=False)], 21)
    X = np.random.default_rng(0).standard_normal((4, 7, 3))
    padded = torch.tensor(np.pad(X, ((0, 0), (before, 4 - before), (0, 0)))).mT
    kernel = torch.tensor(network.weights[0].reshape(3, 3, 5).T)
    theirs = torch.nn.functional.conv1d(padded, kernel, dilation=2).mT.reshape(4, -1)
    found = Predictor(network, lambda z: z, Backend())(X.reshape(4, -1))
    np.testing.assert_allclose(found, theirs, atol=1e-12)


def test_tokens_are_embedded_and_the_other_features_standardised():
    class Both(nn.Layer):
        words = nn.Embedding(30, 8)

        def forward(self, x):
            return nn.ops.concatenate(self.words.forward(x[:, 0]), x[:, 1:])

    random = np.random.default_rng(0)
    X = [np.c_[random.integers(30, size=n), random.normal(500, 9, n)] for n in [3, 4] * 1100]
    y = [(steps[0, 0] % 2 == 1) & (steps[-1, 1] > 500) for steps in X]
    model = SequenceClassifier(layers=[Both(), nn.LSTM(16)], epochs=20).fit(X[200:], y[200:])
    assert model.score(X[:200], y[:200]) > 0.93
    for token in (30, -1, 2.5):
        wrong, message = [np.array([[token, 500.0]])], f"0 to 29, but feature 0 of X holds {token}"
        with pytest.raises(ValueError, match=message):
            model.predict(wrong)
        with pytest.raises(ValueError, match=message):
            model.fit(X[:9] + wrong, y[:10])


def test_the_first_step_is_remembered_at_any_length(remembering):
    longer = walks(200, seed=1, longest=30)
    assert remembering.score(longer, first_signs(longer)) > 0.97


def test_a_prediction_does_not_depend_on_the_other_sequences(remembering):
    X = walks(30, seed=2)
    alone = np.concatenate([remembering.predict_proba([steps]) for steps in X])
    np.testing.assert_allclose(remembering.predict_proba(X), alone, atol=1e-6)


def test_one_output_for_each_step():
    def sums(sequences):
        return [100 + steps.cumsum(axis=0) for steps in sequences]

    model = SequenceRegressor(cell="elman", units=16, per_step=True, epochs=40)
    model.fit(walks(600), sums(walks(600)))
    X = walks(50, seed=1)
    assert [part.shape for part in model.predict(X)] == [steps.shape for steps in X]
    assert model.score(X, sums(X)) > 0.97
    block = np.random.default_rng(0).choice([-1.0, 1.0], (300, 7))
    delayed = np.c_[np.ones(300), block[:, :-1]] > 0
    model = SequenceClassifier(units=16, per_step=True, epochs=30).fit(block, delayed)
    np.testing.assert_array_equal(model.predict(block), delayed)
    assert model.predict_proba(block).shape == (300, 7, 2)


def test_saving_and_going_on(remembering, tmp_path):
    X = walks(300, seed=3)
    axonal.save(remembering, tmp_path / "model")
    copies = axonal.load(tmp_path / "model"), pickle.loads(pickle.dumps(remembering))
    opposite = np.where(first_signs(X) == "up", "down", "up")
    for copy in copies:
        np.testing.assert_array_equal(copy.predict_proba(X), remembering.predict_proba(X))
        for _ in range(25):
            copy.partial_fit(X, opposite)
    assert copies[0].score(X, opposite) > 0.8
    np.testing.assert_array_equal(*(copy.predict_proba(X) for copy in copies))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([np.ones((3, 2)), np.ones((0, 2))], "Sequence 1 .* at least one step"),
        ([np.ones((3, 2)), np.ones((3, 4))], "Sequence 1 .* as many features"),
        (np.ones((5, 2)), "needs a list around it"),
        ([np.full((3, 2), np.nan)], "NaN"),
    ],
)
def test_bad_sequences_are_named(remembering, X, message):
    with pytest.raises(ValueError, match=message):
        remembering.predict(X)


def test_targets_must_match_the_steps():
    with pytest.raises(ValueError, match="a target for each step"):
        SequenceRegressor(per_step=True).fit(walks(3), [np.ones(50)] * 3)
