import numpy as np
import pytest

import axonal
from axonal import NetworkClassifier, NetworkRegressor, nn

SQUARED = nn.Loss("half_square", lambda z, y: 0.5 * (z - y) ** 2, lambda z, y: z - y)
ENTROPY = nn.Loss("entropy", lambda p, y: -y * np.log(p), lambda p, y: -y / p)
BERNOULLI = nn.Loss(
    "bernoulli",
    lambda p, y: -y * np.log(p) - (1 - y) * np.log(1 - p),
    lambda p, y: (p - y) / (p * (1 - p)),
)
# It is least 5 above the target, which shows the units that it was given.
FIVE_MORE = nn.Loss("five_more", lambda z, y: (z - y - 5) ** 2, lambda z, y: 2 * (z - y - 5))
X = np.random.default_rng(0).standard_normal((200, 4))
THREE = X[:, :3].argmax(1)


@pytest.mark.parametrize(
    ("kind", "loss", "y"),
    [
        (NetworkRegressor, SQUARED, X[:, 0]),
        (NetworkClassifier, ENTROPY, X[:, 0] > 0),
        (NetworkClassifier, ENTROPY, THREE),
        (NetworkClassifier, ENTROPY, np.c_[THREE, X[:, 3] > 0]),
        (NetworkClassifier, BERNOULLI, X[:, :3] > 0),
    ],
)
def test_the_usual_loss_written_out_trains_the_usual_model(kind, loss, y):
    settings = {"solver": "sgd", "max_iter": 3, "executor": "array", "random_state": 0}
    usual, own = (
        kind([nn.Dense(3)], **settings, **more).fit(X, y, 1 + X[:, 0] ** 2, X_val=X, y_val=y)
        for more in ({}, {"loss": loss})
    )
    np.testing.assert_allclose(own.weights_[0], usual.weights_[0], atol=1e-6)
    np.testing.assert_allclose(own.loss_curve_, usual.loss_curve_, rtol=1e-4)
    np.testing.assert_allclose(own.validation_loss_curve_, usual.validation_loss_curve_, rtol=1e-4)


def test_a_sequence_classifier_too():
    usual, own = (
        axonal.SequenceClassifier(cell="elman", units=4, epochs=3, precision="float32", loss=loss)
        for loss in ("log_loss", ENTROPY)
    )
    for model in (usual, own):
        model.fit(X, THREE, X_val=X, y_val=THREE)
    np.testing.assert_allclose(own.predict_proba(X), usual.predict_proba(X), atol=1e-4)
    np.testing.assert_allclose(own.validation_loss_curve_, usual.validation_loss_curve_, rtol=1e-4)


@pytest.mark.parametrize("kind", ["sequence", "image"])
def test_it_sees_the_units_of_y_and_is_saved_by_name(kind, tmp_path):
    settings = {"loss": FIVE_MORE, "epochs": 60, "batch_size": 32}
    if kind == "image":
        rows = X.reshape(-1, 2, 2)
        model = axonal.ImageRegressor(architecture=[nn.Dense(4)], augment=[], **settings)
    else:
        rows, model = X, axonal.SequenceRegressor(layers=[nn.Dense(4)], **settings)
    y = 1000 + 20 * X[:, -1]
    model.fit(rows, y, X_val=rows, y_val=y)
    assert np.mean(model.predict(rows) - y) == pytest.approx(5, abs=0.5)
    by_hand = FIVE_MORE.function(model.predict(rows), y).mean()
    assert model.validation_loss_curve_[-1] == pytest.approx(by_hand, rel=0.02, abs=1e-3)
    axonal.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="five_more"):
        axonal.load(tmp_path / "model")
    loaded = axonal.load(tmp_path / "model", custom=[FIVE_MORE])
    assert loaded.loss is FIVE_MORE
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))


def test_an_image_classifier_follows_it():
    wrong = nn.Loss("wrong", lambda p, y: p * y, lambda p, y: y)
    model = axonal.ImageClassifier(architecture=[nn.Dense(4)], augment=[], epochs=30, loss=wrong)
    images, y = X.reshape(-1, 2, 2), X[:, 0] > 0
    assert model.fit(images, y).score(images, y) < 0.15


def test_a_wrong_slope_is_found():
    halved = nn.Loss("halved", SQUARED.function, lambda z, y: 0.5 * (z - y))
    axonal.check_gradients(NetworkClassifier(loss=ENTROPY), X[:9], THREE[:9])
    with pytest.raises(axonal.theory.GradientError):
        axonal.check_gradients(NetworkRegressor(loss=halved), X[:9], X[:9, 0])
