"""One generated table means the same in every container and notation."""

import datetime
import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from axonal import TabularRegressor
from axonal.data.columns.encoding import Encoding
from axonal.data.opening import open_dataset
from axonal.data.options import ReadOptions
from axonal.data.schema.reading import CellError
from axonal.training.distributed.workers import LocalWorkers

ROWS = 120
CODES = ["size", "slot", "opened"]
SWAP_MARKS = str.maketrans(",.", ".,")


def generated(seed):
    random = np.random.default_rng(seed)

    def gapped(series):
        return series.mask(random.random(ROWS) < 0.15)

    def seconds(*choices):
        return pd.Series(pd.to_timedelta(random.choice(*choices, ROWS), "s"))

    start = pd.Timestamp("2019-06-01")
    return pd.DataFrame(
        {
            "price": gapped(pd.Series(random.uniform(-500, 2e6, ROWS).round(2))),
            "exact": random.standard_normal(ROWS) * 10.0 ** random.integers(-8, 8, ROWS),
            "count": gapped(pd.Series(random.integers(0, 5000, ROWS), dtype="Int64")),
            "share": random.integers(0, 1000, ROWS) / 1000,
            "member": gapped(pd.Series(random.random(ROWS) < 0.5, dtype="boolean")),
            "town": gapped(
                pd.Series(random.choice(["Köln", "Ayr, N.", 'O"x'], ROWS), dtype="category")
            ),
            "region": gapped(pd.Series(random.choice(["NA", "EU", "APAC"], ROWS))),
            "store": gapped(pd.Series(2**62 + random.integers(0, 6, ROWS), dtype="Int64")),
            "shop_id": 1000 * random.integers(1, 6, ROWS),
            "day": gapped(start + 86_400 * seconds(1500)),
            "seen": gapped(start + seconds(10**8))
            .dt.tz_localize("UTC")
            .dt.tz_convert("Asia/Kolkata"),
            "wait": gapped(seconds(300_000)),
            "size": random.choice([0.1, 0.7, 2.5], ROWS).astype(np.float32),
            "slot": gapped(seconds([900, 1800, 90_000])),
            "opened": (start + seconds([0, 20 * 86_400, 10**7])).dt.tz_localize("UTC"),
            "y": random.uniform(0, 100, ROWS).round(3),
        }
    )


def spelt(frame, gap="", numbers=str, **notations):
    def cell(name, value):
        if pd.isna(value):
            return "" if name == "region" else gap
        return notations.get(name, numbers if isinstance(value, float) else str)(value)

    frame = frame.assign(size=frame["size"].astype(str).astype(float)).astype(object)
    return pd.DataFrame({name: [cell(name, v) for v in frame[name]] for name in frame})


