import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import run, run_python, shop

import axonal
from axonal.workflows.training import TrainOptions
from axonal.workflows.training import train as train_in_python

FRAME, Y = shop(400)
TABLE = FRAME.assign(size=np.where(Y > 4, "big", "small"))
NEW = shop(30, seed=1)[0]


def train(table, *options, target="size"):
    table.to_csv("data.csv", index=False)
    return json.loads(
        run("train", "data.csv", "--target", target, "--preset", "fast", "--json", *options).stdout
    )


def predict(table, *options, **saving):
    table.to_csv("new.csv", index=False, **saving)
    result = run("predict", "data.axonal", "new.csv", *options)
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False), result.stderr


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch, without_folds):
    monkeypatch.chdir(tmp_path)


def test_demo():
    printed = run("demo").stdout
    accuracy, *_, linear, guess = printed.split("accuracy")[1].splitlines()[0].split()
    assert float(accuracy) > 0.95 and float(linear) > 0.93 and float(guess) < 0.12
    assert "axonal train" in printed.splitlines()[-1]


def test_a_pipe_that_windows_has_closed_is_no_error():
    train(TABLE)
    code = """
        import errno, sys
        from axonal.cli.main import main

        def write(text):
            raise OSError(errno.EINVAL, "Invalid argument")

        sys.stdout.write, sys.argv = write, ["axonal", "predict", "data.axonal", "data.csv"]
        main()
    """
    assert run_python(code).stderr == ""


def test_an_output_that_is_locked_is_refused_before_training(monkeypatch):
    TABLE.to_csv("data.csv", index=False)
    Path("report.html").write_text("open in another program")

    def refuse(path, *_, **__):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(Path, "open", refuse)
    failed = run("train", "data.csv", "--target", "size", "--report", "report.html", fails=True)
    assert "Cannot write report.html" in failed.stderr and "data.axonal" not in os.listdir()


def test_train_predict_evaluate_info_export():
    result = train(
        TABLE.assign(size=TABLE["size"].where(FRAME.id > 4)),
        "--positive",
        "BIG",
        "--threshold",
        "0.2",
    )
    test, latest = result["scores"]
    scores = test["targets"]["size"]
    assert (result["rows"], result["unlabelled_rows"], latest["time"]) == (395, 5, "joined")
    assert scores["accuracy"]["model"] > 0.8 > 0.65 > scores["accuracy"]["guess"]
    assert list(scores)[:5] == ["accuracy", "log_loss", "roc_auc", "precision", "recall"]
    in_python = axonal.TabularClassifier(preset="fast").fit(FRAME[5:], TABLE["size"][5:])
    predictions, _ = predict(NEW, "--keep", "ID")
    assert list(predictions) == ["id", "prediction", "probability_big", "probability_small"]
    assert predictions.id.tolist() == NEW.id.tolist()
    np.testing.assert_allclose(
        predictions.probability_big, in_python.predict_proba(NEW)[:, 0], rtol=1e-6
    )
    assert (predictions.prediction == "big").tolist() == (
        predictions.probability_big > 0.2
    ).tolist()
    run("predict", "data.axonal", "new.csv", "--keep", "city", "--output", "out.parquet")
    stored = pd.read_parquet("out.parquet")
    assert stored.prediction.tolist() == predictions.prediction.tolist()
    assert stored.city.isna().tolist() == NEW.city.isna().tolist()
    TABLE.to_csv("all.csv", index=False)
    evaluated = json.loads(run("evaluate", "data.axonal", "all.csv", "--json").stdout)["scores"][0][
        "targets"
    ]["size"]
    assert evaluated["accuracy"]["model"] == axonal.load("data.axonal").score(FRAME, TABLE["size"])
    assert "left out: identifier" in run("info", "data.axonal").stdout
    run("export", "data.axonal", "--output", "model.onnx")
    assert os.path.getsize("model.onnx") > 10_000


def test_several_quantities_with_intervals():
    result = train(
        FRAME.assign(a=Y, b=-1000 * Y), "--target", "b", "--checkpoint", "progress", target="a"
    )
    assert result["scores"][0]["targets"]["b"]["r2"]["model"] > 0.9
    assert sorted(os.listdir()) == ["data.axonal", "data.csv"]
    predictions, _ = predict(NEW, "--interval", "0.9")
    low, high = axonal.load("data.axonal").predict_interval(NEW)
    np.testing.assert_allclose(
        predictions[["lower_a", "lower_b", "upper_a", "upper_b"]], np.c_[low, high], rtol=1e-9
    )


