"""One table, saved as people save it."""

import csv
import datetime
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from axonal import read_table
from axonal.data.files.reading import open_table
from axonal.data.options import ReadOptions

NAMES = ["price", "count", "city", "day", "code"]
PRICES = [1234.5, -0.25, None, 7.0, 1_000_000.75, 3.5] * 3
CITIES = ["Köln", "#1 Town", 'Say "hi", all', None, "None", "Saint-Étienne"] * 3
DAYS = [datetime.date(2024, 1 + n % 12, 1 + n * 5 % 28) for n in range(18)]
CODES = [f"{n * 7:03}" for n in range(18)]
ROWS = list(zip(PRICES, range(18), CITIES, DAYS, CODES, strict=True))
SWAP_MARKS = str.maketrans(",.", ".,")


def text(price=str, day=str, gap="", names=NAMES, pad="{}", **dialect):
    file = io.StringIO()
    writer = csv.writer(file, **{"lineterminator": "\n"} | dialect)
    writer.writerows([map(pad.format, names)] if names else [])
    for row in ROWS:
        cells = (
            gap if v is None else spell(v)
            for spell, v in zip((price, str, str, day, str), row, strict=True)
        )
        writer.writerow(map(pad.format, cells))
    return file.getvalue()


def read(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, **options)


def assert_is_the_table(table, names=NAMES):
    assert list(table) == names
    prices, counts, cities, days, codes = table.values()
    np.testing.assert_array_equal(prices, np.array(PRICES, float))
    np.testing.assert_array_equal(counts, range(18))
    np.testing.assert_array_equal(days, np.array(DAYS, "datetime64[D]"))
    assert (cities.tolist(), codes.tolist()) == (CITIES, CODES)


SAVED = {
    "clean": text(),
    "crlf": text(lineterminator="\r\n"),
    "mixed_line_ends": text().replace("\n", "\r\n", 3),
    "quoted": text(quoting=csv.QUOTE_ALL),
    "trailing_separator": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "bom": text().encode("utf-8-sig"),
    "utf16_tabs": text(delimiter="\t").encode("utf-16"),
    "cp1252": text().encode("cp1252"),
    "german": text(lambda p: f"{p:,} €".translate(SWAP_MARKS), "{:%d.%m.%Y}".format, delimiter=";"),
    "american": text(lambda p: f"${p:,}" if p > 0 else f"(${-p})", "{:%m/%d/%y}".format),
    "french": text(
        lambda p: f"{p:,}".replace(",", "\u202f").replace(".", ","),
        "{:%d/%m/%Y}".format,
        delimiter=";",
    ),
    "percent": text(lambda p: f"{100 * p}%", "{:%b %d, %Y}".format),
    "timestamps": text(day="{}T00:00:00+01:00".format),
    "spaces": text(pad=" {}  ", delimiter="|"),
    "blank_lines": text().replace("\n7.0", "\n  \n7.0"),
    "true_minus": text(lambda p: str(p).replace("-", "\u2212")),
    "trailing_minus": text(lambda p: f"{-p}-" if p < 0 else p),
    "title": "Sales report\n\n" + text(),
    "padded_title": "Sales report,,,,\n,,,,\n" + text(),
    "empty_rows": text().replace("\n7.0", "\n\n,,,,\n7.0") + ",,,,\n\n",
    **{f"gap_{gap}": text(gap=gap) for gap in ("NA", "?", "n/a", "#N/A", "NaN", "NULL")},
}


@pytest.mark.parametrize("way", SAVED)
def test_text(way, tmp_path):
    assert_is_the_table(read(tmp_path, SAVED[way]))


def test_other_formats_and_awkward_file_names(tmp_path):
    frame = pd.DataFrame(ROWS, columns=NAMES)
    assert_is_the_table(read(tmp_path, gzip.compress(text().encode()), "it's [1].csv.gz"))
    assert_is_the_table(read(tmp_path, frame.to_parquet(), "it's [1].parquet"))
    assert_is_the_table(
        read(tmp_path, frame.astype({"day": str}).to_json(orient="records", lines=True), "a.jsonl")
    )
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        frame[:1].to_excel(book, sheet_name="first")
        frame.to_excel(book, sheet_name="second", index=False, startrow=2)
    assert_is_the_table(read_table(tmp_path / "book.xlsx", sheet="second"))


