import numpy as np
import pytest
from sklearn.datasets import load_digits

from axonal import ART1, FuzzyART

DIGITS = load_digits().data[:203]
BITS, SHADES = DIGITS > 7, DIGITS / 16


def resonate(rows, vigilance, bias, rate=1.0, most=np.inf, by_width=False):
    """Carpenter and Grossberg's search: try the categories in the order of their choice values."""
    prototypes, sizes, labels = [], [], []
    for row in rows.astype(float):
        norm = len(row) if by_width else row.sum()
        overlaps = np.array([np.minimum(row, prototype).sum() for prototype in prototypes])
        for winner in np.argsort(-overlaps / (bias + np.array(sizes)), kind="stable"):
            if overlaps[winner] / norm >= vigilance:
                old = prototypes[winner]
                prototypes[winner] = rate * np.minimum(row, old) + (1 - rate) * old
                sizes[winner] = prototypes[winner].sum()
                break
        else:
            winner = len(prototypes) if len(prototypes) < most else -1
            if winner >= 0:
                prototypes.append(row)
                sizes.append(norm)
        labels.append(winner)
    return labels, prototypes


def with_complement(rows):
    return np.hstack([rows, 1.0 - rows])


@pytest.mark.parametrize("features", [37, 64, 65])
@pytest.mark.parametrize(
    ("vigilance", "settings"),
    [
        (0.6, {}),
        (0.9, {"L": 9.0}),
        (0.8, {"max_clusters": 11}),
        (0.75, {"complement": True}),
        (0.4, {"complement": True, "norm": "width"}),
    ],
)
def test_art1_follows_the_plain_rule(features, vigilance, settings):
    rows = np.tile(BITS, 2)[:, 3 : 3 + features]
    model = ART1(vigilance, **settings).fit(rows)
    labels, prototypes = resonate(
        with_complement(rows) if model.complement else rows,
        vigilance,
        model.L - 1,
        most=model.max_clusters or np.inf,
        by_width=model.norm == "width",
    )
    assert 8 < model.n_clusters_ < len(rows)
    assert model.labels_.tolist() == labels
    np.testing.assert_array_equal(model.prototypes_, prototypes)


@pytest.mark.parametrize("features", [1, 5, 64])
@pytest.mark.parametrize(("alpha", "rate"), [(0.001, 1.0), (2.0, 0.5)])
def test_fuzzy_art_follows_the_plain_rule(features, alpha, rate):
    rows = SHADES[:, np.arange(20, 20 + features) % 64]
    model = FuzzyART(0.8, alpha=alpha, learning_rate=rate).fit(rows)
    labels, prototypes = resonate(with_complement(rows), 0.8, alpha, rate)
    assert model.labels_.tolist() == labels
    np.testing.assert_allclose(model.prototypes_, prototypes)


@pytest.mark.parametrize(("kind", "rows"), [(ART1, BITS), (FuzzyART, SHADES)])
def test_a_stream_gives_the_clusters_of_one_fit(kind, rows):
    rows = np.tile(rows, (22, 1))  # More than one slice.
    whole, stream = kind(0.8).fit(rows), kind(0.8)
    labels = [stream.partial_fit(part).labels_ for part in np.split(rows, [1, 2, 50, 3000])]
    np.testing.assert_array_equal(np.concatenate(labels), whole.labels_)
    np.testing.assert_array_equal(stream.prototypes_, whole.prototypes_)


@pytest.mark.parametrize(("kind", "rows"), [(ART1, BITS), (FuzzyART, SHADES)])
def test_passes_end_when_the_categories_are_stable(kind, rows):
    model = kind(0.7, max_iter=50).fit(rows)
    assert 1 < model.n_iter_ < 50
    np.testing.assert_array_equal(model.predict(rows), model.labels_)


def test_full_vigilance_gives_each_distinct_row_a_category():
    rows = np.random.default_rng(0).random((40, 30))
    assert FuzzyART(1.0).fit(np.tile(rows, (2, 1))).labels_.tolist() == [*range(40)] * 2


def test_boxes_are_in_the_units_of_the_data_and_tight():
    rows = np.random.default_rng(0).uniform([-5, 100], [5, 300], (200, 2))
    model = FuzzyART(0.7, bounds=([-5, 100], [5, 300])).fit(rows)
    members = [rows[model.labels_ == n] for n in range(model.n_clusters_)]
    np.testing.assert_allclose(model.boxes_, [[m.min(axis=0), m.max(axis=0)] for m in members])


def test_a_row_far_past_the_datas_bounds_is_new():
    model = FuzzyART(0.8, bounds="data").fit([[0, 0, 7], [9, 9, 7], [10, 10, 7]])
    rows = [[10.5, 10, 7], [500, 500, 7], [10, 10, 90]]
    assert model.predict(rows).tolist() == [1, -1, -1]
    assert model.predict(rows, vigilance=0).min() >= 0
    assert model.partial_fit(rows).labels_.tolist() == [1, 2, 3]
    np.testing.assert_allclose(model.boxes_[1], [[9, 9, 7], [10.5, 10, 7]])
    with pytest.raises(ValueError, match="outside the bounds"):
        model.predict([[1e30, 0, 7]])


def test_a_row_of_zeros_has_no_category_unless_complemented():
    rows = [[0, 0], [1, 0]]
    assert ART1().fit_predict(rows).tolist() == [-1, 0]
    assert ART1().fit([[0, 0]]).predict(rows).tolist() == [-1, -1]
    assert ART1(complement=True).fit_predict(rows).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (ART1(), [[0, 2]], "only 0 and 1, but X has 2"),
        (ART1(), [[1, -1]], "X has -1"),
        (ART1(1.5), [[0, 1]], "vigilance"),
        (FuzzyART(), [[0, 1.25]], "1.25 in column 1, outside the bounds of 0 to 1"),
        (FuzzyART(bounds=(1, 0)), [[0, 1]], "lowest < highest"),
        (FuzzyART(bounds=(0, [1, 2, 3])), [[0, 1]], "each of the 2 features"),
    ],
)
def test_bad_input_is_named(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.fit(rows)


def test_a_refused_call_leaves_the_model_as_it_was():
    model = ART1().fit(BITS[:20])
    before = model.prototypes_.copy()
    with pytest.raises(ValueError, match="only 0 and 1"):
        model.partial_fit(np.vstack([np.tile(BITS, (21, 1)), DIGITS]))
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.predict(BITS, vigilance=np.nan)
    with pytest.raises(ValueError, match="call fit again"):
        model.set_params(complement=True).predict(BITS)
    np.testing.assert_array_equal(model.prototypes_, before)