@pytest.mark.parametrize("output", ["run.1", "run.final"])
def test_only_the_runs_own_checkpoints_are_removed(output):
    TABLE.to_csv("run.3", index=False)
    axonal.MLPRegressor(max_iter=1, checkpoint="run.y1").fit([[0], [1]], [0, 1])
    options = "--target", "size", "--preset", "fast", "--checkpoint", "run"
    run("train", "run.3", *options, "--output", output)
    assert set(os.listdir()) == {"run.3", "run.y1", output}
    assert list(axonal.load(output).classes_) == ["big", "small"]


def test_a_foreign_checkpoint_is_refused_before_any_training():
    TABLE.to_csv("data.csv", index=False)
    axonal.MLPRegressor(max_iter=1, checkpoint="run").fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="no checkpoint of this data"):
        train_in_python("data.csv", "size", options=TrainOptions(checkpoint="run"))
    assert set(os.listdir()) == {"data.csv", "run"}


def test_a_file_is_read_by_the_models_types():
    dated = TABLE.assign(
        joined=TABLE.joined.dt.strftime("%d/%m/%Y"), zip=[f"0{n % 3}" for n in range(400)]
    )
    assert train(dated)["columns"]["zip"] == "category, 3 levels"
    new = NEW[:3].assign(joined=pd.Timestamp("2023-03-04"), zip=["01", "02", "00"], age=np.nan)
    expected, _ = predict(new)
    for changed, saving in [
        (new.assign(joined="04/03/2023", zip=[1.0, 2.0, 0.0]), {}),
        (
            new.rename(columns=str.upper).iloc[:, ::-1],
            {"sep": ";", "decimal": ",", "encoding": "cp1252"},
        ),
        (new, {"header": False}),
        (new.assign(city=new.city.str.normalize("NFD")), {}),
    ]:
        pd.testing.assert_frame_equal(predict(changed, **saving)[0], expected)
    _, notes = predict(new.assign(city="Oslo", income=[1e6, None, 2000]))
    assert "'city': 3 unseen" in notes and "'income': 1 out of range, 1 newly missing" in notes
    for file, write in (("new.csv", "to_csv"), ("new.parquet", "to_parquet")):
        getattr(new.assign(joined=44_989), write)(file)  # As Excel counts days.
        found = pd.read_csv(io.StringIO(run("predict", "data.axonal", file).stdout))
        pd.testing.assert_frame_equal(found, expected)
        getattr(new.assign(joined=45), write)(file)
        assert "holds dates" in run("predict", "data.axonal", file, fails=True).stderr
    new.assign(income=["1", "lots", "3"]).to_csv("new.csv", index=False)
    failed = run("predict", "data.axonal", "new.csv", fails=True)
    assert "'income' holds numbers, but line 3 has 'lots'" in failed.stderr and not failed.stdout


def test_trainings_decimal_mark_does_not_decide_for_another_file():
    TABLE.to_csv("data.csv", index=False, sep=";", decimal=",")
    run("train", "data.csv", "--target", "size", "--preset", "fast")
    row = NEW[:1].assign(income=1.234, age=30)
    expected = axonal.load("data.axonal").predict_proba(row)[0, 0]
    assert predict(row)[0].probability_big[0] == pytest.approx(expected, rel=1e-6)


def test_classes_called_none_or_na_and_untidy_ones():
    names = np.array(["None", "NA", "EMEA", " emea ", "EMEA"])[np.arange(400) % 5]
    assert train(FRAME.assign(size=names))["classes"] == {"size": ["EMEA", "NA", "None"]}
    result = train(
        TABLE.assign(
            size=np.where(FRAME.id < 9, "NA", TABLE["size"]),
            age=FRAME.age.astype(object).fillna("NA"),
        )
    )
    assert result["classes"] == {"size": ["big", "small"]} and result["unlabelled_rows"] == 9


def test_without_a_header_the_target_is_a_position():
    TABLE[["size", "income", "member"]].to_csv("data.csv", index=False, header=False)
    run("train", "data.csv", "--target", "1", "--preset", "fast")
    with_target, _ = predict(TABLE[["size", "income", "member"]], header=False)
    pd.testing.assert_frame_equal(
        predict(TABLE[["income", "member"]], header=False)[0], with_target
    )


