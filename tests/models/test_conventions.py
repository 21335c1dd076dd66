"""What every estimator that trains in epochs promises."""

import inspect
from collections import Counter

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

import axonal
from axonal import DivergenceError, nn
from axonal.models.base import training
from axonal.models.base.persistence import encoded

X, DIGIT = (part[:240] for part in load_digits(return_X_y=True))
X, CLASS, VALUE = X / 16, DIGIT % 3, DIGIT / 9
BITS, IMAGES = (X[:, 24:40] > 0.5) * 1.0, X.reshape(-1, 8, 8)
STEPS = [image[: 4 + number % 5] for number, image in enumerate(IMAGES)]
EPOCHS = 6
MLP = {"hidden_layer_sizes": (7,), "max_iter": EPOCHS, "batch_size": 1, "dropout": 0.1}
LAYERS = {"layers": [nn.Dense(6), nn.BatchNorm()], "max_iter": EPOCHS}
STOPPING = {"early_stopping": True, "solver": "sgd", "learning_rate": "invscaling"}
SEEDED = {"max_iter": EPOCHS, "random_state": 0}
CASES = {
    "ART1": (axonal.ART1(max_iter=EPOCHS), BITS, None),
    "Adaline": (axonal.Adaline(alpha=0.1, tol=0.5, n_iter_no_change=3, **SEEDED), X, VALUE),
    "Adaline in batches": (axonal.Adaline(batch_size=16, **SEEDED), X, VALUE),
    "Autoencoder": (axonal.Autoencoder(3, pretrain_iter=2, **MLP), X, None),
    "BoltzmannMachine": (axonal.BoltzmannMachine(2, n_iter=EPOCHS), BITS, None),
    "DeepBeliefNetwork": (axonal.DeepBeliefNetwork(rbm=axonal.RBM(n_iter=2), **MLP), X, CLASS),
    "FuzzyART": (axonal.FuzzyART(learning_rate=0.5, max_iter=EPOCHS), X, None),
    "HebbianNetwork": (axonal.HebbianNetwork(2, **SEEDED), X, None),
    "ImageClassifier": (axonal.ImageClassifier(preset="fast", epochs=EPOCHS), IMAGES, CLASS),
    "ImageRegressor": (axonal.ImageRegressor(preset="fast", epochs=EPOCHS), IMAGES, X.mean(1)),
    "MLPClassifier": (axonal.MLPClassifier(**MLP), X, CLASS),
    "MLPClassifier that stops early": (axonal.MLPClassifier(**MLP, **STOPPING), X, CLASS),
    "MLPRegressor": (axonal.MLPRegressor(**MLP), X, VALUE),
    "NetworkClassifier": (axonal.NetworkClassifier(**LAYERS), X, CLASS),
    "NetworkRegressor": (axonal.NetworkRegressor(**LAYERS), X, VALUE),
    "Perceptron": (axonal.Perceptron(average=True, max_iter=EPOCHS), X, DIGIT),
    "Perceptron with a pocket": (axonal.Perceptron(pocket=True, penalty="l1", **SEEDED), X, DIGIT),
    "RBM": (axonal.RBM(5, n_iter=EPOCHS, momentum=0.5), X, None),
    "SelfOrganizingMap": (axonal.SelfOrganizingMap((3, 2), **SEEDED), X, None),
    "online map": (axonal.SelfOrganizingMap((3, 2), algorithm="online", **SEEDED), X, None),
    "SequenceClassifier": (axonal.SequenceClassifier(units=4, epochs=EPOCHS), STEPS, CLASS),
    "SequenceRegressor": (axonal.SequenceRegressor(units=4, epochs=EPOCHS), STEPS, VALUE),
}
WITH_TARGETS = [name for name, (_, _, y) in CASES.items() if y is not None]
STREAMING = [n for n, (m, _, _) in CASES.items() if hasattr(m, "partial_fit") and "early" not in n]
ESTIMATORS = [
    kind
    for kind in map(axonal.__getattr__, axonal.__all__)
    if inspect.isclass(kind) and issubclass(kind, BaseEstimator)
]
# The tabular estimators have tests of their own, and the other two have no epochs.
OTHERS = {"TabularClassifier", "TabularRegressor", "HopfieldNetwork", "LogisticNetwork"}


class KilledError(Exception):
    pass


def kill(model):
    raise KilledError


def case(name, **settings):
    model, inputs, y = CASES[name]
    seed = {"random_state": 0} if "random_state" in model.get_params() else {}
    return clone(model).set_params(**seed | settings), inputs, y


