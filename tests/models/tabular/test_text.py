"""Free text, and categories whose levels are words."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

import axonal
from axonal import TabularClassifier, TabularRegressor
from axonal.data.columns.encoding import Encoding
from axonal.data.columns.ngrams import Hashed, NGrams
from axonal.models.tabular.features.sparse_layer import fit_units

LATIN, CHINESE = list("abcdefghijklmnop"), [chr(0x4E00 + n) for n in range(300)]


def messages(rows, seed=0, letters=LATIN, space=" "):
    """Six words of no meaning, and one of the three words of the row's class."""
    words = ["".join(w) for w in np.random.default_rng(0).choice(letters, (300, 5))]
    random = np.random.default_rng(seed + 1)
    y = random.integers(4, size=rows)
    chosen = np.c_[random.integers(12, 300, (rows, 6)), 3 * y + random.integers(3, size=rows)]
    texts = [space.join(words[n] for n in row) for row in random.permuted(chosen, axis=1)]
    names = [f"{a} {b}son" for a, b in random.choice(words, (rows, 2))]
    return pd.DataFrame({"message": texts, "name": names, "size": random.normal(size=rows)}), y


FRAME, Y = messages(600)
NEW, NEW_Y = messages(300, seed=1)


@pytest.fixture(scope="module")
def model():
    return TabularClassifier(preset="fast").fit(FRAME, Y)


def test_text_is_read_and_names_are_left_out(model):
    assert model.score(NEW, NEW_Y) > 0.97
    assert model.columns_ == {
        "message": "text",
        "name": "left out: text that is no better than guessing",
        "size": "number",
    }


@pytest.mark.parametrize("classes", [60, 150])
def test_many_classes_lose_nothing_in_the_ensemble(classes):
    words = ["".join(word) for word in np.random.default_rng(5).choice(LATIN, (classes, 7))]
    y = np.arange(600) % classes
    X, new = (
        {"text": [f"{words[k]} {name}" for k, name in zip(y, frame.name, strict=False)]}
        for frame in (FRAME, NEW)
    )
    assert TabularClassifier(preset="fast").fit(X, y).score(new, y[:300]) > 0.9


def test_a_group_is_held_out_whole():
    """Each name stands in the three rows of one group, and says nothing of another."""
    frame = FRAME.assign(name=[f"{FRAME.name[n // 3]} {n}" for n in range(600)])[["name", "size"]]
    groups, model = np.arange(600) // 3, TabularRegressor(preset="fast", n_members=1)
    y = np.random.default_rng(7).normal(size=200)[groups]
    assert model.fit(frame, y).columns_["name"] == "text"
    assert model.fit(frame, y, groups=groups).columns_["name"].startswith("left out")


def test_a_script_without_spaces():
    (X, y), new = messages(400, 0, CHINESE, ""), messages(200, 1, CHINESE, "")
    assert TabularClassifier(preset="fast").fit(X[["message"]], y).score(*new) > 0.97


def test_a_text_gives_the_same_bits_in_any_batch_case_or_file(model, tmp_path):
    new = NEW.copy()
    new.loc[:3, "message"] = [None, "N/A", "\ud7ff \U0001f600" * 4000, "123"]
    expected = model.predict_proba(new)
    new.to_csv(tmp_path / "new.csv", index=False)
    axonal.save(model, tmp_path / "model.axonal")
    loaded = axonal.load(tmp_path / "model.axonal")
    np.testing.assert_array_equal(loaded.predict_proba(tmp_path / "new.csv"), expected)
    np.testing.assert_array_equal(model.predict_proba(new[5:6]), expected[5:6])
    untidy = NEW.assign(message=NEW.message.str.upper().str.replace(" ", " \n"))
    np.testing.assert_array_equal(model.predict_proba(untidy)[4:], expected[4:])


def test_no_word_is_kept_and_no_hash_of_a_single_row():
    frame = FRAME.copy()
    frame.loc[0, "message"] += " zyzzyx"
    model = TabularClassifier(preset="fast").fit(frame, Y)
    assert not any(word.encode() in pickle.dumps(model) for word in frame.message[0].split())
    own = np.setdiff1d(
        Hashed.of([frame.message[0]]).hashes, Hashed.of(list(frame.message[1:])).hashes
    )
    assert len(own) > 20
    assert not np.isin(own, model.encoding_.texts["message"].ngrams.hashes).any()


