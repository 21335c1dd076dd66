"""Batch descent crosses the contours of the loss smoothly. Sequential descent zigzags."""

import matplotlib.pyplot as plt
import numpy as np

from axonal import Adaline, plots

random = np.random.default_rng(0)
X = random.normal(0.7, 1, (20, 1))
y = 2 * X[:, 0] - 1 + random.normal(0, 0.5, 20)

settings = {"learning_rate": "constant", "learning_rate_init": 0.15, "tol": None, "history": "step"}
models = {
    "batch: 40 steps in 40 epochs": Adaline(batch_size="full", max_iter=40, **settings),
    "sequential: 40 steps in 2 epochs": Adaline(max_iter=2, shuffle=False, **settings),
}
for name, model in models.items():
    model.fit(X, y)
    print(f"{name}, w = {model.coef_[0]:.2f}, b = {model.intercept_[0]:.2f}")

figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
plots.error_surface(models, X, y, axes)
figure.savefig("error_surface.png")
