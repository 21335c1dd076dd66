from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.datasets import load_iris
from sklearn.svm import SVC

import axonal
from axonal import theory


def assert_proved(result, X, y):
    signs = np.where(y == np.max(y), 1, -1)
    if result:
        heights = signs * (X @ result.normal + result.offset)
        assert result.margin > 0
        assert heights.min() == pytest.approx(result.margin, rel=1e-4)
        assert np.linalg.norm(result.normal) == pytest.approx(1)
        return
    assert (result.shares >= 0).all()
    for side in (signs > 0, signs < 0):
        assert result.shares[side].sum() == pytest.approx(1)
        assert (abs(result.shares[side] @ X[side] - result.point) <= 1e-9 * abs(X).max(0)).all()


@pytest.mark.parametrize("y", [[0, 1, 1, 0], [1, 0, 0, 1]])
def test_the_diagonals_of_xor_cross(y):
    result = theory.separability(theory.boolean_inputs(2), y)
    assert not result
    np.testing.assert_allclose(result.point, [0.5, 0.5])


def test_104_functions_of_three_bits_are_threshold_functions():
    X = theory.boolean_inputs(3)
    tables = [np.array(y) for y in product((0, 1), repeat=8) if 0 < sum(y) < 8]
    results = [theory.separability(X, y) for y in tables]
    for result, y in zip(results, tables, strict=True):
        assert_proved(result, X, y)
    assert sum(map(bool, results)) + 2 == 104  # With the two constants.


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 8), st.integers(2, 20), st.sampled_from([0, 4]))
def test_it_agrees_with_a_linear_program_in_any_units(seed, inputs, rows, decades):
    random = np.random.default_rng(seed)
    X, y = random.standard_normal((rows, inputs)), np.arange(rows) % 2
    signed = (2 * y[:, None] - 1) * np.column_stack([X, np.ones(rows)])
    feasible = linprog(np.zeros(inputs + 1), -signed, -np.ones(rows), bounds=(None, None)).success
    X = (X + 10 * decades) * 10 ** random.uniform(-decades, decades, inputs)
    result = theory.separability(X, y)
    assert bool(result) == feasible
    assert_proved(result, X, y)


def test_the_plane_is_the_support_vector_machines():
    X, y = load_iris(return_X_y=True)
    names = np.where(y == 0, "setosa", "other")
    result = theory.separability(X, names)
    machine = SVC(kernel="linear", C=1e8, tol=1e-9).fit(X, names)
    np.testing.assert_allclose(result.normal / result.margin, machine.coef_[0], atol=1e-4)
    assert result.model.score(X, names) == 1
    assert not theory.separability(X[y > 0], y[y > 0])


def test_a_tiny_gap_is_found_and_touching_classes_have_none():
    X = np.array([[0, 0], [1, 0], [0.5, -1], [0.3, 1e-9], [0.5, 1]])
    assert theory.separability(X, [0, 0, 0, 1, 1]).margin == pytest.approx(5e-10, rel=1e-3)
    assert not theory.separability(X.round(3), [0, 0, 0, 1, 1])
    assert not theory.separability([[2.0], [2.0]], [0, 1])


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([0.01, 1.0]))
def test_the_perceptron_keeps_within_the_bound(seed, inputs, rate):
    X = np.random.default_rng(seed).standard_normal((40, inputs))
    X = X[abs(X.sum(1) - 0.3) > 0.1]
    y = X.sum(1) > 0.3
    bound = theory.separability(X, y).mistake_bound
    model = axonal.Perceptron(eta0=rate, tol=None, max_iter=int(bound) + 2, random_state=seed)
    assert model.fit(X, y).converged_
    assert 0 < model.n_updates_ <= bound


def test_the_bound_of_and():
    # The shortest weights with every row at 1 or more are (2, 2, -3), and R² is 3.
    assert theory.separability(
        theory.boolean_inputs(2), [0, 0, 0, 1]
    ).mistake_bound == pytest.approx(3 * 17)


@pytest.mark.parametrize("y", [[0, 0, 0], [0, 1, 2]])
def test_it_needs_two_classes(y):
    with pytest.raises(ValueError, match="two classes"):
        theory.separability(np.eye(3), y)
