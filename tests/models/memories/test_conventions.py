import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

import axonal
from axonal import ART1, FuzzyART, HopfieldNetwork, SelfOrganizingMap, plots

SHADES = load_digits().data[:60] / 16
# The checks pass numbers of any size, which the defaults refuse.
MODELS = [
    HopfieldNetwork(binarize=0.5, random_state=0),
    SelfOrganizingMap((3, 2), max_iter=3, random_state=0),
    SelfOrganizingMap((3, 2), max_iter=3, algorithm="online", topology="hexagonal"),
    ART1(binarize=0, complement=True),
    FuzzyART(bounds="data"),
]


@parametrize_with_checks(MODELS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_copy_goes_on_learning_like_the_original(model, tmp_path):
    rows = pd.DataFrame(SHADES).add_prefix("pixel")
    model = clone(model).partial_fit(rows[:3])
    axonal.save(model, tmp_path / "model")
    copies = axonal.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    method = "transform" if hasattr(model, "transform") else "predict"
    expected = getattr(model.partial_fit(rows[3:30]), method)(rows)
    for copy in copies:
        np.testing.assert_array_equal(getattr(copy.partial_fit(rows[3:30]), method)(rows), expected)
        assert list(copy.feature_names_in_) == list(rows)


@pytest.fixture
def axes():
    return Figure().subplots()


def test_recall_shows_a_probe_above_its_memory(axes):
    pattern, probe = np.array([[1, 0, 1, 1, 0, 0]]), np.array([[1, 0, 1, 1, 0, 1]])
    sheet = plots.recall(HopfieldNetwork().fit(pattern), probe, axes=axes).images[0].get_array()
    assert sheet.compressed().tolist() == [*probe[0], *pattern[0]]


@pytest.mark.parametrize(("topology", "area"), [("rectangular", 1), ("hexagonal", 0.75**0.5)])
def test_the_u_matrix_tiles_the_map(axes, topology, area):
    som = SelfOrganizingMap((4, 3), topology=topology, random_state=0).fit(SHADES)
    (cells,) = plots.u_matrix(som, axes=axes).collections
    np.testing.assert_array_equal(cells.get_array(), som.u_matrix().ravel())
    x, y = cells.get_paths()[5].vertices.T
    assert abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 == pytest.approx(area)


def test_prototypes_and_boxes_show_each_category(axes):
    model = FuzzyART().fit(SHADES)
    sheet = plots.prototypes(model, axes=axes).images[0].get_array()
    np.testing.assert_allclose(np.sort(sheet.compressed()), np.sort(model.cluster_centers_, None))
    with pytest.raises(ValueError, match="64 features"):
        plots.prototypes(model, (5, 5), axes=axes)
    drawn = plots.boxes(model, SHADES, (20, 28), axes=axes).patches
    corners = [box.get_bbox().get_points() for box in drawn]
    np.testing.assert_allclose(corners, model.boxes_[:, :, [20, 28]])
