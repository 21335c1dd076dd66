"""Three theorems, each as a network for the same function."""

import matplotlib.pyplot as plt
import numpy as np

from axonal import plots, theory


def hills(x, y):
    return np.sin(3 * x) * np.cos(2 * y)


box = [(-1, 1), (-1, 1)]
results = {
    "One layer of sigmoids": theory.sigmoid_network(hills, box, tolerance=0.01),
    "Two layers of signs": theory.sign_network(hills, box, epsilon=0.15),
    "Kolmogorov-Arnold": theory.kolmogorov_arnold_network(hills, box, samples=800, max_iter=200),
}

figure, panels = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
for axes, (name, result) in zip(panels, results.items(), strict=True):
    print(title := f"{name}\nL² error {result.l2_error:.2g}")
    plots.decision_regions(result.model, axes=axes, box=box, resolution=200).set_title(title)
figure.savefig("approximation.png")
