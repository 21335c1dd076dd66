"""Images and sequences: the CPU executor against the array executor, and against differences."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import signal
from support import (
    GRID_ARCHITECTURES,
    ON_SEQUENCES,
    assert_executors_agree,
    assert_gradients_match_differences,
    grid_examples,
    new_network,
    new_trainer,
    on_grid,
    trained,
)

from axonal import nn
from axonal.formulas.updates import Muon
from axonal.nn.folding import folded
from axonal.nn.grid_ops import site_sum
from axonal.nn.pixel_pairs import with_pixel_pairs
from axonal.nn.winograd import with_winograd
from axonal.training.backend import Backend, has_bfloat16
from axonal.training.predictor import Predictor

sides = st.integers(3, 9)
channels = st.one_of(st.integers(1, 6), st.integers(15, 40))
batches = st.sampled_from([1, 2, 7, 16, 40, 70, 130])


def predict(network, inputs, executor="cpu"):
    return Predictor(network, lambda z: z, Backend(executor))(inputs)


@pytest.mark.parametrize("name", GRID_ARCHITECTURES)
@settings(max_examples=6)
@given(height=sides, width=sides, inputs=channels, a=channels, batch=batches)
def test_executors_agree(name, height, width, inputs, a, batch):
    assume(batch > 1 or name != "batch_norm")  # One row normalises to 0, and leaves only rounding.
    grid = (height, 1 if name in ON_SEQUENCES else width)
    examples = grid_examples(batch + batch // 2 + 2, grid, inputs, weighted=True)
    assert_executors_agree(on_grid(grid, GRID_ARCHITECTURES[name](a)), examples, batch, None, 1e-8)


@pytest.mark.parametrize("name", ["convolution", "average_pool", "residual", "gru", "dilated"])
def test_a_batch_of_one_trains_as_the_oracle_does(name):
    grid = (4, 1 if name in ON_SEQUENCES else 5)
    assert_executors_agree(on_grid(grid, GRID_ARCHITECTURES[name](4)), grid_examples(3, grid, 3), 1)


@pytest.mark.parametrize("name", GRID_ARCHITECTURES)
def test_gradients_match_differences(name):
    grid = (5, 1 if name in ON_SEQUENCES else 6)
    examples = grid_examples(9, grid, 3)
    layers = on_grid(grid, GRID_ARCHITECTURES[name](4))
    assert_gradients_match_differences(new_network(layers, examples.inputs.shape[1]), examples)


pairs = st.tuples(st.integers(1, 4), st.integers(1, 4))


@settings(max_examples=25)
@given(size=pairs, stride=pairs, padding=pairs, a=channels, b=channels, batch=batches)
def test_any_window(size, stride, padding, a, b, batch):
    conv = nn.Conv(b, size, stride, (padding[0] - 1, padding[1] - 1))
    layers = on_grid((6, 5), [nn.Conv(a, 1), conv])
    assert_executors_agree(layers, grid_examples(batch + 1, (6, 5), 2), batch)


@given(a=st.integers(15, 70), b=st.integers(15, 70), batch=st.sampled_from([32, 63, 130]))
def test_float32_and_bfloat16(a, b, batch):
    layers = [nn.Conv(a), nn.BatchNorm(), nn.Activation("tanh"), nn.Conv(b), nn.AveragePool()]
    examples = grid_examples(2 * batch + 9, (5, 6), 3, np.float32)
    # Such a bias has no gradient but rounding errors.
    layers = on_grid((5, 6), [nn.Conv(a, bias=False), *layers[1:]])
    assert_executors_agree(layers, examples, batch, tolerance=1e-3)
    assert_executors_agree(layers, examples, batch, Backend(bfloat16=True), tolerance=0.05)


def test_convolution_is_scipys_correlation():
    images = np.random.default_rng(0).standard_normal((5, 7, 6, 2))
    network = new_network([nn.Unflatten(7, 6), nn.Conv(1, (3, 2), padding=0), nn.Flatten()], 84)
    kernel = network.weights[0].reshape(1, 3, 2, 2)
    expected = signal.correlate(images, kernel, "valid").reshape(5, -1)
    for rows in (1, 5):
        np.testing.assert_allclose(predict(network, images.reshape(5, -1)[:rows]), expected[:rows])


def test_batch_norm_keeps_the_statistics_and_folds_away():
    examples = grid_examples(300, (4, 4), 3)
    examples.inputs[...] = 1000 + 3 * examples.inputs
    body = [nn.BatchNorm(), nn.Residual([nn.Conv(3), nn.BatchNorm()]), nn.Conv(5), nn.BatchNorm()]
    network = new_network(on_grid((4, 4), body), 48)
    new_trainer(network, examples, 300).epoch(examples)
    pixels = examples.inputs.reshape(-1, 3)
    np.testing.assert_allclose(network.weights[2:4], [[pixels.mean(0)], [pixels.var(0)]], 1e-6)
    plain = folded(network)
    assert sum(p.name == "BatchNorm.scale" for p in plain.parameters) == 1
    np.testing.assert_allclose(predict(plain, examples.inputs), predict(network, examples.inputs))


@pytest.mark.parametrize("width", [1, 4, 7, 10])
def test_winograd_changes_only_the_rounding(width):
    body = [nn.Conv(64), nn.Residual([nn.Conv(70, bias=False), nn.Conv(64)]), nn.Conv(64, stride=2)]
    network = new_network(on_grid((3, width), body), 6 * width)
    network.weights[4][...] = 0.5
    faster, inputs = with_winograd(network), grid_examples(5, (3, width), 2).inputs
    assert len(faster.weights) == len(network.weights) + 2 * 5
    for rows in (1, 5):
        np.testing.assert_allclose(predict(faster, inputs[:rows]), predict(network, inputs[:rows]))


@pytest.mark.parametrize(("width", "rows"), [(10, 6 * 28), (11, 3 * 49)])
def test_pairs_of_pixels_change_only_the_rounding(width, rows):
    body = [nn.Standardize((1, 2, 3), (4, 5, 6)), nn.Conv(5, 7, 2)]
    network = new_network(on_grid((9, width), body), 27 * width)
    network.weights[1][...] = 0.5
    faster, inputs = with_pixel_pairs(network), grid_examples(2, (9, width), 3).inputs
    assert len(faster.weights[0]) == rows
    np.testing.assert_allclose(predict(faster, inputs), predict(network, inputs))


@pytest.mark.parametrize("name", ["max_pool", "average_pool", "residual"])
@pytest.mark.parametrize("rows", [1, 70])
def test_prediction_in_bfloat16_is_close_to_float32(name, rows):
    layers = on_grid((7, 6), [nn.Conv(34), nn.Conv(20), *GRID_ARCHITECTURES[name](38)])
    network = new_network(layers, 42 * 6, np.float32)
    inputs = grid_examples(rows, (7, 6), 6, np.float32).inputs
    exact = predict(network, inputs, "array")
    rounding = Predictor(network, lambda z: z, Backend(bfloat16=True, fixed_weights=True))
    for _ in range(2):
        error = abs(rounding(inputs) - exact).max() / abs(exact).max()
        assert (1e-5 if has_bfloat16() else 0) <= error < 0.02


@pytest.mark.parametrize("name", ["average_pool", "batch_norm", "residual", "lstm", "dilated"])
def test_training_in_bfloat16_with_odd_sizes_is_close_to_float32(name):
    grid = (5, 1 if name in ON_SEQUENCES else 4)
    layers = on_grid(
        grid, [nn.Conv1D(35) if grid[1] == 1 else nn.Conv(35), *GRID_ARCHITECTURES[name](37)]
    )
    examples = grid_examples(70 + 33, grid, 18, np.float32)
    found, wanted = (
        trained(backend, layers, examples, 70)
        for backend in (Backend(bfloat16=True), Backend("array"))
    )
    np.testing.assert_allclose(found[0], wanted[0], rtol=0.005)
    for matrix, exact in zip(found[1:], wanted[1:], strict=True):
        # A bias before a normalisation has no gradient but rounding errors.
        if len(exact) > 1:
            assert np.linalg.norm(matrix - exact) <= 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("filters", [5, 40])
def test_muon_takes_nearly_orthogonal_steps(filters):
    examples, moved = grid_examples(50, (6, 6), 3), []
    for executor in ("cpu", "array"):
        network = new_network(on_grid((6, 6), [nn.Conv(filters), nn.Activation("tanh")]), 108)
        start = network.weights[0] * np.sqrt(2 * filters) / np.linalg.norm(network.weights[0])
        rule = Muon(rate_factor=1.0, iterations=5)
        new_trainer(network, examples, 50, Backend(executor), rule).epoch(examples, rate=0.1)
        moved.append(network.weights[0] - start)
    np.testing.assert_allclose(*moved, atol=1e-9)
    values = np.linalg.svd(moved[0], compute_uv=False)
    assert values.max() < 2 * values.min()
    assert np.linalg.norm(moved[0]) / np.linalg.norm(start) == pytest.approx(0.1, rel=0.3)


def test_clipping_shortens_the_whole_gradient():
    examples = grid_examples(20, (4, 1), 3)
    network = new_network(on_grid((4, 1), [nn.GRU(20)]), 12)
    gradients = []
    for clip in (0, 1e9, 0.01):
        trainer = new_trainer(network, examples, 20, clip=clip)
        trainer.epoch(examples)
        gradients.append(np.concatenate([g.ravel() for g in trainer.optimizer.state]))
    np.testing.assert_allclose(gradients[1], gradients[0])
    np.testing.assert_allclose(gradients[2], gradients[0] * 0.01 / np.linalg.norm(gradients[0]))


def test_the_threads_change_no_bit():
    examples, results = grid_examples(400, (12, 12), 3, np.float32), []
    for threads in (1, 2, 3):
        body = [nn.RandomShift(), nn.Conv(32), nn.MaxPool(), nn.BatchNorm(), nn.Conv(32)]
        network = new_network(on_grid((12, 12), body), 432, np.float32)
        new_trainer(network, examples, 100, rule=Muon()).epoch(examples, None, threads, 0.01)
        results.append(b"".join(w.tobytes() for w in network.weights))
    assert len(set(results)) == 1


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([nn.Conv(4)], r"Conv\(filters=4.*index 0.*plain rows"),
        ([nn.Unflatten(5, 5)], r"Unflatten.*36 numbers"),
        ([nn.Unflatten(6, 6), nn.MaxPool(4), nn.MaxPool()], r"MaxPool.*index 2.*\(1, 1\)"),
        ([nn.Unflatten(6, 6), nn.Residual([nn.Conv(1, stride=2)])], r"\(3, 3\) and \(6, 6\)"),
        ([nn.Unflatten(6, 6), nn.Conv(2, 0)], "size must be"),
        ([nn.Unflatten(6, 6), nn.GRU(2)], "GRU.*takes sequences"),
    ],
)
def test_a_shape_that_does_not_fit_names_its_layer(layers, message):
    with pytest.raises(ValueError, match=message):
        new_network(layers, 36)


class SumOfSites(nn.Layer):
    def forward(self, x):
        return site_sum(x)


@pytest.mark.parametrize(
    "before",
    [[nn.Dense(4)], [nn.Conv(20), nn.Activation("tanh")], [nn.Residual([nn.Conv(3)])]],
    ids=["dense", "convolution", "residual"],
)
@pytest.mark.parametrize("grid", [(5, 1), (6, 7)])
def test_one_row_summed_over_its_sites_straight_after_a_product(before, grid):
    layers = [nn.Unflatten(*grid), *before, SumOfSites(), nn.Dense(3)]
    assert_executors_agree(layers, grid_examples(3, grid, 3), 2)
