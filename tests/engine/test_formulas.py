"""The formulas against published values and other libraries."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from support import new_network, new_trainer, random_examples

from axonal import nn
from axonal.engine.cpu.kernels.shuffling import shuffle
from axonal.formulas import losses
from axonal.formulas.activations import ACTIVATIONS
from axonal.formulas.noise import NOISE_RANGE, noise
from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.updates import Adam


@pytest.mark.parametrize(
    ("name", "at_minus_one_zero_and_two"),
    [
        ("sign", [-1, 1, 1]),
        ("step", [0, 1, 1]),
        ("logistic", [0.268941, 0.5, 0.880797]),
        ("leaky_relu", [-0.01, 0, 2]),
        ("selu", [-1.111331, 0, 2.101402]),
        ("gelu", [-0.158655, 0, 1.954500]),
        ("silu", [-0.268941, 0, 1.761594]),
    ],
)
def test_activation_values(name, at_minus_one_zero_and_two):
    values = ACTIVATIONS[name].function(np.array([-1.0, 0, 2]))
    np.testing.assert_allclose(values, at_minus_one_zero_and_two, atol=1e-6)


def test_loss_values():
    z, s = np.random.default_rng(0).standard_normal((2, 50))
    y = np.arange(50.0) % 4
    assert losses.quantile(0.2).value(z, y).mean() == pytest.approx(
        metrics.mean_pinball_loss(y, z, alpha=0.2)
    )
    assert losses.POISSON.value(z, y).mean() == pytest.approx(
        metrics.mean_poisson_deviance(y, np.exp(z)) / 2
    )
    np.testing.assert_allclose(losses.huber(1).value(np.array([0.5, -3]), 0), [0.125, 2.5])
    likelihood = stats.norm.logpdf(y, z, np.exp(s / 2)) + np.log(2 * np.pi) / 2
    np.testing.assert_allclose(losses.GAUSSIAN.value(z, s, y), -likelihood)


@pytest.mark.parametrize("loss", [losses.BINARY_CROSS_ENTROPY, losses.CATEGORICAL_CROSS_ENTROPY])
def test_cross_entropy_is_exact_for_huge_logits(loss):
    outputs = 2 if loss.link == "softmax" else 1
    network, examples = new_network([nn.Dense(outputs, bias=False)], 1), random_examples(1, 1, 1)
    network.weights[0][...] = [0, 5000][-outputs:]
    examples.inputs[:], examples.targets[:] = 1, 0
    trainer = new_trainer(network, examples, 1, loss=loss)
    assert trainer.epoch(examples) == 5000
    assert trainer.optimizer.state[0][0, -1] == 1


def test_adamw_decays_weights_apart_from_the_gradient_and_leaves_biases():
    examples, results = random_examples(8, 3, 2), []
    for decay in (0, 0.5):
        network = new_network([nn.Dense(2)], 3)
        start = network.weights[0].copy()
        new_trainer(network, examples, 8, rule=Adam(), decay=decay).epoch(examples, rate=0.1)
        results.append(network.weights)
    np.testing.assert_allclose(results[0][0] - results[1][0], 0.05 * start)
    np.testing.assert_array_equal(results[0][1], results[1][1])


def test_schedules():
    done = np.array([0, 0.05, 0.5, 1])
    np.testing.assert_allclose(SCHEDULES["linear"](done), [1, 0.95, 0.5, 0])
    np.testing.assert_allclose(SCHEDULES["cosine"](done), [1, 0.993844, 0.5, 0], atol=1e-6)
    np.testing.assert_allclose(SCHEDULES["warmup_linear"](done), [0, 1, 10 / 19, 0])


def test_noise_is_uniform_and_unrelated_between_rows_units_and_steps():
    rows, units = np.arange(2000)[:, None], np.arange(64)
    first, second = (noise(noise(step, rows), units) / NOISE_RANGE for step in (1, 2))
    assert stats.kstest(first.ravel(), "uniform").pvalue > 0.01
    for a, b in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.01


@pytest.mark.parametrize("rows", [1, 1500, 1501, 2048, 2049, 70_001])
def test_shuffle_draws_as_numpy_does(rows):
    ours, theirs = np.random.RandomState(rows), np.random.RandomState(rows)
    order = np.arange(rows)
    shuffle(order, ours)
    np.testing.assert_array_equal(order, theirs.permutation(rows))
    assert ours.rand() == theirs.rand()
