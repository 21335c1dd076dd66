import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import SOFTPLUS, Gated, Sliced

import axonal
from axonal import MLPRegressor, NetworkClassifier, NetworkRegressor, nn

CORNERS, XOR = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]


@pytest.mark.parametrize("executor", ["cpu", "array"])
@pytest.mark.parametrize("batch_size", [1, 2, "full"])
def test_a_users_layer_and_activation_learn_xor(executor, batch_size):
    model = NetworkClassifier(
        [nn.Dense(8), nn.Activation(SOFTPLUS), Gated(8)],
        batch_size=batch_size,
        learning_rate_init=0.03,
        max_iter=150,
        n_iter_no_change=150,
        executor=executor,
        random_state=0,
    )
    assert model.fit(CORNERS, XOR).predict(CORNERS).tolist() == XOR


@pytest.mark.parametrize("copied", [clone, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_layer_used_twice_stays_shared_in_a_copy(copied):
    dense = nn.Dense(2)
    model = copied(
        NetworkRegressor([dense, nn.Activation("tanh"), dense], add_output=False, max_iter=3)
    )
    weights, bias = model.fit(CORNERS, CORNERS).weights_
    np.testing.assert_allclose(
        model.predict(CORNERS), np.tanh(CORNERS @ weights + bias) @ weights + bias
    )


def test_dropout_drops_its_share_in_training_and_nothing_in_prediction():
    model = NetworkRegressor([nn.Dropout(0.2)], add_output=False, max_iter=3, loss="absolute_error")
    ones = np.ones((5000, 4))
    model.fit(ones, 1.25 * ones)
    assert model.loss_curve_ == pytest.approx([4 * 0.2 * 1.25] * 3, rel=0.05)
    assert len(set(model.loss_curve_)) == 3
    np.testing.assert_array_equal(model.predict(ones), ones)


class Careless(nn.Layer):
    def forward(self, x):
        return nn.Dense(3).forward(x)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([nn.Dense(3)] * 2, r"Dense.weights is shared.*\(2, 3\).*\(3, 3\)"),
        ([nn.Add([nn.Dense(3), []])], r"\(rows, 3\) and \(rows, 2\) do not fit"),
        ([nn.Dense(0)], "positive whole numbers"),
        ([nn.Activation("rleu")], "Unknown activation 'rleu'"),
        ([nn.Dropout(1)], "below 1"),
        ([Careless()], "in the constructor"),
    ],
)
def test_a_faulty_network_is_explained(layers, message):
    with pytest.raises(ValueError, match=message):
        NetworkClassifier(layers).fit(CORNERS, XOR)


def test_the_wrong_outputs_and_sparse_input_in_the_wrong_layer():
    with pytest.raises(ValueError, match="give 3 outputs, but y needs 1"):
        NetworkClassifier([nn.Dense(3)], add_output=False).fit(CORNERS, XOR)
    with pytest.raises(ValueError, match="straight into a Dense layer"):
        NetworkClassifier([nn.Dropout(0.1)]).fit(sparse.csr_array(CORNERS), XOR)


X = np.random.default_rng(0).standard_normal((300, 4))


def test_slices_and_powers_are_numpys():
    model = NetworkRegressor([Sliced()], max_iter=1).fit(X, X[:, 0])
    expected = np.c_[X[:, 1:] ** 2, (1 + X[:, [-1, 0]] ** 2) ** -0.5, X[:, 0] ** 3]
    np.testing.assert_allclose(model.transform(X), expected)


def test_hidden_activations():
    model = MLPRegressor("huber", (5, 3), "tanh", dropout=0.5, max_iter=1).fit(X, X[:, 0])
    first = np.tanh(X @ model.coefs_[0] + model.intercepts_[0])
    np.testing.assert_allclose(model.transform(X, layer=0), first)
    second = np.tanh(first @ model.coefs_[1] + model.intercepts_[1])
    np.testing.assert_allclose(model.transform(X), second)
    with pytest.raises(ValueError, match="no index into the 2 hidden layers"):
        model.transform(X, layer=2)
    model = NetworkRegressor([nn.Dense(5), nn.Activation("relu")], max_iter=1).fit(X, X[:, 0])
    np.testing.assert_allclose(model.transform(X, 0), X @ model.weights_[0] + model.weights_[1])
    np.testing.assert_allclose(model.transform(X, 1), model.transform(X, 0).clip(0))


def test_an_embedding_of_rows():
    tokens = np.random.default_rng(0).integers(7, size=(300, 2))
    y = np.sin(tokens[:, 0]) - tokens[:, 1] % 2
    model = NetworkRegressor([nn.Embedding(7, 3)], solver="lbfgs", random_state=0).fit(tokens, y)
    assert model.score(tokens, y) > 0.999
    vectors = model.weights_[0][tokens, :3].reshape(300, 6)
    np.testing.assert_allclose(model.transform(tokens), vectors, atol=1e-12)
    for use in (model.predict, model.transform, lambda rows: model.fit(rows, [0])):
        with pytest.raises(ValueError, match="from 0 to 6, but feature 1 of X holds 7"):
            use([[0, 7]])


def test_several_class_targets(tmp_path):
    y = pd.DataFrame({"largest": np.array([*"abc"])[X[:, :3].argmax(1)], "sign": 5 * (X[:, 3] > 0)})
    model = NetworkClassifier(learning_rate_init=0.1, early_stopping=True, random_state=0)
    axonal.save(model.set_params(batch_size=32).fit(X, y), tmp_path / "model")
    model = axonal.load(tmp_path / "model")
    assert [classes.tolist() for classes in model.classes_] == [["a", "b", "c"], [0, 5]]
    assert model.score(X, y) == (model.predict(X) == y.to_numpy()).all(axis=1).mean() > 0.85
    logits = np.exp(X @ model.weights_[0] + model.weights_[1])
    for found, own in zip(model.predict_proba(X), np.hsplit(logits, [3]), strict=True):
        np.testing.assert_allclose(found, own / own.sum(axis=1, keepdims=True))
    axonal.check_gradients(model, X[:9], y[:9])
    online = NetworkClassifier()
    for row in range(2):
        online.partial_fit(X[row : row + 1], y[row : row + 1], classes=model.classes_)
    assert online.predict(X).shape == (300, 2)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_each_layer_comes_as_a_data_frame_of_its_own_width(library):
    rows = pd.DataFrame(X, range(7, 307), [*"abcd"])
    model = MLPRegressor(hidden_layer_sizes=(3, 2), max_iter=1).fit(rows, X[:, 0])
    plain = model.transform(rows, layer=0)
    with config_context(transform_output=library):
        by_default = model.transform(rows, layer=0)
    model.set_output(transform=library)
    for frame in (by_default, model.transform(rows, 0)):
        assert type(frame).__module__.startswith(library)
        assert list(frame.columns) == ["mlpregressor0", "mlpregressor1", "mlpregressor2"]
        assert library == "polars" or frame.index.equals(rows.index)
        np.testing.assert_array_equal(frame, plain)
    assert list(model.transform(rows).columns) == list(model.get_feature_names_out())


def test_a_pipeline_can_still_ask_for_data_frames():
    pipeline = make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=2, max_iter=1))
    hidden = pipeline.set_output(transform="pandas").fit(X, X[:, 0]).transform(X)
    assert list(hidden) == ["mlpregressor0", "mlpregressor1"]