def learnt(model):
    """Its whole state, bit for bit."""
    document, tensors = encoded(model)

    def resolved(part):
        if isinstance(part, dict):
            if "tensor" in part:
                return tensors[part["tensor"]].tobytes()
            return {key: resolved(value) for key, value in part.items()}
        return list(map(resolved, part)) if isinstance(part, list) else part

    return resolved(document["state"])


def test_every_estimator_is_here():
    covered = {type(model).__name__ for model, _, _ in CASES.values()}
    assert covered == {kind.__name__ for kind in ESTIMATORS} - OTHERS


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_it_inherits_two_levels_of_our_classes_at_most_and_none_twice(kind):
    def ours(child):
        return [base for base in child.__bases__ if base.__module__.startswith("axonal")]

    grandparents = [base for parent in ours(kind) for base in ours(parent)]
    assert not any(map(ours, grandparents))
    assert max(Counter(ours(kind) + grandparents).values()) == 1


@pytest.mark.parametrize("name", CASES)
def test_the_callback_sees_each_epoch_and_all_that_is_learnt_is_declared(name):
    seen = []

    def watch(model):
        seen.append((model.n_iter_, model.loss_curve_[-1]))
        if y is not None:
            model.predict(inputs)

    model, inputs, y = case(name, callback=watch)
    model.fit(inputs, y)
    assert len(seen) > 1 and seen == list(enumerate(model.loss_curve_, 1))
    assert learnt(model) == learnt(case(name)[0].fit(inputs, y))
    assert set(vars(model)) - {"_runtime"} == {*model.get_params(deep=False), *model.get_state()}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("setting", [{"callback": lambda _: True}, {"time_limit": 1e-9}])
def test_a_callback_or_a_time_limit_ends_the_fit(name, setting, tmp_path):
    model, inputs, y = case(name, **setting)
    assert model.fit(inputs, y).n_iter_ == len(model.loss_curve_) == 1
    axonal.save(model, tmp_path / "model")
    assert learnt(axonal.load(tmp_path / "model")) == learnt(model)


@pytest.mark.parametrize("name", CASES)
def test_the_progress_bar_reaches_its_end(name, monkeypatch):
    bars = []

    class Recorded(training.Progress):
        def __init__(self):
            bars.append(steps := [])
            super().__init__(steps.append)

    monkeypatch.setattr(training, "Progress", Recorded)
    model, inputs, y = case(name, progress=True)
    model.fit(inputs, y)
    assert len(bars[-1]) > model.n_iter_
    assert list(map(sum, bars)) == pytest.approx([1] * len(bars))


@pytest.mark.parametrize("name", WITH_TARGETS)
def test_validation_rows_are_scored_after_each_epoch(name):
    scores, losses = [], []

    def watch(model):
        del scores[model.n_iter_ - 1 :], losses[model.n_iter_ - 1 :]
        scores.append(model.score(inputs[150:], y[150:]))
        if hasattr(model, "predict_proba"):
            losses.append(log_loss(y[150:], model.predict_proba(inputs[150:])))
        elif is_regressor(model):
            spread = getattr(model, "target_spreads_", 1)
            losses.append(np.mean(((model.predict(inputs[150:]) - y[150:]) / spread) ** 2) / 2)
        else:
            signs = np.where(y[150:, None] == model.classes_, 1, -1)
            losses.append(
                np.maximum(-signs * model.decision_function(inputs[150:]), 0).sum(1).mean()
            )

    model, inputs, y = case(name, callback=watch)
    model.fit(inputs[:150], y[:150], X_val=inputs[150:], y_val=y[150:])
    assert model.validation_scores_ == pytest.approx(scores, rel=1e-4, abs=1e-5)
    assert model.validation_loss_curve_ == pytest.approx(losses, rel=1e-4)
    assert len(scores) == len(model.loss_curve_) > 1
    with pytest.raises(ValueError, match="together"):
        model.fit(inputs, y, X_val=inputs)


@pytest.mark.parametrize("name", CASES)
def test_a_killed_fit_resumes_to_the_same_bits(name, tmp_path, eager_checkpoints):
    unbroken, inputs, y = case(name)
    if "ART" in name:
        inputs = np.resize(inputs, (17_000, inputs.shape[1]))  # An epoch then has two segments.
    given = {} if y is None else {"X_val": inputs[:50], "y_val": y[:50]}
    last = unbroken.fit(inputs, y, **given).n_iter_
    model = case(name, checkpoint=tmp_path / "file")[0]
    with pytest.raises(KilledError):
        model.set_params(callback=lambda m: m.n_iter_ == last and kill(m)).fit(inputs, y, **given)
    seen = []
    model.set_params(callback=lambda m: seen.append(m.n_iter_)).fit(inputs, y, **given)
    assert seen == [last] and learnt(model) == learnt(unbroken)
    assert learnt(model.fit(inputs, y, **given)) == learnt(unbroken) and seen == [last]
    with pytest.raises(ValueError, match="no checkpoint of this data"):
        model.fit(inputs[1:], None if y is None else y[1:], **given)


