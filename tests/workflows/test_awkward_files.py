"""`train` and `predict` on files that lose rows or values easily."""

import gzip
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import run

import axonal
from axonal.data.files import reading
from axonal.data.files.database import Database

X = np.random.default_rng(0).uniform(1, 9, 60).round(2)
TABLE = pd.DataFrame({"town": ["Ayr", "Ely", "Köln"] * 20, "x": X, "y": (10 * X).round(1)})
COMMAND = [sys.executable, "-m", "axonal"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch, without_folds):
    monkeypatch.chdir(tmp_path)


def train(text, *options, target="y", name="data.csv"):
    Path(name).write_text(text, encoding="utf-8")
    arguments = "--target", target, "--preset", "fast", "--json", "--output", "model"
    return json.loads(run("train", name, *arguments, *options).stdout)


def predict(text, *options, name="new.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return pd.read_csv(io.StringIO(run("predict", "model", name, *options).stdout)).prediction


def test_a_pipe_of_any_kind_gives_every_row():
    train(TABLE.to_csv(index=False))
    many = TABLE.sample(400_000, replace=True, random_state=0)
    contents = {
        "/dev/stdin" if Path("/dev/stdin").exists() else "-": many.to_csv().encode(),
        "-": many[:9].to_parquet(),
    }
    for name, content in contents.items():
        printed = subprocess.run(
            [*COMMAND, "predict", "model", name], input=content, capture_output=True
        )
        found = pd.read_csv(io.BytesIO(printed.stdout)).prediction
        expected = axonal.load("model").predict(many[: 9 if content[:4] == b"PAR1" else None])
        np.testing.assert_allclose(found, expected)
    for content in (TABLE.to_json(orient="records", lines=True), TABLE.to_csv()):
        assert (
            run("predict", "model", "-", input=gzip.compress(content.encode())).stdout.count("\n")
            == 61
        )


def test_an_empty_row_keeps_its_place():
    train(TABLE.to_csv(index=False))
    found = predict('town,x\n"A\n\nyr",2\n\n,\nEly,8\n\n,\n')
    assert len(found) == 4 and found[1] == found[2] and found[3] > 70
    assert len(predict("town,x\r\r\nAyr,2\r\r\nEly,3\r\r\nEly,4\r\r\n")) == 3
    train(TABLE[["x", "y"]].to_csv(index=False))
    assert predict("x\n2\n\n8\n\n").tolist() == pytest.approx([20, 50, 80], abs=8)
    assert len(axonal.load("model").predict("new.csv")) == 3


@pytest.mark.parametrize("streamed", [False, True])
def test_units_and_totals_are_no_examples(streamed, monkeypatch):
    monkeypatch.setattr(reading, "_SLICE_ROWS", 25)
    header, body = TABLE.to_csv(index=False).split("\n", 1)
    options = ["--memory-limit", "1e-9"] * streamed
    clean = train(f"{header}\n{body}", *options)
    result = train(f"{header}\n,(m),GBP\n{body}\nAll,{X.sum():.2f},{TABLE.y.sum():.1f}\n", *options)
    assert len(result["notes"]) == 2 and result["rows"] == 60 and "unlabelled_rows" not in result
    assert (result["columns"], result["scores"]) == (clean["columns"], clean["scores"])
    assert json.loads(run("evaluate", "model", "data.csv", "--json").stdout)["rows"] == 60


def test_headers_of_numbers_of_blanks_and_none():
    numbered = TABLE.assign(z=X[::-1])[["x", "z", "y"]].set_axis(["0", "1", "y"], axis=1)
    assert list(train(numbered.to_csv(index=False))["columns"]) == ["0", "1"]
    assert len(predict("0,1\n1.5,2\n3,4\n")) == len(predict("1.5,2\n3,4\n")) == 2
    body = TABLE.assign(a=1, b=2).to_csv(index=False, header=False)
    assert train(f",,y,,\n{body}", target="3")["rows"] == 60
    assert train(f"Ayr,?,1.5,1,2\n{body}", target="3")["rows"] == 61
    Path("years.csv").write_text("id,2020,2021\na,1.5,7\nb,2,8\n")
    assert list(axonal.read_table("years.csv")) == ["id", "2020", "2021"]


def test_the_model_remembers_what_an_option_settled():
    rows = "".join(f"{n}.{n:03};{n}\n" for n in range(1, 41))
    train(f"x;y\n{rows}", "--decimal", ",", "--missing", "k.A.")
    found = predict("x;z\n30.030;1\nk.A.;1\n")
    assert found[0] == pytest.approx(30, abs=1)
    days = pd.date_range("2024-01-01", periods=300)
    train(pd.DataFrame({"day": days.strftime("%m-%d-%Y"), "y": range(300)}).to_csv(index=False))
    assert predict('{"day":"02-10-2024"}', name="new.jsonl")[0] == pytest.approx(40, abs=3)


def test_classes_keep_their_digits():
    text = TABLE.assign(y=np.where(X > 5, "3.1", "3.10")).to_csv(index=False)
    assert train(text, "--task", "classification")["classes"] == {"y": ["3.1", "3.10"]}


def test_json_keeps_its_keys_and_types():
    rows = [
        {f"k{n}": row + n for n in range(200)} | {"K1": v} for row, v in enumerate([1, "NA", 2.5])
    ]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table = axonal.read_table("a.jsonl")
    assert len(table) == 201 and table["k199"].tolist() == [199, 200, 201]
    np.testing.assert_array_equal(table["K1"], [1, np.nan, 2.5])


def test_a_sheets_cells_keep_their_types_and_a_hidden_one_is_passed_over():
    book = openpyxl.Workbook()
    book.active.append(["secret"])
    book.active.sheet_state = "hidden"
    book.active = sheet = book.create_sheet("shown")
    for row in (["mass", 2020, "dose"], [1.234, 5, "1,5"], [2.567, 6, "2,25"]):
        sheet.append(row)
    book.save("a.xlsx")
    table = {name: column.tolist() for name, column in axonal.read_table("a.xlsx").items()}
    assert table == {"mass": [1.234, 2.567], "2020": [5, 6], "dose": [1.5, 2.25]}


def test_a_sheet_of_notes_is_passed_over_and_a_row_of_dashes_is_answered():
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"About this file": ["Made up"]}).to_excel(
            book, sheet_name="notes", index=False
        )
        TABLE.to_excel(book, sheet_name="data", index=False)
    assert (
        "sheet 'data'"
        in run(
            "train", "book.xlsx", "--target", "y", "--preset", "fast", "--output", "model"
        ).stdout
    )
    assert len(predict("town,x,y\n,-,-\nAyr,2,3\nEly,3,4\n")) == 3


