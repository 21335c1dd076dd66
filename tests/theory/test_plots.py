from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import run_python

import axonal
from axonal import MLPClassifier, MLPRegressor, NetworkRegressor, nn, plots, theory

XOR = theory.threshold_network([0, 1, 1, 0])
BITS = theory.boolean_inputs(2)


@pytest.fixture
def axes():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def test_decision_regions_lie_under_their_points(axes):
    model = theory.threshold_network([0, 0, 1, 0])
    assert plots.decision_regions(model, BITS, [0, 0, 1, 0], axes) is axes
    (image,) = axes.images
    assert image.origin == "lower"
    red, _, blue, _ = image.get_array().transpose(2, 0, 1)
    assert (red > blue)[[0, -1, 0, -1], [0, 0, -1, -1]].tolist() == [False, False, True, False]
    assert axes.collections[1].get_offsets().tolist() == [[1, 0]]


@pytest.mark.filterwarnings("error:X does not have valid feature names")
def test_a_frame_names_the_axes(axes):
    frame, y = pd.DataFrame(BITS, columns=["wind", "rain"]), list("abcc")
    plots.decision_regions(
        MLPClassifier(2, max_iter=1, executor="array").fit(frame, y), frame, y, axes
    )
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("wind", "rain")
    assert [text.get_text() for text in axes.get_legend().texts] == ["a", "b", "c"]


def test_a_regressor_is_drawn_on_new_axes():
    plt.switch_backend("Agg")
    triangle = theory.polytope_indicator(vertices=[[0, 0], [2, 0], [0, 1]])
    axes = plots.decision_regions(triangle, box=[(0, 2), (0, 2)])
    plt.close(axes.figure)
    assert axes.images[0].get_array().mean() == pytest.approx(0.25, abs=0.01)


def test_a_regressors_points_share_its_colour_scale(axes):
    plots.decision_regions(theory.folding_network(2, 2, 1), BITS, [0, 1, 2, 9], axes)
    assert axes.collections[0].get_clim() == axes.images[0].get_clim()


def test_a_tables_learning_curves_show_each_member_by_epoch(axes):
    X = np.random.default_rng(0).standard_normal((200, 3))
    model = axonal.TabularRegressor(n_members=3, epochs=2).fit(X, X[:, 0])
    lines = plots.learning_curves(model, axes).lines
    assert sum(line.get_xdata()[-1] == 2 and len(line.get_xdata()) > 1 for line in lines) == 2 * 3


def test_learning_curves_mark_the_lowest_held_out_loss(axes):
    model = SimpleNamespace(loss_curve_=[4, 3, 2, 1], validation_loss_curve_=[5, 3, 4])
    training, held_out, best = plots.learning_curves(model, axes).lines
    assert training.get_xydata().tolist() == [[1, 4], [2, 3], [3, 2], [4, 1]]
    assert held_out.get_xydata().tolist() == [[2, 5], [3, 3], [4, 4]]
    assert best.get_xdata()[0] == 3


def test_the_diagram_has_a_line_and_a_number_for_each_weight(axes):
    plots.network_diagram(XOR, axes)
    lines = [part for part in axes.collections if hasattr(part, "get_segments")]
    assert [len(part.get_segments()) for part in lines] == [4, 2]
    texts = [text.get_text() for text in axes.texts]
    assert [texts.count(number) for number in ("1", "-1", "-0.5")] == [4, 2, 3]


def test_the_diagram_cuts_wide_layers_short(axes):
    plots.network_diagram(theory.folding_network(2, 50, 2), axes)
    assert max(len(part.get_offsets()) for part in axes.collections) == 10
    assert "relu\n50 units" in [text.get_text() for text in axes.texts]


def test_other_layers_are_drawn_as_boxes(axes):
    layers = [nn.KolmogorovArnold(3, pieces=2), nn.Activation("tanh")]
    model = NetworkRegressor(layers, max_iter=1, executor="array").fit(BITS, [0, 1, 1, 0])
    texts = [text.get_text() for text in plots.network_diagram(model, axes).texts]
    splines = sum(matrix.size for matrix in model.weights_[:-2])
    assert texts[:5] == ["input", "2", "KolmogorovArnold", "3", f"{splines} weights"]
    assert texts[5:] == ["Activation(tanh)", "3", "Dense", "1", "4 weights"]


@pytest.mark.parametrize("name", ["coefs_", "weights_", "coef_", "components_"])
def test_weight_images_have_a_tile_for_each_unit(axes, name):
    units = np.arange(18.0).reshape(3, 6) - 5
    model = SimpleNamespace(**{name: [units.T] if name in ("coefs_", "weights_") else units})
    sheet = plots.weight_images(model, (2, 3), axes).images[0].get_array()
    np.testing.assert_allclose(sheet[1:3, 5:8], units[1].reshape(2, 3) / 6)
    assert sheet.count() == 18


@pytest.mark.parametrize(("inputs", "count"), [(1, 20), (2, 44)])
def test_linear_regions_are_drawn_and_counted(axes, inputs, count):
    model = theory.folding_network(inputs, 4, 2)
    plots.linear_regions(model, [(0, 1)] * inputs, axes)
    assert axes.get_title() == f"{count} linear regions"
    assert len(axes.collections[0].get_paths()) == (count if inputs == 2 else count // 2)
    for x, y in (line.get_data() for line in axes.lines):
        np.testing.assert_allclose(y, model.predict(x[:, None]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.decision_regions(XOR), "X or a box"),
        (lambda: plots.decision_regions(XOR, np.eye(3)), "two inputs"),
        (lambda: plots.learning_curves(XOR), "loss_curve_"),
        (lambda: plots.weight_images(XOR, (3, 3)), "shape"),
        (lambda: plots.weight_images(MLPRegressor()), "fitted"),
        (lambda: plots.network_diagram(MLPRegressor()), "fitted"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_package_loads_its_figures_only_when_asked():
    run_python("import sys, axonal.plots; assert not {'sklearn', 'matplotlib'} & {*sys.modules}")
