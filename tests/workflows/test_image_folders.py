import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import run

import axonal
from axonal.data.image_folders import read_images, usual_shape

COLOURS = {"red": (200, 30, 30), "=blue": (30, 30, 200), "grün": (30, 200, 30)}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_folder(name="shapes", count=8):
    random = np.random.default_rng(len(name))
    for label, colour in COLOURS.items():
        Path(name, label).mkdir(parents=True)
        for n in range(count):
            pixels = colour + random.integers(-30, 30, (12 + n, 20 - n, 3))
            ending = ("png", "JPG", "bmp", "webp")[n % 4]
            Image.fromarray(pixels.astype(np.uint8)).save(Path(name, label, f"{n}.{ending}"))


def test_train_predict_evaluate_info_export():
    write_folder()
    Path("shapes/red/Thumbs.db").write_text("stray")
    Path("shapes/red/._0.png").write_text("what macOS leaves")
    result = run("train", "shapes", "--preset", "fast")
    assert "Read 24 images" in result.stdout and "Left out 1 files" in result.stdout
    assert "trained on all 24 images" in result.stderr
    write_folder("new", 3)
    os.rename("new/red/0.png", b"new/red/\xff.png")
    table = pd.read_csv(io.StringIO(run("predict", "shapes.axonal", "new").stdout))
    assert table.prediction.tolist() == [name.split("/")[0] for name in table.file]
    assert table.prediction[0] == "'=blue" and len(table) == 9
    assert ",red," in run("predict", "shapes.axonal", "new/red/1.JPG").stdout
    scores = json.loads(run("evaluate", "shapes.axonal", "new", "--json").stdout)["scores"]
    assert scores[0]["targets"]["class"]["accuracy"].items() >= {("model", 1), ("guess", 1 / 3)}
    assert "3 classes" in run("info", "shapes.axonal").stdout
    run("export", "shapes.axonal", "--output", "shapes.onnx")
    assert Path("shapes.onnx").stat().st_size > 100_000
    for arguments, message in {
        ("predict", "shapes.axonal", "new", "--output", "new/red/1.JPG"): "would overwrite",
        ("predict", "shapes.axonal", "new", "--keep", "x"): "--keep is for tables",
        ("train", "shapes", "--output", "shapes/red/0.png"): "would overwrite",
    }.items():
        assert message in run(*arguments, fails=True).stderr


def test_one_picture_saved_in_many_ways_reads_the_same():
    grey = np.random.default_rng(0).choice(np.array([0, 90, 255], np.uint8), (6, 9))
    clean = Image.fromarray(grey)
    clean.save("clean.png")
    clean.convert("RGB").save("colour.bmp")
    clean.convert("CMYK").save("print.tiff")
    Image.fromarray(grey * np.uint16(257)).save("deep.png")
    see_through = Image.fromarray(np.where(grey == 255, 7, grey))
    see_through.convert("P").save("palette.gif", transparency=7, optimize=False)
    see_through.putalpha(Image.fromarray(np.where(grey == 255, 0, 255).astype(np.uint8)))
    see_through.convert("RGBA").save("alpha.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    clean.rotate(90, expand=True).save("turned.png", exif=exif)
    clean.save("misnamed.jpg", "PNG")
    for path in Path().iterdir():
        assert usual_shape([path])[:2] == (6, 9), path
        for channels in (1, 3):
            pixels = read_images([path], (6, 9, channels), False, 1)
            np.testing.assert_array_equal(pixels[0, ..., 0], grey, str(path))


def test_large_images_are_scaled_down():
    Image.new("L", (400, 200)).save("large.jpg")
    assert usual_shape([Path("large.jpg")]) == (32, 64, 1)
    assert usual_shape([Path("large.jpg")], 100) == (50, 100, 1)


def _cut_short(path):
    path.write_bytes(path.read_bytes()[:200])


def _into_splits(_):
    os.mkdir("train")
    for label in COLOURS:
        os.rename(f"shapes/{label}", f"train/{label}")
    os.rename("train", "shapes/train")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_cut_short, "Cannot read the image shapes/red/0.png"),
        (lambda path: path.write_text(""), "Cannot read the image shapes/red/0.png"),
        (lambda path: path.with_suffix(".heic").write_text("x"), "0.heic"),
        (lambda path: path.rename("shapes/loose.png"), "such as loose.png"),
        (lambda path: Path("shapes/red/up").symlink_to(".."), "is a link"),
        (_into_splits, "which are no classes"),
    ],
)
def test_a_bad_folder_is_explained(damage, message):
    write_folder()
    damage(Path("shapes/red/0.png"))
    assert message in run("train", "shapes", fails=True).stderr
    assert not Path("shapes.axonal").exists()


def test_options_and_models_for_the_other_kind_of_input_are_refused():
    write_folder()
    Path("table.csv").write_text("a,b\n1,2\n")
    assert "--drop is for tables" in run("train", "shapes", "--drop", "a", fails=True).stderr
    assert "name its --target" in run("train", "table.csv", fails=True).stderr
    failed = run("train", "table.csv", "--target", "a", "--size", "9", fails=True)
    assert "are for images" in failed.stderr
    model = axonal.ImageClassifier(architecture=[], epochs=1).fit(np.ones((2, 3, 3)) / 2, [0, 1])
    axonal.save(model, "floats.axonal")
    assert "not trained on uint8" in run("predict", "floats.axonal", "shapes", fails=True).stderr


@pytest.mark.parametrize("name", ["Perceptron", "HebbianNetwork", "SelfOrganizingMap", "RBM"])
def test_info_describes_any_estimator(name):
    axonal.save(getattr(axonal, name)().fit(np.eye(4), [0, 1, 0, 1]), "model")
    result = json.loads(run("info", "model", "--json").stdout)
    assert result["estimator"] == name and result["weights"] >= 4
