import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from axonal import MLPRegressor, NetworkRegressor, nn, theory
from axonal.theory.stacks import assemble


def random_network(sizes, seed):
    random = np.random.default_rng(seed)
    shapes = zip(sizes, [*sizes[1:], 1], strict=True)
    return assemble([(random.normal(size=s), random.normal(size=s[1])) for s in shapes], "relu")


@given(st.integers(1, 2), st.integers(1, 12), st.integers(0, 1000))
def test_one_layer_in_general_position_has_zaslavskys_count(inputs, width, seed):
    found = theory.linear_regions(random_network([inputs, width], seed))
    expected = 1 + width + (inputs - 1) * width * (width - 1) // 2
    assert found.count == found.patterns == theory.montufar_bound(inputs, width, 1) == expected


@pytest.mark.parametrize("inputs", [1, 2])
@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("width", [2, 3, 4, 5, 6])
def test_folding_reaches_the_bound(inputs, width, depth):
    model = theory.folding_network(inputs, width, depth)
    assert model.hidden_layer_sizes == (width,) * depth
    found = theory.linear_regions(model, [(0, 1)] * inputs)
    assert found.count == theory.montufar_bound(inputs, width, depth)


def test_depth_beats_width():
    deep = theory.folding_network(1, 2, 8)
    slopes = np.diff(deep.predict(np.linspace(0, 1, 384 * 4 + 1)[:, None]))
    assert 1 + (abs(np.diff(slopes)) > 1e-9).sum() == theory.montufar_bound(1, 2, 8) == 384
    assert theory.montufar_bound(1, 16, 1) == 17
    assert theory.montufar_bound(3, 7, 3) == 2**6 * (1 + 7 + 21 + 35)


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_cells_tile_the_box_and_the_network_is_affine_on_each(seed):
    model = random_network([2, 4, 3, 3], seed)
    found = theory.linear_regions(model, [(-3, 3), (-1, 4)])
    edges = [(cell, np.roll(cell, -1, 0)) for cell in found.cells]
    area = sum((p[:, 0] * q[:, 1] - p[:, 1] * q[:, 0]).sum() / 2 for p, q in edges)
    assert area == pytest.approx(30)
    middles = np.array([cell.mean(axis=0) for cell in found.cells])
    means = [model.predict(cell).mean() for cell in found.cells]
    np.testing.assert_allclose(model.predict(middles), means, atol=1e-9)
    assert found.count <= found.patterns == len(found.cells)


@pytest.mark.parametrize("seed", range(12))
def test_the_count_is_that_of_patches_of_one_gradient(seed):
    # Whole weights on the axes make cells that pixels resolve, and many coincidences.
    random = np.random.default_rng(seed)
    first = np.eye(2)[:, [0, 0, 1, 1, 0, 1]] * random.choice([-1, 1], 6), random.integers(-2, 3, 6)
    last = random.integers(-1, 2, (6, 1)), [0]
    model = assemble([first, (np.eye(6), -random.integers(2, size=6)), last], "relu")
    pixels = np.stack(np.meshgrid(*[np.arange(-4.5, 5)] * 2), -1).reshape(-1, 2)
    _, kinds = np.unique(model.input_gradient(pixels)[:, 0], axis=0, return_inverse=True)
    patches = sum(ndimage.label(kinds.reshape(10, 10) == kind)[1] for kind in np.unique(kinds))
    assert theory.linear_regions(model).count == patches
    assert theory.linear_regions(model, [(-5, 5)] * 2).count == patches


def test_pieces_join_only_along_an_edge():
    identity = assemble([([[1, -1]], [0, 0]), ([[1], [-1]], [0])], "relu")
    found = theory.linear_regions(identity)
    assert (found.count, found.patterns) == (1, 2)
    # min(x⁺, y⁺) + min(x⁻, y⁻) is 0 on two quadrants, which meet only in a point.
    parts = np.hstack([np.eye(2), -np.eye(2)]), np.zeros(4)
    excess = [[1, 1, 0, 0], [0, -1, 0, 0], [0, 0, 1, 1], [0, 0, 0, -1]], np.zeros(4)
    model = assemble([parts, excess, ([[1], [-1], [1], [-1]], [0])], "relu")
    assert theory.linear_regions(model).count == 6


def test_a_sliver_narrower_than_rounding_counts():
    model = assemble([([[1, 1]], [-1, -np.nextafter(1, 2)]), ([[1], [1]], [0])], "relu")
    assert theory.linear_regions(model).count == 3


def test_a_network_of_layers_counts_like_an_mlp():
    X = np.random.default_rng(0).normal(size=(20, 2))
    layers = [nn.Dense(5, bias=False), [nn.Activation("relu"), nn.Dropout(0.1)]]
    model = NetworkRegressor(layers, max_iter=1, executor="array").fit(X, X)
    assert theory.linear_regions(model).count == 10  # Five lines through the origin.


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.linear_regions(random_network([3, 2], 0)), "one or two inputs"),
        (lambda: theory.linear_regions(theory.threshold_network([0, 1])), "not for step"),
        (lambda: theory.linear_regions(random_network([2, 2], 0), (0, 1)), "1 sides"),
        (lambda: theory.linear_regions(random_network([2, 9], 0), max_cells=9), "max_cells"),
        (lambda: theory.linear_regions(MLPRegressor()), "not fitted"),
        (lambda: theory.montufar_bound(3, 2, 2), "width"),
        (lambda: theory.folding_network(3, 6, 2), "inputs"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
