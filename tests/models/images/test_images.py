import pickle
import time
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.datasets import load_digits
from support import (
    GRID_ARCHITECTURES,
    ON_SEQUENCES,
    Sliced,
    grid_examples,
    new_network,
    new_trainer,
    on_grid,
)

import axonal
from axonal import ImageClassifier, ImageRegressor, nn, plots
from axonal.formulas.losses import CATEGORICAL_CROSS_ENTROPY
from axonal.formulas.updates import Adam
from axonal.nn.graph import Graph
from axonal.training.backend import Backend

DIGITS = (load_digits().images * 15).astype(np.uint8), load_digits().target
SMALL = [nn.Conv(16, bias=False), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool()]


@pytest.fixture(scope="module")
def digits_model():
    return ImageClassifier(preset="fast", epochs=8).fit(DIGITS[0][:1400], DIGITS[1][:1400])


def bars(count, seed=0):
    """Noise with a bar across, down, or along either diagonal."""
    random = np.random.default_rng(seed)
    kinds = random.integers(4, size=count)
    across = np.outer(np.arange(12) // 2 == 3, np.ones(12))
    shapes = np.stack([across, np.eye(12)[::-1] + np.eye(12), np.eye(12), np.eye(12)[::-1]])
    return (shapes[kinds] + random.normal(0, 0.3, (count, 12, 12))).astype(np.float32), kinds


def test_digits_are_learnt_with_honest_probabilities_and_no_flips(digits_model):
    X, y = DIGITS[0][1400:], DIGITS[1][1400:]
    probabilities = digits_model.predict_proba(X)
    assert (accuracy := digits_model.score(X, y)) > 0.95
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
    assert not any(isinstance(layer, nn.RandomFlip) for layer in digits_model.augment_)
    np.testing.assert_allclose(digits_model.predict_proba(X[:1]), probabilities[:1], atol=1e-5)


@pytest.mark.parametrize(("classes", "flips"), [(2, True), (4, False)])
def test_flips_are_used_only_where_mirror_images_keep_their_class(classes, flips):
    X, y = bars(2400)
    model = ImageClassifier(architecture=SMALL, epochs=6).fit(X[y < classes], y[y < classes])
    assert any(isinstance(layer, nn.RandomFlip) for layer in model.augment_) == flips
    X, y = bars(200, seed=1)
    assert model.score(X[y < classes], y[y < classes]) > 0.97


def test_a_regressor_finds_a_position_in_its_own_units():
    random = np.random.default_rng(0)
    places = random.integers(12, size=(1500, 2))
    X = random.normal(0, 0.05, (1500, 12, 12))
    X[np.arange(1500), places[:, 0], places[:, 1]] = 1
    y = 1e6 + 50.0 * places
    model = ImageRegressor(preset="fast", epochs=10).fit(X[:1300], y[:1300])
    assert model.augment_ == []
    assert model.score(X[1300:], y[1300:]) > 0.95


def test_weights_decide_between_contradicting_labels():
    X = np.tile(DIGITS[0][:10], (20, 1, 1))
    y, weights = np.repeat(["a", "b"], 100), np.repeat([1, 9], 100)
    model = ImageClassifier(architecture=SMALL, epochs=30)
    assert set(model.fit(X, y, weights).predict(X)) == {"b"}
    assert set(model.set_params(class_weight={"a": 9, "b": 1}).fit(X, y).predict(X)) == {"a"}


def test_a_time_limit_shortens_the_schedule(digits_model):
    start = time.monotonic()
    model = clone(digits_model).set_params(epochs=10_000, time_limit=1).fit(*DIGITS)
    assert time.monotonic() - start < 30
    assert model.score(*DIGITS) > 0.8


def onnx_outputs(model, path, **inputs):
    axonal.to_onnx(model, path)
    return onnxruntime.InferenceSession(path).run(None, inputs)


def test_saving_pickling_and_onnx_keep_the_predictions(digits_model, tmp_path):
    X, y = bars(40)
    flipping = ImageClassifier(architecture=SMALL, augment=[nn.RandomFlip()], epochs=1)
    shifting = ImageClassifier(architecture=SMALL, preset="best", epochs=1)
    for model, images in (
        (digits_model, DIGITS[0][:9]),
        (flipping.fit(X, y), X),
        (shifting.fit(X, y), X),
    ):
        expected = model.predict_proba(images)
        axonal.save(model, tmp_path / "model")
        for copy in (axonal.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(copy.predict_proba(images), expected)
        found = onnx_outputs(model, tmp_path / "m.onnx", images=images[..., None].astype("f"))
        np.testing.assert_allclose(found[1], expected, atol=1e-4)
    np.testing.assert_allclose(
        flipping.predict_proba(X[:, :, ::-1]), flipping.predict_proba(X), atol=1e-5
    )
    model = ImageRegressor(architecture=SMALL, epochs=1).fit(X, 100 + y)
    found = onnx_outputs(model, tmp_path / "m.onnx", images=X[..., None])
    np.testing.assert_allclose(found[0][:, 0], model.predict(X), atol=1e-3)


@pytest.mark.parametrize("name", GRID_ARCHITECTURES)
def test_every_layer_is_saved_and_exported(name, tmp_path):
    grid = (5, 1 if name in ON_SEQUENCES else 6)
    X, y, _ = grid_examples(20, grid, 3)
    layers = on_grid(grid, GRID_ARCHITECTURES[name](4))
    model = axonal.NetworkRegressor(layers, max_iter=2, executor="array").fit(X, y)
    axonal.save(model, tmp_path / "model")
    loaded = axonal.load(tmp_path / "model", custom=[Sliced])
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    found = onnx_outputs(model, tmp_path / "m.onnx", X=X)[0]
    np.testing.assert_allclose(found, model.predict(X), atol=1e-4)


def augmented(layer, images):
    graph, rows = Graph(training=True), images.reshape(len(images), -1)
    network = new_network([nn.Unflatten(*images.shape[1:]), layer], rows.shape[1])
    graph.write_feed(network.forward(graph, graph.read_feed(network.inputs)).buffer)
    result = np.empty_like(rows)
    Backend().build(graph, network, len(rows)).run((rows, result), settings=np.ones((1, 1)))
    return result.reshape(images.shape)


def test_what_each_augmentation_does_to_an_image():
    image = np.arange(1.0, 1 + 9 * 11).reshape(9, 11)
    images, padded = np.tile(image, (400, 1, 1)), np.pad(image, 1, "edge")
    shifts = {padded[a : a + 9, b : b + 11].tobytes() for a in range(3) for b in range(3)}
    assert {each.tobytes() for each in augmented(nn.RandomShift(1), images)} == shifts
    flips = {image.tobytes(), image[:, ::-1].tobytes()}
    assert {each.tobytes() for each in augmented(nn.RandomFlip(), images)} == flips
    assert set((augmented(nn.Cutout(3), images) == 0).sum(axis=(1, 2))) == {4, 6, 9}
    still = nn.RandomAffine(0, 0)
    np.testing.assert_allclose(augmented(still, images), images)
    # A ramp along the rows, once turned, rises down the columns by the angle's sine.
    turned = augmented(replace(still, degrees=30), np.tile(np.arange(11.0), (400, 9, 1)))
    angles = np.degrees(np.arcsin(turned[:, 5, 5] - turned[:, 4, 5]))
    np.testing.assert_allclose([angles.min(), angles.max()], [-30, 30], atol=1)


def test_a_resnet_of_152_layers_lowers_its_loss():
    examples = grid_examples(8, (16, 16), 3, np.float32)
    examples = examples._replace(targets=np.arange(8, dtype=np.float32)[:, None] % 3)
    network = new_network(on_grid((16, 16), nn.resnet(152)), 768, np.float32)
    assert sum(p.is_filters and p.buffer.shape[1] >= 64 for p in network.parameters) == 151 + 4
    trainer = new_trainer(network, examples, 8, rule=Adam(), loss=CATEGORICAL_CROSS_ENTROPY)
    losses = [trainer.epoch(examples, rate=1e-5, threads=2) for _ in range(4)]
    assert (np.diff(losses) < -0.01).all()


def test_fooling(digits_model):
    noise = axonal.fool(digits_model, 3)
    assert noise.image.dtype == np.uint8
    assert digits_model.predict_proba([noise.image])[0, 3] == pytest.approx(noise.probability)
    assert noise.probability > 0.99
    distances = np.linalg.norm(DIGITS[0] - noise.image.astype(float), axis=(1, 2))
    assert distances.min() > 1.5 * np.linalg.norm(DIGITS[0][3] - DIGITS[0][13].astype(float))
    changed = axonal.fool(digits_model, 8, DIGITS[0][0])
    assert digits_model.predict([DIGITS[0][0], changed.image]).tolist() == [0, 8]
    eights = DIGITS[0][DIGITS[1] == 8] - DIGITS[0][0].astype(float)
    assert 0 < changed.change < 0.5 * np.sqrt((eights**2).mean(axis=(1, 2))).min()


def test_plots_show_the_networks_own_numbers(digits_model):
    def drawn(plot, *arguments, **options):
        return (
            plot(digits_model, *arguments, axes=Figure().subplots(), **options)
            .images[-1]
            .get_array()
        )

    kernel = digits_model.network_.weights[0][:, 0].reshape(2, 2)
    np.testing.assert_allclose(drawn(plots.filters)[1:3, 1:3], kernel / abs(kernel).max(), 1e-6)
    assert drawn(plots.feature_maps, DIGITS[0][0], 1, most=4).shape == (17, 17)
    image, steps = DIGITS[0][0].astype(np.float32), np.eye(64, dtype=np.float32).reshape(-1, 8, 8)
    odds = [
        np.log(p[:, 0] / p[:, 1:].sum(axis=1))
        for p in map(digits_model.predict_proba, (image + steps, image - steps))
    ]
    assert np.corrcoef(drawn(plots.saliency, image).ravel(), abs(odds[0] - odds[1]))[0, 1] > 0.95


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((5, 64)), "images, height, width"),
        (np.zeros((5, 3, 8, 8)), "channels seem to come first"),
        (np.zeros((5, 9, 8)), r"takes images of .* \(8, 8, 1\)"),
        ([np.zeros((8, 8)), np.zeros((9, 8))], "one shape"),
        (DIGITS[0][:5] / 255, "Scale them alike"),
        (np.full((5, 8, 8), np.nan), "NaN"),
    ],
)
def test_bad_images_are_named(digits_model, X, message):
    with pytest.raises(ValueError, match=message):
        digits_model.predict(X)


def test_a_failed_fit_leaves_the_last_one(digits_model, tmp_path):
    model, (X, y) = pickle.loads(pickle.dumps(digits_model)), DIGITS
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(X, y[1:])
    with pytest.raises(ValueError, match=r"Conv\(filters=4.*does not fit"):
        model.set_params(architecture=[nn.Conv(4, 9, padding=0)]).fit(X, y % 2)
    np.testing.assert_array_equal(model.predict(X), digits_model.predict(X))
    (tmp_path / "model.safetensors").write_text("no weights")
    with pytest.raises(ValueError, match="does not hold a ResNet"):
        ImageClassifier(pretrained=tmp_path).fit()


@pytest.mark.parametrize("shape", [(1, 1), (2, 70), (130, 100, 3)])
def test_images_of_any_shape_and_very_few(shape):
    X = np.stack([np.zeros(shape), np.ones(shape), np.ones(shape)])
    assert ImageClassifier(preset="fast", epochs=20).fit(X, [*"abb"]).predict(X).tolist() == [
        *"abb"
    ]
