"""Backpropagation against finite differences, in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    ARCHITECTURES,
    SOFTPLUS,
    assert_gradients_match_differences,
    new_network,
    random_examples,
)

from axonal import nn
from axonal.formulas import losses
from axonal.formulas.activations import ACTIVATIONS

sizes = st.integers(1, 24)


@pytest.mark.parametrize("name", ARCHITECTURES)
@given(inputs=sizes, a=sizes, b=sizes, outputs=st.integers(1, 4), rows=st.integers(1, 90))
def test_layers(name, inputs, a, b, outputs, rows):
    network = new_network([*ARCHITECTURES[name](a, b), nn.Dense(outputs)], inputs)
    examples = random_examples(rows, inputs, outputs, weighted=True)
    assert_gradients_match_differences(network, examples, l2=0.1)


@pytest.mark.parametrize("activation", [*ACTIVATIONS, "softmax", SOFTPLUS])
def test_activations(activation):
    network = new_network([nn.Dense(7), nn.Activation(activation), nn.Dense(2)], 3)
    assert_gradients_match_differences(network, random_examples(32, 3, 2))


@pytest.mark.parametrize("name", [*losses.REGRESSION_LOSSES, "binary", "categorical"])
def test_losses(name):
    examples = random_examples(32, 3, 1 if name == "categorical" else 3, weighted=True)
    if name in losses.REGRESSION_LOSSES:
        loss = losses.REGRESSION_LOSSES[name](0.7, 0.2)
    else:
        loss = losses.BINARY_CROSS_ENTROPY if name == "binary" else losses.CATEGORICAL_CROSS_ENTROPY
    if loss.link != "identity":
        examples.targets[:] = np.arange(32)[:, None] % (2 if name == "binary" else 3)
    network = new_network([nn.Dense(3 * loss.parts)], 3)
    assert_gradients_match_differences(network, examples, loss)