def test_a_fit_without_a_seed_resumes_with_the_numbers_that_it_began_with(
    tmp_path, eager_checkpoints
):
    model, inputs, y = case("MLPClassifier", random_state=None, checkpoint=tmp_path / "file")
    with pytest.raises(KilledError):
        model.set_params(callback=lambda m: m.n_iter_ == 3 and kill(m)).fit(inputs, y)
    copy = tmp_path / "copy"
    copy.write_bytes(model.checkpoint.read_bytes())
    first = learnt(model.set_params(callback=None).fit(inputs, y))
    assert learnt(model.set_params(checkpoint=copy).fit(inputs, y)) == first


@pytest.mark.parametrize("name", CASES)
def test_a_failed_fit_leaves_the_model_as_it_was(name):
    model, inputs, y = case(name, callback=kill)
    with pytest.raises(KilledError):
        model.fit(inputs, y)
    assert vars(model) == model.get_params(deep=False)
    before = learnt(model.set_params(callback=None).fit(inputs, y))
    for settings in [{}, {"warm_start": True}][: 1 + hasattr(model, "warm_start")]:
        with pytest.raises(KilledError):
            model.set_params(callback=kill, **settings).fit(
                inputs[::-1], y if y is None else y[::-1]
            )
        assert learnt(model) == before


@pytest.mark.parametrize("name", STREAMING)
def test_a_failed_partial_fit_leaves_the_model_as_it_was(name):
    (model, inputs, y), twin = case(name), case(name)[0]
    first = {"classes": np.unique(y)} if is_classifier(model) else {}
    for rows in [slice(0, 40), *(slice(n, n + 2) for n in range(6)), slice(40, 240), slice(9, 11)]:
        given = inputs[rows], None if y is None else y[rows]
        model.callback = kill
        with pytest.raises(KilledError):
            model.partial_fit(*given, **first)
        model.callback = None
        assert learnt(model) == learnt(twin)
        model.partial_fit(*given, **first), twin.partial_fit(*given, **first)
    assert learnt(model) == learnt(twin) and len(model.loss_curve_) == 9


@pytest.mark.parametrize("edited", [False, True])
def test_a_row_that_diverges_after_many_others_is_taken_back(edited):
    model, row = axonal.MLPRegressor(solver="sgd", random_state=0), np.empty((1, 64))
    for number in range(200):
        row[:] = X[number]
        model.partial_fit(row, VALUE[number : number + 1])
        if edited and number == 190:
            model.coefs_[0][3] = 0.25
    before = learnt(model)
    with pytest.raises(DivergenceError):
        model.partial_fit(X[:1] * 1e200, VALUE[:1])
    assert learnt(model) == before


HUGE = {
    "Adaline": {"learning_rate_init": 1e30},
    "Adaline in batches": {"learning_rate_init": 1e30},
    "Autoencoder": {"learning_rate_init": 1e300},
    "HebbianNetwork": {"learning_rate_init": 1e30},
    "ImageRegressor": {"learning_rate": 1e30},
    "MLPRegressor": {"learning_rate_init": 1e300},
    "NetworkRegressor": {"learning_rate_init": 1e300},
    "Perceptron": {"eta0": 1e308},
    "RBM": {"learning_rate": 1e100, "visible": "gaussian"},
    "SequenceRegressor": {"learning_rate": 1e30},
}


@pytest.mark.parametrize("name", HUGE)
def test_divergence_is_always_that_error_and_loses_nothing(name):
    model, inputs, y = case(name)
    before = learnt(model.fit(inputs, y))
    with pytest.raises(DivergenceError):
        model.set_params(**HUGE[name]).fit(inputs, y)
    if y is not None:
        with pytest.raises(DivergenceError):
            model.fit(inputs, y, X_val=inputs, y_val=y)
    # As in scikit-learn, an MLP's `partial_fit` keeps the rate with which it began.
    if name in STREAMING and not hasattr(model, "beta_1"):
        with pytest.raises(DivergenceError):
            model.partial_fit(inputs, y)
    assert learnt(model) == before


def test_a_value_that_passed_does_not_vouch_for_an_equal_one_of_another_type():
    axonal.Perceptron(max_iter=1, tol=None).partial_fit(X, CLASS, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="'max_iter' parameter of Perceptron must be an int"):
        axonal.Perceptron(max_iter=1.0).fit(X, CLASS)
