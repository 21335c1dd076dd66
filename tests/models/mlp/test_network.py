import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from support import SOFTPLUS, Gated

from axonal import NetworkClassifier, NetworkRegressor, nn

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