def test_text_can_be_declared_or_turned_off_and_onnx_says_how(model, tmp_path):
    declared = TabularClassifier(preset="fast", text_features=[1]).fit(FRAME, Y).columns_
    assert (declared["message"], declared["name"]) == ("left out: identifier", "text")
    assert not TabularClassifier(preset="fast", text_features=[]).fit(FRAME, Y).encoding_.texts
    with pytest.raises(ValueError, match="no column 'note'"):
        TabularClassifier(text_features=["note"]).fit(FRAME, Y)
    with pytest.raises(ValueError, match=r"'message' as free text.*--no-text"):
        axonal.to_onnx(model, tmp_path / "model.onnx")


@pytest.mark.parametrize("streams", [False, True])
def test_members_do_not_trust_text_that_only_fits_its_own_rows(streams, tmp_path):
    """A layer can learn any targets by heart from the names. Only the size predicts them."""
    noisy = FRAME.assign(y=FRAME["size"] + np.random.default_rng(9).normal(size=600))
    noisy.to_csv(tmp_path / "train.csv", index=False)
    model = TabularRegressor(
        preset="fast", text_features=["message", "name"], memory_limit=1e-6 if streams else None
    ).fit(tmp_path / "train.csv", "y")
    assert model.score(NEW, NEW["size"]) > 0.85
    assert type(model.encoding_) is Encoding


def test_a_new_spelling_of_a_title_is_near_the_old_one():
    ranks = {"junior": 0, "senior": 10, "deputy": 20, "principal": 30, "chief": 40}
    trades = {"plumber": 0, "nurse": 4, "engineer": 8, "lawyer": 12, "pilot": 16, "surgeon": 20}
    pay = {f"{r} {t}": ranks[r] + trades[t] for r in ranks for t in trades}
    random = np.random.default_rng(0)
    titles = random.choice(list(pay), 1500)
    y = [pay[title] for title in titles] + random.normal(size=1500)
    model = TabularRegressor(preset="fast").fit({"title": titles}, y)
    assert model.columns_ == {"title": "category, 30 levels, and text"}
    assert model.score({"title": [f"{title}s" for title in pay]}, list(pay.values())) > 0.8


def test_names_that_say_nothing_of_new_levels_are_not_read():
    random = np.random.default_rng(0)
    names, shops = FRAME["name"].to_numpy(str), random.integers(40, size=600)
    X, y = {"shop": names[shops]}, random.normal(size=40)[shops] + random.normal(0, 0.3, 600)
    model = TabularRegressor(preset="fast", random_state=0).fit(X, y)
    assert model.columns_ == {"shop": "category, 40 levels"} and model.score(X, y) > 0.8
    model.set_params(text_features=["shop"], epochs=1).fit(X, y)
    assert model.columns_ == {"shop": "category, 40 levels, and text"}


def test_the_rows_are_tf_idf_of_the_hashes():
    texts = Hashed.of(FRAME.message[:50].tolist())
    ngrams = NGrams.learn(texts, np.ones(50), 10**6)
    rows = np.split(texts.hashes, texts.starts[1:-1])
    counts = np.array([(row[:, None] == ngrams.hashes).sum(axis=0) for row in rows])
    found = ngrams.weighted(texts).toarray()[:, :-1]
    for kind, length in enumerate([0.7, 1, 0.7]):
        own = ngrams.hashes & 3 == kind
        expected = TfidfTransformer(sublinear_tf=True).fit_transform(counts[:, own]).toarray()
        np.testing.assert_allclose(found[:, own], length * expected, atol=1e-3)


@pytest.mark.parametrize("is_hinge", [False, True])
def test_the_layer_finds_the_weights_of_scikit_learn(is_hinge):
    random = np.random.default_rng(0)
    X = (random.normal(size=(80, 30)) * (random.random((80, 30)) < 0.2)).astype(np.float32)
    y = np.sign(X[:, :9].sum(axis=1) + 0.01)
    peer = LinearSVC(C=0.25, tol=1e-8) if is_hinge else Ridge(alpha=2)
    sizes = random.uniform(0.5, 2, 30)
    expected = sizes * peer.set_params(fit_intercept=False).fit(X * sizes, y).coef_.ravel()
    found = fit_units(csr_array(X), sizes, y[:, None], np.full((80, 1), 0.5), is_hinge, 300)
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-4)
