import io
import json
import os
import struct
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from support import run

import axonal
from axonal.data.images.pictures import read_images, usual_shape
from axonal.export.builder import Builder
from axonal.export.resizing import add_resizing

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
    Path("new/=blue/0.png").unlink()
    scores = json.loads(run("evaluate", "shapes.axonal", "new", "--json").stdout)["scores"]
    assert scores[0]["targets"]["class"]["accuracy"]["model"] == 1
    # Training's classes were equally frequent, and these are not.
    assert scores[0]["targets"]["class"]["log_loss"]["guess"] == pytest.approx(np.log(3))
    assert "'class' into 3 classes" in run("info", "shapes.axonal").stdout
    run("export", "shapes.axonal", "--output", "shapes.onnx")
    assert Path("shapes.onnx").stat().st_size > 100_000
    for arguments, message in {
        ("predict", "shapes.axonal", "new", "--output", "new/red/1.JPG"): "are written as",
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


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tiff", "lzw.tiff", "a.webp"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_every_orientation_is_applied_once(orientation, name, mode):
    upright = np.arange(54, dtype=np.uint8).reshape(6, 9)
    # EXIF names the sides at which the first row and the first column belong.
    down, across = [(1, 1), (1, -1), (-1, -1), (-1, 1)][(orientation - 1) % 4]
    stored, exif = upright[::down, ::across], Image.Exif()
    exif[0x0112] = orientation
    options = {"compression": "tiff_lzw"} if "lzw" in name else {"lossless": True}
    image = Image.fromarray(stored.T if orientation > 4 else stored).convert(mode)
    image.save(name, exif=exif, **options)
    with Image.open(name) as opened:
        for picture in (Path(name), opened):
            assert usual_shape([picture])[:2] == (6, 9)
            np.testing.assert_array_equal(
                read_images([picture], (6, 9, 1), False, 1)[0, ..., 0], upright
            )


@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_broken_metadata_leave_a_sound_picture_readable():
    image = Image.fromarray(np.arange(54, dtype=np.uint8).reshape(6, 9))
    image.save("plain.jpg")
    plain = read_images([Path("plain.jpg")], (6, 9, 1), False, 1)[0]
    # The orientation 3, and then a resolution that is text.
    tags = struct.pack("<HHHIIHHI4sI", 2, 0x112, 3, 1, 3, 0x11A, 2, 4, b"abc", 0)
    for exif, expected in ((b"II*\0\x08\0\0\0" + tags, plain[::-1, ::-1]), (b"junk" * 3, plain)):
        image.save("odd.jpg", exif=b"Exif\0\0" + exif)
        np.testing.assert_array_equal(
            read_images([Path("odd.jpg")], (6, 9, 1), False, 1)[0], expected
        )


def test_wide_integers_keep_their_range():
    grey = np.arange(0, 256, 5).reshape(4, 13)
    for pixels in (grey.astype(np.int32), grey.astype(np.uint16), 257 * grey.astype(np.int32)):
        Image.fromarray(pixels).save("wide.tiff")
        np.testing.assert_array_equal(
            read_images([Path("wide.tiff")], (4, 13, 1), False, 1)[0, ..., 0], grey
        )
    Image.fromarray(grey.astype(np.int32) << 20).save("wide.tiff")
    with pytest.raises(ValueError, match=r"wide\.tiff.*beyond 0 to 65535"):
        read_images([Path("wide.tiff")], (4, 13, 1), False, 1)


@pytest.mark.parametrize("crops", [False, True])
def test_onnx_resizes_as_pillow_does(crops):
    builder, shape = Builder(["images"]), (12, 16, 3)
    images = builder.input("images", np.float32, "height", "width", 3)
    builder.output("pixels", add_resizing(builder, images, shape, crops), np.float32, *shape)
    session = onnxruntime.InferenceSession(builder.model({}).SerializeToString())
    for size in [(12, 16), (1, 1), (5, 40), (97, 31), (12, 17), (60, 80)]:
        pixels = np.random.default_rng(0).integers(40, 216, (2, *size, 3), np.uint8)
        gaps = abs(
            session.run(None, {"images": pixels.astype("f")})[0]
            - read_images(pixels, shape, crops, 1)
        )
        assert gaps.max() <= (size != shape[:2])


def test_python_takes_a_folder_paths_and_pillow_images():
    write_folder()
    model = axonal.ImageClassifier(architecture=[], epochs=20).fit("shapes")
    assert model.score("shapes") == 1 and model.pretrained_ is None
    paths = sorted(Path("shapes/red").iterdir())
    expected = model.predict_proba("shapes/red")
    loaded = [Image.open(io.BytesIO(path.read_bytes())) for path in paths]
    for X in (paths, pd.Series(map(str, paths)), loaded, list(map(np.asarray, loaded))):
        np.testing.assert_array_equal(model.predict_proba(X), expected)
    assert model.transform(paths[0]).shape == (1, np.prod(model.image_shape_))
    with pytest.raises(ValueError, match=r"absent\.png: No such file"):
        model.predict([paths[0], "absent.png"])
    with pytest.raises(ValueError, match="index 1 is None"):
        model.predict([paths[0], None])


def test_the_report_shows_the_mistakes():
    write_folder()
    result = run(
        "train", "shapes", "--preset", "fast", "--report", "a.html", "--checkpoint", "kept"
    )
    assert "from scratch" in result.stdout and not list(Path().glob("kept*"))
    assert 'alt="On the held-out images"' in Path("a.html").read_text(encoding="utf-8")
    os.rename("shapes/red/0.png", "shapes/grün/<b>.png")
    run("evaluate", "shapes.axonal", "shapes", "--report", "b.html")
    page = Path("b.html").read_text(encoding="utf-8")
    assert (
        page.count("<figure>") == 1 and "is grün, taken for red" in page and "&lt;b&gt;.png" in page
    )
    assert "<td>grün</td><td>9</td><td>89%</td><td>100%</td>" in page
    assert "<td>red</td><td>7</td><td>100%</td><td>88%</td>" in page


def test_labels_from_a_table():
    write_folder("data/shapes")
    paths = sorted(Path("data/shapes").glob("*/*"))
    table = pd.DataFrame({"photo": [str(path.relative_to("data")) for path in paths]})
    table[["red", "green"]] = [np.add(COLOURS[path.parent.name][:2], 0.5) for path in paths]
    table.to_csv("data/labels.csv", index=False)
    train = "train", "data/labels.csv", "--image", "photo", "--preset", "fast", "--target", "red"
    run(*train, "--target", "green", "--report", "report.html")
    table.assign(shelf=np.arange(24) % 6).to_csv("data/shelves.csv", index=False)
    grouped = run("train", "data/shelves.csv", *train[2:], "--drop", "green", "--group", "shelf")
    assert "(whole groups)" in grouped.stdout
    found = pd.read_csv(io.StringIO(run("predict", "labels.axonal", "data/labels.csv").stdout))
    assert found.photo.equals(table.photo)
    errors = found[["prediction_red", "prediction_green"]].to_numpy() - table[["red", "green"]]
    assert (abs(errors).median() < 5).all()
    scores = json.loads(run("evaluate", "labels.axonal", "data/labels.csv", "--json").stdout)
    assert scores["scores"][0]["targets"]["green"]["r2"]["model"] > 0.9
    table.assign(w=np.arange(24)).to_csv("data/new.csv", index=False)
    scores = json.loads(
        run("evaluate", "labels.axonal", "data/new.csv", "--weight", "w", "--json").stdout
    )
    expected = np.average(abs(errors.red), weights=np.arange(24))
    assert scores["scores"][0]["targets"]["red"]["mae"]["model"] == pytest.approx(expected, 1e-3)
    Path("data/new.csv").write_text(f"photo,n\n{table.photo[0]},1\n\n,3\n{table.photo[9]},4\n")
    found = pd.read_csv(io.StringIO(run("predict", "labels.axonal", "data/new.csv").stdout))
    assert found.prediction_red.isna().tolist() == [False, True, True, False]
    assert "'red', 'green'" in run("info", "labels.axonal").stdout
    for cell, message in {
        "https://example.invalid/a.png": "holds the address",
        "absent.png": "which is no file",
        None: "In row 3, the column 'photo' holds no path",
    }.items():
        table.loc[2, "photo"] = cell
        table.to_csv("data/labels.csv", index=False)
        assert message in run(*train, "--drop", "green", fails=True).stderr


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limit", [50_000, 100_000])
@pytest.mark.parametrize(("mode", "progressive"), [("RGB", False), ("L", True), ("CMYK", False)])
def test_a_photo_over_pillows_limit_is_read_at_a_reduced_size(
    mode, progressive, limit, monkeypatch
):
    photo = Image.linear_gradient("L").resize((403, 301)).convert(mode)
    tags = Image.Exif()
    tags[0x0112] = 6  # It lies on its side.
    photo.save("large.jpg", exif=tags, progressive=progressive)
    photo.convert("L").save("large.png")
    expected = read_images([Path("large.jpg")], (16, 12, 3), False, 1)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    found = read_images([Path("large.jpg")], (16, 12, 3), False, 1)
    np.testing.assert_allclose(found.astype(int), expected, atol=6)
    assert usual_shape([Path("large.jpg")], 16)[:2] == (16, 12)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 50_000)
    with pytest.raises(ValueError, match=r"large\.png has too many pixels"):
        read_images([Path("large.png")], (16, 12, 3), False, 1)