def test_a_late_cell_that_is_not_plain_is_read_like_an_early_one():
    for late, expected in [("007", "007"), ("1_0", "1_0"), ("1e400", np.inf), (2**60, 2**60)]:
        Path("a.csv").write_text(
            "a,b\n" + "".join(f"{n},0.5\n" for n in range(3000)) + f"{late},1\n"
        )
        np.testing.assert_equal(axonal.read_table("a.csv")["a"][-1], expected)


def test_odd_surroundings_give_a_message_or_a_result(tmp_path):
    train(TABLE.to_csv(index=False))
    Path("long.csv").write_text(f"town,x\n{'a' * 200_000},2\nAyr,much\n")
    assert "line 3 has 'much'" in run("predict", "model", "long.csv", fails=True).stderr
    packed = gzip.compress(TABLE.to_csv().encode())
    Path("bad.csv.gz").write_bytes(packed[:20] + b"\xff" * 9 + packed[29:])
    assert "Cannot unpack" in run("predict", "model", "bad.csv.gz", fails=True).stderr
    TABLE.assign(ë="é").to_csv("new.csv", index=False)
    (tmp_path / "c0=1 [a]").mkdir()
    plain = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    printed = subprocess.run(
        [*COMMAND, "predict", "model", "new.csv", "--keep", "ë"],
        env=os.environ | plain | {"TMPDIR": str(tmp_path / "c0=1 [a]")},
        capture_output=True,
    )
    assert printed.stdout.decode().startswith("ë,prediction\né,"), printed.stderr


@pytest.mark.parametrize(("jobs", "columns", "threads"), [(1, 15, 1), (64, 15, 2), (64, 5000, 2)])
def test_duckdbs_threads_obey_the_jobs_and_fit_its_memory(jobs, columns, threads):
    (database := Database(megabytes=256, threads=jobs)).make_room(columns)
    assert database.query("SELECT current_setting('threads')") == [(threads,)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigterm_leaves_no_copy_of_the_data(tmp_path):
    train(TABLE.to_csv(index=False))
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(
        [*COMMAND, "predict", "model", "-"], stdin=subprocess.PIPE, env=environment
    ) as child:
        child.stdin.write(TABLE.to_csv().encode() * 100)
        child.stdin.flush()
        while not list(scratch.rglob("input")):
            assert child.poll() is None
            time.sleep(0.01)
        child.terminate()
        assert child.wait(20) == -signal.SIGTERM
    assert not list(scratch.iterdir())
