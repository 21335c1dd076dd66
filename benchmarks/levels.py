"""A table's fit with two columns of 100,000 levels, against the same fit with 100 levels."""

import argparse
import sys
import time

import numpy as np
import pandas as pd

import axonal

FEW, MANY = 100, 100_000
TARGET = 1.5
TEST_ROWS = 20_000


def generated(levels: int, rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Each level has an effect of its own, and there is one column of numbers."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.standard_normal(rows)})
    y = frame.x.to_numpy() + 0.3 * random.standard_normal(rows)
    for name in "ab":
        codes = random.integers(levels, size=rows)
        frame[name] = pd.Categorical.from_codes(codes, [f"{name}{n}" for n in range(levels)])
        y += random.standard_normal(levels)[codes]
    return frame, y


def fit_seconds(levels: int, rows: int, preset: str) -> float:
    frame, y = generated(levels, rows + TEST_ROWS)
    model = axonal.TabularRegressor(preset=preset, time_limit=1e-3)
    model.fit(frame[:rows], y[:rows])  # Compiles what this table needs.
    start = time.perf_counter()
    model.set_params(time_limit=None).fit(frame[:rows], y[:rows])
    seconds = time.perf_counter() - start
    error = np.sqrt(np.mean((model.predict(frame[rows:]) - y[rows:]) ** 2))
    print(f"{levels:,} levels: {seconds:.2f} s, RMSE {error:.3f}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.levels", description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--preset", default="default")
    options = parser.parse_args()
    few, many = (fit_seconds(levels, options.rows, options.preset) for levels in (FEW, MANY))
    met = many / few <= TARGET
    print(f"Ratio {many / few:.2f}, target {TARGET}: {'met' if met else 'MISSED'}")
    sys.exit(int(not met))


if __name__ == "__main__":
    main()
