import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from axonal import SelfOrganizingMap

MAPS = [
    ((11, 7), "hexagonal", 13),
    ((4, 9), "rectangular", 70),
    ((1, 5), "hexagonal", 1),
    ((3, 1), "rectangular", 4),
]


def gaps_on_the_map(shape, topology):
    down, across = np.indices(shape).reshape(2, -1)
    if topology == "hexagonal":
        down, across = down * np.sqrt(3) / 2, across + down % 2 / 2
    return cdist(np.c_[across, down], np.c_[across, down])


def problem(shape, features, dtype=np.float64, rows=300):
    random = np.random.default_rng(0)
    return random.normal(3, 1, (rows, features)).astype(dtype), random.normal(
        3, 1, (*shape, features)
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("shape", "topology", "features"), MAPS)
def test_online_training_follows_the_plain_rule(shape, topology, features, dtype):
    rows, start = problem(shape, features, dtype, rows=100)
    settings = {"topology": topology, "init": start, "sigma": 2, "final_sigma": 0.4}
    som = SelfOrganizingMap(shape, algorithm="online", max_iter=2, shuffle=False, **settings)
    units, gaps, errors = start.reshape(-1, features).copy(), gaps_on_the_map(shape, topology), []
    for step, row in enumerate(np.tile(rows, (2, 1))):
        share, distances = (step + 0.5) / 200, np.linalg.norm(row - units, axis=1)
        near = np.exp(-0.5 * (gaps[distances.argmin()] / (2 - 1.6 * share)) ** 2)
        units += (0.5 - 0.49 * share) * near[:, None] * (row - units)
        errors.append(distances.min())
    np.testing.assert_allclose(som.fit(rows).cluster_centers_, units, atol=2e-4)
    np.testing.assert_allclose(som.loss_curve_, np.reshape(errors, (2, -1)).mean(axis=1), 1e-4)
    assert som.weights_.dtype == dtype


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("shape", "topology", "features"), MAPS)
def test_batch_training_follows_the_plain_rule(shape, topology, features, dtype):
    rows, start = problem(shape, features, dtype)
    som = SelfOrganizingMap(
        shape, topology=topology, init=start, sigma=2, final_sigma=1, max_iter=3
    )
    units, gaps = start.reshape(-1, features), gaps_on_the_map(shape, topology)
    for sigma in (2, 1.5, 1):
        near = np.exp(-0.5 * (gaps[cdist(rows, units).argmin(axis=1)] / sigma) ** 2)
        units = near.T @ rows / near.sum(axis=0)[:, None]
    np.testing.assert_allclose(som.fit(rows).cluster_centers_, units, atol=2e-4)


def test_a_unit_that_no_row_reaches_stays():
    start = np.array([[[0.0], [10], [20]]])
    som = SelfOrganizingMap((1, 3), init=start, sigma=0.01, final_sigma=0.01)
    np.testing.assert_allclose(som.fit([[1], [2], [23]]).weights_.ravel(), [1.5, 10, 23])


def test_a_stream_equals_one_online_pass():
    rows, start = problem((5, 4), 300, rows=700)  # Three slices.
    settings = {"algorithm": "online", "init": start, "shuffle": False, "total_samples": 700}
    whole = SelfOrganizingMap((5, 4), max_iter=1, **settings).fit(rows)
    stream = SelfOrganizingMap((5, 4), **settings)
    for part in np.split(rows, [1, 90, 300, 500]):
        stream.partial_fit(part)
    np.testing.assert_allclose(stream.weights_, whole.weights_, 1e-9)


@pytest.mark.parametrize(("shape", "topology", "features"), MAPS)
def test_measures_equal_their_definitions(shape, topology, features):
    rows, _ = problem(shape, features)
    som = SelfOrganizingMap(shape, topology=topology, random_state=0).fit(rows)
    units, gaps = som.cluster_centers_, gaps_on_the_map(shape, topology)
    adjacent = (gaps > 0) & (gaps < 1.42)
    distances = cdist(rows, units)
    first, second = distances.argsort(axis=1)[:, :2].T
    np.testing.assert_allclose(som.transform(rows), distances, atol=1e-7)
    np.testing.assert_array_equal(som.predict(rows), first)
    assert som.quantization_error(rows) == pytest.approx(distances.min(axis=1).mean())
    assert som.topographic_error(rows) == pytest.approx(1 - adjacent[first, second].mean())
    borders = (cdist(units, units) * adjacent).sum(axis=1) / adjacent.sum(axis=1)
    np.testing.assert_allclose(som.u_matrix(), borders.reshape(shape))


# From a random start, the batch rule leaves a twist for about a third of the seeds.
@pytest.mark.parametrize(
    ("algorithm", "init"), [("batch", "pca"), ("online", "pca"), ("online", "sample")]
)
def test_an_11_by_7_hexagonal_map_unfolds_over_a_far_rectangle(algorithm, init):
    rows = (np.random.default_rng(0).random((2000, 2)) * [9.5, 7] + 10_000).astype(np.float32)
    som = SelfOrganizingMap(
        (11, 7), topology="hexagonal", algorithm=algorithm, init=init, random_state=0
    ).fit(rows)
    # 77 regular hexagons that tile this area have a mean distance to their centres of 0.35.
    assert som.quantization_error(rows) < 0.42
    assert som.topographic_error(rows) < 0.05


def test_units_that_are_edited_in_place_take_effect():
    rows = np.random.default_rng(0).random((40, 3))
    som = SelfOrganizingMap((2, 2), random_state=0).fit(rows)
    assert som.predict(rows[:1] + 9) == som.predict(rows + 9)[0]
    for unit in (0, 3):
        som.cluster_centers_[unit] = 5 + unit
        assert som.predict(rows[:1] + 9) == unit


def test_threads_do_not_change_a_batch_map():
    rows, _ = problem((1, 1), 200, np.float32, rows=3000)
    one, two = (SelfOrganizingMap(max_iter=2, random_state=0, n_jobs=n).fit(rows) for n in (1, 2))
    np.testing.assert_array_equal(one.weights_, two.weights_)


def test_training_and_errors_never_hold_all_distances():
    rows, _ = problem((1, 1), 4, np.float32, rows=20_000)
    som = SelfOrganizingMap((50, 50), max_iter=1, random_state=0)
    som.fit(rows[:300]).topographic_error(rows[:300])  # Compiling takes memory too.
    tracemalloc.start()
    try:
        som.fit(rows).quantization_error(rows)
        som.topographic_error(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20_000 * 2500 * 4 / 10


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"shape": (3, 0)}, [[1.0]], "two positive whole numbers"),
        ({"shape": (2, 2, 2)}, [[1.0]], "two positive whole numbers"),
        ({"shape": (10**5, 10**5)}, [[1.0]], "the limit is"),
        ({"init": np.zeros((10, 10, 2))}, [[1.0]], r"shape \(10, 10, 1\)"),
        ({"init": np.full((10, 10, 1), 1e200)}, [[1.0]], "init has 1e"),
        ({}, [[np.nan]], "NaN"),
        ({}, np.float32([[1e25]]), "overflows float32"),
    ],
)
def test_bad_input_is_named(settings, rows, message):
    for method in ("fit", "partial_fit"):
        with pytest.raises(ValueError, match=message):
            getattr(SelfOrganizingMap(**settings), method)(rows)
