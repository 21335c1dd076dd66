"""The belief network and the autoencoder, and the conventions of all four generative models."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import parametrize_with_checks

import axonal
from axonal import RBM, Autoencoder, BoltzmannMachine, DeepBeliefNetwork
from axonal.plots import generated_samples, link_weights, reconstructions

X, Y = load_digits(return_X_y=True)
X, HELD, Y, HELD_Y = X[:1200] / 16, X[1200:] / 16, Y[:1200], Y[1200:]
MODELS = [
    RBM(8, n_iter=2, momentum=0.5, random_state=0),
    BoltzmannMachine(2, n_iter=2, binarize=0.5, random_state=0),
    DeepBeliefNetwork((8, 8), rbm=RBM(n_iter=2), max_iter=2, random_state=0),
    Autoencoder(4, (8,), input_noise=0.1, max_iter=2, random_state=0),
]


def autoencoder(*sizes, **settings):
    defaults = {"batch_size": 32, "max_iter": 30, "learning_rate_init": 0.003, "random_state": 0}
    return Autoencoder(*sizes, **defaults | settings)


def squared_error(a, b):
    return np.mean((a - b) ** 2)


def expected_failures(model):
    if isinstance(model, RBM) and model.visible == "binary":
        names = (f"check_methods_{kind}_invariance" for kind in ("subset", "sample_order"))
        return dict.fromkeys(names, "As in BernoulliRBM, score_samples flips a random feature.")
    reason = "Gibbs chains are random, so weights equal repeats only on average."
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, reason) if isinstance(model, DeepBeliefNetwork) else {}


# The checks' numbers are not within 0 and 1.
@parametrize_with_checks(
    [
        RBM(4, n_iter=2, binarize=0.5),
        RBM(4, n_iter=2, visible="gaussian"),
        BoltzmannMachine(2, n_iter=2, binarize=0.5),
        DeepBeliefNetwork(
            (16,), rbm=RBM(visible="gaussian", n_iter=2), learning_rate_init=0.05, max_iter=50
        ),
        Autoencoder(2, (4,), max_iter=3),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_saved_model_goes_on_as_the_original_does(model, tmp_path):
    model = clone(model).fit(X, Y)
    axonal.save(model, tmp_path / "model.axonal")
    twins = [axonal.load(tmp_path / "model.axonal"), pickle.loads(pickle.dumps(model))]

    def behaviour(twin):
        if hasattr(twin, "sample"):
            samples = twin.sample(50, 3, random_state=0).ravel()
        else:
            samples = twin.transform(X).ravel()
        return np.append(samples, twin.partial_fit(X, Y).partial_fit(X, Y).loss_curve_)

    expected = behaviour(model)
    assert len(model.loss_curve_) == 4
    for twin in twins:
        np.testing.assert_array_equal(behaviour(twin), expected)


def test_belief_network_starts_from_its_rbms_and_gains_by_them():
    def network(pretraining, **settings):
        rbm = RBM(n_iter=pretraining, learning_rate=0.2)
        model = DeepBeliefNetwork((64, 64, 64), rbm=rbm, batch_size=32, max_iter=10, random_state=0)
        return model.set_params(**settings).fit(X, Y)

    still = network(2, learning_rate_init=1e-12, max_iter=1)
    by_rbms = by_layers = X
    for rbm, weights, bias in zip(still.rbms_, still.coefs_, still.intercepts_, strict=False):
        by_rbms, by_layers = rbm.transform(by_rbms), expit(by_layers @ weights + bias)
    np.testing.assert_allclose(by_layers, by_rbms, atol=1e-8)
    assert network(40).score(HELD, HELD_Y) > max(0.8, network(0).score(HELD, HELD_Y) + 0.2)


def test_belief_network_generates_what_it_saw():
    patterns, labels = np.eye(3).repeat(5, axis=1), np.arange(600) % 3
    rbm = RBM(n_iter=200, schedule="linear", n_steps=5, batch_size=32)
    model = DeepBeliefNetwork((12, 12), rbm=rbm, max_iter=1, random_state=0)
    samples = model.fit(patterns[labels], labels).sample(300, 50, random_state=0)
    matches = (samples.round()[:, None] == patterns).all(axis=2)
    assert matches.any(axis=1).mean() > 0.9
    assert matches.mean(axis=0).min() > 0.1


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_autoencoder_computes_its_layers_and_beats_pca(loss):
    model = autoencoder(4, (64,), loss=loss).fit(X)
    w, b = model.coefs_, model.intercepts_
    codes = np.maximum(HELD @ w[0] + b[0], 0) @ w[1] + b[1]
    rebuilt = np.maximum(codes @ w[2] + b[2], 0) @ w[3] + b[3]
    rebuilt = expit(rebuilt) if loss == "log_loss" else rebuilt
    np.testing.assert_allclose(model.transform(HELD), codes, atol=1e-12)
    np.testing.assert_allclose(model.inverse_transform(codes), rebuilt, atol=1e-12)
    np.testing.assert_allclose(model.reconstruct(HELD), rebuilt, atol=1e-12)
    np.testing.assert_allclose(-model.score_samples(HELD), ((rebuilt - HELD) ** 2).mean(axis=1))
    pca = PCA(4).fit(X)
    assert -model.score(HELD) < 0.85 * squared_error(
        pca.inverse_transform(pca.transform(HELD)), HELD
    )
    errors, strange = map(model.reconstruction_error, (HELD, 1 - HELD))
    assert errors.max() < strange.min()


def test_a_linear_autoencoder_finds_the_principal_components():
    model = autoencoder(3, (), alpha=0, learning_rate="linear", learning_rate_init=0.01, tol=0)
    pca = PCA(3).fit(X)
    best = squared_error(pca.inverse_transform(pca.transform(X)), X)
    assert -model.set_params(max_iter=100).fit(X).score(X) == pytest.approx(best, rel=0.002)


def test_denoising_shrinks_as_a_wiener_filter_does():
    signal = np.random.default_rng(0).normal(size=(20_000, 2))
    for setting, factor in (({"input_noise": 2.0}, 1 / 5), ({"input_dropout": 0.4}, 0.6)):
        model = autoencoder(2, (), learning_rate="linear", max_iter=5, **setting).fit(signal)
        np.testing.assert_allclose(model.reconstruct(np.eye(2)), factor * np.eye(2), atol=0.03)


def test_pretraining_alone_gives_a_working_stack():
    def error(pretraining):
        model = autoencoder(10, (48, 24), pretrain_iter=pretraining, max_iter=1)
        return model.fit(X).loss_curve_[0]

    assert error(20) < 0.3 * error(0)


def test_autoencoder_stops_early_on_held_out_rows():
    model = autoencoder(4, (64,), early_stopping=True, n_iter_no_change=2, tol=0.01)
    model.fit(X, X_val=HELD)
    assert model.n_iter_ < model.max_iter
    assert model.best_validation_score_ == pytest.approx(
        1 + model.score(HELD) / HELD.var(axis=0).mean(), abs=0.001
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DeepBeliefNetwork().fit(X * 16, Y), "from 0 to 1"),
        (lambda: clone(MODELS[2]).fit(X, Y).predict(X * 16), "from 0 to 1"),
        (lambda: DeepBeliefNetwork(input_dropout=0.1).fit(sparse.csr_array(X), Y), "needs dense"),
        (lambda: DeepBeliefNetwork(()).fit(X, Y), "at least one hidden layer"),
        (lambda: Autoencoder(loss="log_loss").fit(X - 1), "from 0 to 1"),
        (lambda: Autoencoder().fit(sparse.csr_array(X)), "dense data is required"),
        (lambda: clone(MODELS[3]).fit(X).inverse_transform(X), "64 columns, for 4 units"),
        (
            lambda: clone(MODELS[3]).fit(X).set_params(loss="log_loss").partial_fit(X),
            "another loss",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_figures_show_the_models_numbers():
    def drawn(plot, *arguments, **options):
        return plot(*arguments, axes=Figure().subplots(), **options).images[0].get_array()

    rbm, machine, network, coder = (clone(model).fit(X, Y) for model in MODELS)
    sheet = drawn(generated_samples, network, 5, n_steps=2, random_state=0)
    np.testing.assert_array_equal(
        sheet[10:18, 10:18].ravel(), network.sample(5, 2, random_state=0)[4]
    )
    assert drawn(generated_samples, rbm, 4, (4, 16), n_steps=2).shape == (11, 35)
    sheet = drawn(reconstructions, coder, X, 3)
    np.testing.assert_array_equal(sheet[1:9, 1:9].ravel(), X[0])
    np.testing.assert_allclose(sheet[10:18, 1:9].ravel(), coder.reconstruct(X)[0].clip(0, 1))
    np.testing.assert_array_equal(drawn(link_weights, machine), machine.weights_)
    with pytest.raises(ValueError, match="does not have the model's 64 features"):
        drawn(reconstructions, coder, X, shape=(5, 5))
