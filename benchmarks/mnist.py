"""A published MNIST result. FOLDER holds mnist.npz, with x_train, y_train, x_test and y_test."""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from axonal import NetworkClassifier
from axonal.nn import Activation, Dense

EPOCHS, MOST_ERROR = 20, 0.017


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.mnist", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--precision", nargs="+", default=["float32"], help="float32, bfloat16 or both"
    )
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    data, met = np.load(options.folder / "mnist.npz"), True
    train, test = (
        data[f"x_{part}"].reshape(-1, 784) / np.float32(255) for part in ("train", "test")
    )
    for precision in options.precision:
        model = NetworkClassifier(
            [Dense(800), Activation("relu")],
            solver="adamw",
            weight_decay=0.05,
            learning_rate="warmup_linear",
            learning_rate_init=0.002,
            batch_size=256,
            max_iter=EPOCHS,
            n_iter_no_change=EPOCHS,
            precision=precision,
        )
        start, errors = time.perf_counter(), []
        for seed in range(options.seeds):
            model.set_params(random_state=seed).fit(train, data["y_train"])
            errors.append(1 - model.score(test, data["y_test"]))
        seconds = (time.perf_counter() - start) / options.seeds
        listed = ", ".join(f"{error:.2%}" for error in errors)
        print(f"{precision}: test error {listed} (target {MOST_ERROR:.1%}), {seconds:.0f} s")
        met &= np.mean(errors) <= MOST_ERROR
    sys.exit(int(not met))


if __name__ == "__main__":
    main()
