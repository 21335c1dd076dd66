"""Two published MNIST results. FOLDER holds mnist.npz, with x_train, y_train, x_test and y_test."""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from axonal import NetworkClassifier
from axonal.nn import Activation, Dense, Dropout, Layer


def _hidden(units: int, dropout: float = 0.0) -> list[Layer]:
    return [Dense(units), Activation("relu"), Dropout(dropout)]


# The layers, the epochs, and the highest test error that passes.
NETWORKS = {
    "784-800-10": (_hidden(800), 20, 0.017),
    "3x1024-dropout": (
        [Dropout(0.2), *_hidden(1024, 0.5), *_hidden(1024, 0.5), *_hidden(1024, 0.5)],
        40,
        0.013,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.mnist", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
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
    for name in options.networks:
        layers, epochs, target = NETWORKS[name]
        for precision in options.precision:
            model = NetworkClassifier(
                layers,
                solver="adamw",
                weight_decay=0.05,
                learning_rate="warmup_linear",
                learning_rate_init=0.002,
                batch_size=256,
                max_iter=epochs,
                n_iter_no_change=epochs,
                precision=precision,
            )
            start, errors = time.perf_counter(), []
            for seed in range(options.seeds):
                model.set_params(random_state=seed).fit(train, data["y_train"])
                errors.append(1 - model.score(test, data["y_test"]))
            seconds = (time.perf_counter() - start) / options.seeds
            listed = ", ".join(f"{error:.2%}" for error in errors)
            print(
                f"{name}, {precision}: test error {listed} (target {target:.1%}), {seconds:.0f} s",
                flush=True,
            )
            met &= np.mean(errors) <= target
    sys.exit(int(not met))


if __name__ == "__main__":
    main()