def test_copies_and_repeated_customers_do_not_flatter_the_score():
    random = np.random.default_rng(0)
    # Of 400 people, 80 are held out. Chance gets 75% of them right once in 200,000 times.
    people = (
        pd.DataFrame(random.standard_normal((400, 4)))
        .add_prefix("x")
        .assign(size=random.choice(["a", "b"], 400))
    )
    copies = pd.concat([people] * 6)

    def accuracies(result):
        return [test["targets"]["size"]["accuracy"]["model"] for test in result["scores"]]

    assert max(accuracies(train(copies))) < 0.75
    monthly = copies.assign(customer_id=copies.index, month=np.arange(2400) // 400)
    result = train(monthly)
    assert result["scores"][1]["held_out"] == "grouped by 'customer_id'"
    assert accuracies(result)[0] > 0.9 > 0.75 > accuracies(result)[1]
    assert max(accuracies(train(monthly, "--group", "customer_id"))) < 0.75
    assert train(monthly, "--time-column", "month", "--drop", "x0")["scores"][0]["rows"] == 400


def test_a_column_that_gives_the_target_away_is_named():
    big = TABLE["size"] == "big"
    assert "leaks" not in train(TABLE)
    result = train(
        TABLE.assign(paid_on=FRAME.joined.where(big), score=Y, word=np.where(big, "x", "y"))
    )
    assert result["leaks"] == {"size": ["paid_on", "score", "word"]}
    assert train(FRAME.assign(size=Y, double=2 * Y))["leaks"] == {"size": ["double"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train data.csv --target siez", "Did you mean 'size'"),
        ("train nothing.csv --target size", "no file nothing.csv"),
        ("train data.csv --target size --output data.csv", "would overwrite"),
        ("train data.csv --target size --report data.axonal", "would overwrite"),
        ("train data.csv --target size --output no/model", "folder does not exist"),
        ("train data.csv --target size --task regression", "holds numbers, but line 2"),
        ("train data.csv --target size --preset quick", "'preset'"),
        ("train data.csv --target size --positive huge", "the classes are"),
        ("train data.csv --target size --weight age", "'age' has a gap"),
        ("train data.csv --target size --weight city", "'city' holds numbers, but"),
        ("train data.csv --target size --increasing age --decreasing age", "cannot be both"),
        ("train data.csv --target size --increasing size", "is no input"),
        ("train data.csv --target income --loss gamma --quantile 0.3", "--quantile is for"),
        ("train data.csv --target income --loss huge", "'loss'"),
        ("train data.csv --target income --threshold auto", "two classes"),
        ("predict data.csv data.csv --quantiles low", "takes numbers"),
        ("train data.csv --target country", "in every row"),
        ("train data.csv --target joined", "holds times"),
        ("predict data.csv data.csv", "not an Axonal model"),
        ("info nothing", "No such file"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(arguments, message):
    TABLE.to_csv("data.csv", index=False)
    result = run(*arguments.split(), fails=True)
    assert message in result.stderr and result.stderr.count("\n") == 1 and not result.stdout
    assert os.listdir() == ["data.csv"] and len(pd.read_csv("data.csv")) == 400


MARKUP = "<script>document.title='ran'</script>$\\frac{$\x1b[2J[bold]"


def train_on_odd_text():
    labels = np.where(Y > 4, "=1+1", MARKUP)
    FRAME.rename(columns={"income": MARKUP}).assign(size=labels, note="-2+3", number="-2").to_csv(
        "data.csv", index=False
    )
    return run(
        "train", "data.csv", "--target", "size", "--preset", "fast", "--report", "report.html"
    )


def test_users_text_stays_text():
    printed = train_on_odd_text().stdout
    assert "\x1b" not in printed and "\\x1b[2J[bold]" in printed
    with open("report.html", encoding="utf-8") as page:
        assert "<script" not in page.read()
    output = run("predict", "data.axonal", "data.csv", "--keep", "note", "--keep", "number").stdout
    cells = pd.read_csv(io.StringIO(output), dtype=str)
    assert (set(cells.note), set(cells.number), set(cells.prediction)) == (
        {"'-2+3"},
        {"-2"},
        {"'=1+1", MARKUP},
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_in_a_browser(tmp_path):
    train_on_odd_text()
    (tmp_path / "frame.html").write_text("""<iframe src="report.html" onload="
        const page = this.contentDocument, drawn = [...page.images].filter(i => i.naturalWidth);
        const all = drawn.length > 9 && drawn.length == page.images.length;
        const shown = page.body.innerText.includes('<script>');
        document.body.textContent = ['seen', page.title, all, shown]
    "></iframe>""")
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
    quiet += " --disable-component-update --disable-sync"
    flags = [
        *quiet.split(),
        "--headless",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    page = subprocess.run(
        ["chromium", *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert "seen,Axonal report,true,true" in page.stdout
