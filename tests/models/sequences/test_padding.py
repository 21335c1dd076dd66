"""Padding changes nothing, and a step sees no later one."""

from pathlib import Path

import numpy as np
import pytest
from support import assert_gradients_match_differences, new_network, new_trainer

import axonal
from axonal import SequenceRegressor, nn
from axonal.data.sequences import Bucket
from axonal.nn.recurrent import PaddedSteps
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor
from axonal.training.rows import Examples

ARRAYS = Backend("array")
CAUSAL = {
    "conv": [nn.Conv(3), nn.Conv(3, (5, 1), padding=(2, 0))],
    "dilated": [nn.Conv1D(3), nn.Conv1D(3, 2, dilation=4)],
    "pools": [nn.Dense(3), nn.MaxPool(3, 1, "same"), nn.AveragePool(3, 1, 1)],
    "batch_norm": [nn.Conv1D(3), nn.BatchNorm(), nn.LSTM(3)],
}
LOOKING_AHEAD = {
    "centred": [nn.Dense(3), nn.Conv1D(3, causal=False), nn.BatchNorm(), nn.GRU(3)],
    "global": [
        nn.Dense(3),
        nn.Concatenate([nn.GlobalPool(), nn.GlobalPool("max")]),
        nn.BatchNorm(),
    ],
}
LAYERS = CAUSAL | LOOKING_AHEAD
LENGTHS = np.array([5, 1, 3, 4, 2, 5])
STEPS = np.random.default_rng(0).standard_normal((LENGTHS.sum(), 2))


def padded_to(length):
    """With large numbers in the padding."""
    bucket = Bucket(np.arange(len(LENGTHS)), LENGTHS.cumsum() - LENGTHS, LENGTHS)
    rows = bucket.inputs(STEPS, float).reshape(len(LENGTHS), -1, 3)
    rows = np.pad(rows, ((0, 0), (0, length - LENGTHS.max()), (0, 0)))
    rows[rows[..., 2] == 0, :2] = 10 * length
    return Examples(rows.reshape(len(rows), -1), np.sin(LENGTHS)[:, None])


def network_of(layers, length, only_last=True, causal=True):
    return new_network([PaddedSteps(layers, 2, only_last, causal), nn.Dense(1)], 3 * length)


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("name", LAYERS)
def test_padding_changes_no_gradient_statistic_or_prediction(name, causal):
    results = []
    for length in (5, 9):
        network, examples = network_of(LAYERS[name], length, causal=causal), padded_to(length)
        trainer = new_trainer(network, examples, 6, ARRAYS)
        loss = trainer.epoch(examples)
        predicted = Predictor(network, lambda z: z, ARRAYS)(examples.inputs)
        results.append([loss, predicted, *network.weights, *trainer.optimizer.state])
    for short, long in zip(*results, strict=True):
        np.testing.assert_allclose(short, long, atol=1e-10)


@pytest.mark.parametrize("name", ["pools", *LOOKING_AHEAD])
def test_gradients_match_differences(name):
    assert_gradients_match_differences(network_of(LAYERS[name], 6), padded_to(6))


@pytest.mark.parametrize("name", [*CAUSAL, "centred"])
def test_a_step_depends_on_later_ones_only_when_asked(name):
    network = network_of(LAYERS[name], 5, only_last=False)
    slopes = Predictor(network, lambda z: z, ARRAYS).jacobian(padded_to(5).inputs[:1])
    reach = abs(slopes.reshape(5, 5, 3)[..., :2]).sum(axis=2)
    assert np.tril(reach, -1).any()
    assert np.triu(reach, 1).any() == (name == "centred")


@pytest.mark.parametrize("pooling", [[], [nn.GlobalPool()], [nn.GlobalPool("max")]])
def test_one_sequence_alone_gets_the_answer_of_a_batch(pooling):
    """Without a recurrent layer, the CPU executor has another layout for a single row."""
    network, rows = network_of([nn.Conv1D(3), *pooling], 6), padded_to(6).inputs
    fast = Predictor(network, lambda z: z, Backend())
    alone = np.concatenate([fast(row[None]) for row in rows])
    np.testing.assert_allclose(alone, Predictor(network, lambda z: z, ARRAYS)(rows), atol=1e-12)


def test_white_noise_cannot_be_forecast():
    noise = np.random.default_rng(0).standard_normal((400, 9))
    model = SequenceRegressor(layers=[nn.Conv(4)], per_step=True, epochs=20)
    assert model.fit(noise[:, :-1], noise[:, 1:]).score(noise[:, :-1], noise[:, 1:]) < 0.02
    assert model.fit(noise[:, 1:], noise[:, :-1]).score(noise[:, 1:], noise[:, :-1]) > 0.8


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.GlobalPool(), "the later ones"),
        (nn.MaxPool((2, 1), padding="same"), "keep their steps"),
        (nn.Conv(2, (3, 1), padding=0), "keep their steps"),
        (nn.Flatten(), "use GlobalPool"),
        (nn.RandomShift(), "for images"),
        (nn.Conv1D(2, dilation=0), "positive whole numbers"),
    ],
)
def test_layers_that_cannot_be_right_are_refused(layer, message):
    with pytest.raises(ValueError, match=message):
        SequenceRegressor(layers=[layer], per_step=True).fit(STEPS, STEPS)


def test_a_convolution_of_version_1_answers_as_it_did_for_each_sequence_alone():
    folder = Path(__file__).parents[2] / "files" / "version_1"
    model = axonal.load(folder / "sequence_convolution.safetensors")
    X = [np.sin(np.arange(length)) for length in (9, 10, 11)]
    np.testing.assert_allclose(model.predict(X), [0.669463, 0.752848, 0.823077], atol=1e-5)
