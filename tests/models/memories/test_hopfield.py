import itertools

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from axonal import HopfieldNetwork

RULES = ["hebbian", "storkey", "pseudo_inverse"]


def signs(rows, units, seed=0):
    return np.random.default_rng(seed).choice([-1, 1], (rows, units))


def plain_weights(rule, patterns):
    units = patterns.shape[1]
    off_diagonal = 1 - np.eye(units)
    if rule == "hebbian":
        return patterns.T @ patterns / units * off_diagonal
    if rule == "pseudo_inverse":
        return np.linalg.pinv(patterns, 1e-10) @ patterns * off_diagonal
    weights = np.zeros((units, units))
    for pattern in patterns:
        # The field at i from all units but i and j.
        local = np.einsum("ik,k,jk->ij", weights, pattern, off_diagonal)
        change = np.outer(pattern, pattern) - pattern[:, None] * local.T - local * pattern
        weights += change / units * off_diagonal
    return weights


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("shape", [(1, 2), (4, 9), (20, 70)])
def test_weights_follow_the_plain_rule_in_one_call_or_many(rule, shape):
    patterns = np.tile(signs(*shape), (2, 1))
    stream = HopfieldNetwork(rule)
    for part in np.array_split(patterns, min(3, len(patterns))):
        stream.partial_fit(part)
    for network in (HopfieldNetwork(rule).fit(patterns), stream):
        np.testing.assert_allclose(network.weights_, plain_weights(rule, patterns), atol=1e-12)


@pytest.mark.parametrize(("count", "units", "sweeps"), [(6, 37, 2), (50, 201, 10)])
def test_asynchronous_recall_follows_the_plain_rule(count, units, sweeps):
    patterns, probes = signs(count, units), signs(20, units, seed=1)
    network = HopfieldNetwork(random_state=0).fit(patterns)
    whole = patterns.T @ patterns - count * np.eye(units, dtype=int)  # Integers make ties exact.
    states, random, steps = probes.copy(), np.random.default_rng(network.order_seed_), []
    while not steps or (states != steps[-1]).any():
        steps.append(states.copy())
        for unit in random.permutation(units):
            states[states[:, unit] * (states @ whole[unit]) < 0, unit] *= -1
    assert len(steps) > sweeps
    np.testing.assert_array_equal(network.trajectory(probes), steps)
    np.testing.assert_array_equal(network.recall(probes), states)


def test_synchronous_recall_follows_the_plain_rule_and_stops_in_a_cycle():
    patterns, probes = signs(6, 37), signs(40, 37, seed=1)
    whole, expected, cycles = patterns.T @ patterns - 6 * np.eye(37, dtype=int), [], 0
    for state in probes:
        seen = []
        while state.tolist() not in seen:
            seen.append(state.tolist())
            state = np.where(whole @ state == 0, state, np.sign(whole @ state))
        cycles += state.tolist() != seen[-1]
        expected.append(state)
    assert 0 < cycles < len(probes)
    network = HopfieldNetwork(update="synchronous").fit(patterns)
    np.testing.assert_array_equal(network.recall(probes), expected)


@pytest.mark.parametrize("rule", RULES)
def test_from_every_state_the_energy_falls_to_a_local_minimum(rule):
    network = HopfieldNetwork(rule, random_state=0).fit(signs(3, 10))
    states = np.array(list(itertools.product([-1, 1], repeat=10)))
    expected = -np.einsum("ni,ij,nj->n", states, network.weights_, states) / 2
    np.testing.assert_allclose(network.energy(states), expected, atol=1e-12)
    steps = network.trajectory(states)
    falls = -np.diff([network.energy(step) for step in steps], axis=0)
    moved = (steps[1:] != steps[:-1]).any(axis=2)
    assert (falls[moved] > 0).all()
    for flip in 1 - 2 * np.eye(10):
        assert (network.energy(steps[-1] * flip) > network.energy(steps[-1]) - 1e-9).all()


@pytest.mark.parametrize(
    ("rule", "holds", "fails"), [("hebbian", 0.11, 0.2), ("storkey", 0.25, 0.7)]
)
def test_capacity(rule, holds, fails):
    def overlap(load):
        patterns = signs(round(load * 400), 400)
        return np.mean(HopfieldNetwork(rule, random_state=0).fit_transform(patterns) * patterns)

    assert overlap(holds) > 0.97
    assert overlap(fails) < 0.8


def test_the_pseudo_inverse_restores_similar_patterns_that_defeat_hebb():
    random = np.random.default_rng(0)
    patterns = (random.random((15, 200)) < 0.2).astype(int)
    probes = patterns ^ (random.random(patterns.shape) < 0.05)
    for rule, restored in (("hebbian", False), ("pseudo_inverse", True)):
        recalled = HopfieldNetwork(rule, random_state=0).fit(patterns).recall(probes)
        assert np.array_equal(recalled, patterns) == restored


def test_a_probes_result_depends_on_neither_the_other_rows_nor_the_threads():
    network = HopfieldNetwork(random_state=0, n_jobs=2).fit(signs(10, 300))
    probes = signs(3600, 300, seed=1)  # Two blocks, the first large enough for threads.
    together = network.recall(probes)
    np.testing.assert_array_equal(
        network.set_params(n_jobs=1).recall(probes[::-90]), together[::-90]
    )


def test_results_are_spelt_like_the_patterns():
    assert HopfieldNetwork().fit_transform([[1, 0, 1]]).tolist() == [[1, 0, 1]]
    assert HopfieldNetwork().fit([[1, -1, 1]]).recall([[1, 0, 1]]).tolist() == [[1, -1, 1]]
    assert HopfieldNetwork(binarize=0.5).fit_transform([[0.9, 0.2, 3]]).tolist() == [[1, 0, 1]]
    stream = HopfieldNetwork().partial_fit([[1, 1, 1, 1]]).partial_fit([[1, 1, 0, 0]])
    assert stream.recall([[1, 1, 0, 0]]).tolist() == [[1, 1, 0, 0]]


def test_an_unfinished_recall_warns():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        HopfieldNetwork(max_iter=1).fit(signs(3, 50)).recall(signs(5, 50, seed=1))


@pytest.mark.parametrize(
    ("rule", "rows", "error", "message"),
    [
        ("hebbian", [[1, 0.5]], ValueError, "it has 0.5"),
        ("hebbian", [[1, 0, -1]], ValueError, "it has 0 and negative values"),
        ("hebbian", np.ones((1, 10**6), bool), MemoryError, "1,000,000 units"),
        ("storkey", signs(20_000, 10), ValueError, "far too many"),
    ],
)
def test_bad_input_is_named(rule, rows, error, message):
    with pytest.raises(error, match=message):
        HopfieldNetwork(rule).fit(rows)
