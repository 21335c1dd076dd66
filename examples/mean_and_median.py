"""With lopsided noise, the squared loss finds the mean and the absolute loss the median."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from axonal import MLPRegressor

warnings.simplefilter("ignore", ConvergenceWarning)  # The runs have a fixed length.

random = np.random.default_rng(0)
x = random.uniform(-3, 3, 5000)
y = np.sin(x) + random.exponential(2, len(x))  # The noise has the mean 2 and the median 2 ln 2.
grid = np.linspace(-3, 3, 200)

figure, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
axes.scatter(x, y, s=2, color="0.82")
for loss, name, shift, colour in [
    ("squared_error", "mean", 2, "C1"),
    ("absolute_error", "median", 2 * np.log(2), "C0"),
]:
    model = MLPRegressor(loss, (8,), "tanh", solver="lbfgs", max_iter=60, random_state=0)
    fitted = model.fit(x[:, None], y).predict(grid[:, None])
    print(f"{loss} lies {np.mean(fitted - np.sin(grid)):.2f} above sin x; the {name}, {shift:.2f}.")
    assert abs(fitted - np.sin(grid) - shift).mean() < 0.2
    axes.plot(grid, fitted, color=colour, lw=2, label=loss)
    axes.plot(grid, np.sin(grid) + shift, color=colour, lw=1, ls="--", label=f"true {name}")
axes.set(xlabel="$x$", ylabel="$y$", xlim=(-3, 3), ylim=(-1.2, 6))
figure.legend(loc="outside right upper", frameon=False)
figure.savefig("mean_and_median.png")