def clock(duration):
    minutes, seconds = divmod(int(duration.total_seconds()), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def american(frame):
    return spelt(
        frame,
        "N/A",
        price=lambda p: f"${p:,.2f}" if p > 0 else f"(${-p:.2f})",
        count="{:,}".format,
        share="{:.1%}".format,
        member=lambda b: str(b).upper(),
        shop_id="{:,}".format,
        day="{:%m/%d/%y}".format,
        seen=lambda t: f"{t:%b %d, %Y %I:%M:%S %p}",
        wait=clock,
    )


def german(frame):
    return spelt(
        frame,
        "#N/A",
        lambda number: str(number).translate(SWAP_MARKS),
        price=lambda p: f"{p:,.2f}\xa0€".translate(SWAP_MARKS),
        count=lambda n: f"{n:,} £".replace(",", "\u202f"),
        shop_id=lambda n: f"{n:,}".replace(",", "."),
        day="{:%d.%m.%Y}".format,
        seen=pd.Timestamp.isoformat,
        wait=pd.Timedelta.isoformat,
    )


def to_sheet(frame, path):
    def cell(value):
        if isinstance(value, pd.Timestamp) and value.tz:
            return value.tz_localize(None)
        return None if pd.isna(value) else value

    # A sheet keeps 15 digits of a number, so people store longer ones as text.
    texts = spelt(frame)
    frame = frame.assign(store=texts.store, exact=texts.exact, size=texts["size"].astype(float))
    book = openpyxl.Workbook()
    for row in [frame.columns, *frame.astype(object).to_numpy()]:
        book.active.append(list(map(cell, row)))
    book.save(path)


def to_json_lines(frame, path):
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    path.write_bytes(gzip.compress("\n".join(json.dumps(r, default=str) for r in rows).encode()))


def in_chunks(frame):
    return pa.concat_tables(
        pa.Table.from_pandas(frame[n : n + 50]) for n in range(0, len(frame), 50)
    )


IN_MEMORY = {
    "pandas": lambda f: f,
    "objects": lambda f: f.astype(object),
    "arrow_backed": lambda f: pa.Table.from_pandas(f).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "arrow": lambda f: pa.Table.from_pandas(f.set_axis(list(f.index[::-1]))),
    "arrow_chunks": in_chunks,
    "record_batch": pa.RecordBatch.from_pandas,
    "records": lambda f: f.to_dict("records"),
    "text": spelt,
    "american_text": lambda f: pl.from_pandas(american(f)),
    "german_text": german,
}
FILES = {
    "plain.csv": lambda f, path: spelt(f).to_csv(path, index=False),
    "american.csv": lambda f, path: american(f).to_csv(path, index=False, lineterminator="\r\n"),
    "german.csv": lambda f, path: german(f).to_csv(path, index=False, sep=";", encoding="utf-16"),
    "pandas.parquet": lambda f, path: f.set_axis(np.arange(ROWS) ** 2).to_parquet(path),
    "polars.parquet": lambda f, path: pl.from_pandas(f).write_parquet(path),
    "text.parquet": lambda f, path: parquet.write_table(pa.Table.from_pandas(german(f)), path),
    "typed.xlsx": to_sheet,
    "text.xlsx": lambda f, path: american(f).to_excel(path, index=False),
    "typed.jsonl.gz": to_json_lines,
}


@pytest.fixture(scope="module", params=[0, 1])
def case(request):
    frame = generated(request.param)
    model = TabularRegressor(preset="fast", categorical_features=CODES)
    return (
        frame,
        learnt(frame.drop(columns="y"), frame.y),
        model.fit(frame.drop(columns="y"), frame.y),
    )


def learnt(X, y):
    options = ReadOptions(column_types=dict.fromkeys(CODES, "category"))
    with open_dataset(X, y, options, LocalWorkers(1), task="regression") as opened:
        rows = opened.dataset.whole()
    encoding = Encoding.learn(rows.table)
    assert len(encoding.needed) == 15
    return encoding.encode(rows.table, np.float32), rows.y


@pytest.mark.parametrize("form", IN_MEMORY)
def test_in_memory(case, form):
    frame, (matrix, _), model = case
    inputs, convert = frame.drop(columns="y"), IN_MEMORY[form]
    np.testing.assert_array_equal(learnt(convert(inputs), frame.y)[0], matrix)
    expected = model.predict(inputs)
    assert model.in_range(convert(inputs)).all()
    for size in (1, 16, 17, ROWS) if form != "german_text" else (16, 17, ROWS):
        np.testing.assert_array_equal(model.predict(convert(inputs[:size])), expected[:size])


@pytest.mark.parametrize("name", FILES)
def test_in_a_file(case, name, tmp_path):
    (frame, (matrix, y), model), path = case, tmp_path / name
    FILES[name](frame, path)
    found, targets = learnt(path, "y")
    np.testing.assert_array_equal(found, matrix)
    np.testing.assert_array_equal(targets, y)
    np.testing.assert_array_equal(model.predict(path), model.predict(frame))


@pytest.mark.parametrize("notation", [american, german])
def test_a_model_of_text_reads_one_row_at_a_time_and_typed_cells(case, notation):
    frame, _, typed = case
    inputs = frame.drop(columns="y")
    model = TabularRegressor(preset="fast", categorical_features=CODES).fit(
        notation(inputs), frame.y
    )
    expected = typed.predict(inputs)
    np.testing.assert_array_equal(model.predict(inputs), expected)
    each = [model.predict(row)[0] for row in notation(inputs).to_dict("records")]
    np.testing.assert_array_equal(each, expected)


KINDS = {
    "numbers": lambda r: [f"{x:.2f}" for x in r.normal(0, 10 ** r.uniform(0, 4), 30)],
    "whole": lambda r: [str(n) for n in r.integers(1, 60, 30)],
    "long": lambda r: [str(10**17 + n) for n in r.integers(0, 9, 5)],
    "far": lambda r: ["-999", "9999", "99"],
    "bounds": lambda r: ["<5", "5", "5+", ">5", "<20"],
    "words": lambda r: ["DNF", "Ground", "unknown", "T", "-", "X1"],
    "cases": lambda r: ["AA", "Aa", "aa", "AaBB", "aaBB"],
    "versions": lambda r: ["3.1", "3.10", "3.11", "3.8.10"],
    "padded": lambda r: ["01", "1", "001"],
    "bands": lambda r: ["50-", "20-29", "60+"],
    "networks": lambda r: ["2G", "3G", "LTE"],
    "dates": lambda r: (
        np.datetime64("2020-01-01") + r.integers(0, 999, 30).astype("m8[D]")
    ).astype(str),
    "quarters": lambda r: [f"{year} Q{1 + year % 4}" for year in r.integers(1950, 2010, 20)],
    "laps": lambda r: [f"{n}:{n % 50 + 10}" for n in r.integers(20, 59, 20)] + ["1:00:09"],
}


def value_of(cell):
    return cell.removesuffix(".00")


@pytest.mark.parametrize("seed", range(8))
def test_cells_that_differ_in_value_differ_in_the_encoded_matrix(seed, tmp_path):
    random, columns = np.random.default_rng(seed), {}
    for name in ("a", "NO", "shop_id", "jobs_created", "date", "b", "c", "d", "e", "f"):
        kinds = random.choice(list(KINDS), random.integers(1, 4), replace=False)
        cells = list({value_of(c): str(c) for kind in kinds for c in KINDS[kind](random)}.values())
        columns[name] = random.permutation(np.resize(np.array([*cells, ""], object), 400))
    for name, cells in columns.items():
        frame = pd.DataFrame({name: cells, "y": random.random(400)})
        frame.to_csv(tmp_path / "table.csv", index=False)
        for X, y in ((frame[[name]], frame.y), (tmp_path / "table.csv", "y")):
            try:
                with open_dataset(X, y, ReadOptions(), None, task="regression") as opened:
                    table = opened.dataset.whole().table
            except CellError as error:  # It may ask, but must then name an option.
                assert "--" in str(error)
                continue
            matrix = Encoding.learn(table).encode(table, np.float64)
            assert len(np.unique(matrix, axis=0)) == len(set(cells)), sorted(set(cells))


def test_a_null_in_a_dictionary_is_no_level():
    cells = ["x", None, "y", None, "z"] * 20
    table = pa.table({"c": pa.array(cells).dictionary_encode(), "t": [datetime.time(1, 2)] * 100})
    model = TabularRegressor(preset="fast").fit(table, [1, 5, 2, 5, 3] * 20)
    np.testing.assert_allclose(model.predict({"c": cells[:5]}), [1, 5, 2, 5, 3], atol=0.1)
