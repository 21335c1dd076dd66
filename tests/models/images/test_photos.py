"""Pretrained networks, on weights that are made here."""

import io
import json
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import save_file
from sklearn.base import clone
from sklearn.datasets import load_sample_images
from sklearn.linear_model import Ridge
from support import run

import axonal
from axonal import ImageClassifier, ImageRegressor, nn
from axonal.models.base import ridge
from axonal.models.images import inputs
from axonal.models.tabular.features.evidence import Evidence
from axonal.models.tabular.features.photos import learn_photos

PHOTOS = load_sample_images().images


@pytest.fixture(scope="module")
def resnet_folder(tmp_path_factory):
    """A ResNet-18 with random weights under timm's names, and its logits as PyTorch gives them."""
    random, tensors = np.random.default_rng(0), {}

    def add(convolution, norm, inputs, width, size):
        shape = width, inputs, size, size
        tensors[f"{convolution}.weight"] = random.uniform(-1, 1, shape) / (size * inputs**0.5)
        for name in ("bias", "running_mean"):
            tensors[f"{norm}.{name}"] = random.uniform(-0.2, 0.2, width)
        for name in ("weight", "running_var"):
            tensors[f"{norm}.{name}"] = random.uniform(0.5, 1.5, width)

    add("conv1", "bn1", 3, 64, 7)
    blocks, inputs = [f"layer{n}.{k}" for n in range(1, 5) for k in range(2)], 64
    for block, width in zip(blocks, np.repeat([64, 128, 256, 512], 2), strict=True):
        add(f"{block}.conv1", f"{block}.bn1", inputs, width, 3)
        add(f"{block}.conv2", f"{block}.bn2", width, width, 3)
        if width > inputs:
            add(f"{block}.downsample.0", f"{block}.downsample.1", inputs, width, 1)
        inputs = width
    tensors["fc.weight"] = random.uniform(-0.04, 0.04, (1000, 512))
    tensors["fc.bias"] = random.uniform(-0.2, 0.2, 1000)
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}

    def logits(images):
        torch = pytest.importorskip("torch")
        F, own = torch.nn.functional, {name: torch.tensor(t) for name, t in tensors.items()}

        def layer(x, convolution, norm, stride=1):
            kernel, names = own[f"{convolution}.weight"], ("running_mean", "running_var")
            x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
            return F.batch_norm(x, *(own[f"{norm}.{name}"] for name in (*names, "weight", "bias")))

        x = torch.tensor((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
        x = F.max_pool2d(layer(x.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in blocks:
            stride = 2 if f"{block}.downsample.0.weight" in own else 1
            y = layer(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
            if stride == 2:
                x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = (x + layer(y, f"{block}.conv2", f"{block}.bn2")).relu()
        return F.linear(x.mean((2, 3)), own["fc.weight"], own["fc.bias"]).numpy()

    folder = tmp_path_factory.mktemp("resnet")
    save_file(tensors, folder / "model.safetensors")
    return folder, logits


def test_pretrained_logits_are_pytorchs(resnet_folder):
    folder, logits = resnet_folder
    X = np.stack([photo[:224, :224] for photo in load_sample_images().images])
    model = ImageClassifier(pretrained=folder)
    np.testing.assert_allclose(model.decision_function(X), logits(X), atol=1e-3)
    assert model.predict(X).tolist() == logits(X).argmax(axis=1).tolist()


def test_weights_in_bfloat16(resnet_folder, tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors import torch as files

    tensors = files.load_file(resnet_folder[0] / "model.safetensors")
    files.save_file({n: t.bfloat16() for n, t in tensors.items()}, tmp_path / "model.safetensors")
    found = ImageClassifier(pretrained=tmp_path).fit().network_.weights[-2]
    np.testing.assert_array_equal(found, tensors["fc.weight"].to(torch.bfloat16).float().T)


@pytest.fixture
def hub(resnet_folder, tmp_path, monkeypatch):
    """Stands in for Hugging Face, with an empty cache. Clear it to cut the network."""
    names = {"id2label": {str(n): f"thing {n}, or other" for n in range(1000)}}
    (tmp_path / "config.json").write_text(json.dumps(names))
    files = {"model.safetensors": resnet_folder[0], "config.json": tmp_path}

    def look_up(address, token):
        assert token is False and "/main/" not in address
        if not files:
            raise OSError("It is not there.") from ConnectionError("Network is unreachable")

    def download(repository, name, revision, token):
        assert token is False and len(revision) == 40
        return str(files[name] / name)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, revision: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", look_up)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    return files


def crops(starts):
    return [photo[n:, n : 3 * n + 300] for n in starts for photo in PHOTOS]


def write_folder():
    for number, pixels in enumerate(crops(range(0, 60, 10))):
        Path("photos", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(Path("photos", "ab"[number % 2], f"{number}.jpg"))
    return sorted(Path("photos").glob("*/*"))


def test_a_folder_of_photos_starts_from_imagenet_and_the_model_carries_its_preprocessing(hub):
    paths = write_folder()
    result = run("train", "photos", "--report", "report.html")
    assert "ImageNet weights of resnet50" in result.stdout and "Downloading" in result.stderr
    assert "Learning curves" in Path("report.html").read_text(encoding="utf-8")
    hub.clear()
    model = axonal.load("photos.axonal")
    assert model.predict(crops([5, 45])).tolist() == ["a", "b"] * 2
    table = pd.read_csv(io.StringIO(run("predict", "photos.axonal", "photos/b").stdout))
    expected = model.predict_proba(paths[6:8])
    np.testing.assert_allclose(expected[:, 0], table.probability_a[:2], rtol=1e-4)
    with Image.open(paths[6]) as image:
        np.testing.assert_array_equal(model.predict_proba([image])[0], expected[0])
        pixels = np.asarray(image)
    axonal.to_onnx(model, "model.onnx")
    found = onnxruntime.InferenceSession("model.onnx").run(
        None, {"images": pixels[None] * np.float32(1)}
    )
    np.testing.assert_allclose(found[1][0], expected[0], rtol=0.02)
    assert model.transform(paths[:1]).shape == (1, 512)


def test_only_large_images_with_many_tones_count_as_photos():
    photos = np.stack([photo[:100, 300:400] for photo in PHOTOS])
    drawings = (photos > 128) * np.uint8(255)
    assert inputs.are_photos(photos) and inputs.are_photos(photos[..., :1])
    assert not any(map(inputs.are_photos, (photos[:, :64], photos / 255, drawings)))


def test_without_a_network_or_an_extra_it_says_so(hub, monkeypatch):
    hub.clear()
    model, X = ImageClassifier(preset="fast", epochs=1), crops([0, 10])
    with pytest.warns(UserWarning, match="from scratch.*Cannot download timm/resnet18"):
        assert model.fit(X, [0, 1] * 2).pretrained_ is None
    with pytest.raises(OSError, match=r"Cannot download.*: Network is unreachable"):
        ImageClassifier(pretrained="resnet18").fit(X, [0, 1] * 2)
    with pytest.warns(UserWarning, match="go by their numbers"):
        assert axonal.imagenet_names()[7] == "7"
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModuleNotFoundError, match=r'"images" extra: pip install'):
        ImageClassifier(pretrained="resnet18").fit()


def test_embeddings_and_imagenets_names(hub, resnet_folder):
    X = np.stack([photo[:224, :224] for photo in PHOTOS])
    model, logits = ImageClassifier(), resnet_folder[1](X)
    embeddings = model.transform(X)
    assert not model.__sklearn_is_fitted__()
    weights, bias = ImageClassifier(pretrained="resnet18").fit().network_.weights[-2:]
    np.testing.assert_allclose(embeddings @ weights + bias, logits, atol=1e-3)
    np.testing.assert_allclose(model.fit(X, [0, 1]).transform(X), embeddings, atol=1e-4)
    Image.fromarray(X[0]).save("photo.png")
    table = pd.read_csv(io.StringIO(run("predict", "resnet18", "photo.png").stdout))
    found = table[["prediction", "second", "third"]].iloc[0].tolist()
    assert found == [f"thing {n}" for n in np.argsort(-logits[0])[:3]]


def test_fine_tuning_follows_its_settings_and_changes_only_the_last_two_stages(resnet_folder):
    X, y = crops([0, 30]), [1.0, 2.0, 1.5, 4.0]
    frozen = ImageRegressor(pretrained=resnet_folder[0]).fit(X, y)
    settings = {"epochs": 2, "augment": [nn.RandomShift(3)], "learning_rate": 1e-4}
    tuned = clone(frozen).set_params(**settings).fit(X, y, X_val=X[:1] * 2, y_val=[1, 2])
    assert (frozen.n_iter_, len(tuned.validation_scores_)) == (0, 2)
    assert tuned.augment_ == settings["augment"]
    pairs = list(zip(frozen.network_.weights, tuned.network_.weights, strict=True))
    changes = np.array([abs(b - a).max() / np.sqrt((a**2).mean()) for a, b in pairs])
    # The stem and the first two stages have ten convolutions. Adam's steps are at most the rate.
    assert not changes[:20].any() and (changes[20:] > 1e-5).all() and changes.max() < 2e-4


def test_a_time_limit_leaves_photos_out_but_no_class(resnet_folder):
    X = np.stack([PHOTOS[int(n > 97)][n : n + 224, :224] for n in range(100)])
    model = ImageClassifier(pretrained=resnet_folder[0], time_limit=1e-9)
    assert model.fit(X, np.arange(100) > 97).learning_curve_[-1, 0] == 32
    assert model.predict(X[97:99]).tolist() == [False, True]


@pytest.mark.parametrize("folds", [5, 60])
@pytest.mark.parametrize("noise", [0.01, 3])
@pytest.mark.parametrize("by_cell", [True, False])
def test_the_head_chooses_its_penalty_and_its_pooling_on_photos_left_out(noise, by_cell, folds):
    random = np.random.default_rng(0)
    stage, weights = random.normal(size=(60, 3, 4)), random.uniform(0.5, 2, 60)
    y = stage[:, 0, :1] if by_cell else stage[..., :1].sum(axis=1)
    y = y + noise * random.normal(size=y.shape)
    found = ridge.fit_head([stage], y, weights, None if folds == 60 else np.arange(60) % folds)
    errors = {}
    for X in (stage.reshape(60, -1), np.tile(stage.mean(axis=1), 3)):
        X = X / np.sqrt(X.var(axis=0).sum())
        for penalty in ridge._PENALTIES:
            A, cost = np.c_[X, np.ones(60)], np.diag([penalty] * 12 + [0])
            solved = (
                np.linalg.solve(A.T * w @ A + cost, A.T * w @ y[:, 0])
                for w in weights * (np.subtract.outer(range(60), range(60)) % folds != 0)
            )
            left_out = (A * list(solved)).sum(axis=1)
            error = np.average((left_out - y[:, 0]) ** 2, weights=weights)
            errors[error] = Ridge(penalty).fit(X, y, weights).predict(X)
    assert found.error == pytest.approx(min(errors), rel=1e-4)
    outputs = stage.reshape(60, -1) @ found.weights + found.bias
    np.testing.assert_allclose(outputs.ravel(), errors[min(errors)].ravel(), atol=1e-6)


def test_photos_beside_other_columns(hub):
    names = [str(path.relative_to("photos")) for path in write_folder()] * 4
    is_b, size = np.array([name[0] == "b" for name in names]), np.linspace(0, 10, 48)
    table = pd.DataFrame({"photo": names, "size": size, "price": 10 * is_b + size})
    table.loc[0, "photo"] = None
    table.to_csv("photos/labels.csv", index=False)
    model = axonal.TabularRegressor(preset="fast", n_members=1, image_features=["photo"])
    model.fit("photos/labels.csv", "price")
    assert model.columns_["photo"] == "photos" and model.feature_importances_.min() > 0.2
    axonal.save(model, "model")
    options = "--target", "price", "--image", "photo", "--preset", "fast", "--json"
    result = json.loads(run("train", "photos/labels.csv", *options).stdout)
    # The size alone would explain a quarter.
    assert result["scores"][0]["targets"]["price"]["r2"]["model"] > 0.8
    hub.clear()
    assert b".jpg" not in Path("model").read_bytes()
    found = pd.read_csv(io.StringIO(run("predict", "model", "photos/labels.csv").stdout))
    np.testing.assert_allclose(found.prediction[1:], table.price[1:], atol=2.5)
    framed = model.predict(table.assign(photo="photos/" + table.photo))
    np.testing.assert_allclose(framed, found.prediction, rtol=1e-5)
    with pytest.raises(ValueError, match="holds the address"):
        model.predict({"photo": "https://example.invalid/a.jpg", "size": 1})


def test_copies_of_a_photo_do_not_give_its_target_away(hub):
    cells = np.array([str(path) for path in write_folder()] * 4, object)
    noise = np.tile(np.random.default_rng(0).permutation(12) % 2 * 2.0 - 1, 4)
    evidence = Evidence(noise[:, None], True, np.ones(48), np.arange(48) % 10)
    _, unseen = learn_photos("photo", cells, evidence, "resnet18")
    assert np.corrcoef(unseen[0], noise)[0, 1] < 0.5


def test_near_copies_do_not_give_a_left_out_photo_away():
    random = np.random.default_rng(0)
    photos, classes = random.normal(size=(60, 9, 30)), np.arange(180) % 2  # Nothing to learn.
    copies = np.vstack([photos + random.normal(0, 0.2, photos.shape) for _ in range(3)])
    head = ridge.fit_head([copies], np.eye(2)[classes], None)
    assert (head.left_out.argmax(axis=1) == classes).mean() < 0.75
    copies[classes == 1] += 3  # Whole classes that look alike are no copies.
    head = ridge.fit_head([copies], np.eye(2)[classes], None)
    assert (head.left_out.argmax(axis=1) == classes).all()
