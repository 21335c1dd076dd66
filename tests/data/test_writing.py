import csv
import io

import numpy as np
import pytest

from axonal.data.files.writing import write_csv


def read_back(batches, separator=","):
    write_csv(batches, file := io.StringIO(newline=""), separator)
    return list(csv.reader(io.StringIO(file.getvalue(), newline=""), delimiter=separator))


@pytest.mark.parametrize(("dtype", "digits"), [(np.float32, 7), (np.float64, 12)])
def test_numbers_are_rounded_as_python_rounds_them(dtype, digits):
    random = np.random.default_rng(0)
    spread = random.normal(size=70_000) * 10.0 ** random.integers(-30, 30, 70_000)
    values = np.r_[spread, 0, 1, 0.1, 999.99999999999, np.nan, np.inf].astype(dtype)
    texts = [text for (text,) in read_back([{"x": values}])[1:]]
    expected = [float(f"{value:.{digits}g}") for value in values.tolist()]
    # A value within rounding of a tie may go either way.
    np.testing.assert_allclose(np.array(texts, float), expected, rtol=10.0 ** (1 - digits))
    assert np.mean(np.array(texts, float) == expected) > 0.999
    assert texts[-6:] == ["0", "1", "0.1", "1000", "nan", "inf"]


@pytest.mark.parametrize("separator", ",\t")
def test_any_text_comes_back_and_no_formula_does(separator):
    texts = ["a,b", 'say "hi"', "x\ny", "x\ry", "a\tb", "Köln", "-5", ""]
    cells = np.array([*texts, None, "=1+1", "\udcff"], object)
    expected = [*texts, "", "'=1+1", "\\udcff"]
    assert read_back([{"a,b": cells}] * 2, separator) == [[c] for c in ["a,b", *expected * 2]]
    batch = {"n": np.array([-1, 2]), "b": np.array([True, False]), "s": np.array(["x", "y"])}
    assert read_back([batch], separator)[1:] == [["-1", "True", "x"], ["2", "False", "y"]]