def test_headers(tmp_path):
    assert_is_the_table(read(tmp_path, text(names=None)), ["1", "2", "3", "4", "5"])
    odd = ["a", "A", "", 'x"); DROP TABLE cells; --', "{0}"]
    assert_is_the_table(read(tmp_path, text(names=odd)), ["a", "A", "Unnamed: 2", *odd[3:]])


def test_a_single_column(tmp_path):
    assert read(tmp_path, "x\n1.234\n2.500\n")["x"].tolist() == [1.234, 2.5]
    assert read(tmp_path, "note\nhello, you\nfine\nok\n")["note"][0] == "hello, you"
    with pytest.raises(ValueError, match="Line 1 has 2 fields"):
        read(tmp_path, "x,y\n1\n2\n3\n", header_row=0)


def test_a_late_fraction_and_yes_and_no_stay_what_they_are(tmp_path):
    table = read(tmp_path, "n,answer\n" + "1,yes\n2,no\n" * 30_000 + "1.5,no\n")
    assert table["n"][-1] == 1.5 and table["answer"][-1] == "no"


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a;b\n1,234;x\n2,500;y\n", "'1,234' on line 2.*--decimal", {"decimal": ","}, [1.234, 2.5]),
        (
            "a\tb\n1.234\tx\n2.500\ty\n",
            "'1.234' on line 2.*--decimal",
            {"decimal": ","},
            [1234, 2500],
        ),
        (
            "a,b\n01/02/2024,x\n",
            "line 2.*--date-order",
            {"date_order": "dmy"},
            [datetime.datetime(2024, 2, 1)],
        ),
        (
            "a,b\n1,2\n3,4\n5,6\nThe end\n",
            "Line 5 has 1 field,.*--skip-footer",
            {"skip_footer": 1},
            [1, 3, 5],
        ),
        ("a  b\n 1  2\n10 20\n", "--separator", {"separator": "whitespace"}, [1, 10]),
        (
            "a,b\n24-03-15,x\n",
            "line 2.*--date-order dmy or --date-order ymd",
            {"date_order": "ymd"},
            [datetime.datetime(2024, 3, 15)],
        ),
    ],
)
def test_what_is_unclear_is_an_error_that_an_option_settles(
    content, message, options, expected, tmp_path
):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)
    assert read(tmp_path, content, **options)["a"].tolist() == expected


@pytest.mark.parametrize("line", [1, 2, 50, 30_000])
@pytest.mark.parametrize("fault", ["1,x", "1,x,2,3"])
def test_a_broken_line_is_never_dropped(line, fault, tmp_path):
    lines = ["a,b,c", *["1,x,2"] * 30_000]
    lines[line] = fault
    with pytest.raises(ValueError, match=rf"[Ll]ine:? {line + 1}\b"):
        read(tmp_path, "\n".join(lines))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "a," * 30_000, "limit is 20,000"),
        ("a.csv", "a,b\n1," + "x" * 3_000_000, "[Ll]ine"),
        ("a.csv", bytes(range(256)) * 9, "encoding|Cannot read"),
        ("a.csv.gz", "plain", "Cannot unpack"),
        ("a.parquet", "plain", "Cannot read"),
        ("a.xlsx", "plain", "Cannot read"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_files_that_hold_no_table(name, content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, name)


@pytest.mark.parametrize("rows", [4095, 4096, 4097])
def test_an_empty_line_is_kept_wherever_it_stands_in_a_large_file(rows, tmp_path):
    """The file is copied 4 MiB at a time, which is 4,096 of these rows."""
    row = "1," + "x" * 1021 + "\n"
    (path := tmp_path / "long.csv").write_text("a,b\n" + row * rows + "\n" + row, newline="")
    with open_table(path, ReadOptions()) as file:
        file.load(["a"])
        assert (file.source.rows, file.source.empty_rows) == (rows + 2, 1)
