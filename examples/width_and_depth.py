"""What depth can do with a dozen units, and what held-out data says that it does in training."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from axonal import MLPClassifier, plots, theory

warnings.simplefilter("ignore", ConvergenceWarning)  # The runs have a fixed length.

figure, panels = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
for axes, (width, depth) in zip(panels, [(12, 1), (4, 3)], strict=False):
    plots.linear_regions(theory.folding_network(2, width, depth), [(0, 1), (0, 1)], axes)
    axes.set_title(f"Width {width}, depth {depth}\n{axes.get_title()}")

X = np.random.default_rng(0).uniform(-2, 2, (4000, 2))
y = np.sin(np.pi * X[:, 0]) * np.sin(np.pi * X[:, 1]) > 0  # A chessboard of 4 by 4 squares.
widths, scores = [4, 8, 16, 32], {}
for depth in (1, 2, 3):
    models = [
        MLPClassifier([width] * depth, learning_rate_init=0.02, max_iter=100, random_state=0)
        for width in widths
    ]
    scores[depth] = [m.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) for m in models]
    print(f"depth {depth}:", *(f"{score:.0%}" for score in scores[depth]))
    panels[2].plot(widths, scores[depth], "o-", label=f"depth {depth}")
assert scores[2][2] > scores[1][3]  # The same 32 units, in two layers and in one.
panels[2].set_xscale("log", base=2)
panels[2].set_xticks(widths, widths)
panels[2].set(title="Trained on a chessboard", xlabel="width", ylabel="held-out accuracy")
panels[2].legend(frameon=False)
figure.savefig("width_and_depth.png")
